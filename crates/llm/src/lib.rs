//! Language models and text encoders, in this process or on a server, behind a durable cache and a budget.

mod cache;
mod client;
pub mod embedded;
mod encoder;
mod error;
mod local;
mod meter;
mod model;
mod progress;
pub mod remote;
mod subject;
mod threads;
mod vector;

pub use cache::{Cache, Contents};
pub use client::Llm;
pub use encoder::{Encoder, TextEncoder};
pub use error::{Error, Result};
pub use meter::{Price, Tokens, Usage, Wallet};
pub use model::{
    Completion, Continuation, Generation, HISTORY_HEADING, LanguageModel, Likelihood, Message, Prompt, Role,
    Scoring,
};
pub use progress::{Progress, Silent, Unit};
pub use subject::About;
pub use threads::lock;
pub use vector::{add_scaled, dot, dots, normalize, quantize, whole_dot};
