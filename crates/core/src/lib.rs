//! A next-item recommender that learns from its own misses.
//!
//! [`train`] turns a dataset into a [`Model`], which answers a [`Query`] and is saved as a folder.

mod budget;
mod cases;
mod error;
mod judge;
mod leaks;
mod method;
mod model;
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
pub use method::Method;
pub use model::{Deep, Model};
pub use query::{Answer, Filter, Mode, Query, Recommendation};
pub use re2llm::{Hint, Reflections, Rule};
pub use settings::Settings;
pub use srlf::{Rewrites, Text, Version};
pub use train::{Estimate, Report, Stage, Training, train};
