//! SRLF as a stage. Its embeddings are weighed on the last events, which its reflection never sees.

use reflectrec_llm::Llm;

use super::super::folds::{FITTED, REPORT};
use super::{Run, base, earned_weights, fast_outcomes, hints, with_losses};
use crate::Result;
use crate::budget::portion;
use crate::cases::Case;
use crate::judge::Judge;
use crate::model::Pipeline;
use crate::ranker::logit::Choice;
use crate::srlf::Memory;

pub(in crate::train) const BUDGET_SHARE: f64 = 0.08;

pub(super) fn learn(run: &mut Run, llm: &Llm, judge: &dyn Judge) -> Result<()> {
    let Run { training, content, folds, pipeline, report } = run;
    let (_, memory, rewrites) =
        training.learner(llm, judge, content).learn(&folds.timelines, portion(llm, BUDGET_SHARE))?;
    (pipeline.memory, report.rewrites) = (memory, Some(rewrites));
    let encoder = training.encoder.filter(|_| pipeline.memory.texts().next().is_some());
    let Some(encoder) = encoder else { return Ok(()) };
    pipeline.memory.embed(encoder, training.progress)?;

    let (fitted, held_out) = (folds.last_events(FITTED), folds.last_events(REPORT));
    let [tune, mut checked] = [&fitted, &held_out].map(|examples| {
        let mut cases = base::score(pipeline, examples);
        hints::apply(pipeline, &mut cases);
        cases
    });
    let before = with_losses(fast_outcomes(pipeline, &held_out), &checked);
    let choices: Vec<Choice> = tune.iter().map(|case| choice(pipeline, case)).collect();
    let (weights, trust) = earned_weights(&choices, Memory::FEATURES);
    pipeline.memory_weights = std::array::from_fn(|n| weights[n].max(0.0));

    apply(pipeline, &mut checked);
    let after = with_losses(fast_outcomes(pipeline, &held_out), &checked);
    let used = pipeline.memory_weights != [0.0; Memory::FEATURES];
    report.add("+ profiles (fast)", &after, &before, Some(if used { trust } else { 0.0 }));
    Ok(())
}

pub(super) fn apply(pipeline: &Pipeline, cases: &mut [Case]) {
    for case in cases {
        case.scores = choice(pipeline, case).scores(&pipeline.memory_weights);
    }
}

fn choice(pipeline: &Pipeline, case: &Case) -> Choice {
    let features = pipeline.memory_features(case.signals, case.history, case.asker, &case.items);
    Choice { features: features.into_flattened(), offsets: case.scores.clone() }
}
