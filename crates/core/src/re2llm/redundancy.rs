//! The redundancy filter: a new hint must not repeat a kept one.

use reflectrec_llm::{Generation, Llm};

use super::Hint;
use crate::Result;
use crate::words::words;

const VERDICT_TOKENS: usize = 4;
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
        let verdicts = compare(llm, CONTROLS.iter().map(|control| (control.0, vec![control.1])))?;
        Ok(Self { llm: verdicts.into_iter().eq(CONTROLS.map(|control| control.2)).then_some(llm) })
    }

    pub fn asks_the_model(&self) -> bool {
        self.llm.is_some()
    }

    /// Eq. 3 for each draft, after the cases that need no model. A draft is held against the kept hints
    /// and all the drafts before it, so no verdict waits for another.
    pub fn repeats(&self, drafts: &[Hint], kept: &[Hint]) -> Result<Vec<bool>> {
        let texts: Vec<&str> = kept.iter().chain(drafts).map(|hint| hint.text.as_str()).collect();
        let same = |n: usize| texts[..n].iter().any(|old| words(old).eq(words(texts[n])));
        let mut repeats: Vec<bool> = (kept.len()..texts.len()).map(same).collect();
        let Some(llm) = self.llm else { return Ok(repeats) };
        let asked: Vec<usize> = (kept.len().max(1)..texts.len()).filter(|&n| !same(n)).collect();
        let others = |n: usize| (0..n).filter(|&old| !same(old)).map(|old| texts[old]).collect();
        for (n, verdict) in asked.iter().zip(compare(llm, asked.iter().map(|&n| (texts[n], others(n))))?) {
            repeats[n - kept.len()] = verdict;
        }
        Ok(repeats)
    }
}

/// One call for each new hint, where the paper has one for each pair.
fn compare<'a>(llm: &Llm, hints: impl Iterator<Item = (&'a str, Vec<&'a str>)>) -> Result<Vec<bool>> {
    let request = |(new, old): (&str, Vec<&str>)| {
        let ask = "Does the new hint give the same advice as any old one? Answer yes or no.";
        Generation::question(format!("{ask}\nOld: {}\nNew: {new}", old.join("\nOld: ")), VERDICT_TOKENS)
    };
    let replies = llm.generate(&hints.map(request).collect::<Vec<_>>())?;
    Ok(replies.iter().map(|reply| words(reply).next().is_some_and(|word| word == "yes")).collect())
}
