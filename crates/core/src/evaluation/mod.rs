//! Offline evaluation: a log is split into training events and test queries, and answers are scored.

mod figures;
mod protocol;
mod tuning;

pub use figures::{Comparison, Figures, Scorer};
pub use protocol::{Protocol, Split};
pub use tuning::{Tuned, tune};

use crate::Query;

/// A query, and the item that really came next. No model sees the target.
#[derive(Clone, Debug)]
pub struct Test {
    pub query: Query,
    pub target: String,
}
