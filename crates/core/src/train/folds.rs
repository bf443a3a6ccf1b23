//! Training examples that look like real queries: each is described by statistics of the other folds.

use std::ops::Range;

use rand::seq::SliceRandom;
use reflectrec_data::{ItemId, Lists, Session};
use rustc_hash::FxHashMap;

use crate::cases::Case;
use crate::model::Asker;
use crate::seeds;
use crate::signals::{Behaviour, Content, Signals};
use crate::srlf::Timeline;

/// A few very long sessions must not speak for all, unless the log has little else.
const CUTS_PER_SESSION: usize = 25;
const ENOUGH_CUTS: usize = 4000;
const MAX_LAST_EVENTS: usize = 3000;

const FOLDS: usize = 5;
/// Lessons are chosen on these folds,
pub(super) const LEARN: Range<usize> = 0..3;
/// stages are weighted on this one,
pub(super) const TUNE: Range<usize> = 3..4;
/// the base ranker is fitted on both,
pub(super) const FITTED: Range<usize> = LEARN.start..TUNE.end;
/// and nothing is fitted on this one.
pub(super) const REPORT: Range<usize> = 4..5;

#[derive(Clone, Copy)]
pub(super) struct Example<'a> {
    pub signals: Signals<'a>,
    pub owner: u32,
    pub asker: Asker<'a>,
    pub history: &'a [ItemId],
    pub target: ItemId,
}

impl<'a> Example<'a> {
    /// Not yet scored.
    pub fn case(&self, items: Vec<ItemId>, rivals: usize) -> Case<'a> {
        let &Self { signals, owner, asker, history, .. } = self;
        Case { signals, owner, asker, history, items, rivals, scores: Vec::new() }
    }
}

pub(super) struct Folds<'a> {
    content: &'a Content,
    /// For each fold, the behaviour of all the others.
    others: Vec<Behaviour>,
    /// An owner, a session up to a target, and whether that is the owner's last event. Every session
    /// has one cut before any has two.
    cuts: Vec<(u32, &'a [ItemId], bool)>,
    /// By owner, which is a random order.
    pub timelines: Vec<Timeline<'a>>,
}

impl<'a> Folds<'a> {
    pub fn new(content: &'a Content, sessions: &'a [Session], max_examples: usize, seed: u64) -> Self {
        let mut rng = seeds::stream(seed, "folds");
        let mut order: Vec<usize> = (0..sessions.len()).collect();
        order.shuffle(&mut rng);
        // Sessions that give examples are dealt first, so that a small log still fills every fold.
        order.sort_by_key(|&n| sessions[n].items.len() < 2);
        // A user's sessions stay in one fold.
        let (mut users, mut owners, mut count) = (FxHashMap::default(), vec![0; sessions.len()], 0);
        for &n in &order {
            owners[n] = sessions[n].user.as_deref().map_or(count, |user| *users.entry(user).or_insert(count));
            count += u32::from(owners[n] == count);
        }

        let mut timelines = Vec::from_iter((0..count).map(|_| Timeline { user: None, items: Vec::new() }));
        let mut last_sessions = vec![0; count as usize];
        for (n, (session, &owner)) in sessions.iter().zip(&owners).enumerate() {
            timelines[owner as usize].user = session.user.as_deref();
            timelines[owner as usize].items.extend(&session.items);
            last_sessions[owner as usize] = n;
        }

        let mut cuts = Vec::new();
        for n in order.into_iter().take(max_examples) {
            let items = sessions[n].items.as_slice();
            let mut ends: Vec<usize> = (2..=items.len()).collect();
            ends.shuffle(&mut rng);
            ends.truncate(CUTS_PER_SESSION.max(ENOUGH_CUTS / sessions.len()));
            let is_last = |end| end == items.len() && last_sessions[owners[n] as usize] == n;
            cuts.extend(
                ends.into_iter()
                    .enumerate()
                    .map(|(round, end)| (round, (owners[n], &items[..end], is_last(end)))),
            );
        }
        cuts.sort_by_key(|cut| cut.0);
        let cuts = cuts.into_iter().take(max_examples).map(|cut| cut.1).collect();

        let others = (0..FOLDS).map(|fold| {
            let kept = sessions.iter().zip(&owners).filter(|pair| *pair.1 as usize % FOLDS != fold);
            Behaviour::fit(kept.map(|pair| pair.0.items.iter().copied()).collect::<Lists<_>>(), content)
        });
        Self { content, others: others.collect(), cuts, timelines }
    }

    pub fn examples(&self, folds: Range<usize>) -> Vec<Example<'_>> {
        self.cuts
            .iter()
            .filter_map(|&(owner, items, is_last)| self.example(&folds, owner, items, is_last))
            .collect()
    }

    /// Each owner's last event, which SRLF's reflection never sees.
    pub fn last_events(&self, folds: Range<usize>) -> Vec<Example<'_>> {
        let timelines = (0..).zip(&self.timelines).take(MAX_LAST_EVENTS);
        timelines.filter_map(|(owner, timeline)| self.example(&folds, owner, &timeline.items, true)).collect()
    }

    fn example<'s>(
        &'s self,
        folds: &Range<usize>,
        owner: u32,
        items: &'s [ItemId],
        is_last: bool,
    ) -> Option<Example<'s>> {
        let (fold, (&target, history)) = (owner as usize % FOLDS, items.split_last()?);
        let signals = Signals { content: self.content, behaviour: &self.others[fold] };
        let asker = if is_last { Asker::of(self.timelines[owner as usize].user) } else { Asker::Blind };
        (folds.contains(&fold) && !history.is_empty()).then_some(Example {
            signals,
            owner,
            asker,
            history,
            target,
        })
    }
}
