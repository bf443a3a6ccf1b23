//! Judges: an LLM's opinion of some candidates, given a history.

mod likelihood;
mod listwise;
mod prompts;
mod ratings;

use std::ops::Range;
use std::sync::Mutex;

pub use listwise::Repairs;
pub(crate) use listwise::list_entry;
pub(crate) use prompts::{Prompts, title};
use reflectrec_data::{Catalog, ItemId};
use reflectrec_llm::{Llm, dot};

use crate::Result;
use crate::ranker::logit::Choice;
use crate::settings::{JudgeSettings, JudgeStyle};
use crate::srlf::Memory;

/// What a judge is told besides the candidates.
#[derive(Clone, Copy, Default)]
pub(crate) struct Brief<'a> {
    pub history: &'a [ItemId],
    pub hint: Option<&'a str>,
    /// An attribute to show beside each title.
    pub column: Option<usize>,
    /// Whether to show all of an item's attributes after its title.
    pub facts: bool,
    /// Empty for none.
    pub profile: &'a str,
    /// Where the candidates' descriptions come from.
    pub memory: Option<&'a Memory>,
}

/// A judge's numbers for one candidate. Training learns how to weigh them.
#[derive(Clone, Copy)]
pub(crate) struct Marks(pub [f32; Marks::LEN]);

impl Marks {
    pub const LEN: usize = 6;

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

pub(crate) struct SubsetMarks {
    /// Positions in the set.
    pub members: Range<usize>,
    pub marks: Vec<Marks>,
    /// From 0 to 1: how well the members go together.
    pub compatibility: f32,
}

pub(crate) trait Judge {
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
    seed: u64,
) -> Box<dyn Judge + 'a> {
    let prompts = Prompts { catalog, history: settings.history };
    match settings.style {
        JudgeStyle::Likelihood => Box::new(likelihood::Likelihood::new(llm, prompts, seed)),
        JudgeStyle::Listwise => {
            Box::new(listwise::Listwise { llm, prompts, seed, repairs: Mutex::default() })
        }
    }
}
