//! Files to a catalogue and sessions. docs/data.md says what is read, and how.
//!
//! A [`DatasetBuilder`] opens files of any form as tables of text, recognises their columns and makes
//! a [`Dataset`].

mod attributes;
mod catalog;
mod columns;
mod dataset;
mod error;
mod events;
mod forms;
mod headers;
mod ids;
mod items;
mod lists;
mod mapping;
mod markup;
mod merge;
mod numbers;
mod options;
mod sessions;
mod source;
mod table;
mod time;
mod when;

pub use catalog::{Attribute, Catalog, Item, ItemId, Values};
pub use dataset::{Dataset, DatasetBuilder, Session};
pub use error::{Error, Result};
pub use ids::{check as check_id, is_missing, plain_id};
pub use lists::Lists;
pub use merge::Merged;
pub use options::{Columns, DateOrder, ReadOptions, Sessions, duration};
pub use source::Source;
pub use time::rfc3339;
