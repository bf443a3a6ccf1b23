//! A next-item recommender that learns from its own misses.
//!
//! [`train`] turns a dataset into a [`Model`], which answers a [`Query`] and is saved as a folder.

mod agentcf;
mod budget;
mod cases;
mod error;
pub mod evaluation;
mod judge;
mod knowledge;
mod leaks;
mod matrix;
mod method;
mod model;
mod nn;
mod query;
mod ranker;
mod re2llm;
mod seeds;
pub mod settings;
mod signals;
mod srlf;
mod train;
mod words;

pub use error::{Error, Result};
pub use judge::Repairs;
pub use knowledge::Study;
pub use method::Method;
pub use model::{Deep, Model, Unavailable};
pub use query::{Answer, Filter, Mode, Query, Recommendation, id as deserialize_id};
pub use re2llm::{Hint, HintFile, Reflections, Rule, Verdict};
pub use settings::Settings;
pub use srlf::{Rewrites, Text, Version};
pub use train::{Curve, Estimate, Intake, Report, Seat, Stage, Step, Training, forecast, train, update};
