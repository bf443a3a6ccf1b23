//! Files to a catalogue and sessions.
//!
//! A [`Table`] is rows of text, whatever file they came from. A [`DatasetBuilder`] recognises their
//! columns and makes a [`Dataset`].

mod catalog;
mod columns;
mod dataset;
mod error;
mod events;
mod items;
mod lists;
mod merge;
mod table;
mod time;

pub use catalog::{Attribute, Catalog, Item, ItemId, Values};
pub use dataset::{Dataset, DatasetBuilder, Session};
pub use error::{Error, Result};
pub use lists::Lists;
pub use merge::Merged;
pub use table::Table;
