//! Adds new events to the sessions that a model already has.

use rustc_hash::FxHashMap;

use crate::{Error, Result, Session};

pub struct Merged {
    /// In the order of their last events.
    pub sessions: Vec<Session>,
    /// For each session, how many of its events come before the first new one.
    pub settled: Vec<usize>,
    pub added: usize,
    /// New events that the old sessions already had, as when two exports overlap.
    pub known: usize,
}

impl Merged {
    pub fn new(old: Vec<Session>, new: Vec<Session>) -> Result<Self> {
        if let (Some(old), Some(new)) = (old.first(), new.first())
            && old.times.is_empty() != new.times.is_empty()
        {
            return Err(Error::TimesDisagree { model_has_times: !old.times.is_empty() });
        }
        let positions: FxHashMap<_, usize> = old.iter().map(Session::key).zip(0..).collect();
        let places: Vec<Option<usize>> =
            new.iter().map(|session| positions.get(&session.key()).copied()).collect();
        let offered: usize = new.iter().map(|session| session.items.len()).sum();
        // Without times, one session that ends as it did may be a repeat purchase. All of them are the same file again.
        let again = new.len() > 1
            && new
                .iter()
                .zip(&places)
                .all(|(new, place)| place.is_some_and(|n| old[n].items.ends_with(&new.items)));

        let mut sessions: Vec<_> = old.into_iter().map(|session| (0, session.items.len(), session)).collect();
        let mut added = 0;
        for ((order, mut new), place) in (1..).zip(new).zip(places) {
            let Some(place) = place else {
                added += new.items.len();
                sessions.push((order, 0, new));
                continue;
            };
            let (rank, settled, old) = &mut sessions[place];
            let before = old.items.len();
            if !old.times.is_empty() {
                *settled = interleave(old, new);
            } else if !again {
                new.items.drain(..if new.items.starts_with(&old.items) { before } else { 0 });
                old.items.append(&mut new.items);
            }
            if old.items.len() > before {
                (added, *rank) = (added + old.items.len() - before, order);
            }
        }
        sessions.sort_by_key(|(rank, _, session)| (session.times.last().copied(), *rank));
        let (settled, sessions) =
            sessions.into_iter().map(|(_, settled, session)| (settled, session)).unzip();
        Ok(Self { sessions, settled, added, known: offered - added })
    }
}

/// Adds the events that `old` lacks, in time order, and returns the position of the first.
fn interleave(old: &mut Session, new: Session) -> usize {
    let mut events: Vec<_> =
        old.times.iter().zip(&old.items).map(|(&time, &item)| (time, item, false)).collect();
    let mut held: FxHashMap<_, usize> = FxHashMap::default();
    events.iter().for_each(|&(time, item, _)| *held.entry((time, item)).or_default() += 1);
    for event in new.times.into_iter().zip(new.items) {
        match held.get_mut(&event).filter(|copies| **copies > 0) {
            Some(copies) => *copies -= 1,
            None => events.push((event.0, event.1, true)),
        }
    }
    events.sort_by_key(|event| event.0);
    (old.times, old.items) = events.iter().map(|event| (event.0, event.1)).unzip();
    events.iter().take_while(|event| !event.2).count()
}
