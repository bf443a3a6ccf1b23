//! An assessment held against the truth: the loss (Eq. 3), its threshold, and what went wrong.

use reflectrec_data::Catalog;

use super::assess::{Assessment, mean_preferences};
use super::trials::Trial;
use crate::judge::title;
use crate::settings::SrlfSettings;
use crate::signals::strongest;
use crate::words::listing;

const ITEMS_PER_TRIAL: usize = 3;

/// Eq. 3: the absolute error of every preference in every subset.
pub(super) fn loss(subsets: &[Assessment], truth: &[bool]) -> f32 {
    subsets.iter().map(|subset| subset_loss(subset, truth)).sum()
}

fn subset_loss(subset: &Assessment, truth: &[bool]) -> f32 {
    subset
        .preferences
        .iter()
        .zip(&truth[subset.members.clone()])
        .map(|(preference, &chosen)| (preference - f32::from(chosen)).abs())
        .sum()
}

/// τ, for each preference, so that it suits sets and subsets of any size. `past` holds the user's
/// earlier losses in the same unit.
pub(super) fn threshold(settings: &SrlfSettings, past: &[f32]) -> f32 {
    if settings.adaptive_threshold && !past.is_empty() {
        past.iter().sum::<f32>() / past.len() as f32
    } else {
        settings.threshold
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// What do the items have that the user likes?
    AllChosen,
    /// What do they have that puts the user off?
    AllPassed,
    /// What tells them apart?
    Mixed,
}

pub(super) struct Mismatch<'a> {
    pub trial: Trial<'a>,
    pub subsets: Vec<Assessment>,
}

impl Mismatch<'_> {
    pub fn loss(&self) -> f32 {
        loss(&self.subsets, &self.trial.truth)
    }

    pub fn loss_per_preference(&self) -> f32 {
        self.loss() / self.subsets.iter().map(|subset| subset.members.len()).sum::<usize>() as f32
    }

    pub fn kind(&self, subset: &Assessment) -> Kind {
        match &self.trial.truth[subset.members.clone()] {
            truth if !truth.contains(&false) => Kind::AllChosen,
            truth if !truth.contains(&true) => Kind::AllPassed,
            _ => Kind::Mixed,
        }
    }

    /// The positions of a subset's chosen items, or of the others.
    pub fn side(&self, subset: &Assessment, chosen: bool) -> Vec<usize> {
        subset.members.clone().filter(|&n| self.trial.truth[n] == chosen).collect()
    }

    /// The worst subset of each kind, the worst of all first.
    pub fn worst_of_each_kind(&self) -> Vec<&Assessment> {
        let losses = self.subsets.iter().map(|subset| subset_loss(subset, &self.trial.truth));
        let mut worst: Vec<&Assessment> = Vec::new();
        for (n, _) in strongest(losses.enumerate(), usize::MAX) {
            if worst.iter().all(|other| self.kind(other) != self.kind(&self.subsets[n])) {
                worst.push(&self.subsets[n]);
            }
        }
        worst
    }

    /// The positions of the items that were rated on the wrong side of one half, the worst first.
    pub fn misjudged(&self) -> Vec<usize> {
        let errors = mean_preferences(&self.subsets)
            .into_iter()
            .zip(&self.trial.truth)
            .map(|(mean, &chosen)| (mean - f32::from(chosen)).abs());
        strongest(errors.enumerate().filter(|pair| pair.1 > 0.5), ITEMS_PER_TRIAL)
            .into_iter()
            .map(|pair| pair.0)
            .collect()
    }

    pub fn subsets_with(&self, position: usize) -> impl Iterator<Item = &Assessment> {
        self.subsets.iter().filter(move |subset| subset.members.contains(&position))
    }

    /// "chose A over B", with no subject.
    pub fn story(&self, subset: &Assessment, catalog: &Catalog) -> String {
        let names = |chosen| {
            listing(
                &self
                    .side(subset, chosen)
                    .iter()
                    .map(|&n| title(catalog, self.trial.items[n]))
                    .collect::<Vec<_>>(),
            )
        };
        match self.kind(subset) {
            Kind::AllChosen => format!("chose {}", names(true)),
            Kind::AllPassed => format!("did not choose {}", names(false)),
            Kind::Mixed => format!("chose {} over {}", names(true), names(false)),
        }
    }

    /// The story, with the numbers that were wrong about it.
    pub fn account(&self, subset: &Assessment, catalog: &Catalog) -> String {
        let rated = |n: &usize| format!("{:.2}", subset.preferences[n - subset.members.start]);
        let ratings: Vec<String> =
            self.side(subset, true).iter().chain(&self.side(subset, false)).map(rated).collect();
        format!(
            "{} (rated {}; compatibility {:.2})",
            self.story(subset, catalog),
            listing(&ratings),
            subset.compatibility
        )
    }

    /// What went wrong with one item, in words that say nothing of the user.
    pub fn item_account(&self, position: usize) -> String {
        let outcome = if self.trial.truth[position] { "chosen" } else { "not chosen" };
        format!("rated {:.2} for someone, and {outcome}", mean_preferences(&self.subsets)[position])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equation_3_by_hand() {
        let subset = |members, preferences| Assessment { members, preferences, compatibility: 0.9 };
        let subsets = [subset(0..2, vec![0.75, 0.5]), subset(1..3, vec![0.25, 0.125])];
        // |3/4 - 1| + |1/2 - 0| + |1/4 - 0| + |1/8 - 1|: the middle item counts twice.
        assert_eq!(loss(&subsets, &[true, false, true]), 15.0 / 8.0);
    }

    #[test]
    fn an_adaptive_threshold_is_the_users_mean_loss_once_they_have_one() {
        let fixed = SrlfSettings { threshold: 0.125, ..SrlfSettings::default() };
        let adaptive = SrlfSettings { adaptive_threshold: true, ..fixed.clone() };
        assert_eq!(
            [threshold(&fixed, &[0.5, 0.25]), threshold(&adaptive, &[]), threshold(&adaptive, &[0.5, 0.25])],
            [0.125, 0.125, 0.375]
        );
    }
}
