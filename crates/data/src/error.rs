pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Each message names the file and the remedy, and can be printed alone.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {file}: {cause}")]
    Read { file: String, cause: String },

    #[error("{file} has no {role} column. Name one of its columns {names}; it has: {found}")]
    MissingColumn { file: String, role: &'static str, names: String, found: String },

    #[error("{file}, line {line}: {problem}")]
    Row { file: String, line: u64, problem: String },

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
