//! `srlf`: the paper's training, measured on each held-out user's last event.

use reflectrec_llm::{About, Llm};

use super::folds::REPORT;
use super::sampler::{Sampler, by_popularity, outcome};
use super::{Run, Training};
use crate::budget::{Share, portion};
use crate::judge::judge;
use crate::model::Asker;
use crate::{Error, Result};

/// The paper ranks a target among nine others.
pub(super) const CANDIDATES: usize = 10;
/// Of the budget. The rest is for measuring.
pub(super) const LEARNING_PART: f64 = 0.88;

pub(super) fn train(run: &mut Run, llm: &Llm) -> Result<()> {
    let &mut Run { training, content, folds, ref mut pipeline, ref mut report } = run;
    let &Training { ref settings, seed, progress, .. } = training;
    let judge = judge(llm, &content.catalog, &settings.judge, training.method, seed);
    let (assessor, memory, rewrites) = training
        .learner(llm, judge.as_ref(), content)
        .learn(&folds.timelines, portion(llm, LEARNING_PART))?;
    let too_little = "there is no set to learn from: srlf needs a user or session with three events, and --max-llm-tokens enough for one set";
    pipeline.assessor = Some(assessor.ok_or_else(|| Error::Settings(too_little.to_owned()))?);
    pipeline.memory = memory;
    report.rewrites = Some(rewrites);

    let mut sampler = Sampler::new(content, CANDIDATES, seed);
    let held_out = folds.last_events(REPORT);
    let rows = Share::begin(llm, "Measuring", 1.0, progress).spend(
        held_out.iter().take(training.reported()).map(|example| sampler.case(example)),
        |case| {
            let _about = About::users(case.user);
            let judged = |asker| -> Result<_> {
                let brief = pipeline.briefing(case.signals, case.history, asker)?;
                let preferences = pipeline.opinions(brief.brief(), &case.items, judge.as_ref())?;
                Ok(outcome(
                    &case,
                    &preferences.into_iter().map(|preference| preference.max(1e-6).ln()).collect::<Vec<_>>(),
                ))
            };
            Ok([by_popularity(&case), judged(Asker::Blind)?, judged(case.asker)?])
        },
    )?;
    report.ranked_among = sampler.describe();
    report.add_series(["popularity", "LLM judge", "+ reflection"], &rows);
    report.repairs = judge.repairs();
    Ok(())
}
