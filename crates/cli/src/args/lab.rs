//! The flags of `evaluate` and `reproduce`.

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;

use clap::{Args, ValueEnum};
use reflectrec_core::{Method, Mode};

use super::{LearningArgs, methods, modes};
use crate::reading::ReadingArgs;

#[derive(Clone, Copy, ValueEnum)]
pub enum SplitName {
    /// The latest fifth of the events
    Time,
    /// Each user's last event
    LeaveLastOut,
    /// Sessions in order, 7:1:2
    Ratio,
}

#[derive(Args)]
pub struct EvaluateArgs {
    /// Event files or folders, or `-` for standard input
    #[arg(required = true)]
    pub events: Vec<PathBuf>,

    /// The methods to compare. The others are tested against the first
    #[arg(long, required = true, value_delimiter = ',', value_parser = methods())]
    pub methods: Vec<Method>,

    /// Which events are held out [default: time, or leave-last-out where there are no times]
    #[arg(long, value_enum)]
    pub split: Option<SplitName>,

    /// Train on the whole log, and test on these queries, each with a `target`
    #[arg(long, value_name = "QUERIES.jsonl", conflicts_with = "split")]
    pub test: Option<PathBuf>,

    /// Rank each target among N items in all, drawn at random [default: the whole catalogue]
    #[arg(long, value_name = "N")]
    pub candidates: Option<usize>,

    /// Train on only N sessions
    #[arg(long, value_name = "N")]
    pub few_shot: Option<usize>,

    /// Test on only N queries
    #[arg(long, value_name = "N")]
    pub limit: Option<usize>,

    /// The cut-offs of HR, NDCG and MRR
    #[arg(short, value_delimiter = ',', default_value = "5,10", value_name = "N")]
    pub k: Vec<NonZeroUsize>,

    /// Train each method with N seeds, counting up from --seed
    #[arg(long, default_value = "1", value_name = "N")]
    pub seeds: NonZeroU64,

    /// Tune each method with N trials on validation data
    #[arg(long, default_value_t = 0, value_name = "N")]
    pub tune: usize,
    /// The mode of `auto`
    #[arg(long, default_value = "fast", value_parser = modes())]
    pub mode: Mode,

    /// Also write the table to a .html, .json, .csv or .md file (may be repeated)
    #[arg(long, value_name = "FILE")]
    pub report: Vec<PathBuf>,

    #[command(flatten)]
    pub learning: LearningArgs,

    #[command(flatten)]
    pub reading: ReadingArgs,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Paper {
    Re2llm,
    Srlf,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Setting {
    /// 100 queries and one seed, for a CPU
    Quick,
    /// The paper's sizes, seeds, tuning and encoder
    Paper,
}

#[derive(Args)]
pub struct ReproduceArgs {
    pub paper: Paper,
    /// Raw files, or a folder with events, items and test.jsonl [default: download the paper's data sets]
    #[arg(value_name = "[NAME=]EVENTS[,ITEMS]")]
    pub data: Vec<String>,
    #[arg(long, value_enum, default_value = "quick")]
    pub setting: Setting,
    /// Only these, as in table2,figure4
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    pub only: Vec<String>,
    /// Leave out the rows of these methods
    #[arg(long, value_delimiter = ',', value_parser = methods(), hide_possible_values = true, value_name = "METHODS")]
    pub skip: Vec<Method>,
    /// Test on only N queries [default: by the setting]
    #[arg(long, value_name = "N")]
    pub limit: Option<usize>,
    /// Train each row with N seeds [default: by the setting]
    #[arg(long, value_name = "N")]
    pub seeds: Option<NonZeroU64>,
    /// Tune each method with N trials on validation data [default: by the setting]
    #[arg(long, value_name = "N")]
    pub tune: Option<usize>,
    /// The folder for the report, and for finished runs, from which the same command goes on
    #[arg(long, default_value = "reproduction", value_name = "DIR")]
    pub out: PathBuf,
    /// A server that has the paths of the data sets' publishers
    #[arg(long, value_name = "URL", env = "REFLECTREC_DATA_MIRROR")]
    pub mirror: Option<String>,
    #[command(flatten)]
    pub learning: LearningArgs,
}
