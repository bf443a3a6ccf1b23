//! Deep mode's stage: how much the judge knows that fast mode does not.

use rand::distr::Distribution;
use rand::distr::weighted::WeightedIndex;
use reflectrec_data::ItemId;
use reflectrec_llm::{About, Llm};

use super::super::folds::Example;
use super::{Outcome, Run, earned_weights};
use crate::budget::Share;
use crate::cases::{Case, TOP, ndcg};
use crate::judge::{Judge, JudgeWeights, Marks};
use crate::model::Ranking;
use crate::ranker::logit::softmax;
use crate::{Result, seeds};

/// Of the whole budget.
pub(in crate::train) const WEIGHING: (&str, f64) = ("Weighing the judge", 0.14);
pub(in crate::train) const MEASURING: (&str, f64) = ("Measuring the judge", 0.04);
pub(in crate::train) const MAX_CASES: usize = 600;

/// Sets the judge's weights, and returns the share of them that it earned.
///
/// Rivals are drawn as fast mode believes, which cancels its scores: what the judge can still tell
/// about the target is what it adds. Unlike a top ten, such a list always holds the target.
pub(super) fn weigh(run: &mut Run, llm: &Llm, judge: &dyn Judge, tune: &[Case]) -> Result<f32> {
    let mut rng = seeds::stream(run.training.seed, "rivals");
    let share = Share::of_all(llm, WEIGHING.0, WEIGHING.1, run.training.progress);
    let lists = tune.iter().take(MAX_CASES).map(|case| {
        let beliefs = WeightedIndex::new(softmax(&case.scores)).expect("probabilities sum to 1");
        let rows = [0].into_iter().chain(beliefs.sample_iter(&mut rng));
        (case, rows.take(TOP).map(|n| case.items[n]).collect::<Vec<ItemId>>())
    });
    let choices = share.spend(lists, |(case, items)| {
        let _about = About::users(case.user);
        let briefing = run.pipeline.briefing(case.signals, case.history, case.asker)?;
        Ok(Marks::choice(&judge.assess(briefing.brief(), &items)?))
    })?;
    let (weights, trust) = earned_weights(&choices, Marks::LEN);
    run.pipeline.judge_weights = Some(JudgeWeights { marks: weights, focuses: Vec::new() });
    Ok(trust)
}

pub(super) fn measure(
    run: &mut Run,
    llm: &Llm,
    judge: &dyn Judge,
    held_out: &[Example],
    trust: f32,
) -> Result<()> {
    let share = Share::of_all(llm, MEASURING.0, MEASURING.1, run.training.progress);
    let pairs = share.spend(held_out, |example| {
        let _about = About::users(example.user);
        let request = example.request(run.training.settings.judge.top);
        let fast = run.pipeline.fast(example.signals, &request, false);
        let before = outcome(example, &fast);
        // Reranking cannot change the figures of a target that is not among the top, so those cost nothing.
        if fast.place_of(example.target).is_none() {
            return Ok((before, before));
        }
        Ok((outcome(example, &run.pipeline.deep(example.signals, &request, judge, false)?), before))
    })?;
    let (deep, fast): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
    run.report.add("+ LLM judge (deep)", &deep, &fast, Some(trust));
    run.report.repairs = judge.repairs();
    Ok(())
}

/// The log-loss is within the list, and 0 for a target outside it.
fn outcome(example: &Example, ranking: &Ranking) -> Outcome {
    let place = ranking.place_of(example.target);
    let scores: Vec<f32> = ranking.items.iter().map(|item| item.score).collect();
    let log_loss = place.map_or(0.0, |place| -softmax(&scores)[place].max(1e-30).ln());
    Outcome { owner: example.owner, ndcg: place.map_or(0.0, ndcg), log_loss: Some(log_loss) }
}
