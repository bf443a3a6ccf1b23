//! Events to sessions: whose each is, which are kept, and where a session ends.

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::events::{Event, EventLog};
use crate::time::DAY;
use crate::{Lists, Session, Sessions, rfc3339};

impl EventLog {
    /// Rows from before somebody logged in belong with the rest of their session. So do a second
    /// person's rows, unless so many ids are shared that sessions must be numbered for each user.
    pub fn join_sessions(&mut self) {
        // By session id: its first owner with a user, and whether there is another.
        let mut heirs: FxHashMap<&str, (u32, bool)> = FxHashMap::default();
        for (owner, names) in (0..).zip(&self.owners) {
            if let [Some(_), Some(session)] = names {
                heirs.entry(session).and_modify(|heir| heir.1 = true).or_insert((owner, false));
            }
        }
        let unique = 100 * heirs.values().filter(|heir| heir.1).count() < heirs.len();
        let heir = |(owner, [user, session]): (u32, &[Option<String>; 2])| {
            let heir = session.as_deref().and_then(|session| heirs.get(session));
            heir.filter(|heir| unique || (user.is_none() && !heir.1)).map_or(owner, |heir| heir.0)
        };
        if !heirs.is_empty() {
            let owners: Vec<u32> = (0..).zip(&self.owners).map(heir).collect();
            self.events.iter_mut().for_each(|event| event.owner = owners[event.owner as usize]);
        }
    }

    /// Drops events until each user (or session with none) and each item has at least `k`.
    pub fn keep_core(&mut self, k: usize, items: usize) {
        let mut users = FxHashMap::default();
        let people = (0..)
            .zip(&self.owners)
            .map(|(n, [user, _])| user.as_ref().map_or(n, |user| *users.entry(user).or_insert(n)));
        let people: Vec<usize> = people.collect();
        let ends = |event: &Event| [people[event.owner as usize], people.len() + event.item.index()];
        let pairs = (0u32..).zip(&self.events).flat_map(|(n, event)| ends(event).map(|end| (end, n)));
        let touching = Lists::group(people.len() + items, pairs);
        let mut counts: Vec<usize> = touching.iter().map(<[u32]>::len).collect();
        let mut doomed: Vec<usize> = (0..counts.len()).filter(|&end| counts[end] < k).collect();
        let mut kept = vec![true; self.events.len()];
        while let Some(end) = doomed.pop() {
            for &n in touching.get(end).iter().filter(|&&n| std::mem::take(&mut kept[n as usize])) {
                for end in ends(&self.events[n as usize]) {
                    counts[end] -= 1;
                    doomed.extend((counts[end] + 1 == k).then_some(end));
                }
            }
        }
        let (mut for_events, mut for_weights) = (kept.iter(), kept.iter());
        self.events.retain(|_| for_events.next() == Some(&true));
        self.weights.retain(|_| for_weights.next() == Some(&true));
        self.drop_rows("a user or item outside the core", (kept.len() - self.events.len()) as u64);
    }

    /// Sessions in the order of their last events. Ties keep the order of the files.
    pub fn into_sessions(self, split: Option<Sessions>) -> Vec<Session> {
        let (timed, Self { events, weights, owners, .. }) = (self.has_times(), self);
        let keys = || events.iter().map(|event| event.owner as usize);
        let weights = Lists::group(owners.len(), keys().zip(weights.iter().copied()));
        let groups = Lists::group(owners.len(), keys().zip(events.iter().copied()));
        drop(events);
        let of_owner = |(owner, [user, id]): (usize, [Option<String>; 2])| {
            let (events, weights) = (groups.get(owner), weights.get(owner));
            let mut order: Vec<(i64, u32)> = events.iter().map(|event| event.time).zip(0..).collect();
            order.sort_unstable();
            let together = |a: &(i64, u32), b: &(i64, u32)| match split {
                Some(Sessions::Day) => a.0.div_euclid(DAY) == b.0.div_euclid(DAY),
                Some(Sessions::Gap(gap)) => b.0.saturating_sub(a.0) <= gap,
                _ => true,
            };
            let session = |run: &[(i64, u32)]| {
                let start = match split {
                    Some(Sessions::Day) => Some(rfc3339(run[0].0)[..10].to_owned()),
                    Some(Sessions::Gap(_)) => Some(rfc3339(run[0].0)),
                    _ => None,
                };
                let session = Session {
                    user: user.clone(),
                    id: id.iter().cloned().chain(start).reduce(|id, start| format!("{id} {start}")),
                    items: run.iter().map(|pair| events[pair.1 as usize].item).collect(),
                    times: if timed { run.iter().map(|pair| pair.0).collect() } else { Vec::new() },
                    weights: run.iter().filter_map(|pair| weights.get(pair.1 as usize).copied()).collect(),
                };
                (run[run.len() - 1].0, session)
            };
            Vec::from_iter(order.chunk_by(together).map(session))
        };
        let mut sessions: Vec<(i64, Session)> =
            owners.into_par_iter().enumerate().flat_map_iter(of_owner).collect();
        drop(groups);
        let mut order: Vec<(i64, usize)> = sessions.iter().map(|session| session.0).zip(0..).collect();
        order.par_sort_unstable();
        order.into_iter().map(|(_, n)| std::mem::take(&mut sessions[n].1)).collect()
    }
}
