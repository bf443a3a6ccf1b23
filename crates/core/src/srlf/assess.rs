//! The set-wise assessment (Eq. 2): a preference for each item of each subset.

use std::ops::Range;

use reflectrec_data::ItemId;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::judge::{Brief, Judge, Marks, SubsetMarks};
use crate::ranker::logit::{self, Choice, sigmoid};
use crate::settings::{JudgeStyle, SrlfSettings};

/// One subset's assessment.
#[derive(Clone, Debug)]
pub(crate) struct Assessment {
    /// Positions in the set.
    pub members: Range<usize>,
    /// From 0 to 1, for each member.
    pub preferences: Vec<f32>,
    /// From 0 to 1: how well the members go together.
    pub compatibility: f32,
}

/// Turns a judge's marks into preferences.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Assessor {
    weights: Vec<f32>,
    bias: f32,
}

/// The overlapping subsets of a set of `len` items. The point-wise ablation has one for each item.
fn partition(len: usize, settings: &SrlfSettings) -> Vec<Range<usize>> {
    let size = if settings.pointwise { 1 } else { settings.subset_size.clamp(1, len.max(1)) };
    (size..=len).map(|end| end - size..end).collect()
}

/// Each item's mean over its subsets, since the items at the ends are in fewer.
pub(crate) fn mean_preferences(assessments: &[Assessment]) -> Vec<f32> {
    means(assessments.iter().map(|subset| (subset.members.clone(), subset.preferences.clone())))
}

fn means(subsets: impl Iterator<Item = (Range<usize>, Vec<f32>)>) -> Vec<f32> {
    let mut sums: Vec<(f32, f32)> = Vec::new();
    for (members, values) in subsets {
        sums.resize(members.end, (0.0, 0.0));
        sums[members].iter_mut().zip(values).for_each(|(sum, value)| *sum = (sum.0 + value, sum.1 + 1.0));
    }
    sums.into_iter().map(|(sum, count)| sum / count).collect()
}

impl Assessor {
    pub fn marks(
        judge: &dyn Judge,
        brief: Brief,
        items: &[ItemId],
        settings: &SrlfSettings,
    ) -> Result<Vec<SubsetMarks>> {
        judge.assess_subsets(Brief { facts: true, ..brief }, items, &partition(items.len(), settings))
    }

    /// Each set comes with the truth about its items. A listwise judge states preferences itself.
    pub fn fit(style: JudgeStyle, sets: &[(&[SubsetMarks], &[bool])]) -> Self {
        if style == JudgeStyle::Listwise {
            return Self { weights: Marks::only(1.0).0.to_vec(), bias: 0.0 };
        }
        // Weights come from comparisons inside a set, where what the prompt adds to all items cancels.
        let (mut choices, mut rows) = (Vec::new(), Vec::new());
        for &(subsets, truth) in sets {
            let mark = |n| {
                means(subsets.iter().map(|subset| {
                    (subset.members.clone(), subset.marks.iter().map(|marks| marks.0[n]).collect())
                }))
            };
            let columns: [Vec<f32>; Marks::LEN] = std::array::from_fn(mark);
            let of = |item: usize| Marks(std::array::from_fn(|n| columns[n][item]));
            let passed: Vec<usize> = (0..truth.len()).filter(|&item| !truth[item]).collect();
            for chosen in (0..truth.len()).filter(|&item| truth[item]) {
                choices.push(Marks::choice(
                    &[chosen].iter().chain(&passed).map(|&item| of(item)).collect::<Vec<_>>(),
                ));
            }
            rows.extend((0..truth.len()).map(|item| (of(item), truth[item])));
        }
        let weights = logit::fit(&Vec::from_iter(&choices), Marks::LEN, 2.0);
        let verdicts: Vec<Choice> =
            rows.iter().map(|(marks, chosen)| Choice::yes_or_no(*chosen, marks.weigh(&weights))).collect();
        Self { bias: logit::fit(&Vec::from_iter(&verdicts), 1, 0.01)[0], weights }
    }

    pub fn read(&self, subsets: &[SubsetMarks]) -> Vec<Assessment> {
        let read = |subset: &SubsetMarks| Assessment {
            members: subset.members.clone(),
            preferences: subset
                .marks
                .iter()
                .map(|marks| sigmoid(marks.weigh(&self.weights) + self.bias))
                .collect(),
            compatibility: subset.compatibility,
        };
        subsets.iter().map(read).collect()
    }

    pub fn assess(
        &self,
        judge: &dyn Judge,
        brief: Brief,
        items: &[ItemId],
        settings: &SrlfSettings,
    ) -> Result<Vec<Assessment>> {
        Ok(self.read(&Self::marks(judge, brief, items, settings)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn subsets(subset_size: usize, pointwise: bool) -> Vec<Vec<u8>> {
        let settings = SrlfSettings { subset_size, pointwise, ..SrlfSettings::default() };
        partition(6, &settings).into_iter().map(|members| [1, 2, 3, 4, 5, 6][members].to_vec()).collect()
    }

    #[test]
    fn the_papers_partition() {
        assert_eq!(subsets(2, false), [[1, 2], [2, 3], [3, 4], [4, 5], [5, 6]]);
        assert_eq!(subsets(5, false), [[1, 2, 3, 4, 5], [2, 3, 4, 5, 6]]);
        assert_eq!(subsets(99, false), [[1, 2, 3, 4, 5, 6]]);
        assert_eq!(subsets(2, true), [[1], [2], [3], [4], [5], [6]]);
    }

    #[test]
    fn an_item_at_the_end_is_not_marked_down() {
        let subset = |members, preferences| Assessment { members, preferences, compatibility: 0.5 };
        assert_eq!(
            mean_preferences(&[subset(0..2, vec![0.5, 0.25]), subset(1..3, vec![0.75, 0.5])]),
            [0.5; 3]
        );
    }
}
