//! The flags that say how a model learns.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use reflectrec_core::Settings;

use crate::config::Config;

pub const LLM: &str = "HuggingFaceTB/SmolLM2-360M-Instruct";

#[derive(Clone, Copy, Debug, Default, ValueEnum)]
pub enum Preset {
    /// Every signal and stage
    #[default]
    Full,
    /// No LLM, no SASRec among the signals, and fewer examples
    Quick,
}

/// What the commands that train share.
#[derive(Args, Clone, Debug, Default)]
pub struct LearningArgs {
    /// The language model: a Hugging Face name, a folder, `openai:NAME`, or `none`
    #[arg(long, default_value = LLM, default_value_if("preset", "quick", "none"))]
    pub llm: String,

    /// The defaults of --llm and of the settings
    #[arg(long, value_enum, default_value_t)]
    pub preset: Preset,

    /// The text encoder, in the same forms [default: sentence-transformers/all-MiniLM-L6-v2]
    #[arg(long)]
    pub encoder: Option<String>,

    #[command(flatten)]
    pub budget: BudgetArgs,

    /// The same seed gives the same model
    #[arg(long, default_value_t = 0, value_name = "N")]
    pub seed: u64,

    /// A TOML file of further settings
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,

    #[command(flatten)]
    pub servers: ServerArgs,
    /// Settings from a program, which go before the file's.
    #[arg(skip)]
    pub settings: toml::Table,
}

impl LearningArgs {
    pub fn defaults(&self) -> Config {
        match self.preset {
            Preset::Full => Config::default(),
            Preset::Quick => Config { settings: Settings::quick(), ..Config::default() },
        }
    }

    pub fn config(&self) -> anyhow::Result<Config> {
        self.defaults().with_file(self.config.as_deref())?.with(&self.settings)
    }
}

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Servers")]
pub struct ServerArgs {
    /// The OpenAI-compatible server of `openai:NAME` models. Its key comes from OPENAI_API_KEY
    #[arg(long, env = "OPENAI_BASE_URL", hide_env_values = true, value_name = "URL")]
    pub llm_url: Option<String>,

    /// The teacher's server [default: --llm-url]
    #[arg(long, value_name = "URL")]
    pub teacher_url: Option<String>,

    /// The encoder's server [default: --llm-url]
    #[arg(long, value_name = "URL")]
    pub encoder_url: Option<String>,

    /// The most dollars to spend, at the prices in the settings
    #[arg(long, value_name = "USD", value_parser = dollars)]
    pub max_usd: Option<f64>,
}

fn dollars(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|usd| (0.0..1e9).contains(usd))
        .ok_or("it must be a number of dollars, such as 2.50")
}

#[derive(Args, Clone, Debug, Default)]
pub struct BudgetArgs {
    /// A stronger model that reflects, while --llm judges [default: --llm does both]
    #[arg(long, value_name = "LLM")]
    pub teacher: Option<String>,

    /// The most tokens that LLMs may read and write [default: by method; 200000 for auto, or 2000000 on a server]
    #[arg(long, value_name = "N")]
    pub max_llm_tokens: Option<u64>,
}
