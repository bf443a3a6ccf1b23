//! Rates each candidate as the next line of the history, from token probabilities.
//!
//! All candidates share one prefix and cannot see each other, so there is no position bias, nothing
//! to parse and no invented title.

use std::ops::Range;
use std::sync::Mutex;

use rand::RngExt;
use reflectrec_data::ItemId;
use reflectrec_llm::lock;
use reflectrec_llm::{Continuation, Llm, Prompt, Scoring};
use rustc_hash::FxHashMap;

use super::{Brief, Judge, Marks, Prompts, SubsetMarks, title};
use crate::ranker::logit::sigmoid;
use crate::words::spelled_words;
use crate::{Result, seeds};

const RATED_TOKENS: usize = 12;
/// Enough for an item's facts and a short description.
const RATED_TOKENS_WITH_FACTS: usize = 32;
const STRANGERS_ITEMS: usize = 10;
pub(crate) const KEYWORD_CUE: &str = " More titles with the keyword";

/// Positions among the marks.
const TITLE: usize = 0;
const NEIGHBOURS: usize = 5;

pub(super) struct Likelihood<'a> {
    llm: &'a Llm,
    prompts: Prompts<'a>,
    /// A history of items drawn at random. It tells the model what kind of catalogue this is, and no taste.
    stranger: [ItemId; STRANGERS_ITEMS],
    /// Log-likelihoods after the stranger's history, with and without facts, so that the budget pays for each once.
    priors: Mutex<FxHashMap<(bool, Continuation), f32>>,
}

/// The parts of a candidate's line that are rated.
struct Line {
    title: Continuation,
    value: Option<Continuation>,
    /// Facts and description.
    tail: Option<Continuation>,
}

impl<'a> Likelihood<'a> {
    pub fn new(llm: &'a Llm, prompts: Prompts<'a>, seed: u64) -> Self {
        let mut rng = seeds::stream(seed, "stranger");
        let stranger = std::array::from_fn(|_| ItemId(rng.random_range(0..prompts.catalog.len() as u32)));
        Self { llm, prompts, stranger, priors: Mutex::default() }
    }

    fn rate(
        &self,
        brief: Brief,
        continuations: Vec<Continuation>,
        max_tokens: usize,
    ) -> Result<Vec<reflectrec_llm::Likelihood>> {
        Ok(self.llm.score(&Scoring {
            prefix: Prompt::Plain(self.prompts.open_list(brief)),
            continuations,
            max_tokens,
        })?)
    }

    fn line(&self, item: ItemId, brief: Brief) -> Line {
        let (title, (head, tail)) =
            (format!(" {}", title(self.prompts.catalog, item)), self.prompts.line(item, brief));
        Line {
            value: brief.column.map(|column| Continuation {
                context: format!("{title} ("),
                text: self.prompts.value(item, column),
            }),
            tail: (!tail.is_empty()).then_some(Continuation { context: head, text: tail }),
            title: title.into(),
        }
    }

    fn priors(
        &self,
        parts: impl Iterator<Item = Continuation>,
        facts: bool,
        max_tokens: usize,
    ) -> Result<Vec<f32>> {
        let keys: Vec<_> = parts.map(|part| (facts, part)).collect();
        // Tasks that run at once keep their own, or their pace would decide which of them pays.
        let own = Mutex::default();
        let known = if self.llm.is_remote() { &own } else { &self.priors };
        let mut known = lock(known);
        let new: Vec<_> = keys.iter().filter(|key| !known.contains_key(key)).cloned().collect();
        let stranger = Brief { history: &self.stranger, facts, ..Brief::default() };
        let rated = self.rate(stranger, new.iter().map(|key| key.1.clone()).collect(), max_tokens)?;
        known.extend(new.into_iter().zip(rated.iter().map(|part| part.logprob)));
        Ok(keys.iter().map(|key| known[key]).collect())
    }

    /// The lift of each word of each text, as a keyword of the history. A platform or a genre shows in one
    /// word, which the rest of a line drowns. First tokens are enough, and all come from one row of logits.
    fn keyword_lifts(&self, brief: Brief, texts: &[String]) -> Result<Vec<Vec<f32>>> {
        let keyword = |word| Continuation { context: KEYWORD_CUE.to_owned(), text: format!(" {word}") };
        let all = || texts.iter().flat_map(|text| spelled_words(text)).map(keyword);
        let (priors, rated) = (self.priors(all(), brief.facts, 1)?, self.rate(brief, all().collect(), 1)?);
        let mut lifts = rated.iter().zip(priors).map(|(rated, prior)| rated.logprob - prior);
        Ok(texts.iter().map(|text| lifts.by_ref().take(spelled_words(text).count()).collect()).collect())
    }

    /// A hint about words looks for the one that stands out. Facts all count, so they are averaged.
    fn keyword_marks(&self, brief: Brief, items: &[ItemId]) -> Result<Option<Vec<f32>>> {
        let mark: fn(Vec<f32>) -> f32 = match brief {
            Brief { keywords: true, .. } => |lifts| lifts.into_iter().reduce(f32::max).unwrap_or_default(),
            Brief { facts: true, .. } => |lifts| lifts.iter().sum::<f32>() / lifts.len().max(1) as f32,
            _ => return Ok(None),
        };
        let text = |&item: &ItemId| {
            let facts = if brief.facts { self.prompts.facts(item) } else { String::new() };
            format!("{}{facts}", title(self.prompts.catalog, item))
        };
        let lifts = self.keyword_lifts(brief, &Vec::from_iter(items.iter().map(text)))?;
        Ok(Some(lifts.into_iter().map(mark).collect()))
    }

    /// Each item's marks, and the log-likelihoods of `more`, all in one pass.
    ///
    /// The marks are the title's log-likelihood, which carries fame; its lift over the prior, which carries
    /// taste; its length; the shown column's log-likelihood, or the keywords' lift; and the lift of the tail.
    fn marks(
        &self,
        brief: Brief,
        items: &[ItemId],
        more: Vec<Continuation>,
    ) -> Result<(Vec<Marks>, Vec<f32>)> {
        let lines: Vec<Line> = items.iter().map(|&item| self.line(item, brief)).collect();
        let max_tokens = if brief.facts { RATED_TOKENS_WITH_FACTS } else { RATED_TOKENS };
        let lifted = lines.iter().flat_map(|line| [&line.title].into_iter().chain(&line.tail));
        let mut priors = self.priors(lifted.cloned(), brief.facts, max_tokens)?.into_iter();
        // Here, each call finds its prefix still in the engine from the call before.
        let keywords = self.keyword_marks(brief, items)?;
        let parts =
            lines.iter().flat_map(|line| [&line.title].into_iter().chain(&line.value).chain(&line.tail));
        let mut rated = self.rate(brief, parts.cloned().chain(more).collect(), max_tokens)?.into_iter();

        let (mut marks, mut values) = (Vec::new(), Vec::new());
        for line in &lines {
            let (title, prior) = rated.next().zip(priors.next()).expect("each title was rated");
            values.push(line.value.as_ref().and_then(|_| rated.next()).map_or(0.0, |value| value.logprob));
            let tail = line
                .tail
                .as_ref()
                .and_then(|_| rated.next().zip(priors.next()))
                .map_or(0.0, |(tail, prior)| tail.logprob - prior);
            marks.push(Marks([title.logprob, title.logprob - prior, title.tokens as f32, 0.0, tail, 0.0]));
        }
        let values = keywords.unwrap_or(values);
        marks.iter_mut().zip(values).for_each(|(marks, value)| marks.0[Marks::VALUE] = value);
        Ok((marks, rated.map(|rated| rated.logprob).collect()))
    }
}

impl Judge for Likelihood<'_> {
    fn prepare(&self, items: &[ItemId]) -> Result<()> {
        let titles = items
            .iter()
            .filter(|_| !self.llm.is_remote())
            .map(|&item| self.line(item, Brief::default()).title);
        self.priors(titles, false, RATED_TOKENS).map(drop)
    }

    fn assess(&self, brief: Brief, candidates: &[ItemId]) -> Result<Vec<Marks>> {
        let mut marks = self.marks(brief, candidates, Vec::new())?.0;
        standardize(&mut marks);
        Ok(marks)
    }

    /// Each member is also rated as the line after all the others. What they add to its log-likelihood
    /// is its last mark, and the mean of those is the logit of the subset's compatibility.
    fn assess_subsets(
        &self,
        brief: Brief,
        items: &[ItemId],
        subsets: &[Range<usize>],
    ) -> Result<Vec<SubsetMarks>> {
        let after_the_others = |subset: &Range<usize>, member: usize| {
            let mut others: Vec<ItemId> = subset.clone().filter(|&n| n != member).map(|n| items[n]).collect();
            others.sort_unstable();
            let lines = others.into_iter().map(|other| self.prompts.line(other, brief));
            Continuation {
                context: lines.map(|(head, tail)| format!("{head}{tail}\n-")).collect(),
                ..self.line(items[member], brief).title
            }
        };
        let branches =
            subsets.iter().flat_map(|subset| subset.clone().map(|member| after_the_others(subset, member)));
        let (mut alone, beside) = self.marks(brief, items, branches.collect())?;
        // An item that is judged by itself must owe nothing to the rest of the set.
        if subsets.iter().any(|subset| subset.len() > 1) {
            standardize(&mut alone);
        }
        let mut beside = beside.into_iter();
        let judged = subsets.iter().map(|subset| {
            let mut marks = alone[subset.clone()].to_vec();
            marks
                .iter_mut()
                .zip(&mut beside)
                .for_each(|(marks, beside)| marks.0[NEIGHBOURS] = beside - marks.0[TITLE]);
            let compatibility =
                sigmoid(marks.iter().map(|marks| marks.0[NEIGHBOURS]).sum::<f32>() / marks.len() as f32);
            SubsetMarks { members: subset.clone(), marks, compatibility }
        });
        Ok(judged.collect())
    }
}

/// A name's log-likelihood spreads far wider than a year's, and one weight must suit every column.
fn standardize(list: &mut [Marks]) {
    let values = || list.iter().map(|marks| marks.0[Marks::VALUE]);
    let mean = values().sum::<f32>() / list.len() as f32;
    let variance = values().map(|value| (value - mean).powi(2)).sum::<f32>() / list.len() as f32;
    for value in list.iter_mut().map(|marks| &mut marks.0[Marks::VALUE]) {
        *value = (*value - mean) / (variance + 1.0).sqrt();
    }
}
