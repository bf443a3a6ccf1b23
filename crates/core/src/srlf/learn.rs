//! SRLF's loop: assess, measure the mismatch, and reflect where it is largest.

use reflectrec_data::ItemId;
use reflectrec_llm::{Llm, Progress};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::mismatch::{Mismatch, loss, threshold};
use super::tastes::Audiences;
use super::trials::Trial;
use super::{Assessor, Memory, Text, Timeline, Version, guided, open, own_profile};
use crate::budget::Share;
use crate::judge::{Brief, Judge, Prompts};
use crate::leaks::{mentions, names_item};
use crate::settings::ReflectionStyle;
use crate::signals::{Content, FacetId};
use crate::words::words;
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

/// New texts: the user's profile, and the descriptions of the items at some positions of the set.
pub(super) struct Drafts {
    pub profile: String,
    pub descriptions: Vec<(usize, String)>,
}

pub(crate) struct Learner<'a> {
    pub llm: &'a Llm,
    pub judge: &'a dyn Judge,
    pub content: &'a Content,
    pub settings: &'a Settings,
    /// Whether a rewrite must lower the loss to stay.
    pub undo: bool,
    pub seed: u64,
    pub progress: &'a dyn Progress,
}

#[derive(Default)]
struct UserState {
    /// Kept for sessions with no user too, until training ends.
    profile: Text,
    likes: Vec<FacetId>,
    losses: Vec<f32>,
}

impl Learner<'_> {
    /// Spends at most `part` of the tokens that are left. There is no assessor if that paid for no set.
    pub fn learn(&self, timelines: &[Timeline], part: f64) -> Result<(Option<Assessor>, Memory, Rewrites)> {
        let (srlf, catalog_len) = (&self.settings.srlf, self.content.catalog.len());
        let events: Vec<ItemId> = timelines.iter().flat_map(Timeline::visible).copied().collect();
        let audiences = Audiences::new(timelines, catalog_len);
        let mut rng = seeds::stream(self.seed, "srlf sets");
        let (mut assessor, mut memory, mut tally) =
            (None, Memory::default(), Rewrites { users: timelines.len(), ..Rewrites::default() });
        let mut users: FxHashMap<usize, UserState> = FxHashMap::default();
        let reserve = (self.llm.tokens_left() as f64 * (1.0 - part)) as u64;
        let share = |label, parts: f64| {
            Share::of(
                self.llm,
                label,
                (self.llm.tokens_left().saturating_sub(reserve) as f64 / parts) as u64,
                self.progress,
            )
        };

        for steps_left in (0..srlf.steps).rev() {
            let trials = timelines.iter().enumerate();
            let trials = trials.filter_map(|(owner, timeline)| {
                Trial::draw(owner, timeline, steps_left, srlf.negatives, catalog_len, &events, &mut rng)
            });
            // Checking rewrites costs two more assessments of each set.
            let parts = (steps_left + 1) as f64;
            let marked = share("Assessing sets", parts * if self.undo { 2.5 } else { 1.7 }).spend(
                trials,
                |trial| {
                    let profile = &mut users.entry(trial.owner).or_default().profile;
                    if profile.versions.is_empty() {
                        profile.initial = own_profile(self.content, trial.history);
                    }
                    Ok((
                        Assessor::marks(
                            self.judge,
                            brief(&trial, profile.current(), &memory),
                            &trial.items,
                            srlf,
                        )?,
                        trial,
                    ))
                },
            )?;
            if marked.is_empty() {
                continue;
            }
            let sets: Vec<_> =
                marked.iter().map(|(marks, trial)| (marks.as_slice(), trial.truth.as_slice())).collect();
            let assessor = assessor.insert(Assessor::fit(self.settings.judge.style, &sets));

            let mut mismatches = Vec::new();
            for (marks, trial) in marked {
                let mismatch = Mismatch { subsets: assessor.read(&marks), trial };
                let (losses, loss) = (
                    &mut users.entry(mismatch.trial.owner).or_default().losses,
                    mismatch.loss_per_preference(),
                );
                if srlf.reflect && loss > threshold(srlf, losses) {
                    mismatches.push(mismatch);
                }
                losses.push(loss);
            }
            mismatches.sort_by(|a, b| b.loss().total_cmp(&a.loss()));
            tally.mismatches += mismatches.len();
            tally.reflected += share("Rewriting profiles and descriptions", parts)
                .spend(&mismatches, |mismatch| {
                    let user = users.entry(mismatch.trial.owner).or_default();
                    let drafts = self.draft(mismatch, user, &memory, &audiences)?;
                    self.revise(mismatch, drafts, assessor, &mut user.profile, &mut memory, &mut tally)
                })?
                .len();
        }

        tally.assessed = users.values().filter(|user| !user.losses.is_empty()).count();
        let rewritten = users.into_iter().filter(|(_, user)| !user.profile.versions.is_empty());
        memory.profiles = rewritten
            .filter_map(|(owner, user)| Some((timelines[owner].user?.to_owned(), user.profile)))
            .collect();
        (tally.profiles, tally.descriptions) = (memory.profiles.len(), memory.descriptions.len());
        Ok((assessor, memory, tally))
    }

    fn draft(
        &self,
        mismatch: &Mismatch,
        user: &mut UserState,
        memory: &Memory,
        audiences: &Audiences,
    ) -> Result<Drafts> {
        let prompts = Prompts { catalog: &self.content.catalog, history: self.settings.judge.history };
        match self.settings.reflection.style {
            ReflectionStyle::Guided => {
                guided::reflect(self.llm, self.content, audiences, mismatch, &mut user.likes)
            }
            ReflectionStyle::Open => open::reflect(
                self.llm,
                prompts,
                mismatch,
                user.profile.current(),
                memory,
                self.settings.srlf.max_words,
            ),
        }
    }

    /// Takes the drafts that are fit to keep: first the profile, then the descriptions together.
    fn revise(
        &self,
        mismatch: &Mismatch,
        drafts: Drafts,
        assessor: &Assessor,
        profile: &mut Text,
        memory: &mut Memory,
        tally: &mut Rewrites,
    ) -> Result<()> {
        let (trial, srlf, catalog) = (&mismatch.trial, &self.settings.srlf, &self.content.catalog);
        let loss_with = |profile: &str, memory: &Memory| {
            let check = || {
                Ok(loss(
                    &assessor.assess(self.judge, brief(trial, profile, memory), &trial.items, srlf)?,
                    &trial.truth,
                ))
            };
            self.undo.then(check).transpose() as Result<Option<f32>>
        };
        // Other users' rewrites may have changed this set's descriptions since it was assessed.
        let mut known = Memory::default();
        known.descriptions.extend(
            trial.items.iter().filter_map(|item| Some((item.0, memory.descriptions.get(&item.0)?.clone()))),
        );
        let stale = !known.descriptions.is_empty();
        let mut loss =
            if stale { loss_with(profile.current(), &known)? } else { None }.unwrap_or(mismatch.loss());

        match tidy(&drafts.profile, srlf.max_words) {
            None => tally.refused += usize::from(!drafts.profile.is_empty()),
            Some(text) if text == profile.current() => {}
            Some(text) => match loss_with(&text, &known)? {
                Some(after) if after >= loss => tally.undone += 1,
                loss_after => {
                    let cause = mismatch.account(mismatch.worst_of_each_kind()[0], catalog);
                    profile.versions.push(Version { text, cause, loss, loss_after });
                    loss = loss_after.unwrap_or(loss);
                }
            },
        }

        let mut changed = Vec::new();
        for (position, draft) in drafts.descriptions {
            let item = trial.items[position];
            let private = |text: &str| {
                trial.user.is_some_and(|user| mentions(text, user))
                    || self.settings.reflection.style == ReflectionStyle::Open
                        && trial.seen.iter().any(|&other| other != item && names_item(text, catalog, other))
            };
            match tidy(&draft, srlf.max_words).filter(|text| !private(text)) {
                None => tally.refused += 1,
                Some(text) if Some(text.as_str()) == known.description(item) => {}
                Some(text) => {
                    let version =
                        Version { text, cause: mismatch.item_account(position), loss, loss_after: None };
                    known.descriptions.entry(item.0).or_default().versions.push(version);
                    changed.push(item.0);
                }
            }
        }
        let loss_after = if changed.is_empty() { None } else { loss_with(profile.current(), &known)? };
        if loss_after.is_some_and(|after| after >= loss) {
            tally.undone += changed.len();
            return Ok(());
        }
        for (item, mut text) in known.descriptions.into_iter().filter(|pair| changed.contains(&pair.0)) {
            text.versions.last_mut().expect("one was just added").loss_after = loss_after;
            memory.descriptions.insert(item, text);
        }
        Ok(())
    }
}

fn brief<'a>(trial: &Trial<'a>, profile: &'a str, memory: &'a Memory) -> Brief<'a> {
    Brief { history: trial.history, profile, memory: Some(memory), ..Brief::default() }
}

/// One line of at most `max_words`, ending with a sentence where it can. `None` if it is empty or loops.
fn tidy(draft: &str, max_words: usize) -> Option<String> {
    let all: Vec<&str> =
        draft.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty()).collect();
    let mut kept = &all[..all.len().min(max_words)];
    if let Some(end) =
        kept.iter().rposition(|word| word.ends_with(['.', '!', '?'])).filter(|_| kept.len() < all.len())
    {
        kept = &kept[..=end];
    }
    let text = kept.join(" ");
    let (said, mut runs) = (Vec::from_iter(words(&text)), FxHashSet::default());
    (!said.is_empty() && said.windows(4).all(|run| runs.insert(run))).then(|| text.clone())
}

#[cfg(test)]
mod tests {
    use super::tidy;

    #[test]
    fn a_text_is_bounded_and_does_not_loop() {
        assert_eq!(tidy(" Likes jazz.\n- Also likes folk and blues.", 5).unwrap(), "Likes jazz.");
        assert_eq!(tidy("one two three", 2).unwrap(), "one two");
        assert_eq!([tidy("", 40), tidy(&"likes old jazz records, ".repeat(3), 40)], [None, None]);
    }
}
