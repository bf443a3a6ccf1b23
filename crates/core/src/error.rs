use std::path::PathBuf;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Split by remedy. Each message holds its cause, so it can be printed alone.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Llm(#[from] reflectrec_llm::Error),

    #[error(transparent)]
    Data(#[from] reflectrec_data::Error),

    #[error("{0}")]
    Settings(String),

    #[error("{0}")]
    Query(String),
    #[error("{problem}")]
    Field { field: &'static str, problem: String },

    #[error(
        "no session has two events, so there is no next item to learn from. Check the user or session \
         column, or train with --method popular"
    )]
    NoSequences,

    #[error("cannot open the model at {}: {cause}", path.display())]
    Open { path: PathBuf, cause: String },

    #[error("cannot write the model to {}: {cause}", path.display())]
    Save { path: PathBuf, cause: String },
}

/// A spent budget ends a stage of training. It is `None`, and no failure.
pub(crate) fn within_budget<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::Llm(reflectrec_llm::Error::Budget { .. })) => Ok(None),
        other => other.map(Some),
    }
}
