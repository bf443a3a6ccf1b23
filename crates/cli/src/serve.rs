use std::sync::Arc;

use anyhow::Result;
use reflectrec_core::Model;
use reflectrec_llm::Llm;
use reflectrec_server::{Llms, Options, default_log, serve};

use crate::args::{JudgeArgs, ServeArgs};
use crate::config::Config;
use crate::models::Models;
use crate::recommend::open_judge;

struct Flags(JudgeArgs, Arc<Models>);

impl Llms for Flags {
    fn judge(&self, model: &Model) -> Result<Llm> {
        open_judge(&self.0, model, None, &self.1)
    }

    fn forget(&self, user: &str) -> Result<usize> {
        self.1.forget(user)
    }
}

pub fn run(args: ServeArgs, models: Arc<Models>) -> Result<()> {
    let ServeArgs { model, listen, log, session_store, session_ttl, deadline, keep_shown, queue, judge } =
        args;
    // The LLM is opened at the first deep query, and a slip in its settings must not wait until then.
    Config::read(judge.config.as_deref())?;
    let key = std::env::var("REFLECTREC_API_KEY")
        .ok()
        .map(|key| key.trim().to_owned())
        .filter(|key| !key.is_empty());
    let log = log.map_or_else(|| default_log(&model), Ok)?;
    let options =
        Options { model, listen, key, log, session_store, session_ttl, deadline, keep_shown, queue };
    serve(options, Box::new(Flags(judge, models)))
}
