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
        let mut tally = |name: &str, help: &str, label| {
            let family = Family::default();
            registry.register(name, help, family.clone());
            Tally(label, family)
        };
        let answers =
            tally("answers", "Answers by mode: fast, deep, or fallback where fast stood in for deep", "mode");
        let events = tally(
            "events",
            "Events by kind: cited where a new one names a request, uncited, or duplicate",
            "kind",
        );
        let reloads = tally("reloads", "New models by outcome: swapped or refused", "outcome");
        let failures = tally("failures", "Failures by part: the log or the session store", "part");
        Self { registry, seconds, answers, events, reloads, failures, waiting }
    }
}
