use std::path::PathBuf;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Split by remedy. Each message holds its cause, so it can be printed alone.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "unknown model `{name}`: it is not a folder, and Hugging Face offers no such model \
         (check the spelling; a private or gated model needs HF_TOKEN)"
    )]
    UnknownModel { name: String },

    #[error(
        "cannot download `{name}` from Hugging Face: {cause}. Check the network, or name a folder \
         that holds the model"
    )]
    Download { name: String, cause: String },

    #[error("cannot use the model `{name}`: {cause}")]
    Model { name: String, cause: String },

    #[error("a prompt of {tokens} tokens is past the model's limit of {limit}")]
    PromptTooLong { tokens: usize, limit: usize },

    #[error("the budget is spent; raise {flag}")]
    Budget { flag: &'static str },

    #[error("the call to {name} failed: {cause}")]
    Server { name: String, cause: String },

    #[error("cannot use the cache at {}: {cause}. Move it with --cache-dir", path.display())]
    Cache { path: PathBuf, cause: String },
}
