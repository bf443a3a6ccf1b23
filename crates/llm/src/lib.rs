//! Language models and text encoders: an embedded int8 engine, behind a durable cache and a token budget.

mod cache;
mod client;
pub mod embedded;
mod encoder;
mod error;
mod model;
mod progress;
mod vector;

pub use cache::Cache;
pub use client::{Llm, Usage};
pub use encoder::{Encoder, TextEncoder};
pub use error::{Error, Result};
pub use model::{
    Completion, Continuation, Generation, LanguageModel, Likelihood, Message, Prompt, Role, Scoring,
};
pub use progress::{Progress, Silent, Unit};
pub use vector::{add_scaled, dot, normalize};
