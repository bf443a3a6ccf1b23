//! Sessions with their times.

use reflectrec_data::{ItemId, Lists};

/// How finely a clock tells ages apart.
const TICKS: usize = 512;

#[derive(Clone, Default)]
pub(crate) struct Log {
    /// In the order of their last events.
    pub sessions: Lists<ItemId>,
    /// One for each event, or none at all.
    pub times: Vec<i64>,
}

/// Measures age as the share of a log's events that came later, so that neither the unit of time nor a
/// stray date matters.
pub(crate) struct Clock(Vec<i64>);

impl Clock {
    /// 0 for the log's last moment, and in a log without times.
    pub fn age(&self, time: i64) -> f32 {
        (self.0.len() - self.0.partition_point(|&tick| tick <= time)) as f32 / self.0.len().max(1) as f32
    }

    /// The first time that is at most so old.
    pub fn time(&self, age: f32) -> Option<i64> {
        self.0.iter().copied().find(|&tick| self.age(tick) <= age)
    }
}

impl Log {
    pub fn new<'a>(sessions: impl Iterator<Item = (&'a [ItemId], &'a [i64])>) -> Self {
        let mut log = Self::default();
        for (items, times) in sessions.filter(|session| !session.0.is_empty()) {
            log.sessions.push(items.iter().copied());
            log.times.extend(times);
        }
        log
    }

    pub fn events(&self) -> &[ItemId] {
        self.sessions.parts().1
    }

    /// How many events each item has.
    pub fn counts(&self, items: usize) -> Vec<f32> {
        let mut counts = vec![0.0; items];
        self.events().iter().for_each(|item| counts[item.index()] += 1.0);
        counts
    }

    pub fn times(&self, session: usize) -> &[i64] {
        let end = self.sessions.parts().0[session] as usize;
        self.times.get(end - self.sessions.get(session).len()..end).unwrap_or_default()
    }

    pub fn clock(&self) -> Clock {
        let mut sample: Vec<i64> =
            self.times.iter().copied().step_by(1 + self.times.len() / (40 * TICKS)).collect();
        sample.sort_unstable();
        Clock(sample.iter().copied().step_by(1 + sample.len() / TICKS).collect())
    }
}
