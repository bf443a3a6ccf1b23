//! The commands for other languages, so that their options and results are the command line's own. Not a stable API.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use clap::Parser;
pub use reflectrec_core::Error as CoreError;
use reflectrec_core::{HintFile, Model};
use reflectrec_data::Source;
use reflectrec_llm::{Llm, Progress};

use crate::args::{Cli, Command};
use crate::lab::Results;
use crate::models::Models;
use crate::train::Setup;
use crate::{reading, recommend};

/// A command's flags, with its files and settings in memory.
pub struct Call {
    pub flags: Vec<String>,
    pub events: Vec<Source>,
    pub items: Vec<Source>,
    /// The settings file's tables, as JSON.
    pub settings: String,
    pub progress: Arc<dyn Progress>,
}

impl Call {
    /// In `start`, a dash stands for each path that the command needs and that is not used.
    fn parse(&self, start: &[&str]) -> Result<(Command, Models)> {
        let line = ["reflectrec"].iter().chain(start).copied().chain(self.flags.iter().map(String::as_str));
        let Cli { command, cache_dir } = Cli::try_parse_from(line).map_err(|error| {
            let text = error.to_string();
            let cause =
                text.lines().take_while(|line| !line.starts_with("Usage") && !line.starts_with("For more"));
            anyhow!(Vec::from_iter(cause.flat_map(str::split_whitespace).skip(1)).join(" "))
        })?;
        Ok((command, Models::new(cache_dir, self.progress.clone())))
    }

    pub fn train(self) -> Result<Model> {
        let (Command::Train(mut args), models) = self.parse(&["train", "-", "--out", "-"])? else {
            unreachable!()
        };
        anyhow::ensure!(!args.dry_run, "only the command line has a dry run");
        (args.learning.settings, args.reading.held_items) =
            (serde_json::from_str(&self.settings)?, self.items);
        let dataset = reading::noted(args.reading.read(self.events)?, models.progress.as_ref())?;
        Setup::new(&dataset, args.method, &args.learning, &models)?.learn(dataset, HintFile::default())
    }

    pub fn update(self, folder: &Path) -> Result<Model> {
        let (Command::Update(mut args), models) = self.parse(&["update", "-"])? else { unreachable!() };
        (args.model, args.reading.held_items) = (folder.to_owned(), self.items);
        crate::update::updated(&args, self.events, &models)
    }

    pub fn evaluate(self) -> Result<Results> {
        let (Command::Evaluate(mut args), models) = self.parse(&["evaluate", "-"])? else { unreachable!() };
        (args.learning.settings, args.reading.held_items) =
            (serde_json::from_str(&self.settings)?, self.items);
        crate::evaluate::results(&args, self.events, &models)
    }

    pub fn judge(self, model: &Model) -> Result<Llm> {
        let (Command::Recommend(args), models) = self.parse(&["recommend", "-"])? else { unreachable!() };
        recommend::open_judge(&args.judge, model, None, &models)
    }
}

/// What `train` prints at its end.
pub fn summary(model: &Model) -> Result<String> {
    let mut text = Vec::new();
    crate::summary::print(model, &mut text)?;
    Ok(String::from_utf8(text)?)
}
