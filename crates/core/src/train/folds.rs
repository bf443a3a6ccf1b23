//! Training examples that look like real queries: each is described by a view of the log that lacks it.
//!
//! A small log has five views, each without one fold of owners. A large one has a single view, without
//! some owners of every fold, so that its network is trained once. In a log with times, no view has
//! the latest events: predicting those is what a model does once it is in use.

use std::ops::Range;

use rand::seq::SliceRandom;
use reflectrec_data::{ItemId, Session};
use rustc_hash::FxHashMap;

use crate::cases::Case;
use crate::model::{Asker, Request};
use crate::seeds::{self, Rng};
use crate::signals::{Behaviour, Content, Log, Signals, presence};
use crate::srlf::Timeline;

/// A few very long sessions must not speak for all, unless the log has little else.
const CUTS_PER_SESSION: usize = 25;
const ENOUGH_CUTS: usize = 4000;
const MAX_LAST_EVENTS: usize = 3000;
/// A log is large from so many events and owners on.
const LARGE: (usize, u32) = (40_000, 400);
/// The most owners that a large log holds out. It is never more than a fifth.
const HELD_OWNERS: u32 = 5000;
/// The share of events that are the future, in a log with times.
const FUTURE: f32 = 0.1;

const FOLDS: usize = 5;
/// Lessons are chosen on these folds,
pub(super) const LEARN: Range<usize> = 0..3;
/// stages are weighted on this one,
pub(super) const TUNE: Range<usize> = 3..4;
/// the base ranker is fitted on both,
pub(super) const FITTED: Range<usize> = LEARN.start..TUNE.end;
/// and nothing is fitted on this one.
pub(super) const REPORT: Range<usize> = 4..5;

pub(super) fn in_folds(owner: u32, folds: &Range<usize>) -> bool {
    folds.contains(&(owner as usize % FOLDS))
}

#[derive(Clone, Copy)]
pub(super) struct Example<'a> {
    pub signals: Signals<'a>,
    pub owner: u32,
    pub user: Option<&'a str>,
    pub asker: Asker<'a>,
    pub presence: f32,
    pub history: &'a [ItemId],
    pub target: ItemId,
}

impl<'a> Example<'a> {
    /// Not yet scored.
    pub fn case(&self, items: Vec<ItemId>, rivals: usize) -> Case<'a> {
        let &Self { signals, owner, user, asker, history, .. } = self;
        Case { signals, owner, user, asker, history, items, rivals, scores: Vec::new() }
    }

    /// For the best `k` of the whole catalogue.
    pub fn request(&self, k: usize) -> Request<'a> {
        let &Self { history, asker, presence, .. } = self;
        Request { history, asker, presence, candidates: None, allowed: &|_| true, k }
    }
}

/// A session up to a target.
#[derive(Clone, Copy)]
struct Cut<'a> {
    owner: u32,
    user: Option<&'a str>,
    items: &'a [ItemId],
    /// When the event before the target happened.
    time: Option<i64>,
    /// Whether the target is the owner's last event.
    is_last: bool,
}

impl<'a> Cut<'a> {
    fn new(owner: u32, session: &'a Session, end: usize, is_last: bool) -> Self {
        Self {
            owner,
            user: session.user.as_deref(),
            items: &session.items[..end],
            time: session.times.get(end - 2).copied(),
            is_last,
        }
    }
}

pub(super) struct Folds<'a> {
    content: &'a Content,
    pub views: Vec<Behaviour>,
    /// The owners below this are held out of their view.
    held: u32,
    /// Every session has one cut before any has two.
    cuts: Vec<Cut<'a>>,
    /// By owner, which is a random order.
    pub timelines: Vec<Timeline<'a>>,
    last_times: Vec<Option<i64>>,
}

/// The sessions in a random order, and the owner of each. A user's sessions have one owner.
fn deal(sessions: &[Session], rng: &mut Rng) -> (Vec<usize>, Vec<u32>) {
    let mut order: Vec<usize> = (0..sessions.len()).collect();
    order.shuffle(rng);
    // Sessions that give examples are dealt first, so that a small log still fills every fold.
    order.sort_by_key(|&n| sessions[n].items.len() < 2);
    let (mut users, mut owners, mut count) = (FxHashMap::default(), vec![0; sessions.len()], 0);
    for &n in &order {
        owners[n] = sessions[n].user.as_deref().map_or(count, |user| *users.entry(user).or_insert(count));
        count += u32::from(owners[n] == count);
    }
    (order, owners)
}

/// Up to `limit` of the targets on offer in each session, as a round, a session and the end of its cut. Every
/// session gives one before any gives two.
fn draw_cuts(offers: Vec<(usize, Range<usize>)>, limit: usize, rng: &mut Rng) -> Vec<(usize, usize, usize)> {
    let offers: Vec<_> = offers.into_iter().filter(|offer| !offer.1.is_empty()).take(limit).collect();
    let (mut cuts, most) = (Vec::new(), CUTS_PER_SESSION.max(ENOUGH_CUTS / offers.len().max(1)));
    for (session, targets) in offers {
        let mut ends: Vec<usize> = targets.map(|target| target + 1).collect();
        ends.shuffle(rng);
        cuts.extend(ends.into_iter().take(most).enumerate().map(|(round, end)| (round, session, end)));
    }
    cuts.sort_by_key(|cut| cut.0);
    cuts.truncate(limit);
    cuts
}

impl<'a> Folds<'a> {
    pub fn new(
        content: &'a Content,
        sessions: &'a [Session],
        log: &Log,
        max_examples: usize,
        seed: u64,
        fit: impl Fn(Log) -> Behaviour,
    ) -> Self {
        let mut rng = seeds::stream(seed, "folds");
        let (order, owners) = deal(sessions, &mut rng);
        let count = owners.iter().max().map_or(0, |last| last + 1);
        let mut timelines = Vec::from_iter((0..count).map(|_| Timeline { user: None, items: Vec::new() }));
        let mut last_sessions = vec![0; count as usize];
        for (n, (session, &owner)) in sessions.iter().zip(&owners).enumerate() {
            timelines[owner as usize].user = session.user.as_deref();
            timelines[owner as usize].items.extend(&session.items);
            last_sessions[owner as usize] = n;
        }

        let (views, held) = if log.events().len() >= LARGE.0 && count >= LARGE.1 {
            (1, HELD_OWNERS.min(count / 5))
        } else {
            (FOLDS, count)
        };
        let present = log.clock().time(FUTURE).unwrap_or(i64::MAX);
        let past = |session: &Session| {
            session.items.len() - session.times.iter().filter(|&&time| time > present).count()
        };
        let offers = |range: &dyn Fn(usize) -> Range<usize>| order.iter().map(|&n| (n, range(n))).collect();
        let future = offers(&|n| past(&sessions[n]).max(1)..sessions[n].items.len());
        let mut cuts = draw_cuts(future, max_examples * 3 / 4, &mut rng);
        let earlier = offers(&|n| 1..if owners[n] < held { past(&sessions[n]) } else { 0 });
        cuts.extend(draw_cuts(earlier, max_examples - cuts.len(), &mut rng));
        cuts.sort_by_key(|cut| cut.0);
        let cut = |(_, n, end): (usize, usize, usize)| {
            let is_last = end == sessions[n].items.len() && last_sessions[owners[n] as usize] == n;
            Cut::new(owners[n], &sessions[n], end, is_last)
        };

        let view = |view: usize| {
            let kept = sessions
                .iter()
                .zip(&owners)
                .filter(|&(_, &owner)| owner >= held || owner as usize % views != view);
            fit(Log::new(kept.map(|(session, _)| (session, past(session)))))
        };
        Self {
            content,
            views: (0..views).map(view).collect(),
            held,
            cuts: cuts.into_iter().map(cut).collect(),
            timelines,
            last_times: last_sessions
                .iter()
                .map(|&n| sessions[n].times.iter().rev().take(2).next_back().copied())
                .collect(),
        }
    }

    /// The events of each session from `settled` on, as a view that lacks them describes them.
    pub fn of_new(
        content: &'a Content,
        sessions: &'a [Session],
        settled: &[usize],
        view: Behaviour,
        max_examples: usize,
        seed: u64,
    ) -> Self {
        let mut rng = seeds::stream(seed, "folds");
        let (order, owners) = deal(sessions, &mut rng);
        let offers = order.iter().map(|&n| (n, settled[n].max(1)..sessions[n].items.len()));
        let cuts = draw_cuts(offers.collect(), max_examples, &mut rng);
        let cuts =
            cuts.into_iter().map(|(_, n, end)| Cut::new(owners[n], &sessions[n], end, false)).collect();
        Self { content, views: vec![view], held: 0, cuts, timelines: Vec::new(), last_times: Vec::new() }
    }

    pub fn is_large(&self) -> bool {
        self.views.len() == 1
    }

    pub fn examples(&self, folds: Range<usize>) -> Vec<Example<'_>> {
        self.cuts.iter().filter_map(|&cut| self.example(&folds, cut)).collect()
    }

    /// Each owner's last event, which SRLF's reflection never sees.
    pub fn last_events(&self, folds: Range<usize>) -> Vec<Example<'_>> {
        let timelines = (0..self.held).zip(&self.timelines).zip(&self.last_times).take(MAX_LAST_EVENTS);
        let cuts = timelines.map(|((owner, timeline), &time)| Cut {
            owner,
            user: timeline.user,
            items: &timeline.items,
            time,
            is_last: true,
        });
        cuts.filter_map(|cut| self.example(&folds, cut)).collect()
    }

    fn example<'s>(&'s self, folds: &Range<usize>, cut: Cut<'s>) -> Option<Example<'s>> {
        let (owner, (&target, history)) = (cut.owner, cut.items.split_last()?);
        let behaviour = &self.views[owner as usize % self.views.len()];
        let asker = if cut.is_last { Asker::of(cut.user) } else { Asker::Blind };
        let presence = presence(cut.time.map_or(0.0, |time| behaviour.clock.age(time)));
        let signals = Signals { content: self.content, behaviour };
        (in_folds(owner, folds) && !history.is_empty()).then_some(Example {
            signals,
            owner,
            user: cut.user,
            asker,
            presence,
            history,
            target,
        })
    }
}
