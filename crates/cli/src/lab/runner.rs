//! Tunes, trains and questions a method on a bench.

use std::io::Write;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, bail};
use reflectrec_core::evaluation::tune;
use reflectrec_core::{Answer, Curve, HintFile, Method, Mode, Model, Repairs, Settings};
use reflectrec_llm::Usage;
use reflectrec_llm::remote::Purpose;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Bench, Row};
use crate::args::LearningArgs;
use crate::config::Config;
use crate::models::Models;
use crate::recommend::judge_all;
use crate::train::Setup;

/// One training with one seed, and its answers.
#[derive(Default, Serialize, Deserialize)]
pub struct Run {
    pub rankings: Vec<Vec<String>>,
    /// The model's hints, and the one that each query got.
    pub hints: Vec<String>,
    pub chosen: Vec<Option<String>>,
    /// How far reflection got, in words.
    pub learned: String,
    pub curves: Vec<Curve>,
    pub training_seconds: f64,
    pub query_seconds: f64,
    pub usage: Usage,
    /// Whether it used a server that has no price.
    pub unpriced: bool,
    pub repairs: Option<Repairs>,
}

pub struct Runner<'a> {
    pub args: &'a LearningArgs,
    pub models: &'a Models,
    /// Of `auto`.
    pub mode: Mode,
    pub seeds: u64,
    pub trials: usize,
    /// A folder in which finished runs are kept.
    pub store: Option<&'a Path>,
}

impl Runner<'_> {
    pub fn row(&self, label: &str, method: Method, config: &Config, bench: &Bench) -> Result<Row> {
        let (first, with) =
            (self.args.seed, |settings: &Settings| Config { settings: settings.clone(), ..config.clone() });
        let tuned = match &bench.validation {
            Some(validation) => tune(method, &config.settings, self.trials, first, |settings| {
                self.models.progress.note(&format!("Tuning {label}"));
                let run = self.stored(method, with(settings), first, validation)?;
                anyhow::Ok(validation.scorer().figures(&[&run.rankings]).ndcg().mean)
            })?,
            None => None,
        };
        let settings = tuned.as_ref().map_or(&config.settings, |tuned| &tuned.settings);
        let runs = (0..self.seeds).map(|n| first.wrapping_add(n)).map(|seed| {
            self.models.progress.note(&format!("Evaluating {label}, seed {seed}"));
            self.stored(method, with(settings), seed, bench)
        });
        let row = Row::new(label, bench, runs.collect::<Result<_>>()?);
        Ok(Row { tuned, ..row })
    }

    fn stored(&self, method: Method, config: Config, seed: u64, bench: &Bench) -> Result<Run> {
        let args = LearningArgs { seed, config: None, ..self.args.clone() };
        let Some(folder) = self.store else { return self.run(method, config, &args, bench) };
        let models = if method.uses_no_llm() { format!("{:?}", args.encoder) } else { format!("{args:?}") };
        let key = (env!("CARGO_PKG_VERSION"), &config.settings, seed, self.mode, models, bench.digest());
        let digest = format!("{:x}", Sha256::digest(serde_json::to_vec(&key)?));
        let path = folder.join(format!("{method}-{}.json", &digest[..16]));
        if let Some(run) = std::fs::read(&path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()) {
            return Ok(run);
        }
        let run = self.run(method, config, &args, bench)?;
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(&serde_json::to_vec(&run)?)?;
        draft.persist(&path).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(run)
    }

    fn run(&self, method: Method, config: Config, args: &LearningArgs, bench: &Bench) -> Result<Run> {
        let (start, opener) =
            (Instant::now(), self.models.opener(&args.servers, config.server.clone(), Purpose::Training));
        let setup = Setup::configured(&bench.training, method, args, config, self.models)?.unmeasured();
        let model = setup.learn(bench.training.clone(), HintFile::default())?;
        let (trained, mut usage, mut repairs, mut answers) =
            (start.elapsed(), model.report().usage, None, Vec::new());
        let outcome =
            |answer: Answer| (Vec::from_iter(answer.items.into_iter().map(|item| item.id)), answer.hint);
        if method.is_only_an_llm() || (method == Method::Auto && self.mode == Mode::Deep) {
            model.check_mode(Mode::Deep)?;
            let llm = opener.judge_for(&model, Some(&args.llm))?;
            let deep = model.deep(&llm)?;
            judge_all(&deep, &bench.queries, Some(self.models.progress.as_ref()), |answer| match answer? {
                // Fast mode's answers must not pass for the method's.
                Answer { fallback: Some(cause), .. } => bail!(cause),
                answer => {
                    answers.push(outcome(answer));
                    Ok(())
                }
            })?;
            (usage, repairs) = (usage + llm.usage(), deep.repairs());
        } else {
            answers = model
                .recommend_all(&bench.queries, |_, answer| answer.map(outcome))
                .into_iter()
                .collect::<Result<_, _>>()?;
        }
        let (rankings, chosen) = answers.into_iter().unzip();
        Ok(Run {
            rankings,
            hints: model.hints().iter().map(|hint| hint.text.clone()).collect(),
            chosen,
            learned: learned(&model),
            curves: model.report().curves.clone(),
            training_seconds: trained.as_secs_f64(),
            query_seconds: (start.elapsed() - trained).as_secs_f64(),
            usage,
            unpriced: usage.calls > 0 && !self.models.knows_prices(),
            repairs,
        })
    }
}

fn learned(model: &Model) -> String {
    let report = model.report();
    match (&report.reflections, &report.rewrites) {
        (Some(tally), _) => format!(
            "{} hint{} from {} sessions",
            model.hints().len(),
            if model.hints().len() == 1 { "" } else { "s" },
            tally.cases
        ),
        (_, Some(tally)) => format!("{} of {} users", tally.assessed, tally.users),
        _ => String::new(),
    }
}
