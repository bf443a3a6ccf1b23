//! The models that a training or an update learns with, and the budget of each.

use anyhow::Result;
use reflectrec_core::{Method, Seat, Training};
use reflectrec_llm::{Encoder, Llm};

use crate::args::BudgetArgs;
use crate::models::{Name, Opener};

pub struct Crew {
    llm: Option<Llm>,
    teacher: Option<Llm>,
    encoder: Option<Encoder>,
}

impl Crew {
    /// `names` are of the judge, the teacher and the encoder.
    pub fn open(
        opener: &Opener,
        names: &[Option<Name>; 3],
        method: Method,
        budget: &BudgetArgs,
    ) -> Result<Self> {
        let [llm, teacher, encoder] = names.each_ref().map(Option::as_ref);
        let parts = llm.iter().chain(&teacher).count().max(1) as u64;
        let open = |name: &Name, seat| {
            // A teacher only reflects.
            let default = method.default_budget(name.is_remote()) / if seat == Seat::Teacher { 4 } else { 1 };
            opener.llm(name, seat, Some(budget.max_llm_tokens.map_or(default, |tokens| tokens / parts)))
        };
        Ok(Self {
            llm: llm.map(|name| open(name, Seat::Judge)).transpose()?,
            teacher: teacher.map(|name| open(name, Seat::Teacher)).transpose()?,
            encoder: encoder.map(|name| opener.encoder(name)).transpose()?,
        })
    }

    pub fn join<'a>(&'a self, training: Training<'a>) -> Training<'a> {
        Training {
            llm: self.llm.as_ref(),
            teacher: self.teacher.as_ref(),
            encoder: self.encoder.as_ref(),
            ..training
        }
    }
}
