//! Runs long work without the GIL, while the calling thread shows its progress and watches for Ctrl-C.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::channel;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use pyo3::exceptions::{PyOSError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use rayon::ThreadPoolBuilder;
use reflectrec::bindings::CoreError;
use reflectrec::{Error, Progress, Result, Unit};
use reflectrec_llm::lock;

const GLANCE: Duration = Duration::from_millis(100);

/// The name of a method of the Python display, and its arguments.
type News = (&'static str, String, u64, &'static str);

#[derive(Default)]
struct Relay {
    news: Mutex<Vec<News>>,
    done: AtomicU64,
    abandoned: AtomicBool,
}

impl Relay {
    /// Work that nobody waits for ends at its next word of progress, by unwinding, which prints nothing.
    fn stop_if_abandoned(&self) {
        if self.abandoned.load(Relaxed) {
            resume_unwind(Box::new(()));
        }
    }
}

impl Progress for Relay {
    fn begin(&self, label: &str, total: u64, unit: Unit) {
        self.reach(0);
        let unit = if let Unit::Count(things) = unit { things } else { "B" };
        lock(&self.news).push(("begin", label.to_owned(), total, unit));
    }

    fn reach(&self, done: u64) {
        self.stop_if_abandoned();
        self.done.store(done, Relaxed);
    }

    fn note(&self, text: &str) {
        self.stop_if_abandoned();
        lock(&self.news).push(("note", text.to_owned(), 0, ""));
    }
}

static IMPORTER: OnceLock<u32> = OnceLock::new();

/// Whether this is another process than the first that asked.
pub fn is_forked() -> bool {
    *IMPORTER.get_or_init(std::process::id) != std::process::id()
}

pub fn exception(error: impl Into<Error>) -> PyErr {
    use reflectrec_llm::Error::{Download, Server};
    let error = error.into();
    let message = format!("{error:#}");
    let llm = match error.downcast_ref() {
        Some(CoreError::Open { .. } | CoreError::Save { .. }) => return PyOSError::new_err(message),
        Some(CoreError::Llm(llm)) => Some(llm),
        _ => error.downcast_ref(),
    };
    if matches!(llm, Some(Download { .. } | Server { .. })) || error.is::<std::io::Error>() {
        PyOSError::new_err(message)
    } else {
        PyValueError::new_err(message)
    }
}

pub fn run<T: Send + 'static>(
    py: Python,
    display: Option<&Bound<PyAny>>,
    work: impl FnOnce(Arc<dyn Progress>) -> Result<T> + Send + 'static,
) -> PyResult<T> {
    let (relay, (sender, mut receiver)) = (Arc::new(Relay::default()), channel());
    let progress = relay.clone();
    // A forked worker has none of its parent's threads. And in a shared pool, a thread that holds the LLM
    // could take up another call, which would then wait for it for ever.
    let pool =
        ThreadPoolBuilder::new().build().map_err(|error| PyRuntimeError::new_err(error.to_string()))?;
    pool.spawn(move || drop(sender.send(catch_unwind(AssertUnwindSafe(|| work(progress))))));
    let mut watch = || loop {
        let waiting = &mut receiver;
        let outcome = py.detach(move || waiting.recv_timeout(GLANCE));
        py.check_signals()?;
        let news = std::mem::take(&mut *lock(&relay.news));
        if let Some(display) = display {
            news.into_iter().try_for_each(|(method, text, total, unit)| {
                display.call_method1(method, (text, total, unit)).map(drop)
            })?;
            display.call_method1("reach", (relay.done.load(Relaxed),))?;
        }
        if let Ok(outcome) = outcome {
            return outcome
                .map_err(|_| PyRuntimeError::new_err("reflectrec panicked, which is a bug"))?
                .map_err(exception);
        }
    };
    watch().inspect_err(|_| relay.abandoned.store(true, Relaxed))
}
