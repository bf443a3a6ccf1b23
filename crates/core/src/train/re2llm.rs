//! `re2llm`: the paper's training. The judge ranks each target among items drawn at random, reflects on
//! its own misses, and gives the policy its rewards.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use reflectrec_llm::{About, Llm};

use super::folds::{FITTED, REPORT};
use super::sampler::{Sampler, by_popularity, outcome};
use super::{Run, Training};
use crate::budget::Share;
use crate::cases::Case;
use crate::error::within_budget;
use crate::judge::{Brief, Judge, JudgeWeights, Judged, judge};
use crate::re2llm::{Arena, Explorer, Hint, HintBase, JudgeArena, Trial};
use crate::settings::JudgeStyle;
use crate::{Error, Result};

/// One case in this many is also judged with a focus, to learn that mark's weight.
const FOCUS_EVERY: usize = 5;
/// Each stage's part of the tokens that are left.
pub(super) const RANKING: (&str, f64) = ("Ranking without hints", 0.3);
pub(super) const REFLECTING: (&str, f64) = ("Reflecting on misses", 0.2);
pub(super) const REWARDING: (&str, f64) = ("Training the hint policy", 0.8);

pub(super) fn train(run: &mut Run, llm: &Llm) -> Result<()> {
    let &mut Run { training, content, folds, ref mut pipeline, ref mut report } = run;
    let &Training { ref settings, seed, progress, .. } = training;
    let examples = folds.examples(FITTED);
    let judge = judge(llm, &content.catalog, &settings.judge, training.method, seed);
    let mut sampler = Sampler::new(content, settings.judge.candidates, seed);
    let share = Share::begin(llm, RANKING.0, RANKING.1, progress);
    within_budget(judge.prepare(&sampler.pool))?;
    let cases = examples.iter().take(settings.re2llm.sessions).map(|example| sampler.case(example));
    let (cases, mut arena) = calibrate(cases, llm, judge.as_ref(), settings.judge.style, &share)?;

    let share = Share::begin(llm, REFLECTING.0, REFLECTING.1, progress).and(training.teacher, 1.0);
    let start = share.calls();
    let explorer = Explorer {
        teacher: training.teacher(content),
        arena: &arena,
        encoder: None,
        settings: &settings.re2llm,
        share: Some(&share),
        max_calls: settings.re2llm.calls as u64 / 3,
    };
    let (hints, reflections) = explorer.explore(&cases, &training.reviewer(content, &[]))?;
    report.reflections = Some(reflections);
    let calls = settings.re2llm.calls.saturating_sub((share.calls() - start) as usize).into();
    let paid = Metered { arena: &arena, share: Share::begin(llm, REWARDING.0, REWARDING.1, progress), calls };
    pipeline.hints = HintBase::default().learn(hints, &cases, &paid, &settings.policy, seed)?;

    // The first weights saw few lists with a focus, and the rewards paid for many more.
    arena.weights =
        JudgeWeights::fit(settings.judge.style, &arena.take_judged(), content.catalog.attributes().len() + 1);

    let held_out = folds.examples(REPORT);
    let rows = Share::begin(llm, "Measuring", 1.0, progress).spend(
        held_out.iter().take(training.reported()).map(|example| sampler.case(example)),
        |case| {
            let plain = outcome(&case, &arena.score(&case, None)?);
            let hint = pipeline.briefing(case.signals, case.history, case.asker)?.hint;
            let hinted = hint.map(|hint| arena.rescore(&case, &hint)).transpose()?;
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
    llm: &'j Llm,
    judge: &'j dyn Judge,
    style: JudgeStyle,
    share: &Share,
) -> Result<(Vec<Case<'a>>, JudgeArena<'j>)> {
    let judged = share.spend(cases.enumerate(), |(n, case)| {
        let _about = About::users(case.user);
        let assess =
            |brief: Brief| -> Result<Judged> { Ok((judge.assess(brief, &case.items)?, brief.focus())) };
        let plain = Brief { history: case.history, ..Brief::default() };
        let column = (n / FOCUS_EVERY).checked_rem(case.signals.content.catalog.attributes().len());
        let focused = (style == JudgeStyle::Likelihood && n % FOCUS_EVERY == FOCUS_EVERY - 1)
            .then(|| assess(Brief { column, keywords: column.is_none(), ..plain }))
            .transpose()?;
        let list = assess(plain)?;
        Ok((case, list, focused))
    })?;
    // A listwise judge has no weights to fit, so it ranks without having been paid for.
    if judged.is_empty() && style == JudgeStyle::Likelihood {
        return Err(Error::Settings(
            "the budget does not pay for one session; raise --max-llm-tokens".to_owned(),
        ));
    }
    let (mut cases, mut lists, focused): (Vec<Case>, Vec<Judged>, Vec<_>) = judged.into_iter().collect();
    lists.extend(focused.into_iter().flatten());
    let weights = JudgeWeights::fit(style, &lists, 0);
    cases.iter_mut().zip(&lists).for_each(|(case, list)| case.scores = weights.scores(&list.0, None));
    Ok((cases, JudgeArena { llm, judge, weights, judged: lists.into() }))
}

/// An arena that closes when its share of the budget or its calls are spent.
struct Metered<'a> {
    arena: &'a dyn Arena,
    share: Share<'a>,
    calls: AtomicUsize,
}

impl Arena for Metered<'_> {
    fn rescore(&self, case: &Case, hint: &Hint) -> Result<Vec<f32>> {
        self.arena.rescore(case, hint)
    }

    fn llm(&self) -> Option<&Llm> {
        self.arena.llm()
    }

    fn rescore_all(&self, mut trials: Vec<Trial>) -> Result<Vec<Vec<f32>>> {
        trials.truncate(self.calls.load(Relaxed));
        self.calls.fetch_sub(trials.len(), Relaxed);
        self.share.spend(trials, |(case, hint)| self.rescore(case, hint))
    }
}
