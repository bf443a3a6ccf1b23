//! `re2llm`: the paper's training. The judge ranks each target among items drawn at random, reflects on
//! its own misses, and gives the policy its rewards.

use rand::seq::IndexedRandom;
use reflectrec_data::ItemId;
use reflectrec_llm::{Llm, Unit};

use super::budget::Share;
use super::folds::{Example, Folds, LEARN, REPORT, TUNE};
use super::{Outcome, Report, Training, base};
use crate::cases::{Case, ndcg};
use crate::error::within_budget;
use crate::judge::{Brief, Judge, Marks, judge};
use crate::model::Pipeline;
use crate::ranker::logit::{self, Choice, log_loss};
use crate::re2llm::{Arena, Explorer, Hint, HintBase, JudgeArena};
use crate::seeds::{self, Rng};
use crate::settings::JudgeStyle;
use crate::signals::Content;
use crate::{Error, Result};

/// Negatives come from a pool of this many lists' worth, so that few priors are paid for.
const POOL_LISTS: usize = 12;
/// One case in this many is also judged with a column shown, to learn that mark's weight.
const COLUMN_EVERY: usize = 5;
const MAX_REPORTED: usize = 200;

pub(super) fn re2llm(
    training: &Training,
    llm: &Llm,
    content: &Content,
    folds: &Folds,
    pipeline: &mut Pipeline,
    report: &mut Report,
) -> Result<()> {
    let &Training { ref settings, seed, progress, .. } = training;
    progress.begin("Fitting the ranker that supplies candidates", 0, Unit::Count(""));
    let examples = folds.examples(LEARN.start..TUNE.end);
    pipeline.ranker = Some(base::fit(content, &examples, pipeline.repeats, settings.ranker.ridge, seed).0);

    let judge = judge(llm, &content.catalog, &settings.judge, seed);
    let mut sampler = Sampler::new(content, settings.judge.candidates, seed);
    let share = Share::begin(llm, "Ranking without hints", 0.3, progress);
    within_budget(judge.prepare(&sampler.pool))?;
    let cases = examples.iter().take(settings.re2llm.sessions).map(|example| sampler.case(example));
    let (cases, weights) = calibrate(cases, judge.as_ref(), settings.judge.style, &share)?;
    let arena = JudgeArena { judge: judge.as_ref(), weights: &weights };

    let share = Share::begin(llm, "Reflecting on misses", 0.2, progress);
    let explorer = Explorer {
        teacher: training.teacher(content),
        arena: &arena,
        encoder: None,
        capacity: settings.re2llm.hints,
        funded: &|| share.lasts(),
    };
    let (hints, reflections) = explorer.explore(&cases)?;
    report.reflections = Some(reflections);
    let paid = Metered(&arena, Share::begin(llm, "Training the hint policy", 0.8, progress));
    pipeline.hints = HintBase::learn(hints, &cases, &paid, &settings.policy, seed)?;

    let held_out = folds.examples(REPORT);
    let rows = Share::begin(llm, "Measuring", 1.0, progress).spend(
        held_out.iter().take(MAX_REPORTED),
        |example| {
            let case = sampler.case(example);
            let outcome = |scores: &[f32]| Outcome {
                owner: case.owner,
                ndcg: ndcg(case.rank(scores)),
                log_loss: Some(log_loss(scores)),
            };
            let counts: Vec<f32> =
                case.items.iter().map(|&item| (case.signals.behaviour.count(item) + 0.5).ln()).collect();
            let plain = outcome(&arena.score(&case, None)?);
            let hinted = pipeline
                .hint(case.signals, case.history)
                .map(|hint| arena.rescore(&case, hint))
                .transpose()?;
            Ok([outcome(&counts), plain, hinted.map_or(plain, |scores| outcome(&scores))])
        },
    )?;
    let [popular, plain, hinted] = [0, 1, 2].map(|n| rows.iter().map(|row| row[n]).collect::<Vec<_>>());
    report.ranked_among =
        format!("{} sampled candidates", settings.judge.candidates.min(content.catalog.len()));
    report.add("popularity", &popular, &[], None);
    report.add("LLM judge, no hint", &plain, &popular, None);
    report.add("+ hints", &hinted, &plain, None);
    report.repairs = judge.repairs();
    pipeline.judge_weights = Some(weights);
    Ok(())
}

/// Judges cases without a hint, and fits the weights of the judge's marks to them.
fn calibrate<'a>(
    cases: impl Iterator<Item = Case<'a>>,
    judge: &dyn Judge,
    style: JudgeStyle,
    share: &Share,
) -> Result<(Vec<Case<'a>>, Vec<f32>)> {
    let mut with_columns = Vec::new();
    let judged = share.spend(cases.enumerate(), |(n, case)| {
        let assess = |column| -> Result<Choice> {
            let marks = judge.assess(Brief { history: case.history, hint: None, column }, &case.items)?;
            Ok(Choice {
                features: marks.iter().flat_map(|marks| marks.0).collect(),
                offsets: vec![0.0; marks.len()],
            })
        };
        let columns = case.signals.content.catalog.attributes().len();
        if style == JudgeStyle::Likelihood && columns > 0 && n % COLUMN_EVERY == COLUMN_EVERY - 1 {
            with_columns.push(assess(Some(n / COLUMN_EVERY % columns))?);
        }
        let choice = assess(None)?;
        Ok((case, choice))
    })?;
    if judged.is_empty() {
        return Err(Error::Settings(
            "the token budget does not pay for one session; raise --max-llm-tokens".to_owned(),
        ));
    }
    let weights = match style {
        JudgeStyle::Likelihood => logit::fit(
            &Vec::from_iter(judged.iter().map(|pair| &pair.1).chain(&with_columns)),
            Marks::LEN,
            1.0,
        ),
        JudgeStyle::Listwise => Marks::only(1.0).0.to_vec(),
    };
    Ok((
        judged.into_iter().map(|(case, choice)| Case { scores: choice.scores(&weights), ..case }).collect(),
        weights,
    ))
}

struct Sampler {
    pool: Vec<ItemId>,
    candidates: usize,
    rng: Rng,
}

impl Sampler {
    fn new(content: &Content, candidates: usize, seed: u64) -> Self {
        let mut rng = seeds::stream(seed, "negatives");
        let pool = Vec::from_iter(content.catalog.ids())
            .sample(&mut rng, POOL_LISTS * candidates)
            .copied()
            .collect();
        Self { pool, candidates, rng }
    }

    fn case<'a>(&mut self, example: &Example<'a>) -> Case<'a> {
        let &Example { signals, owner, history, target } = example;
        let unseen: Vec<ItemId> =
            self.pool.iter().copied().filter(|item| *item != target && !history.contains(item)).collect();
        let items: Vec<ItemId> =
            [target].into_iter().chain(unseen.sample(&mut self.rng, self.candidates - 1).copied()).collect();
        Case { signals, owner, history, rivals: items.len() - 1, items, scores: Vec::new() }
    }
}

/// An arena that closes when its share of the budget is spent.
struct Metered<'a>(&'a dyn Arena, Share<'a>);

impl Arena for Metered<'_> {
    fn rescore(&self, case: &Case, hint: &Hint) -> Result<Vec<f32>> {
        self.1.check()?;
        self.0.rescore(case, hint)
    }
}
