//! Decides which drafts of a profile and of descriptions are kept.

use reflectrec_data::ItemId;
use rustc_hash::FxHashSet;

use super::learn::Learner;
use super::mismatch::{Mismatch, loss};
use super::{Assessor, Memory, Text, Version};
use crate::Result;
use crate::leaks::{mentions, names_item};
use crate::words::words;

/// New texts: the user's profile, and the descriptions of the items at some positions of the set.
pub(super) struct Drafts {
    pub profile: String,
    pub descriptions: Vec<(usize, String)>,
}

#[derive(Default)]
pub(super) struct Changes {
    /// New versions, by item.
    pub descriptions: Vec<(u32, Version)>,
    pub undone: usize,
    pub refused: usize,
}

pub(super) struct Revision<'a> {
    pub learner: &'a Learner<'a>,
    pub assessor: &'a Assessor,
    pub mismatch: &'a Mismatch<'a>,
    pub changes: Changes,
}

impl Revision<'_> {
    /// First the profile, then the descriptions together.
    pub fn apply(mut self, drafts: Drafts, profile: &mut Text, memory: &Memory) -> Result<Changes> {
        // A copy of the set's descriptions, so that a draft changes nothing until it is kept.
        let mut copy = Memory::default();
        for item in &self.mismatch.trial.items {
            copy.descriptions.extend(memory.descriptions.get(&item.0).map(|text| (item.0, text.clone())));
        }
        // Other users' rewrites may have changed them since the set was assessed.
        let fresh = if copy.descriptions.is_empty() { None } else { self.check(profile.current(), &copy)? };
        let loss =
            self.revise_profile(&drafts.profile, profile, &copy, fresh.unwrap_or(self.mismatch.loss()))?;

        let changed = self.add_descriptions(drafts.descriptions, &mut copy, loss);
        let loss_after = if changed.is_empty() { None } else { self.check(profile.current(), &copy)? };
        if loss_after.is_some_and(|after| after >= loss) {
            self.changes.undone += changed.len();
            return Ok(self.changes);
        }
        for (item, mut text) in copy.descriptions.into_iter().filter(|pair| changed.contains(&pair.0)) {
            let version = text.versions.pop().expect("one was just added");
            self.changes.descriptions.push((item, Version { loss_after, ..version }));
        }
        Ok(self.changes)
    }

    /// The set's loss under these texts, where rewrites are checked at all.
    fn check(&self, profile: &str, memory: &Memory) -> Result<Option<f32>> {
        let (&Learner { judge, settings, undo, .. }, trial) = (self.learner, &self.mismatch.trial);
        if !undo {
            return Ok(None);
        }
        let subsets =
            self.assessor.assess(judge, trial.brief(profile, memory), &trial.items, &settings.srlf)?;
        Ok(Some(loss(&subsets, &trial.truth)))
    }

    /// Returns the loss that is left.
    fn revise_profile(&mut self, draft: &str, profile: &mut Text, memory: &Memory, loss: f32) -> Result<f32> {
        let Some(text) = tidy(draft, self.learner.settings.srlf.max_words) else {
            self.changes.refused += usize::from(!draft.is_empty());
            return Ok(loss);
        };
        if text == profile.current() {
            return Ok(loss);
        }
        let loss_after = self.check(&text, memory)?;
        if loss_after.is_some_and(|after| after >= loss) {
            self.changes.undone += 1;
            return Ok(loss);
        }
        let cause =
            self.mismatch.account(self.mismatch.worst_of_each_kind()[0], &self.learner.content.catalog);
        profile.versions.push(Version { text, cause, loss, loss_after });
        Ok(loss_after.unwrap_or(loss))
    }

    /// Returns the items that got a new version.
    fn add_descriptions(&mut self, drafts: Vec<(usize, String)>, memory: &mut Memory, loss: f32) -> Vec<u32> {
        let mut changed = Vec::new();
        for (position, draft) in drafts {
            let item = self.mismatch.trial.items[position];
            match tidy(&draft, self.learner.settings.srlf.max_words)
                .filter(|text| !self.is_private(text, item))
            {
                None => self.changes.refused += 1,
                Some(text) if Some(text.as_str()) == memory.description(item) => {}
                Some(text) => {
                    let cause = self.mismatch.item_account(position);
                    let versions = &mut memory.descriptions.entry(item.0).or_default().versions;
                    versions.push(Version { text, cause, loss, loss_after: None });
                    changed.push(item.0);
                }
            }
        }
        changed
    }

    /// Whether a description names the user, or another of their items.
    fn is_private(&self, text: &str, item: ItemId) -> bool {
        let (trial, catalog) = (&self.mismatch.trial, &self.learner.content.catalog);
        // A guided text holds only labels, which may happen to be titles too.
        let free_text = self.learner.writes_freely();
        trial.user.is_some_and(|user| mentions(text, user))
            || (free_text
                && trial.seen.iter().any(|&other| other != item && names_item(text, catalog, other)))
    }
}

/// One line of at most `max_words`, ending with a sentence where it can. `None` if it is empty or loops.
pub(crate) fn tidy(draft: &str, max_words: usize) -> Option<String> {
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
