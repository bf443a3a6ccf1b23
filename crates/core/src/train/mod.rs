//! From a dataset to a model.

mod auto;
mod base;
mod folds;
mod forecast;
mod re2llm;
mod recipe;
mod report;
mod sampler;
mod srlf;
mod update;

use folds::{Example, Folds, REPORT};
pub use forecast::{Seat, Step, forecast};
use rayon::prelude::*;
use reflectrec_data::{Dataset, Session};
use reflectrec_llm::{Encoder, Llm, Progress, Unit};
use report::Outcome;
pub use report::{Curve, Estimate, Report, Stage};
use rustc_hash::FxHashSet;
pub use update::{Intake, update};

use crate::agentcf::Agents;
use crate::cases::{TOP, ndcg};
use crate::judge::{Judge, JudgeWeights, Prompts};
use crate::knowledge::Knowledge;
use crate::model::{Owners, Pipeline};
use crate::nn::{Architecture, SequenceModel};
use crate::re2llm::{Reviewer, Teacher};
use crate::settings::{JudgeStyle, PolicyState};
use crate::signals::{Content, Log, Vectors, layout};
use crate::srlf::Learner;
use crate::{Error, Hint, HintFile, Method, Model, Result, Settings};

/// People repeat if at least this share of events is of an item that the session already has.
const REPEAT_RATE: f32 = 0.05;
const MAX_HELD_OUT: usize = 4000;
/// Past this many features there are fewer examples, so that their memory stays bounded.
const PLAIN_WIDTH: usize = 80;

pub struct Training<'a> {
    pub method: Method,
    pub settings: Settings,
    pub seed: u64,
    /// With none, `auto` keeps all that code alone can derive, and has no deep mode.
    pub llm: Option<&'a Llm>,
    /// Reflects in place of `llm`, which still judges.
    pub teacher: Option<&'a Llm>,
    /// With none, titles count by their words alone.
    pub encoder: Option<&'a Encoder>,
    /// What people added, edited or switched off.
    pub hints: HintFile,
    /// False leaves out work that only the report needs. The model is the same.
    pub measures: bool,
    pub progress: &'a dyn Progress,
}

impl<'a> Training<'a> {
    /// With default settings and no models.
    pub fn new(method: Method, progress: &'a dyn Progress) -> Self {
        let (settings, hints) = Default::default();
        Self {
            method,
            settings,
            seed: 0,
            llm: None,
            teacher: None,
            encoder: None,
            hints,
            measures: true,
            progress,
        }
    }

    /// Checked, and with the judge's style decided.
    fn settled(&self) -> Result<Self> {
        self.settings.check()?;
        if self.method.is_only_an_llm() && self.llm.is_none() {
            return Err(Error::Settings(format!(
                "--method {} is nothing without an LLM; name one with --llm",
                self.method
            )));
        }
        let mut settings = self.settings.clone();
        if self.method != Method::Re2llm {
            settings.policy.state = PolicyState::Items;
        }
        if self.method.is_prompted() {
            settings.judge.style = JudgeStyle::Listwise;
        } else if settings.judge.style == JudgeStyle::Auto {
            settings.judge.style = if self.llm.is_some_and(Llm::is_remote) {
                JudgeStyle::Listwise
            } else {
                JudgeStyle::Likelihood
            };
        }
        Ok(Self { settings, hints: self.hints.clone(), ..*self })
    }

    /// How many held-out queries an LLM is paid to judge for the report.
    fn reported(&self) -> usize {
        if self.measures { sampler::MAX_REPORTED } else { 0 }
    }

    fn reflector(&self) -> Option<&'a Llm> {
        self.teacher.or(self.llm)
    }

    /// Adds what the models used and left undone, unless a server never gave anything to use.
    fn account(&self, report: &mut Report) -> Result<()> {
        for llm in self.teacher.into_iter().chain(self.llm) {
            llm.check_replies()?;
            report.usage = report.usage + llm.usage();
            report.undone.extend(llm.undone());
        }
        if let (Some(server), Some(repairs)) = (self.llm.and_then(Llm::server), report.repairs)
            && repairs.replies > 0
            && repairs.unusable == repairs.replies
        {
            return Err(server.error("none of its replies ranks or rates a candidate").into());
        }
        Ok(())
    }

    fn learner(&'a self, llm: &'a Llm, judge: &'a dyn Judge, content: &'a Content) -> Learner<'a> {
        let undo = self.settings.srlf.undo.unwrap_or(self.method == Method::Auto);
        Learner {
            llm,
            teacher: self.teacher,
            judge,
            content,
            settings: &self.settings,
            undo,
            seed: self.seed,
            progress: self.progress,
        }
    }

    fn reviewer(&'a self, content: &'a Content, earlier: &'a [Hint]) -> Reviewer<'a> {
        Reviewer {
            file: &self.hints,
            content,
            earlier,
            encoder: self.encoder,
            rules_decide: self.method == Method::Auto,
        }
    }

    fn finish(
        &self,
        content: Content,
        log: Log,
        network: Option<SequenceModel>,
        sessions: Vec<Session>,
        pipeline: Pipeline,
        report: Report,
    ) -> Model {
        self.progress.begin("Counting the whole log", 0, Unit::Count(""));
        let mut behaviour = self.count(log, &content);
        behaviour.learned.network = network;
        Model::new(content, behaviour, Owners::of(sessions), pipeline, report)
    }

    fn teacher(&self, content: &'a Content) -> Option<Teacher<'a>> {
        let prompts = Prompts { catalog: &content.catalog, history: self.settings.judge.history };
        let llm = self.reflector().filter(|_| self.settings.re2llm.llm_picks)?;
        Some(Teacher { llm, prompts, open: self.settings.reflection.style.is_open(llm) })
    }
}

pub fn train(dataset: Dataset, training: &Training) -> Result<Model> {
    let training = &training.settled()?;
    let &Training { method, ref settings, seed, progress, .. } = training;
    let Dataset { catalog, sessions, options: reading, .. } = dataset;
    if !method.uses_no_llm() && sessions.iter().all(|session| session.items.len() < 2) {
        return Err(Error::NoSequences);
    }
    let log = Log::of(&sessions);
    let vectors = match training.encoder.filter(|_| method.uses_an_encoder()) {
        Some(encoder) => Vectors::fit(&catalog, encoder, None, seed, progress)?,
        None => Vectors::none(&catalog),
    };
    let learn =
        |reader| Knowledge::learn(reader, training.llm, (&catalog, &vectors), &log, settings, seed, progress);
    if method.uses_no_llm() && method.uses_an_encoder() && vectors.width == 0 {
        return Err(Error::Settings(format!(
            "--method {method} needs an encoder, and items with titles or attributes"
        )));
    }
    let knowledge = training.reflector().filter(|_| method == Method::Auto).map(learn).transpose()?;
    let study = knowledge.as_ref().map(Knowledge::study);

    progress.begin("Counting the log", 0, Unit::Count(""));
    let trained_items = catalog.len();
    let content = Content::new(catalog, vectors, knowledge.unwrap_or_default(), &log, trained_items);
    if let Some(encoder) = training.encoder.filter(|_| settings.policy.state == PolicyState::Text) {
        content.encoder.get_or_init(|| encoder.clone());
    }
    let max_examples =
        (settings.ranker.max_examples * PLAIN_WIDTH).div_ceil(layout(&content).len().max(PLAIN_WIDTH));
    let mut folds =
        Folds::new(&content, &sessions, &log, max_examples, seed, |log| training.count(log, &content));
    let losses = training.train_networks(&mut folds, &content);
    let repeats = settings.ranker.repeats.unwrap_or_else(|| people_repeat(&sessions));
    let pipeline = Pipeline { trained_items, ..Pipeline::new(method, settings.clone(), seed, repeats) };
    let report = Report { ranked_among: "the whole catalogue".to_owned(), study, ..Report::default() };
    let mut run = Run { training, content: &content, folds: &folds, pipeline, report };
    run.fit()?;
    let Run { pipeline, mut report, .. } = run;
    report.add_curve(
        method.architecture().map_or("", Architecture::name),
        ["epoch", "held-out log-loss"],
        &losses,
    );
    report.add_curve("The hint policy", ["round", "mean reward in training"], &pipeline.hints.curve);
    training.account(&mut report)?;

    let network = folds.views.swap_remove(0).learned.network;
    drop(folds);
    let network = network.map(|network| training.catch_up(network, &log, &content, 0..log.sessions.len()));
    Ok(Model { reading, ..training.finish(content, log, network, sessions, pipeline, report) })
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

impl<'a> Run<'a> {
    fn fit(&mut self) -> Result<()> {
        let &Training { method, llm, .. } = self.training;
        match (method, llm) {
            (Method::Auto, _) => auto::train(self),
            (_, Some(llm)) if method.is_only_an_llm() => {
                self.pipeline.ranker = Some(base::fit(self).base);
                match method {
                    Method::Re2llm => re2llm::train(self, llm),
                    Method::Srlf => srlf::train(self, llm),
                    _ => self.prompted(llm),
                }
            }
            _ if !self.training.measures => Ok(()),
            _ => {
                let held_out = self.held_out();
                let popular = self.report_popularity(&held_out);
                if method != Method::Popular {
                    self.report.add(method.name(), &fast_outcomes(&self.pipeline, &held_out), &popular, None);
                }
                Ok(())
            }
        }
    }

    fn prompted(&mut self, llm: &Llm) -> Result<()> {
        let &Training { method, ref settings, seed, teacher, progress, .. } = self.training;
        self.pipeline.judge_weights = Some(JudgeWeights::fit(JudgeStyle::Listwise, &[], 0));
        if method == Method::Agentcf {
            let agents = Agents::new([llm, teacher.unwrap_or(llm)], &self.content.catalog, &settings.agentcf);
            let (memory, rewrites) = agents.learn(&self.folds.timelines, seed, progress)?;
            (self.pipeline.memory, self.report.rewrites) = (memory, Some(rewrites));
        }
        Ok(())
    }

    fn held_out(&self) -> Vec<Example<'a>> {
        self.folds.examples(REPORT).into_iter().take(MAX_HELD_OUT).collect()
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
        let ranking = pipeline.fast(example.signals, &example.request(TOP), false);
        Outcome {
            owner: example.owner,
            ndcg: ranking.place_of(example.target).map_or(0.0, ndcg),
            log_loss: None,
        }
    };
    held_out.par_iter().map(outcome).collect()
}

/// The share of a stage's fitted effect that it earns: as much of its gain in log-loss as chance would
/// not give. Fitting a useless weight lowers twice the log-loss by about 1.
fn trust(gain: f32, weights: usize) -> f32 {
    (1.0 - (weights + 1) as f32 / (2.0 * gain).max(1e-6)).max(0.0)
}
