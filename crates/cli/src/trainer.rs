//! The library's way to the models that the command's flags name.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use reflectrec_core::{HintFile, Method, Mode, Model, Settings};
use reflectrec_data::{Dataset, Source};
use reflectrec_llm::remote::Purpose;
use reflectrec_llm::{Llm, Progress, Silent};

use crate::args::{LLM, LearningArgs, UpdateArgs};
use crate::config::Config;
use crate::lab::{Bench, Row, Runner};
use crate::models::Models;
use crate::train::Setup;

/// Trains, updates and measures models. It has the defaults of `reflectrec train`, and shows no progress.
#[must_use]
pub struct Trainer {
    args: LearningArgs,
    config: Config,
    /// Whether the LLM was named here, and so goes before a model's own.
    named: bool,
    cache_dir: Option<PathBuf>,
    progress: Arc<dyn Progress>,
}

impl Default for Trainer {
    fn default() -> Self {
        Self::new()
    }
}

impl Trainer {
    pub fn new() -> Self {
        let args = LearningArgs { llm: LLM.to_owned(), ..LearningArgs::default() };
        Self { args, config: Config::default(), named: false, cache_dir: None, progress: Arc::new(Silent) }
    }

    /// A Hugging Face name, a folder, `openai:NAME` or `none`.
    pub fn llm(mut self, name: &str) -> Self {
        (self.args.llm, self.named) = (name.to_owned(), true);
        self
    }

    /// The OpenAI-compatible server of `openai:NAME` models.
    pub fn llm_url(mut self, url: &str) -> Self {
        self.args.servers.llm_url = Some(url.to_owned());
        self
    }

    /// The text encoder, in the forms of [`Self::llm`].
    pub fn encoder(mut self, name: &str) -> Self {
        self.args.encoder = Some(name.to_owned());
        self
    }

    /// The most tokens that the LLM may read and write in one training.
    pub fn max_llm_tokens(mut self, tokens: u64) -> Self {
        self.args.budget.max_llm_tokens = Some(tokens);
        self
    }

    /// The same seed gives the same model.
    pub fn seed(mut self, seed: u64) -> Self {
        self.args.seed = seed;
        self
    }

    /// What the command takes from its `--config` file.
    pub fn settings(mut self, settings: Settings) -> Self {
        self.config.settings = settings;
        self
    }

    /// Where LLM answers and text vectors are kept, in place of the user's cache folder.
    pub fn cache_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { cache_dir: Some(folder.into()), ..self }
    }

    /// [`crate::Bars`] shows it as the command does.
    pub fn progress(self, progress: impl Progress + 'static) -> Self {
        Self { progress: Arc::new(progress), ..self }
    }

    /// Downloads the LLM and the encoder at their first use.
    pub fn train(&self, dataset: Dataset, method: Method) -> Result<Model> {
        Setup::configured(&dataset, method, &self.args, self.config.clone(), &self.models())?
            .learn(dataset, HintFile::default())
    }

    /// Folds events and items into the model in a folder, saves it there and returns it.
    pub fn update(&self, folder: impl AsRef<Path>, events: Vec<Source>, items: Vec<Source>) -> Result<Model> {
        let LearningArgs { llm, budget, servers, .. } = self.args.clone();
        let mut args = UpdateArgs {
            model: folder.as_ref().to_owned(),
            llm: self.named.then_some(llm),
            budget,
            servers,
            ..UpdateArgs::default()
        };
        args.reading.held_items = items;
        let (_turn, model) =
            (Model::reserve(&args.model)?, crate::update::updated(&args, events, &self.models())?);
        model.save(&args.model)?;
        Ok(model)
    }

    /// The LLM for [`Model::deep`].
    pub fn judge(&self, model: &Model) -> Result<Llm> {
        let name = self.named.then_some(self.args.llm.as_str());
        self.models()
            .opener(&self.args.servers, self.config.server.clone(), Purpose::Answering)
            .judge_for(model, name)
    }

    /// Trains a method on a bench and answers its queries. A bench with validation data also tunes it, in 20 trials.
    pub fn measure(&self, method: Method, bench: &Bench) -> Result<Row> {
        let runner = Runner {
            args: &self.args,
            models: &self.models(),
            mode: Mode::Fast,
            seeds: 1,
            trials: 20,
            store: None,
        };
        runner.row(method.name(), method, &self.config, bench)
    }

    fn models(&self) -> Models {
        Models::new(self.cache_dir.clone(), self.progress.clone())
    }
}
