//! `auto`: the base, then hints on its misses, then profiles and descriptions, then the judge. Each gets the weight that it earns.

use rand::distr::Distribution;
use rand::distr::weighted::WeightedIndex;
use rayon::prelude::*;
use reflectrec_data::ItemId;
use reflectrec_llm::{Llm, Unit};

use super::folds::{Example, FITTED, Folds, LEARN, REPORT, TUNE};
use super::{Outcome, Report, Training, base, fast_outcomes, report_popularity};
use crate::budget::Share;
use crate::cases::{Case, TOP, ndcg};
use crate::judge::{Judge, Marks, judge};
use crate::model::{Pipeline, Ranking, Request};
use crate::ranker::logit::{self, Choice, log_loss, softmax};
use crate::re2llm::{Explorer, HintBase, RuleArena};
use crate::signals::Content;
use crate::srlf::Memory;
use crate::{Result, seeds};

const MAX_JUDGED: usize = 600;

pub(super) fn train(
    training: &Training,
    content: &Content,
    folds: &Folds,
    pipeline: &mut Pipeline,
    report: &mut Report,
) -> Result<()> {
    let &Training { ref settings, seed, progress, .. } = training;
    progress.begin("Fitting the ranker", 0, Unit::Count(""));
    let (learn, held_out) = (folds.examples(LEARN), folds.examples(REPORT));
    let examples = [learn.as_slice(), &folds.examples(TUNE)].concat();
    let (ranker, mut cases) = base::fit(content, &examples, pipeline.repeats, settings.ranker.ridge, seed);
    let mut checked = base::score(&ranker, &held_out, pipeline.repeats, seed);
    let (learn, tune) = cases.split_at_mut(learn.len());
    pipeline.ranker = Some(ranker);
    let popular = report_popularity(pipeline, &held_out, report);
    let plain =
        with_losses(fast_outcomes(pipeline, &held_out), checked.iter().map(|case| log_loss(&case.scores)));
    report.add("base ranker", &plain, &popular, None);

    let share = training.llm.map(|llm| Share::begin(llm, "Reflecting on misses", 0.4, progress));
    let explorer = Explorer {
        teacher: training.teacher(content),
        arena: &RuleArena,
        encoder: training.encoder,
        capacity: settings.re2llm.hints,
        funded: &|| share.as_ref().is_none_or(Share::lasts),
    };
    let (hints, reflections) = explorer.explore(learn)?;
    report.reflections = Some(reflections);
    progress.begin("Training the hint policy", 0, Unit::Count(""));
    pipeline.hints = HintBase::learn(hints, learn, &RuleArena, &settings.policy, seed)?;

    let (weights, _) =
        earned_weights(&tune.par_iter().map(|case| with_hint(pipeline, case)).collect::<Vec<_>>(), 1);
    pipeline.hint_weight = weights[0].clamp(0.0, 1.0);
    for case in tune.iter_mut().chain(&mut checked) {
        case.scores = with_hint(pipeline, case).scores(&[pipeline.hint_weight]);
    }
    let hinted =
        with_losses(fast_outcomes(pipeline, &held_out), checked.iter().map(|case| log_loss(&case.scores)));
    report.add("+ hints (fast)", &hinted, &plain, Some(pipeline.hint_weight));

    let Some(llm) = training.llm else { return Ok(()) };
    let judge = judge(llm, &content.catalog, &settings.judge, seed);
    // Without users there are no profiles to keep, and too few descriptions to be worth the tokens.
    if settings.srlf.reflect && folds.timelines.iter().any(|timeline| timeline.user.is_some()) {
        let (_, memory, rewrites) =
            training.learner(llm, judge.as_ref(), content).learn(&folds.timelines, 0.55)?;
        (pipeline.memory, report.rewrites) = (memory, Some(rewrites));
        add_memory(training, folds, pipeline, report)?;
        tune.iter_mut()
            .for_each(|case| case.scores = with_memory(pipeline, case).scores(&pipeline.memory_weights));
    }
    add_judge(training, llm, judge.as_ref(), tune, &held_out, pipeline, report)
}

/// Weighs the embeddings of profiles and descriptions, on the last events that reflection never saw.
fn add_memory(
    training: &Training,
    folds: &Folds,
    pipeline: &mut Pipeline,
    report: &mut Report,
) -> Result<()> {
    let (Some(encoder), Some(ranker)) = (training.encoder, &pipeline.ranker) else { return Ok(()) };
    if pipeline.memory.texts().next().is_none() {
        return Ok(());
    }
    pipeline.memory.embed(encoder, training.progress)?;
    let scored = |examples: &[Example<'_>], pipeline: &Pipeline| -> Vec<Choice> {
        let hinted = |case: Case| {
            with_memory(
                pipeline,
                &Case { scores: with_hint(pipeline, &case).scores(&[pipeline.hint_weight]), ..case },
            )
        };
        base::score(ranker, examples, pipeline.repeats, pipeline.seed).into_par_iter().map(hinted).collect()
    };
    let held_out = folds.last_events(REPORT);
    let (checked, (weights, trust)) = (
        scored(&held_out, pipeline),
        earned_weights(&scored(&folds.last_events(FITTED), pipeline), Memory::FEATURES),
    );
    let measure = |pipeline: &Pipeline| {
        with_losses(
            fast_outcomes(pipeline, &held_out),
            checked.iter().map(|choice| choice.loss(&pipeline.memory_weights)),
        )
    };
    let before = measure(pipeline);
    pipeline.memory_weights = std::array::from_fn(|n| weights[n].max(0.0));
    let trust = if pipeline.memory_weights == [0.0; Memory::FEATURES] { 0.0 } else { trust };
    report.add("+ profiles (fast)", &measure(pipeline), &before, Some(trust));
    Ok(())
}

fn with_memory(pipeline: &Pipeline, case: &Case) -> Choice {
    let features = pipeline.memory_features(case.signals, case.history, case.asker, &case.items);
    Choice { features: features.into_flattened(), offsets: case.scores.clone() }
}

fn with_losses(outcomes: Vec<Outcome>, losses: impl Iterator<Item = f32>) -> Vec<Outcome> {
    outcomes
        .into_iter()
        .zip(losses)
        .map(|(outcome, loss)| Outcome { log_loss: Some(loss), ..outcome })
        .collect()
}

/// The case's scores, with the lift of the policy's hint as the one feature.
fn with_hint(pipeline: &Pipeline, case: &Case) -> Choice {
    let lifts = pipeline
        .hint(case.signals, case.history)
        .map(|hint| hint.lifts(case.signals, case.history, &case.items));
    Choice { features: lifts.unwrap_or_else(|| vec![0.0; case.items.len()]), offsets: case.scores.clone() }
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

fn add_judge(
    training: &Training,
    llm: &Llm,
    judge: &dyn Judge,
    tune: &[Case],
    held_out: &[Example],
    pipeline: &mut Pipeline,
    report: &mut Report,
) -> Result<()> {
    let &Training { ref settings, seed, progress, .. } = training;

    // Rivals are drawn as fast mode believes, which cancels its scores: what the judge can still tell
    // about the target is what it adds. Unlike a top ten, such a list always holds the target.
    let mut rng = seeds::stream(seed, "rivals");
    let choices = Share::begin(llm, "Weighing the judge", 0.7, progress).spend(
        tune.iter().take(MAX_JUDGED),
        |case| {
            let rivals = WeightedIndex::new(softmax(&case.scores))
                .expect("probabilities sum to 1")
                .sample_iter(&mut rng);
            let items: Vec<ItemId> = [0].into_iter().chain(rivals).take(TOP).map(|n| case.items[n]).collect();
            Ok(Marks::choice(
                &judge.assess(pipeline.briefing(case.signals, case.history, case.asker).brief(), &items)?,
            ))
        },
    )?;
    let (weights, trust) = earned_weights(&choices, Marks::LEN);
    pipeline.judge_weights = Some(weights);

    // Reranking cannot change the figures of a target that is not among the top, so those cost nothing.
    let top = settings.judge.top;
    let pairs = Share::begin(llm, "Measuring the judge", 1.0, progress).spend(held_out, |example| {
        let request = Request::open(example.history, example.asker, top);
        let fast = pipeline.fast(example.signals, &request, false);
        let reaches = fast.place_of(example.target).is_some();
        let deep = reaches.then(|| pipeline.deep(example.signals, &request, judge, false)).transpose()?;
        let outcome = |ranking: &Ranking| {
            let place = ranking.place_of(example.target);
            let chances = place.map(|place| {
                softmax(&ranking.items.iter().map(|item| item.score).collect::<Vec<_>>())[place]
            });
            Outcome {
                owner: example.owner,
                ndcg: place.map_or(0.0, ndcg),
                log_loss: Some(chances.map_or(0.0, |chance| -chance.max(1e-30).ln())),
            }
        };
        Ok((outcome(deep.as_ref().unwrap_or(&fast)), outcome(&fast)))
    })?;
    let (deep, fast): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
    report.add("+ LLM judge (deep)", &deep, &fast, Some(trust));
    report.repairs = judge.repairs();
    Ok(())
}
