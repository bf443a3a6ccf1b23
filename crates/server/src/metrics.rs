use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

/// Counters by one label, whose values are few and fixed.
pub struct Tally(&'static str, Family<[(&'static str, &'static str); 1], Counter>);

impl Tally {
    pub fn add(&self, value: &'static str, count: usize) {
        self.1.get_or_create(&[(self.0, value)]).inc_by(count as u64);
    }
}

type Timings = Family<[(&'static str, String); 2], Histogram, fn() -> Histogram>;

pub struct Metrics {
    pub registry: Registry,
    pub seconds: Timings,
    pub answers: Tally,
    pub events: Tally,
    pub reloads: Tally,
    pub failures: Tally,
    pub waiting: Gauge,
}

impl Metrics {
    pub fn new() -> Self {
        let mut registry = Registry::with_prefix("reflectrec");
        let buckets: fn() -> Histogram = || Histogram::new(exponential_buckets(0.000_25, 2.0, 16));
        let (seconds, waiting) = (Family::new_with_constructor(buckets), Gauge::default());
        registry.register("request_seconds", "Requests by route and status", seconds.clone());
        registry.register("waiting_queries", "Queries that wait or are being ranked", waiting.clone());
        let mut tally = |name: &str, help: &str, label, values: &[&'static str]| {
            let family = Family::default();
            registry.register(name, help, family.clone());
            let tally = Tally(label, family);
            // An alert on a rise would miss the first, if the counter began at 1.
            values.iter().for_each(|value| tally.add(value, 0));
            tally
        };
        let answers = tally(
            "answers",
            "Answers; in a fallback, fast mode stood in for deep",
            "mode",
            &["fast", "deep", "fallback"],
        );
        let events = tally(
            "events",
            "Events; a cited one names a request",
            "kind",
            &["cited", "uncited", "duplicate"],
        );
        let reloads = tally("reloads", "New models", "outcome", &["swapped", "refused"]);
        let failures =
            tally("failures", "Failures of the log and the session store", "part", &["log", "store"]);
        Self { registry, seconds, answers, events, reloads, failures, waiting }
    }
}
