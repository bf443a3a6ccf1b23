//! Adds new events to the sessions that a model already has.

use rustc_hash::FxHashMap;

use crate::{Error, Result, Session, Sessions};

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
    /// `split` is how the sessions were made.
    pub fn new(mut old: Vec<Session>, mut new: Vec<Session>, split: Option<Sessions>) -> Result<Self> {
        if let (Some(old), Some(new)) = (old.first(), new.first())
            && old.times.is_empty() != new.times.is_empty()
        {
            return Err(Error::TimesDisagree { model_has_times: !old.times.is_empty() });
        }
        let positions: FxHashMap<_, usize> = old.iter().map(Session::key).zip(0..).collect();
        let mut places: Vec<Option<usize>> =
            new.iter().map(|session| positions.get(&session.key()).copied()).collect();
        if let Some(Sessions::Gap(gap)) = split {
            continue_visits(&old, &new, gap, &mut places);
        }
        if old.iter().chain(&new).any(|session| !session.weights.is_empty()) {
            old.iter_mut()
                .chain(&mut new)
                .for_each(|session| session.weights.resize(session.items.len(), 1.0));
        }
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
                *settled = interleave(old, new).min(*settled);
            } else if !again {
                let repeated = if new.items.starts_with(&old.items) { before } else { 0 };
                old.items.extend(new.items.drain(repeated..));
                old.weights.extend(new.weights.iter().skip(repeated));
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

/// A new session that comes within the gap of one of its user's old ones is more of that one.
fn continue_visits(old: &[Session], new: &[Session], gap: i64, places: &mut [Option<usize>]) {
    let mut visits: FxHashMap<&str, Vec<usize>> = FxHashMap::default();
    for (n, session) in old.iter().enumerate() {
        session.user.iter().for_each(|user| visits.entry(user).or_default().push(n));
    }
    let reaches = |a: &Session, b: &Session| {
        a.times.last().zip(b.times.first()).is_some_and(|(end, &start)| end.saturating_add(gap) >= start)
    };
    for (new, place) in new.iter().zip(places) {
        let own = new.user.as_deref().and_then(|user| visits.get(user)).map_or(&[][..], Vec::as_slice);
        let next = own.get(own.partition_point(|&n| !reaches(&old[n], new)));
        *place = place.or(next.copied().filter(|&n| reaches(new, &old[n])));
    }
}

/// Adds the events that `old` lacks, in time order, and returns the position of the first.
fn interleave(old: &mut Session, new: Session) -> usize {
    let listed = |session: &Session, is_new: bool| {
        Vec::from_iter(
            (0..session.items.len())
                .map(|n| (session.times[n], session.items[n], session.weights.get(n).copied(), is_new)),
        )
    };
    let (mut events, mut held) = (listed(old, false), FxHashMap::<_, usize>::default());
    events.iter().for_each(|&(time, item, ..)| *held.entry((time, item)).or_default() += 1);
    for event in listed(&new, true) {
        match held.get_mut(&(event.0, event.1)).filter(|copies| **copies > 0) {
            Some(copies) => *copies -= 1,
            None => events.push(event),
        }
    }
    events.sort_by_key(|event| event.0);
    (old.times, old.items) = events.iter().map(|event| (event.0, event.1)).unzip();
    old.weights = events.iter().filter_map(|event| event.2).collect();
    events.iter().take_while(|event| !event.3).count()
}
