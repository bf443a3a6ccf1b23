//! `auto`: the base, then hints on its misses, then profiles and descriptions, then the judge. Each
//! stage gets the weight that it earns.

pub(super) mod hints;
pub(super) mod judging;
pub(super) mod memory;

use super::folds::{Example, LEARN, TUNE};
use super::{Outcome, Run, base, fast_outcomes, trust};
use crate::Result;
use crate::cases::Case;
use crate::judge::judge;
use crate::ranker::logit::{self, Choice, log_loss};

/// Lessons are chosen on at most so many queries, and weighted on a third as many.
const MAX_LEARNED: usize = 7500;

pub(super) fn train(run: &mut Run) -> Result<()> {
    let (training, folds, held_out) = (run.training, run.folds, run.held_out());
    let (settings, seed) = (&training.settings, training.seed);
    let base::Fitted { base, informed } = base::fit(run);
    let mut before = run.report_popularity(&held_out);
    let mut checked = Vec::new();
    let informed = informed.map(|(ranker, trust)| ("+ LLM knowledge", ranker, Some(trust)));
    for (name, ranker, weight) in [("base ranker", base, None)].into_iter().chain(informed) {
        run.pipeline.ranker = Some(ranker);
        checked = base::score(&run.pipeline, &held_out);
        before = run.report_stage(name, &held_out, &checked, &before, weight);
    }

    let tune = &mut learn_hints(run, &held_out, checked, &before)?[..];

    let Some(llm) = training.llm else { return Ok(()) };
    let judge = judge(llm, &run.content.catalog, &settings.judge, training.method, seed);
    // Without users there are no profiles to keep, and too few descriptions to be worth the tokens.
    if settings.srlf.reflect && folds.timelines.iter().any(|timeline| timeline.user.is_some()) {
        memory::learn(run, llm, judge.as_ref())?;
        memory::apply(&run.pipeline, tune);
    }
    let trust = judging::weigh(run, llm, judge.as_ref(), tune)?;
    judging::measure(run, llm, judge.as_ref(), &held_out, trust)
}

/// Measures the model on new events, and lets its hints answer to them.
pub(super) fn update(run: &mut Run) -> Result<()> {
    let held_out = run.held_out();
    let (popular, checked) = (run.report_popularity(&held_out), base::score(&run.pipeline, &held_out));
    let weight = std::mem::take(&mut run.pipeline.hint_weight);
    let before = run.report_stage("ranker", &held_out, &checked, &popular, None);
    run.pipeline.hint_weight = weight;
    learn_hints(run, &held_out, checked, &before).map(drop)
}

/// Returns the tuning fold's cases with the hints in force.
fn learn_hints<'a>(
    run: &mut Run<'a>,
    held_out: &[Example],
    mut checked: Vec<Case>,
    before: &[Outcome],
) -> Result<Vec<Case<'a>>> {
    let [learn, mut tune] = [(LEARN, MAX_LEARNED), (TUNE, MAX_LEARNED / 3)].map(|(role, limit)| {
        base::score(&run.pipeline, &Vec::from_iter(run.folds.examples(role).into_iter().take(limit)))
    });
    hints::learn(run, &learn, &tune)?;
    hints::apply(&run.pipeline, &mut tune);
    hints::apply(&run.pipeline, &mut checked);
    run.report_stage("+ hints (fast)", held_out, &checked, before, Some(run.pipeline.hint_weight));
    Ok(tune)
}

impl Run<'_> {
    /// Adds a row for the pipeline as it now stands. `cases` are the examples as it scores them.
    fn report_stage(
        &mut self,
        name: &str,
        examples: &[Example],
        cases: &[Case],
        before: &[Outcome],
        weight: Option<f32>,
    ) -> Vec<Outcome> {
        let outcomes = with_losses(fast_outcomes(&self.pipeline, examples), cases);
        self.report.add(name, &outcomes, before, weight);
        outcomes
    }
}

fn with_losses(mut outcomes: Vec<Outcome>, cases: &[Case]) -> Vec<Outcome> {
    for (outcome, case) in outcomes.iter_mut().zip(cases) {
        outcome.log_loss = Some(log_loss(&case.scores));
    }
    outcomes
}

/// A stage's fitted weights, shrunk to the share that it earns, and that share.
fn earned_weights(choices: &[Choice], width: usize) -> (Vec<f32>, f32) {
    let weights = logit::fit(&Vec::from_iter(choices), width, 1.0);
    let gain: f32 = choices.iter().map(|choice| log_loss(&choice.offsets) - choice.loss(&weights)).sum();
    let trust = trust(gain, weights.iter().filter(|&&weight| weight != 0.0).count());
    (weights.into_iter().map(|weight| weight * trust).collect(), trust)
}
