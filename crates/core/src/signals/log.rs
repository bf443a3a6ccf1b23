//! Sessions with their times.

use reflectrec_data::{ItemId, Lists, Session};

/// How finely a clock tells ages apart.
const TICKS: usize = 512;

#[derive(Clone, Default)]
pub(crate) struct Log {
    /// In the order of their last events.
    pub sessions: Lists<ItemId>,
    /// One for each event, or none at all.
    pub times: Vec<i64>,
    /// Likewise.
    pub weights: Vec<f32>,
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
    pub fn of(sessions: &[Session]) -> Self {
        Self::new(sessions.iter().map(|session| (session, session.items.len())))
    }

    /// So many of the first events of each session.
    pub fn new<'a>(sessions: impl Iterator<Item = (&'a Session, usize)>) -> Self {
        let mut log = Self::default();
        for (session, length) in sessions.filter(|session| session.1 > 0) {
            log.sessions.push(session.items[..length].iter().copied());
            log.times.extend(session.times.iter().take(length));
            log.weights.extend(session.weights.iter().take(length));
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
        self.part(&self.times, session)
    }

    pub fn weights(&self, session: usize) -> &[f32] {
        self.part(&self.weights, session)
    }

    fn part<'a, T>(&self, all: &'a [T], session: usize) -> &'a [T] {
        let end = self.sessions.parts().0[session] as usize;
        all.get(end - self.sessions.get(session).len()..end).unwrap_or_default()
    }

    pub fn clock(&self) -> Clock {
        let mut sample: Vec<i64> =
            self.times.iter().copied().step_by(1 + self.times.len() / (40 * TICKS)).collect();
        sample.sort_unstable();
        Clock(sample.iter().copied().step_by(1 + sample.len() / TICKS).collect())
    }
}
