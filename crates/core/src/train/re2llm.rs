//! `re2llm`: the paper's training. The judge ranks each target among items drawn at random, reflects on
//! its own misses, and gives the policy its rewards.

use reflectrec_llm::Llm;

use super::folds::{FITTED, REPORT};
use super::sampler::{MAX_REPORTED, Sampler, by_popularity, outcome};
use super::{Run, Training};
use crate::budget::Share;
use crate::cases::Case;
use crate::error::within_budget;
use crate::judge::{Brief, Judge, JudgeWeights, Judged, judge};
use crate::re2llm::{Arena, Explorer, Hint, HintBase, JudgeArena};
use crate::settings::JudgeStyle;
use crate::{Error, Result};

/// One case in this many is also judged with a focus, to learn that mark's weight.
const FOCUS_EVERY: usize = 5;

pub(super) fn train(run: &mut Run, llm: &Llm) -> Result<()> {
    let &mut Run { training, content, folds, ref mut pipeline, ref mut report } = run;
    let &Training { ref settings, seed, progress, .. } = training;
    let examples = folds.examples(FITTED);
    let judge = judge(llm, &content.catalog, &settings.judge, seed);
    let mut sampler = Sampler::new(content, settings.judge.candidates, seed);
    let share = Share::begin(llm, "Ranking without hints", 0.3, progress);
    within_budget(judge.prepare(&sampler.pool))?;
    let cases = examples.iter().take(settings.re2llm.sessions).map(|example| sampler.case(example));
    let (cases, mut arena) = calibrate(cases, judge.as_ref(), settings.judge.style, &share)?;

    let share = Share::begin(llm, "Reflecting on misses", 0.2, progress);
    let explorer = Explorer {
        teacher: training.teacher(content),
        arena: &arena,
        encoder: None,
        capacity: settings.re2llm.hints,
        funded: &|| share.lasts(),
    };
    let (hints, reflections) = explorer.explore(&cases, &training.reviewer(content, &[]))?;
    report.reflections = Some(reflections);
    let paid = Metered(&arena, Share::begin(llm, "Training the hint policy", 0.8, progress));
    pipeline.hints = HintBase::default().learn(hints, &cases, &paid, &settings.policy, seed)?;

    // The first weights saw few lists with a focus, and the rewards paid for many more.
    arena.weights =
        JudgeWeights::fit(settings.judge.style, &arena.judged.take(), content.catalog.attributes().len() + 1);

    let held_out = folds.examples(REPORT);
    let rows = Share::begin(llm, "Measuring", 1.0, progress).spend(
        held_out.iter().take(MAX_REPORTED),
        |example| {
            let case = sampler.case(example);
            let plain = outcome(&case, &arena.score(&case, None)?);
            let hinted = pipeline
                .hint(case.signals, case.history)
                .map(|hint| arena.rescore(&case, hint))
                .transpose()?;
            Ok([by_popularity(&case), plain, hinted.map_or(plain, |scores| outcome(&case, &scores))])
        },
    )?;
    report.ranked_among = sampler.describe();
    report.add_series(["popularity", "LLM judge, no hint", "+ hints"], &rows);
    report.repairs = judge.repairs();
    pipeline.judge_weights = Some(arena.weights);
    Ok(())
}

/// Judges cases without a hint, and fits the weights of the judge's marks to them.
fn calibrate<'a, 'j>(
    cases: impl Iterator<Item = Case<'a>>,
    judge: &'j dyn Judge,
    style: JudgeStyle,
    share: &Share,
) -> Result<(Vec<Case<'a>>, JudgeArena<'j>)> {
    let mut focused = Vec::new();
    let judged = share.spend(cases.enumerate(), |(n, case)| {
        let assess =
            |brief: Brief| -> Result<Judged> { Ok((judge.assess(brief, &case.items)?, brief.focus())) };
        let plain = Brief { history: case.history, ..Brief::default() };
        if style == JudgeStyle::Likelihood && n % FOCUS_EVERY == FOCUS_EVERY - 1 {
            let column = (n / FOCUS_EVERY).checked_rem(case.signals.content.catalog.attributes().len());
            focused.push(assess(Brief { column, keywords: column.is_none(), ..plain })?);
        }
        let list = assess(plain)?;
        Ok((case, list))
    })?;
    if judged.is_empty() {
        return Err(Error::Settings(
            "the token budget does not pay for one session; raise --max-llm-tokens".to_owned(),
        ));
    }
    let (mut cases, mut lists): (Vec<Case>, Vec<Judged>) = judged.into_iter().unzip();
    lists.extend(focused);
    let weights = JudgeWeights::fit(style, &lists, 0);
    cases.iter_mut().zip(&lists).for_each(|(case, list)| case.scores = weights.scores(&list.0, None));
    Ok((cases, JudgeArena { judge, weights, judged: lists.into() }))
}

/// An arena that closes when its share of the budget is spent.
struct Metered<'a>(&'a dyn Arena, Share<'a>);

impl Arena for Metered<'_> {
    fn rescore(&self, case: &Case, hint: &Hint) -> Result<Vec<f32>> {
        self.1.check()?;
        self.0.rescore(case, hint)
    }
}
