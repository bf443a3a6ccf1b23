mod lab;
mod learning;

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueEnum};
pub use lab::{EvaluateArgs, Paper, ReproduceArgs, Setting, SplitName};
pub use learning::{BudgetArgs, LLM, LearningArgs, ServerArgs};
use reflectrec_core::{Method, Mode};

use crate::data::SOURCES;
use crate::reading::ReadingArgs;

/// A next-item recommender that learns from its own misses.
#[derive(Parser)]
#[command(
    version,
    after_help = "Examples:\n  reflectrec demo\n  reflectrec train events.csv --items items.csv --out model\n  reflectrec recommend model 0110912 0105236"
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,

    /// Where LLM answers and text vectors are cached [default: reflectrec in the user's cache folder]
    #[arg(long, global = true, env = "REFLECTREC_CACHE_DIR", value_name = "DIR")]
    pub cache_dir: Option<PathBuf>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Train on a small built-in sample, and show recommendations and the hints learned
    #[command(after_help = "Example:\n  reflectrec demo --llm none --out demo-model")]
    Demo(DemoArgs),
    /// Show how files are understood, and what they hold
    #[command(after_help = "Example:\n  reflectrec inspect events.csv --items items.csv")]
    Inspect(InspectArgs),
    /// Train a model on an event log
    #[command(after_help = "Example:\n  reflectrec train events.csv --items items.csv --out model")]
    Train(TrainArgs),
    /// Recommend what comes next
    #[command(
        after_help = "Examples:\n  reflectrec recommend model 0110912 0105236\n  reflectrec recommend model --input queries.jsonl -k 20"
    )]
    Recommend(RecommendArgs),
    /// Show what a model learned from its misses
    #[command(after_help = "Example:\n  reflectrec lessons model --user u7")]
    Lessons(LessonsArgs),
    /// Fold new events and items into a model, and measure its hints on them
    #[command(after_help = "Example:\n  reflectrec update model today.csv --items new-items.csv")]
    Update(UpdateArgs),
    /// Compare methods on held-out events
    #[command(
        after_help = "Example:\n  reflectrec evaluate events.csv --items items.csv --methods auto,sasrec,sknn"
    )]
    Evaluate(EvaluateArgs),
    /// Measure a paper's tables, and print the published figures beside ours
    #[command(
        after_help = "Examples:\n  reflectrec reproduce srlf\n  reflectrec reproduce re2llm movie=hetrec.zip --setting paper --llm openai:gpt-4"
    )]
    Reproduce(ReproduceArgs),
    /// Answer queries and collect events over HTTP
    #[command(
        after_help = "Example:\n  reflectrec serve model\n  curl localhost:8080/v1/recommend -d '{\"items\": [\"0110912\"]}'"
    )]
    Serve(ServeArgs),
    /// Show or clear the cache of LLM answers and text vectors
    #[command(after_help = "Example:\n  reflectrec cache clear")]
    Cache(CacheArgs),
    /// List or fetch the papers' data sets
    #[command(after_help = "Example:\n  reflectrec data get ml-1m --out data")]
    Data(DataArgs),
    /// Print a script that completes commands and flags in a shell
    #[command(
        after_help = "Examples:\n  source <(reflectrec completions bash)\n  reflectrec completions fish > ~/.config/fish/completions/reflectrec.fish"
    )]
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub struct InspectArgs {
    /// Event files or folders, or `-` for standard input
    #[arg(required = true)]
    pub events: Vec<PathBuf>,

    /// Print the counts as JSON
    #[arg(long)]
    pub json: bool,

    #[command(flatten)]
    pub reading: ReadingArgs,
}

#[derive(Args)]
pub struct DataArgs {
    #[command(subcommand)]
    pub command: DataCommand,
}

#[derive(Subcommand)]
pub enum DataCommand {
    /// Show each data set and its licence
    List,
    /// Download a data set from its publisher
    Get {
        #[arg(value_parser = PossibleValuesParser::new(SOURCES.map(|source| source.name)))]
        name: String,

        /// The folder to put it in
        #[arg(long, value_name = "DIR", default_value = ".")]
        out: PathBuf,

        /// A server that has the publisher's paths
        #[arg(long, value_name = "URL", env = "REFLECTREC_DATA_MIRROR")]
        mirror: Option<String>,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum CacheAction {
    Show,
    Clear,
}

#[derive(Args)]
pub struct CacheArgs {
    #[arg(value_enum, default_value = "show")]
    pub action: CacheAction,

    /// Print what it holds, or held, as JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct DemoArgs {
    /// Also save the model in this folder
    #[arg(long, value_name = "MODEL")]
    pub out: Option<PathBuf>,

    #[command(flatten)]
    pub learning: LearningArgs,
}

#[derive(Args)]
pub struct TrainArgs {
    /// Event files or folders, or `-`. They need an item, a user or a session, and maybe a time
    #[arg(required = true)]
    pub events: Vec<PathBuf>,

    /// The model folder to write
    #[arg(long, value_name = "MODEL")]
    pub out: PathBuf,

    /// The whole pipeline, one paper's method, or a baseline
    #[arg(long, default_value = "auto", value_parser = methods())]
    pub method: Method,

    /// Print the calls, tokens, cost and time to expect, and train nothing
    #[arg(long)]
    pub dry_run: bool,

    #[command(flatten)]
    pub learning: LearningArgs,

    #[command(flatten)]
    pub reading: ReadingArgs,
}

#[derive(Args)]
pub struct RecommendArgs {
    /// A folder written by `train`
    pub model: PathBuf,

    /// The history, oldest first
    #[arg(value_name = "ITEM")]
    pub items: Vec<String>,

    /// Use this user's profile, and their stored history where no items are given
    #[arg(long, value_name = "ID")]
    pub user: Option<String>,

    /// Answer one JSON query a line, from a file or `-` for standard input
    #[arg(long, value_name = "QUERIES.jsonl", conflicts_with_all = ["items", "user"])]
    pub input: Option<PathBuf>,

    /// How many items to return, where a query does not say
    #[arg(short, default_value_t = 10, value_name = "N")]
    pub k: usize,

    /// fast makes no LLM call; deep lets the LLM rerank the top [default: fast, if the method has it]
    #[arg(long, value_parser = modes())]
    pub mode: Option<Mode>,

    #[command(flatten)]
    pub judge: JudgeArgs,
    /// Print the answer as JSON
    #[arg(long)]
    pub json: bool,
}

/// What `recommend` and `serve` share.
#[derive(Args, Clone, Default)]
pub struct JudgeArgs {
    /// The language model of deep mode [default: the one that the model was trained with]
    #[arg(long)]
    pub llm: Option<String>,

    /// The OpenAI-compatible server of an `openai:NAME` model. Its key comes from OPENAI_API_KEY
    #[arg(long, env = "OPENAI_BASE_URL", hide_env_values = true, value_name = "URL")]
    pub llm_url: Option<String>,

    /// A TOML file of settings, of which only [server] applies here
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
}

#[derive(Args)]
pub struct ServeArgs {
    /// A folder written by `train`. A new model in it is swapped in
    pub model: PathBuf,
    /// Any address but loopback needs a key in REFLECTREC_API_KEY
    #[arg(long, default_value = "127.0.0.1:8080", value_name = "ADDRESS:PORT")]
    pub listen: String,
    /// Where events and what was shown are kept [default: MODEL.log.sqlite]
    #[arg(long, value_name = "FILE")]
    pub log: Option<PathBuf>,
    /// Keep live sessions in Valkey or Redis, for replicas to share [default: in memory]
    #[arg(long, env = "REFLECTREC_SESSION_STORE", hide_env_values = true, value_name = "redis://...")]
    pub session_store: Option<String>,
    /// A live session ends so long after its last event
    #[arg(long, default_value = "30m", value_parser = duration, value_name = "TIME")]
    pub session_ttl: Duration,
    /// After so long, fast mode answers a query for deep mode
    #[arg(long, default_value = "5s", value_parser = duration, value_name = "TIME")]
    pub deadline: Duration,
    /// How long the log keeps what was shown. Events stay
    #[arg(long, default_value = "30d", value_parser = duration, value_name = "TIME")]
    pub keep_shown: Duration,
    /// The most queries that may wait. Any more get a 429
    #[arg(long, default_value_t = 1024, value_parser = clap::value_parser!(u32).range(1..=1_000_000), value_name = "N")]
    pub queue: u32,
    #[command(flatten)]
    pub judge: JudgeArgs,
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    reflectrec_data::duration(text).ok_or("it is a time such as 500ms, 5s, 30m or 7d")
}

#[derive(Args)]
pub struct LessonsArgs {
    /// A folder written by `train`
    pub model: PathBuf,

    /// Show this user's profile, and how it changed
    #[arg(long, value_name = "ID")]
    pub user: Option<String>,

    /// Show this item's description, and how it changed
    #[arg(long, value_name = "ID")]
    pub item: Option<String>,

    /// Print the lessons as JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args, Default)]
pub struct UpdateArgs {
    /// A folder written by `train`
    pub model: PathBuf,

    /// New events, which are read as the model's own were, or the logs of `serve` [default: its log, if there is one]
    pub events: Vec<PathBuf>,

    /// The language model, or `none` [default: the one that the model was trained with]
    #[arg(long)]
    pub llm: Option<String>,

    #[command(flatten)]
    pub budget: BudgetArgs,

    /// A TOML file of settings, of which only [server] applies here
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,

    #[command(flatten)]
    pub servers: ServerArgs,

    #[command(flatten)]
    pub reading: ReadingArgs,
}

fn methods() -> impl TypedValueParser<Value = Method> {
    PossibleValuesParser::new(Method::ALL.map(Method::name)).try_map(|name| name.parse::<Method>())
}

fn modes() -> impl TypedValueParser<Value = Mode> {
    PossibleValuesParser::new(["fast", "deep"])
        .map(|name| if name == "fast" { Mode::Fast } else { Mode::Deep })
}
