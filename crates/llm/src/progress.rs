#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Bytes,
    Count(&'static str),
}

/// Where long jobs report. One step runs at a time.
pub trait Progress: Send + Sync {
    /// Starts a step, and ends the one before it.
    fn begin(&self, _label: &str, _total: u64, _unit: Unit) {}

    /// Sets how much of the current step is done.
    fn reach(&self, _done: u64) {}

    /// Ends the current step.
    fn finish(&self) {}

    /// Says something between steps.
    fn note(&self, _text: &str) {}
}

/// Reports nowhere.
pub struct Silent;

impl Progress for Silent {}
