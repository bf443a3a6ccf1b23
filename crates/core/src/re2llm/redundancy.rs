//! The redundancy filter: a new hint must not repeat a kept one.

use reflectrec_llm::{Generation, Llm, Message, Prompt};

use super::Hint;
use crate::Result;
use crate::words::words;

/// Pairs with known answers. A model that gets one wrong is not asked about real hints.
const CONTROLS: [(&str, &str, bool); 4] = [
    ("Stay with the same author.", "Suggest more by that author.", true),
    ("Stay with the same author.", "Stay with the same price.", false),
    ("Favour new releases.", "Recommend the latest items.", true),
    ("Favour cheap items.", "Favour expensive items.", false),
];

pub(super) struct Redundancy<'a> {
    /// `None` where there is no model, or it failed the controls.
    llm: Option<&'a Llm>,
}

impl<'a> Redundancy<'a> {
    pub fn new(llm: Option<&'a Llm>) -> Result<Self> {
        let Some(llm) = llm else { return Ok(Self { llm: None }) };
        let verdicts = compare(llm, CONTROLS.iter().map(|control| (control.0, control.1)))?;
        Ok(Self { llm: verdicts.into_iter().eq(CONTROLS.map(|control| control.2)).then_some(llm) })
    }

    pub fn asks_the_model(&self) -> bool {
        self.llm.is_some()
    }

    /// Eq. 3, after the cases that need no model.
    pub fn repeats(&self, new: &Hint, kept: &[Hint]) -> Result<bool> {
        if kept.iter().any(|old| words(&old.text).eq(words(&new.text))) {
            return Ok(true);
        }
        let Some(llm) = self.llm else { return Ok(false) };
        Ok(compare(llm, kept.iter().map(|old| (new.text.as_str(), old.text.as_str())))?.contains(&true))
    }
}

fn compare<'a>(llm: &Llm, pairs: impl Iterator<Item = (&'a str, &'a str)>) -> Result<Vec<bool>> {
    let request = |(a, b)| {
        let question =
            format!("Do these two hints give the same advice? Answer yes or no.\nFirst: {a}\nSecond: {b}");
        Generation { prompt: Prompt::Chat(vec![Message::user(question)]), max_tokens: 2, stop: None }
    };
    let replies = llm.generate(&pairs.map(request).collect::<Vec<_>>())?;
    Ok(replies.iter().map(|reply| words(reply).next().is_some_and(|word| word == "yes")).collect())
}
