//! The paper's reflective exploration: from misses to a base of hints that passed every filter.

use reflectrec_llm::{Encoder, Llm};
use serde::{Deserialize, Serialize};

use super::causes::causes;
use super::redundancy::Redundancy;
use super::review::Review;
use super::support::Support;
use super::{Arena, Hint, Reviewer, Rule, Verdict, guided, open};
use crate::Result;
use crate::budget::Share;
use crate::cases::{Case, TOP};
use crate::judge::Prompts;
use crate::leaks::names_item;
use crate::settings::Re2llmSettings;

const MAX_MISSES: usize = 1000;
/// More misses at once would mostly pay for drafts that come after the base is full.
const WAVE: usize = 24;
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
    /// Hints that retired, and written ones that were not taken.
    pub verdicts: Vec<Verdict>,
}

#[derive(Clone, Copy)]
pub(crate) struct Teacher<'a> {
    pub llm: &'a Llm,
    pub prompts: Prompts<'a>,
    pub open: bool,
}

pub(crate) struct Explorer<'a> {
    /// With none, the code takes the best supported cause and words it plainly.
    pub teacher: Option<Teacher<'a>>,
    pub arena: &'a dyn Arena,
    /// Given where every hint needs a rule, to make one for a free-text hint.
    pub encoder: Option<&'a Encoder>,
    pub settings: &'a Re2llmSettings,
    /// `None` where nothing costs a call.
    pub share: Option<&'a Share<'a>>,
    /// No miss is taken up after so many calls.
    pub max_calls: u64,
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
        let mut nearest: Vec<(usize, &Case)> =
            cases.iter().map(|case| (case.rank(&case.scores), case)).filter(|pair| pair.0 >= TOP).collect();
        nearest.sort_by_key(|pair| pair.0);
        let mut support = Support::new(cases);
        let Review { kept: hints, barred: mut spent, verdicts } = reviewer.review(cases, &mut support)?;
        spent.extend(hints.iter().filter_map(|hint| hint.rule.clone()));
        let tally =
            Reflections { cases: cases.len(), misses: nearest.len(), verdicts, ..Reflections::default() };
        let mut search = Search { support, hints, failures: Vec::new(), spent, tally };
        let misses = || nearest.iter().map(|pair| pair.1).take(MAX_MISSES);
        if let Some(share) = self.share {
            share.paid(self.work_through(&mut misses(), share, &mut search))?;
        }
        // Where trying a hint is free, the code goes on alone, so an LLM never costs a rule that code can find.
        if self.arena.llm().is_none() {
            let open = self.teacher.is_some_and(|teacher| teacher.open);
            let (settled, redundancy) =
                (if open { 0 } else { search.tally.examined }, Redundancy::new(None)?);
            for (n, case) in misses().enumerate().skip(settled) {
                if search.hints.len() >= self.settings.hints {
                    break;
                }
                self.examine(vec![case], None, &redundancy, &mut search)?;
                search.tally.examined = search.tally.examined.max(n + 1);
            }
        }
        Ok((search.hints, search.tally))
    }

    fn work_through<'c>(
        &self,
        misses: &mut impl Iterator<Item = &'c Case<'c>>,
        share: &Share,
        search: &mut Search,
    ) -> Result<()> {
        let (start, redundancy) = (share.calls(), Redundancy::new(self.teacher.map(|teacher| teacher.llm))?);
        search.tally.llm_compared = redundancy.asks_the_model();
        // Each guided draft builds on the hints so far.
        let width =
            self.teacher.filter(|teacher| teacher.open).map_or(1, |teacher| teacher.llm.width().min(WAVE));
        while search.hints.len() < self.settings.hints
            && share.calls() - start < self.max_calls
            && let wave = share.wave(misses, width)
            && !wave.is_empty()
        {
            search.tally.examined += wave.len();
            self.examine(wave, self.teacher, &redundancy, search)?;
        }
        Ok(())
    }

    /// Drafts hints for the misses, and keeps those that pass every filter.
    fn examine(
        &self,
        misses: Vec<&Case>,
        teacher: Option<Teacher>,
        redundancy: &Redundancy,
        search: &mut Search,
    ) -> Result<()> {
        let drafts = match teacher.filter(|teacher| teacher.open) {
            Some(Teacher { llm, prompts, .. }) => {
                llm.each(misses.clone(), |case| open::reflect(llm, prompts, case))
            }
            None => {
                misses.iter().map(|case| draft_rule(teacher, case, self.settings.filter, search)).collect()
            }
        };
        let mut trials = Vec::new();
        for (case, drafts) in misses.into_iter().zip(drafts) {
            for hint in drafts? {
                trials.extend(self.screen(hint, case, search)?.map(|hint| (case, hint)));
            }
        }

        if !self.settings.filter {
            let room = self.settings.hints - search.hints.len();
            search.hints.extend(trials.into_iter().map(|trial| trial.1).take(room));
            return Ok(());
        }
        let scores = self.arena.rescore_all(trials.iter().map(|(case, hint)| (*case, hint)).collect())?;
        let mut helpful = Vec::new();
        for ((case, hint), scores) in trials.into_iter().zip(scores) {
            if case.rank(&scores) < TOP {
                search.spent.extend(hint.rule.clone());
                helpful.push(hint);
                continue;
            }
            search.tally.ineffective += 1;
            search.failures.extend(hint.rule.clone());
            let failures = |rule: &Rule| search.failures.iter().filter(|failed| *failed == rule).count();
            search.spent.extend(hint.rule.filter(|rule| failures(rule) >= TRIES_PER_RULE));
        }

        for (repeats, hint) in redundancy.repeats(&helpful, &search.hints)?.into_iter().zip(helpful) {
            search.tally.redundant += usize::from(repeats);
            if !repeats && search.hints.len() < self.settings.hints {
                search.support.absorb(&hint);
                search.hints.push(hint);
            }
        }
        Ok(())
    }

    /// `None` for a draft that leaks its target. Otherwise it has a rule, if it needs one.
    fn screen(&self, mut hint: Hint, case: &Case, search: &mut Search) -> Result<Option<Hint>> {
        let content = case.signals.content;
        search.tally.drafts += 1;
        if names_item(&hint.text, &content.catalog, case.target()) {
            search.tally.leaked += 1;
            return Ok(None);
        }
        if let (None, Some(encoder)) = (&hint.rule, self.encoder) {
            let rule = open::rule_for(&hint.text, encoder, content)?;
            hint.strength = search.support.confirm(&rule, case.owner).map_or(0.0, |finding| finding.strength);
            hint.rule = Some(rule);
        }
        Ok(Some(hint))
    }
}

fn draft_rule(teacher: Option<Teacher>, case: &Case, filter: bool, search: &mut Search) -> Result<Vec<Hint>> {
    let mut causes = causes(case, filter.then_some(&mut search.support), &search.spent);
    Ok(match teacher {
        _ if causes.is_empty() => Vec::new(),
        Some(teacher) => vec![guided::reflect(teacher.llm, teacher.prompts, case, causes)?],
        None => causes
            .drain(..1)
            .map(|cause| Hint::new(cause.rule.sentence(), Some(cause.rule), cause.strength))
            .collect(),
    })
}
