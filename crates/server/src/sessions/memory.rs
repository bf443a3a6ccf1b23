use std::time::{Duration, Instant};

use hashlink::LinkedHashMap;

use super::{LENGTH, Step};

/// Of all sessions together. Past it, the longest idle go first.
const EVENTS: usize = 1_000_000;

pub struct Memory {
    /// The longest idle first: when each last had an event, and its events with their times.
    sessions: LinkedHashMap<String, (Instant, Vec<(i64, Step)>)>,
    events: usize,
    capacity: usize,
    ttl: Duration,
}

impl Memory {
    pub fn new(ttl: Duration) -> Self {
        Self { sessions: LinkedHashMap::new(), events: 0, capacity: EVENTS, ttl }
    }

    pub fn add(&mut self, session: &str, time: i64, step: Step) {
        self.trim();
        let mut steps = self.sessions.remove(session).map(|pair| pair.1).unwrap_or_default();
        self.events -= steps.len();
        if steps.iter().all(|known| known.1.event != step.event) {
            steps.insert(steps.partition_point(|known| known.0 <= time), (time, step));
            steps.drain(..steps.len().saturating_sub(LENGTH));
        }
        self.events += steps.len();
        self.sessions.insert(session.to_owned(), (Instant::now(), steps));
    }

    pub fn get(&self, session: &str) -> Vec<Step> {
        let live = self.sessions.get(session).filter(|(touched, _)| touched.elapsed() < self.ttl);
        live.iter().flat_map(|(_, steps)| steps).map(|pair| pair.1.clone()).collect()
    }

    pub fn remove(&mut self, session: &str) {
        self.events -= self.sessions.remove(session).map_or(0, |(_, steps)| steps.len());
    }

    pub fn trim(&mut self) {
        while let Some((session, (touched, _))) = self.sessions.front()
            && (self.events >= self.capacity || touched.elapsed() >= self.ttl)
        {
            self.remove(&session.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sessions_are_ordered_bounded_and_expire() {
        let step = |n: i64| Step { event: n.to_string(), item: n.to_string(), user: None };
        let mut memory = Memory { capacity: LENGTH + 2, ..Memory::new(Duration::MAX) };
        (0..300).rev().chain([299]).for_each(|n| memory.add("long", n, step(n)));
        assert!(memory.get("long").into_iter().map(|step| step.item).eq((100..300).map(|n| n.to_string())));
        ["a", "b", "c"].into_iter().for_each(|session| memory.add(session, 0, step(0)));
        assert_eq!((memory.get("long").len(), memory.get("a").len(), memory.events), (0, 1, 3));
        memory.ttl = Duration::ZERO;
        assert!(memory.get("a").is_empty());
        memory.trim();
        assert_eq!((memory.sessions.len(), memory.events), (0, 0));
    }
}
