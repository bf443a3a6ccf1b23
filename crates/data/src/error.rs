pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Each message names the file and the remedy, and can be printed alone.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {file}: {cause}")]
    Read { file: String, cause: String },

    #[error("{file} has no {role} column. Name it with {flag}; the columns are: {found}")]
    MissingColumn { file: String, role: &'static str, flag: &'static str, found: String },

    #[error("{file}: {choices} could each be the {role} column. Choose with {flag}")]
    AmbiguousColumn { file: String, role: &'static str, flag: &'static str, choices: String },

    #[error("{file}, line {line}: {problem}")]
    Row { file: String, line: u64, problem: String },

    /// The files do not fit the options, or leave open what only an option can settle.
    #[error("{0}")]
    Options(String),

    #[error("{file} holds no events{dropped}")]
    NoEvents { file: String, dropped: String },

    #[error("{file} and the event files before it do not have the same user, session and time columns")]
    MixedLayouts { file: String },

    #[error(
        "the items file lists only {matched} of the events' {total} items. An event has the id \
         `{event_id}` and the items file has `{item_id}`: give both the same ids"
    )]
    IdsDisagree { matched: usize, total: usize, event_id: String, item_id: String },

    #[error(
        "the model's log has {} time column and the new events have {}; give them the same columns",
        if *.model_has_times { "a" } else { "no" },
        if *.model_has_times { "none" } else { "one" }
    )]
    TimesDisagree { model_has_times: bool },
}

pub(crate) fn unreadable(file: &str, cause: impl std::fmt::Display) -> Error {
    Error::Read { file: file.to_owned(), cause: cause.to_string() }
}

/// A piece of a file, fit for a message.
pub(crate) fn quote(text: &str) -> String {
    format!("`{:.60}`", text[..text.floor_char_boundary(300)].replace(char::is_control, " "))
}
