//! SRLF's loop: assess, measure the mismatch, and reflect where it is largest.

use reflectrec_data::ItemId;
use reflectrec_llm::{About, Llm, Progress};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::mismatch::{Mismatch, threshold};
use super::revise::{Changes, Drafts, Revision};
use super::tastes::Audiences;
use super::trials::Trial;
use super::{Assessor, Memory, Text, Timeline, guided, open, own_profile};
use crate::budget::Share;
use crate::judge::{Judge, Prompts};
use crate::settings::JudgeStyle;
use crate::signals::{Content, FacetId};
use crate::{Result, Settings, seeds};

/// How far reflection got.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rewrites {
    /// Users, or sessions where the log has none.
    pub users: usize,
    pub assessed: usize,
    /// Sets whose loss was above the threshold, and those of them that the budget reached.
    pub mismatches: usize,
    pub reflected: usize,
    /// How many users and items ended with a rewritten text.
    pub profiles: usize,
    pub descriptions: usize,
    /// Drafts that did not lower the loss.
    pub undone: usize,
    /// Drafts that looped or gave away something of a user.
    pub refused: usize,
}

pub(crate) struct Learner<'a> {
    pub llm: &'a Llm,
    /// Reflects in place of `llm`.
    pub teacher: Option<&'a Llm>,
    pub judge: &'a dyn Judge,
    pub content: &'a Content,
    pub settings: &'a Settings,
    /// Whether a rewrite must lower the loss to stay.
    pub undo: bool,
    pub seed: u64,
    pub progress: &'a dyn Progress,
}

#[derive(Clone, Default)]
struct UserState {
    /// Kept for sessions with no user too, until training ends.
    profile: Text,
    likes: Vec<FacetId>,
    losses: Vec<f32>,
}

type Users = FxHashMap<usize, UserState>;

impl Learner<'_> {
    /// Spends at most `tokens`. There is no assessor if it must be fitted and they paid for no set.
    pub fn learn(&self, timelines: &[Timeline], tokens: u64) -> Result<(Option<Assessor>, Memory, Rewrites)> {
        let (srlf, catalog_len) = (&self.settings.srlf, self.content.catalog.len());
        let events: Vec<ItemId> = timelines.iter().flat_map(Timeline::visible).copied().collect();
        let audiences = Audiences::new(timelines, catalog_len);
        let mut rng = seeds::stream(self.seed, "srlf sets");
        let mut assessor = (self.settings.judge.style == JudgeStyle::Listwise)
            .then(|| Assessor::fit(JudgeStyle::Listwise, &[]));
        let (mut memory, mut users) = (Memory::default(), Users::default());
        let mut tally = Rewrites { users: timelines.len(), ..Rewrites::default() };
        let reserve = self.llm.tokens_left().saturating_sub(tokens);
        let share = |label, parts: f64| {
            let tokens = self.llm.tokens_left().saturating_sub(reserve) as f64 / parts;
            Share::of(self.llm, label, tokens as u64, self.progress)
        };
        let step_cost = step_cost(self.undo);

        for steps_left in (0..srlf.steps).rev() {
            let steps = (steps_left + 1) as f64;
            let trials = timelines.iter().enumerate().filter_map(|(owner, timeline)| {
                Trial::draw(owner, timeline, steps_left, srlf.negatives, catalog_len, &events, &mut rng)
            });
            let assessed =
                self.assess(trials, &mut users, &memory, &share("Assessing sets", steps * step_cost))?;
            let Some((fitted, mismatches)) = assessed else { continue };
            let assessor = &*assessor.insert(fitted);
            let mismatches = self.worst_first(mismatches, &mut users);
            tally.mismatches += mismatches.len();
            let share = share("Rewriting profiles and descriptions", steps).and(self.teacher, steps.recip());
            let (mut waiting, teacher) = (mismatches.iter(), self.reflector());
            // The sets of one wave see the descriptions as they stood before it.
            while let wave = share.wave(&mut waiting, teacher.width())
                && !wave.is_empty()
            {
                let drafted = teacher.each(wave, |mismatch| -> Result<_> {
                    let _about = About::users(mismatch.trial.user);
                    let mut user = users[&mismatch.trial.owner].clone();
                    Ok((self.draft(mismatch, &mut user, &memory, &audiences)?, mismatch, user))
                });
                let revised = self.llm.each(drafted, |drafted| {
                    let (drafts, mismatch, mut user) = drafted?;
                    let _about = About::users(mismatch.trial.user);
                    let revision =
                        Revision { learner: self, assessor, mismatch, changes: Changes::default() };
                    Ok((revision.apply(drafts, &mut user.profile, &memory)?, mismatch.trial.owner, user))
                });
                for revised in revised {
                    let Some((changes, owner, user)) = share.paid(revised)? else { continue };
                    users.insert(owner, user);
                    for (item, version) in changes.descriptions {
                        memory.descriptions.entry(item).or_default().versions.push(version);
                    }
                    tally.reflected += 1;
                    tally.undone += changes.undone;
                    tally.refused += changes.refused;
                }
            }
        }

        tally.assessed = users.values().filter(|user| !user.losses.is_empty()).count();
        for (owner, state) in users.into_iter().filter(|pair| !pair.1.profile.versions.is_empty()) {
            memory.profiles.extend(timelines[owner].user.map(|user| (user.to_owned(), state.profile)));
        }
        (tally.profiles, tally.descriptions) = (memory.profiles.len(), memory.descriptions.len());
        Ok((assessor, memory, tally))
    }

    fn reflector(&self) -> &Llm {
        self.teacher.unwrap_or(self.llm)
    }

    pub(super) fn writes_freely(&self) -> bool {
        self.settings.reflection.style.is_open(self.reflector())
    }

    /// Assesses as many sets as the share pays for, on a scale that is fitted to them.
    fn assess<'t>(
        &self,
        trials: impl Iterator<Item = Trial<'t>>,
        users: &mut Users,
        memory: &Memory,
        share: &Share,
    ) -> Result<Option<(Assessor, Vec<Mismatch<'t>>)>> {
        let profiled = trials.map(|trial| {
            let profile = &mut users.entry(trial.owner).or_default().profile;
            if profile.versions.is_empty() {
                profile.initial = own_profile(self.content, trial.history);
            }
            (profile.current().to_owned(), trial)
        });
        let marked = share.spend(profiled, |(profile, trial)| {
            let _about = About::users(trial.user);
            let brief = trial.brief(&profile, memory);
            Ok((Assessor::marks(self.judge, brief, &trial.items, &self.settings.srlf)?, trial))
        })?;
        if marked.is_empty() {
            return Ok(None);
        }
        let sets: Vec<_> = marked.iter().map(|(marks, trial)| (&marks[..], &trial.truth[..])).collect();
        let assessor = Assessor::fit(self.settings.judge.style, &sets);
        let read = |(marks, trial): (Vec<_>, _)| Mismatch { subsets: assessor.read(&marks), trial };
        let mismatches = marked.into_iter().map(read).collect();
        Ok(Some((assessor, mismatches)))
    }

    /// Records each user's loss, and keeps the sets above the threshold.
    fn worst_first<'t>(&self, mut mismatches: Vec<Mismatch<'t>>, users: &mut Users) -> Vec<Mismatch<'t>> {
        mismatches.retain(|mismatch| {
            let losses = &mut users.entry(mismatch.trial.owner).or_default().losses;
            let (loss, threshold) = (mismatch.loss_per_preference(), threshold(&self.settings.srlf, losses));
            losses.push(loss);
            self.settings.srlf.reflect && loss > threshold
        });
        mismatches.sort_by(|a, b| b.loss().total_cmp(&a.loss()));
        mismatches
    }

    fn draft(
        &self,
        mismatch: &Mismatch,
        user: &mut UserState,
        memory: &Memory,
        audiences: &Audiences,
    ) -> Result<Drafts> {
        let (&Self { content, settings, .. }, llm) = (self, self.reflector());
        if !self.writes_freely() {
            return guided::reflect(llm, content, audiences, mismatch, &mut user.likes);
        }
        let prompts = Prompts { catalog: &content.catalog, history: settings.judge.history };
        open::reflect(llm, prompts, mismatch, user.profile.current(), memory, settings.srlf.max_words)
    }
}

/// A step's whole cost, in assessments. Checking rewrites adds to it.
pub(crate) fn step_cost(undo: bool) -> f64 {
    if undo { 2.5 } else { 1.7 }
}
