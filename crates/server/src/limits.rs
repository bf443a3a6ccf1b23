//! What one request may ask for.

pub const BODY_BYTES: usize = 1 << 20;
/// Of each of a query's `items`, `candidates` and `exclude`, and of the values of its filter.
pub const LIST: usize = 5000;
pub const K: usize = 500;
pub const BATCH: usize = 256;
pub const EVENTS: usize = 1000;
/// Of anything that is stored: an event's, item's, user's, session's or request's id, and an event's type.
pub const ID_BYTES: usize = 256;
