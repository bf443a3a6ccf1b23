//! The paper's reflective exploration: from misses to a base of hints that passed every filter.

use reflectrec_llm::{Encoder, Llm};
use serde::{Deserialize, Serialize};

use super::causes::causes;
use super::redundancy::Redundancy;
use super::review::Review;
use super::support::Support;
use super::{Arena, Hint, Reviewer, Rule, Verdict, guided, open};
use crate::Result;
use crate::cases::{Case, TOP};
use crate::error::within_budget;
use crate::judge::Prompts;
use crate::leaks::names_item;
use crate::settings::ReflectionStyle;

const MAX_MISSES: usize = 1000;
/// A rule that the judge fails to act on this often is not tried again.
const TRIES_PER_RULE: usize = 2;

/// What became of the misses.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reflections {
    pub cases: usize,
    pub misses: usize,
    pub examined: usize,
    pub drafts: usize,
    pub leaked: usize,
    /// Drafts that other sessions did not bear out, or that did not bring their target into the top ten.
    pub ineffective: usize,
    pub redundant: usize,
    /// Whether the LLM passed the controls for comparing hints.
    pub llm_compared: bool,
    /// Whether the budget ran out with misses left and room for more hints.
    pub cut_short: bool,
    /// Hints that retired, and written ones that were not taken.
    pub verdicts: Vec<Verdict>,
}

#[derive(Clone, Copy)]
pub(crate) struct Teacher<'a> {
    pub llm: &'a Llm,
    pub prompts: Prompts<'a>,
    pub style: ReflectionStyle,
}

pub(crate) struct Explorer<'a> {
    /// With none, the code takes the best supported cause and words it plainly.
    pub teacher: Option<Teacher<'a>>,
    pub arena: &'a dyn Arena,
    /// Given where every hint needs a rule, to make one for a free-text hint.
    pub encoder: Option<&'a Encoder>,
    pub capacity: usize,
    /// Asked before each miss.
    pub funded: &'a dyn Fn() -> bool,
}

struct Search<'a> {
    support: Support<'a>,
    hints: Vec<Hint>,
    failures: Vec<Rule>,
    /// Rules that are kept, or given up on.
    spent: Vec<Rule>,
    tally: Reflections,
}

impl Explorer<'_> {
    pub fn explore(&self, cases: &[Case], reviewer: &Reviewer) -> Result<(Vec<Hint>, Reflections)> {
        // The nearest misses first: a hint can still save them.
        let mut misses: Vec<(usize, &Case)> =
            cases.iter().map(|case| (case.rank(&case.scores), case)).filter(|pair| pair.0 >= TOP).collect();
        misses.sort_by_key(|pair| pair.0);
        let mut support = Support::new(cases);
        let Review { kept: hints, barred: mut spent, verdicts } = reviewer.review(cases, &mut support)?;
        spent.extend(hints.iter().filter_map(|hint| hint.rule.clone()));
        let tally =
            Reflections { cases: cases.len(), misses: misses.len(), verdicts, ..Reflections::default() };
        let mut search = Search { support, hints, failures: Vec::new(), spent, tally };
        let finished =
            within_budget(self.work_through(misses.iter().map(|pair| pair.1).take(MAX_MISSES), &mut search))?;
        search.tally.cut_short = finished != Some(true);
        Ok((search.hints, search.tally))
    }

    /// Whether the budget lasted. Where trying a hint is free, the code then goes on alone.
    fn work_through<'c>(
        &self,
        misses: impl Iterator<Item = &'c Case<'c>>,
        search: &mut Search,
    ) -> Result<bool> {
        let redundancy = Redundancy::new(self.teacher.map(|teacher| teacher.llm))?;
        search.tally.llm_compared = redundancy.asks_the_model();
        let (unaided, mut funded) = (Redundancy::new(None)?, true);
        for case in misses {
            if search.hints.len() >= self.capacity {
                break;
            }
            funded = funded && (self.funded)();
            if !funded && !self.arena.is_free() {
                break;
            }
            let (teacher, redundancy) = if funded { (self.teacher, &redundancy) } else { (None, &unaided) };
            search.tally.examined += 1;
            for hint in draft(teacher, case, search)?.into_iter().take(self.capacity - search.hints.len()) {
                self.filter(hint, case, redundancy, search)?;
            }
        }
        Ok(funded)
    }

    fn filter(
        &self,
        mut hint: Hint,
        case: &Case,
        redundancy: &Redundancy,
        search: &mut Search,
    ) -> Result<()> {
        let (content, tally) = (case.signals.content, &mut search.tally);
        tally.drafts += 1;
        if names_item(&hint.text, &content.catalog, case.target()) {
            tally.leaked += 1;
            return Ok(());
        }
        if let (None, Some(encoder)) = (&hint.rule, self.encoder) {
            let rule = open::rule_for(&hint.text, encoder, content)?;
            hint.strength = search.support.confirm(&rule, case.owner).map_or(0.0, |finding| finding.strength);
            hint.rule = Some(rule);
        }
        if case.rank(&self.arena.rescore(case, &hint)?) >= TOP {
            tally.ineffective += 1;
            search.failures.extend(hint.rule.clone());
            search.spent.extend(hint.rule.filter(|rule| {
                search.failures.iter().filter(|failed| *failed == rule).count() >= TRIES_PER_RULE
            }));
            return Ok(());
        }
        search.spent.extend(hint.rule.clone());
        if redundancy.repeats(&hint, &search.hints)? {
            tally.redundant += 1;
        } else {
            search.support.absorb(&hint);
            search.hints.push(hint);
        }
        Ok(())
    }
}

fn draft(teacher: Option<Teacher>, case: &Case, search: &mut Search) -> Result<Vec<Hint>> {
    if let Some(Teacher { llm, prompts, style: ReflectionStyle::Open }) = teacher {
        return open::reflect(llm, prompts, case);
    }
    let mut causes = causes(case, &mut search.support, &search.spent);
    Ok(match teacher {
        _ if causes.is_empty() => Vec::new(),
        Some(teacher) => vec![guided::reflect(teacher.llm, teacher.prompts, case, causes)?],
        None => causes
            .drain(..1)
            .map(|cause| Hint::new(cause.rule.sentence(), Some(cause.rule), cause.strength))
            .collect(),
    })
}
