//! What the times of events say about items.

use super::{Clock, Log};

/// The ages at which an event's weight has fallen to 1/e.
const SPANS: [f32; 3] = [0.015, 0.06, 0.24];
/// The age at which a first event, or a user's last visit, has faded likewise.
const FADE: f32 = 0.08;

#[derive(Clone, Copy, Default)]
pub(crate) struct Trend {
    /// Events, each weighted by its age under each span.
    pub recent: [f32; SPANS.len()],
    /// From 1 for an item whose first event has just happened, to 0.
    pub novelty: f32,
    /// The mean age of its events.
    pub era: Option<f32>,
}

/// From 1 for somebody who is here now, to 0 for somebody long away.
pub(crate) fn presence(age: f32) -> f32 {
    (-age / FADE).exp()
}

/// One for each item, or none for a log without times.
pub(super) fn trends(log: &Log, clock: &Clock, items: usize) -> Vec<Trend> {
    let items = if log.times.is_empty() { 0 } else { items };
    let (mut trends, mut ages) = (vec![Trend::default(); items], vec![(0.0f32, 0.0, 0.0f32); items]);
    let weights = log.weights.iter().copied().chain(std::iter::repeat(1.0));
    for ((item, &time), weight) in log.events().iter().zip(&log.times).zip(weights) {
        let (age, (sum, count, oldest)) = (clock.age(time), &mut ages[item.index()]);
        (*sum, *count, *oldest) = (*sum + age, *count + 1.0, oldest.max(age));
        for (recent, span) in trends[item.index()].recent.iter_mut().zip(SPANS) {
            *recent += weight * (-age / span).exp();
        }
    }
    for (trend, (sum, count, oldest)) in trends.iter_mut().zip(ages).filter(|pair| pair.1.1 > 0.0) {
        (trend.era, trend.novelty) = (Some(sum / count), presence(oldest));
    }
    trends
}
