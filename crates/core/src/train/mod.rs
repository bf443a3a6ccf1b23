//! From a dataset to a model.

mod auto;
mod base;
mod folds;
mod re2llm;
mod report;
mod sampler;
mod srlf;

use folds::{Example, FITTED, Folds, REPORT};
use rayon::prelude::*;
use reflectrec_data::{Dataset, ItemId, Lists, Session};
use reflectrec_llm::{Encoder, Llm, Progress, Unit};
use report::Outcome;
pub use report::{Estimate, Report, Stage};
use rustc_hash::FxHashSet;

use crate::cases::{TOP, ndcg};
use crate::judge::{Judge, Prompts};
use crate::model::{Pipeline, Request};
use crate::re2llm::Teacher;
use crate::signals::{Behaviour, Content, Vectors, layout};
use crate::srlf::Learner;
use crate::{Error, Method, Model, Result, Settings};

/// People repeat if at least this share of events is of an item that the session already has.
const REPEAT_RATE: f32 = 0.05;
/// Past this many features there are fewer examples, so that their memory stays bounded.
const PLAIN_WIDTH: usize = 50;

pub struct Training<'a> {
    pub method: Method,
    pub settings: Settings,
    pub seed: u64,
    /// With none, `auto` keeps all that code alone can derive, and has no deep mode.
    pub llm: Option<&'a Llm>,
    /// With none, titles count by their words alone.
    pub encoder: Option<&'a Encoder>,
    pub progress: &'a dyn Progress,
}

impl<'a> Training<'a> {
    fn learner(&'a self, llm: &'a Llm, judge: &'a dyn Judge, content: &'a Content) -> Learner<'a> {
        let undo = self.settings.srlf.undo.unwrap_or(self.method == Method::Auto);
        Learner {
            llm,
            judge,
            content,
            settings: &self.settings,
            undo,
            seed: self.seed,
            progress: self.progress,
        }
    }

    fn teacher(&self, content: &'a Content) -> Option<Teacher<'a>> {
        let prompts = Prompts { catalog: &content.catalog, history: self.settings.judge.history };
        self.llm.map(|llm| Teacher { llm, prompts, style: self.settings.reflection.style })
    }
}

pub fn train(dataset: Dataset, training: &Training) -> Result<Model> {
    let &Training { method, ref settings, seed, progress, .. } = training;
    settings.check()?;
    if method.is_only_an_llm() && training.llm.is_none() {
        return Err(Error::Settings(format!(
            "--method {method} is nothing without an LLM; name one with --llm"
        )));
    }
    let Dataset { catalog, sessions, .. } = dataset;
    if !method.is_baseline() && sessions.iter().all(|session| session.items.len() < 2) {
        return Err(Error::NoSequences);
    }
    let vectors = match training.encoder.filter(|_| !method.is_baseline()) {
        Some(encoder) => Vectors::fit(&catalog, encoder, seed, progress)?,
        None => Vectors::none(&catalog),
    };

    progress.begin("Counting the log", 0, Unit::Count(""));
    let events: Lists<ItemId> = sessions.iter().map(|session| session.items.iter().copied()).collect();
    let content = Content::new(catalog, vectors, &events);
    let max_examples =
        (settings.ranker.max_examples * PLAIN_WIDTH).div_ceil(layout(&content).len().max(PLAIN_WIDTH));
    let folds = Folds::new(&content, &sessions, max_examples, seed);
    let repeats = settings.ranker.repeats.unwrap_or_else(|| people_repeat(&sessions));
    let pipeline = Pipeline::new(method, settings.clone(), seed, repeats);
    let report = Report { ranked_among: "the whole catalogue".to_owned(), ..Report::default() };
    let mut run = Run { training, content: &content, folds: &folds, pipeline, report };
    run.fit()?;
    let Run { pipeline, mut report, .. } = run;
    report.usage = training.llm.map(Llm::usage).unwrap_or_default();

    drop(folds);
    let behaviour = Behaviour::fit(events, &content);
    Ok(Model::new(
        content,
        behaviour,
        sessions.into_iter().map(|session| session.user).collect(),
        pipeline,
        report,
    ))
}

fn people_repeat(sessions: &[Session]) -> bool {
    let (mut repeats, mut steps) = (0, 0);
    for Session { items, .. } in sessions {
        repeats += items.len() - items.iter().collect::<FxHashSet<_>>().len();
        steps += items.len() - 1;
    }
    repeats > 0 && repeats as f32 >= REPEAT_RATE * steps as f32
}

/// One training: what its stages read, and what they fill in.
struct Run<'a> {
    training: &'a Training<'a>,
    content: &'a Content,
    folds: &'a Folds<'a>,
    pipeline: Pipeline,
    report: Report,
}

impl Run<'_> {
    fn fit(&mut self) -> Result<()> {
        let &Training { method, llm, ref settings, seed, progress, .. } = self.training;
        match (method, llm) {
            (Method::Auto, _) => auto::train(self),
            (Method::Re2llm | Method::Srlf, Some(llm)) => {
                progress.begin("Fitting the ranker that supplies candidates", 0, Unit::Count(""));
                let (examples, repeats) = (self.folds.examples(FITTED), self.pipeline.repeats);
                self.pipeline.ranker =
                    Some(base::fit(self.content, &examples, repeats, settings.ranker.ridge, seed).0);
                if method == Method::Re2llm { re2llm::train(self, llm) } else { srlf::train(self, llm) }
            }
            _ => {
                let held_out = self.folds.examples(REPORT);
                let popular = self.report_popularity(&held_out);
                if method != Method::Popular {
                    self.report.add(method.name(), &fast_outcomes(&self.pipeline, &held_out), &popular, None);
                }
                Ok(())
            }
        }
    }

    /// Every table starts with popularity, which some published gains do not beat.
    fn report_popularity(&mut self, held_out: &[Example]) -> Vec<Outcome> {
        let popular =
            Pipeline::new(Method::Popular, Settings::default(), self.pipeline.seed, self.pipeline.repeats);
        let outcomes = fast_outcomes(&popular, held_out);
        self.report.add("popularity", &outcomes, &[], None);
        outcomes
    }
}

/// Held-out queries go through the very code that serves real ones.
fn fast_outcomes(pipeline: &Pipeline, held_out: &[Example]) -> Vec<Outcome> {
    let outcome = |example: &Example| {
        let ranking =
            pipeline.fast(example.signals, &Request::open(example.history, example.asker, TOP), false);
        Outcome {
            owner: example.owner,
            ndcg: ranking.place_of(example.target).map_or(0.0, ndcg),
            log_loss: None,
        }
    };
    held_out.par_iter().map(outcome).collect()
}
