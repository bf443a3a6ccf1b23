//! Judges: an LLM's opinion of some candidates, given a history.

mod likelihood;
mod listwise;
mod prompts;

use std::sync::Mutex;

pub use listwise::Repairs;
pub(crate) use listwise::list_entry;
pub(crate) use prompts::{Prompts, title};
use reflectrec_data::{Catalog, ItemId};
use reflectrec_llm::{Llm, dot};

use crate::Result;
use crate::settings::{JudgeSettings, JudgeStyle};

/// What a judge is told besides the candidates.
#[derive(Clone, Copy, Default)]
pub(crate) struct Brief<'a> {
    pub history: &'a [ItemId],
    pub hint: Option<&'a str>,
    /// An attribute to show beside each title.
    pub column: Option<usize>,
}

/// A judge's numbers for one candidate. Training learns how to weigh them.
#[derive(Clone, Copy)]
pub(crate) struct Marks(pub [f32; Marks::LEN]);

impl Marks {
    pub const LEN: usize = 4;

    pub fn only(mark: f32) -> Self {
        Self([mark, 0.0, 0.0, 0.0])
    }

    pub fn weigh(&self, weights: &[f32]) -> f32 {
        dot(&self.0, weights)
    }
}

pub(crate) trait Judge {
    fn assess(&self, brief: Brief, candidates: &[ItemId]) -> Result<Vec<Marks>>;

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
