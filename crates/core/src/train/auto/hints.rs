//! Re2LLM on the base ranker's misses. The rules give the rewards, so the policy costs no tokens.

use rayon::prelude::*;
use reflectrec_llm::Unit;

use super::super::re2llm::REFLECTING;
use super::{Run, earned_weights};
use crate::Result;
use crate::budget::Share;
use crate::cases::Case;
use crate::model::Pipeline;
use crate::ranker::logit::Choice;
use crate::re2llm::{Explorer, RuleArena};

/// In an update, the hints' earlier weight counts as so many new queries.
const INERTIA: f32 = 100.0;

/// Of the reflecting model's budget. A teacher has little else to spend it on.
pub(in crate::train) fn share(taught: bool) -> f64 {
    if taught { 0.5 } else { 0.1 }
}

pub(super) fn learn(run: &mut Run, learn: &[Case], tune: &[Case]) -> Result<()> {
    let (training, progress) = (run.training, run.training.progress);
    let (label, teacher) = (REFLECTING.0, training.teacher(run.content));
    let share =
        teacher.map(|teacher| Share::of_all(teacher.llm, label, share(training.teacher.is_some()), progress));
    if share.is_none() {
        progress.begin(label, 0, Unit::Count(""));
    }
    let explorer = Explorer {
        teacher,
        arena: &RuleArena,
        encoder: training.encoder,
        settings: &training.settings.re2llm,
        share: share.as_ref(),
        max_calls: u64::MAX,
    };
    let earlier = std::mem::take(&mut run.pipeline.hints);
    let (hints, reflections) = explorer.explore(learn, &training.reviewer(run.content, &earlier.hints))?;
    run.report.reflections = Some(reflections);

    progress.begin("Training the hint policy", 0, Unit::Count(""));
    run.pipeline.hints = earlier.learn(hints, learn, &RuleArena, &training.settings.policy, training.seed)?;
    let choices: Vec<Choice> = tune.par_iter().map(|case| choice(&run.pipeline, case)).collect();
    let earned = earned_weights(&choices, 1).0[0].clamp(0.0, 1.0);
    let inertia = if earlier.hints.is_empty() { 0.0 } else { INERTIA };
    let weight = &mut run.pipeline.hint_weight;
    *weight += (earned - *weight) * tune.len() as f32 / (tune.len() as f32 + inertia).max(1.0);
    Ok(())
}

pub(super) fn apply(pipeline: &Pipeline, cases: &mut [Case]) {
    cases
        .par_iter_mut()
        .for_each(|case| case.scores = choice(pipeline, case).scores(&[pipeline.hint_weight]));
}

/// The case's scores, with the lift of the policy's hint as the one feature.
fn choice(pipeline: &Pipeline, case: &Case) -> Choice {
    let features = match pipeline.hint(case.signals, case.history) {
        Some(hint) => hint.lifts(case.signals, case.history, &case.items),
        None => vec![0.0; case.items.len()],
    };
    Choice { features, offsets: case.scores.clone() }
}
