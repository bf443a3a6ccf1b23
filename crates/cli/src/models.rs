//! Opens the LLMs and the encoder that the flags name, behind one cache and one wallet.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Context, Result, ensure};
use reflectrec_core::{Model, Seat};
use reflectrec_llm::embedded::{Bert, Engine};
use reflectrec_llm::remote::{Embeddings, Endpoint, Purpose, Server, ServerSettings, Traffic};
use reflectrec_llm::{Cache, Encoder, Llm, Progress, Wallet, lock};

use crate::args::ServerArgs;

const REMOTE: &str = "openai:";
const OPENAI: &str = "https://api.openai.com/v1";

pub struct Models {
    pub progress: Arc<dyn Progress>,
    cache_dir: Option<PathBuf>,
    /// Opened on first use: fast mode needs none.
    cache: OnceLock<Arc<Cache>>,
    wallet: OnceLock<Arc<Wallet>>,
    servers: Mutex<Vec<(Seat, Arc<Server>)>>,
    /// By name, so that a command that trains many times loads each once.
    engines: Mutex<BTreeMap<String, Arc<Engine>>>,
}

/// A model's name, as it can be opened again from any folder.
#[derive(Clone)]
pub struct Name {
    pub text: String,
    /// False for one out of a model folder, which somebody else may have written.
    typed: bool,
}

impl Name {
    /// `None` for `none`.
    pub fn typed(name: &str) -> Result<Option<Self>> {
        let text = match name {
            "none" => return Ok(None),
            _ if Path::new(name).is_dir() => std::path::absolute(name)?.display().to_string(),
            _ => name.to_owned(),
        };
        Ok(Some(Self { text, typed: true }))
    }

    /// What the flag says, or else what the model folder does.
    pub fn either(flag: Option<&str>, stored: Option<&str>) -> Result<Option<Self>> {
        flag.map_or(Ok(stored.map(|text| Self { text: text.to_owned(), typed: false })), Self::typed)
    }

    pub fn is_remote(&self) -> bool {
        self.text.starts_with(REMOTE)
    }
}

/// The models of one command.
pub struct Opener<'a> {
    models: &'a Models,
    args: &'a ServerArgs,
    settings: ServerSettings,
    purpose: Purpose,
}

impl Models {
    pub fn new(cache_dir: Option<PathBuf>, progress: Arc<dyn Progress>) -> Self {
        Self {
            progress,
            cache_dir,
            cache: OnceLock::new(),
            wallet: OnceLock::new(),
            servers: Mutex::default(),
            engines: Mutex::default(),
        }
    }

    pub fn opener<'a>(
        &'a self,
        args: &'a ServerArgs,
        settings: ServerSettings,
        purpose: Purpose,
    ) -> Opener<'a> {
        Opener { models: self, args, settings, purpose }
    }

    pub fn cache(&self) -> Result<Arc<Cache>> {
        if let Some(cache) = self.cache.get() {
            return Ok(cache.clone());
        }
        let cache = Cache::open(
            &self.cache_dir().context("this user has no cache folder; name one with --cache-dir")?,
        )?;
        Ok(self.cache.get_or_init(|| Arc::new(cache)).clone())
    }

    fn cache_dir(&self) -> Option<PathBuf> {
        self.cache_dir.clone().or_else(|| Some(dirs::cache_dir()?.join("reflectrec")))
    }

    /// Removes the cached answers about a user, and returns how many there were.
    pub fn forget(&self, user: &str) -> Result<usize> {
        let exists = self.cache_dir().is_some_and(|dir| Cache::exists(&dir));
        Ok(if exists { self.cache()?.forget_user(user)? } else { 0 })
    }

    fn engine(&self, name: &str) -> Result<Arc<Engine>> {
        let mut engines = lock(&self.engines);
        if !engines.contains_key(name) {
            engines.insert(name.to_owned(), Arc::new(Engine::open(name, self.progress.clone())?));
        }
        Ok(engines[name].clone())
    }

    /// Whether every LLM server so far has a price.
    pub fn knows_prices(&self) -> bool {
        lock(&self.servers).iter().all(|(seat, server)| *seat == Seat::Encoder || server.price().is_some())
    }

    pub fn server(&self, seat: Seat) -> Option<Arc<Server>> {
        lock(&self.servers).iter().find(|server| server.0 == seat).map(|server| server.1.clone())
    }

    /// What this run sent to servers, whether or not it succeeded.
    pub fn print_traffic(&self, cut_short: bool) {
        for (_, server) in lock(&self.servers).iter() {
            let Traffic { answered, failed, tokens, cached_tokens } = server.traffic();
            let cost = server
                .price()
                .map(|price| format!(", at most ${:.4}", price.dollars(tokens)))
                .unwrap_or_default();
            if answered + failed > 0 {
                eprintln!(
                    "{} answered {answered} calls and failed {failed}: {} tokens read ({cached_tokens} from its prefix cache), {} written{cost}",
                    server.model(),
                    tokens.read,
                    tokens.written
                );
            }
        }
        if cut_short && lock(&self.servers).iter().any(|server| server.1.traffic().answered > 0) {
            eprintln!("The answers so far are cached, so the same command goes on from here");
        }
    }
}

impl Opener<'_> {
    pub fn llm(&self, name: &Name, seat: Seat, max_tokens: Option<u64>) -> Result<Llm> {
        Ok(match self.server(name, seat)? {
            Some(server) => Llm::remote(server, self.models.cache()?, max_tokens),
            None => Llm::new(self.models.engine(&name.text)?, self.models.cache()?, max_tokens),
        })
    }

    /// The LLM of deep mode: the flag's, or else the model's own. The model also gets its encoder, if it needs that.
    pub fn judge_for(&self, model: &Model, flag: Option<&str>) -> Result<Llm> {
        if let Some(name) =
            Name::either(None, model.encoder.as_deref())?.filter(|_| model.needs_its_encoder())
        {
            model.set_encoder(self.encoder(&name)?);
        }
        let name = Name::either(flag, model.llm.as_deref())?
            .context("deep mode needs an LLM; name one with --llm")?;
        self.llm(&name, Seat::Judge, None)
    }

    pub fn encoder(&self, name: &Name) -> Result<Encoder> {
        Ok(match self.server(name, Seat::Encoder)? {
            Some(server) => Encoder::new(Arc::new(Embeddings::new(server)), self.models.cache()?),
            None => Encoder::new(
                Arc::new(Bert::open(&name.text, self.models.progress.clone())?),
                self.models.cache()?,
            ),
        })
    }

    fn server(&self, name: &Name, seat: Seat) -> Result<Option<Arc<Server>>> {
        let Some(model) = name.text.strip_prefix(REMOTE) else { return Ok(None) };
        if let Some(server) = self.models.server(seat).filter(|server| server.model() == model) {
            return Ok(Some(server));
        }
        let (own_url, flag, key) = match seat {
            Seat::Judge => (&None, "--llm-url", "REFLECTREC_LLM_KEY"),
            Seat::Teacher => (&self.args.teacher_url, "--teacher-url", "REFLECTREC_TEACHER_KEY"),
            Seat::Encoder => (&self.args.encoder_url, "--encoder-url", "REFLECTREC_ENCODER_KEY"),
        };
        let url = own_url.as_deref().or(self.args.llm_url.as_deref()).filter(|url| !url.is_empty());
        let url = url.or(name.typed.then_some(OPENAI)).with_context(|| {
            format!(
                "the model was trained with {:?} on a server. Name the server with {flag} or OPENAI_BASE_URL",
                name.text
            )
        })?;
        let server = Server::new(
            Endpoint::new(model, url, key)?,
            self.settings.clone(),
            self.purpose,
            self.models.wallet.get_or_init(|| Wallet::new(self.args.max_usd)).clone(),
        )?;
        ensure!(
            self.args.max_usd.is_none() || server.price().is_some(),
            "--max-usd needs the price of {model}. Add to the --config file, in dollars for a million tokens:\n\n\
             [server.prices]\n{model:?} = {{ input = 0.15, output = 0.60 }}"
        );
        lock(&self.models.servers).push((seat, server.clone()));
        Ok(Some(server))
    }
}
