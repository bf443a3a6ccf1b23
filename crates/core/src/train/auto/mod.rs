//! `auto`: the base, then hints on its misses, then profiles and descriptions, then the judge. Each
//! stage gets the weight that it earns.

mod hints;
mod judging;
mod memory;

use reflectrec_llm::Unit;

use super::folds::{LEARN, REPORT, TUNE};
use super::{Outcome, Run, base, fast_outcomes};
use crate::Result;
use crate::cases::Case;
use crate::judge::judge;
use crate::ranker::logit::{self, Choice, log_loss};

pub(super) fn train(run: &mut Run) -> Result<()> {
    let (training, folds) = (run.training, run.folds);
    let (settings, repeats, seed) = (&training.settings, run.pipeline.repeats, training.seed);
    training.progress.begin("Fitting the ranker", 0, Unit::Count(""));
    let (learn, held_out) = (folds.examples(LEARN), folds.examples(REPORT));
    let examples = [learn.as_slice(), &folds.examples(TUNE)].concat();
    let (ranker, mut cases) = base::fit(run.content, &examples, repeats, settings.ranker.ridge, seed);
    let mut checked = base::score(&ranker, &held_out, repeats, seed);
    run.pipeline.ranker = Some(ranker);
    let popular = run.report_popularity(&held_out);
    let plain = with_losses(fast_outcomes(&run.pipeline, &held_out), &checked);
    run.report.add("base ranker", &plain, &popular, None);

    let (learn, tune) = cases.split_at_mut(learn.len());
    hints::learn(run, learn, tune)?;
    hints::apply(&run.pipeline, tune);
    hints::apply(&run.pipeline, &mut checked);
    let hinted = with_losses(fast_outcomes(&run.pipeline, &held_out), &checked);
    run.report.add("+ hints (fast)", &hinted, &plain, Some(run.pipeline.hint_weight));

    let Some(llm) = training.llm else { return Ok(()) };
    let judge = judge(llm, &run.content.catalog, &settings.judge, seed);
    // Without users there are no profiles to keep, and too few descriptions to be worth the tokens.
    if settings.srlf.reflect && folds.timelines.iter().any(|timeline| timeline.user.is_some()) {
        memory::learn(run, llm, judge.as_ref())?;
        memory::apply(&run.pipeline, tune);
    }
    let trust = judging::weigh(run, llm, judge.as_ref(), tune)?;
    judging::measure(run, llm, judge.as_ref(), &held_out, trust)
}

fn with_losses(mut outcomes: Vec<Outcome>, cases: &[Case]) -> Vec<Outcome> {
    for (outcome, case) in outcomes.iter_mut().zip(cases) {
        outcome.log_loss = Some(log_loss(&case.scores));
    }
    outcomes
}

/// A stage's fitted weights, shrunk by as much of their gain as chance would give, and the share kept.
///
/// Fitting a useless weight lowers twice the log-loss by about 1.
fn earned_weights(choices: &[Choice], width: usize) -> (Vec<f32>, f32) {
    let weights = logit::fit(&Vec::from_iter(choices), width, 1.0);
    let gain: f32 = choices.iter().map(|choice| log_loss(&choice.offsets) - choice.loss(&weights)).sum();
    let used = weights.iter().filter(|&&weight| weight != 0.0).count();
    let trust = (1.0 - (used + 1) as f32 / (2.0 * gain).max(1e-6)).max(0.0);
    (weights.into_iter().map(|weight| weight * trust).collect(), trust)
}
