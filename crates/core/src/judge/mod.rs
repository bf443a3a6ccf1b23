//! Judges: an LLM's opinion of some candidates, given a history.

mod likelihood;
mod listwise;
mod prompts;
mod ratings;
mod schemas;
mod zero_shot;

use std::ops::Range;
use std::sync::Mutex;

pub(crate) use likelihood::KEYWORD_CUE;
pub use listwise::Repairs;
pub(crate) use listwise::list_entry;
pub(crate) use prompts::{PREAMBLE, Prompts, title};
use reflectrec_data::{Catalog, ItemId};
use reflectrec_llm::{Llm, dot};
use serde::{Deserialize, Serialize};

use crate::ranker::logit::{self, Choice};
use crate::settings::{JudgeSettings, JudgeStyle};
use crate::srlf::Memory;
use crate::{Method, Result};

/// What a judge is told besides the candidates.
#[derive(Clone, Copy, Default)]
pub(crate) struct Brief<'a> {
    pub history: &'a [ItemId],
    pub hint: Option<&'a str>,
    /// An attribute to show beside each title.
    pub column: Option<usize>,
    /// Whether to heed the words of titles one by one, in place of a column.
    pub keywords: bool,
    /// Whether to show all of an item's attributes after its title.
    pub facts: bool,
    /// Empty for none.
    pub profile: &'a str,
    /// Where the candidates' descriptions come from.
    pub memory: Option<&'a Memory>,
}

impl Brief<'_> {
    /// What the judge heeds besides whole titles: 0 for their words, and `n + 1` for attribute `n`.
    pub fn focus(&self) -> Option<usize> {
        self.column.map(|column| column + 1).or(self.keywords.then_some(0))
    }
}

/// A judge's numbers for one candidate. Training learns how to weigh them.
#[derive(Clone, Copy)]
pub(crate) struct Marks(pub [f32; Marks::LEN]);

impl Marks {
    pub const LEN: usize = 6;
    /// The position of the mark for the brief's focus.
    pub const VALUE: usize = 3;

    pub fn only(mark: f32) -> Self {
        Self([mark, 0.0, 0.0, 0.0, 0.0, 0.0])
    }

    /// A list whose first candidate was chosen.
    pub fn choice(list: &[Self]) -> Choice {
        Choice { features: list.iter().flat_map(|marks| marks.0).collect(), offsets: vec![0.0; list.len()] }
    }

    pub fn weigh(&self, weights: &[f32]) -> f32 {
        dot(&self.0, weights)
    }
}

/// Turns marks into logits.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct JudgeWeights {
    pub marks: Vec<f32>,
    /// What each focus adds to the weight of its mark. It may be empty.
    pub focuses: Vec<f32>,
}

/// A judged list whose first candidate was chosen, and its brief's focus.
pub(crate) type Judged = (Vec<Marks>, Option<usize>);

impl JudgeWeights {
    /// The first `focuses` get a weight of their own.
    pub fn fit(style: JudgeStyle, lists: &[Judged], focuses: usize) -> Self {
        if style == JudgeStyle::Listwise {
            return Self { marks: Marks::only(1.0).0.to_vec(), focuses: Vec::new() };
        }
        let choice = |(list, focus): &Judged| {
            let row = |marks: &Marks| {
                let value = marks.0[Marks::VALUE];
                marks
                    .0
                    .into_iter()
                    .chain((0..focuses).map(move |n| if *focus == Some(n) { value } else { 0.0 }))
            };
            Choice { features: list.iter().flat_map(row).collect(), offsets: vec![0.0; list.len()] }
        };
        let choices: Vec<Choice> = lists.iter().map(choice).collect();
        let mut marks = logit::fit(&Vec::from_iter(&choices), Marks::LEN + focuses, 1.0);
        Self { focuses: marks.split_off(Marks::LEN), marks }
    }

    pub fn scores(&self, list: &[Marks], focus: Option<usize>) -> Vec<f32> {
        let extra = focus.and_then(|focus| self.focuses.get(focus)).copied().unwrap_or_default();
        list.iter().map(|marks| marks.weigh(&self.marks) + extra * marks.0[Marks::VALUE]).collect()
    }
}

pub(crate) struct SubsetMarks {
    /// Positions in the set.
    pub members: Range<usize>,
    pub marks: Vec<Marks>,
    /// From 0 to 1: how well the members go together.
    pub compatibility: f32,
}

pub(crate) trait Judge: Sync {
    fn assess(&self, brief: Brief, candidates: &[ItemId]) -> Result<Vec<Marks>>;

    /// Judges each item beside the other members of each subset, in a way that their order cannot affect.
    fn assess_subsets(
        &self,
        brief: Brief,
        items: &[ItemId],
        subsets: &[Range<usize>],
    ) -> Result<Vec<SubsetMarks>>;

    /// Does in one batch any per-item work that later calls would do piecemeal.
    fn prepare(&self, _items: &[ItemId]) -> Result<()> {
        Ok(())
    }

    fn repairs(&self) -> Option<Repairs> {
        None
    }
}

pub(crate) fn judge<'a>(
    llm: &'a Llm,
    catalog: &'a Catalog,
    settings: &JudgeSettings,
    method: Method,
    seed: u64,
) -> Box<dyn Judge + 'a> {
    let prompts = Prompts { catalog, history: settings.history };
    match settings.style {
        JudgeStyle::Auto | JudgeStyle::Likelihood => {
            Box::new(likelihood::Likelihood::new(llm, prompts, seed))
        }
        JudgeStyle::Listwise => {
            Box::new(listwise::Listwise { llm, prompts, method, seed, repairs: Mutex::default() })
        }
    }
}
