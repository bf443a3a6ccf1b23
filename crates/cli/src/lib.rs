//! A next-item recommender that learns from its own misses.
//!
//! A [`Trainer`] turns a [`Dataset`] into a [`Model`], which answers a [`Query`] and is saved as a folder.
//! A [`Bench`] compares methods, your own among them.
//!
//! ```
//! use reflectrec::{Dataset, Method, Query, Trainer};
//!
//! // `Dataset::read` takes the paths of files.
//! let events = "user,item\nann,tent\nann,stove\nbob,tent\nbob,stove\ncy,lamp\ncy,map\n";
//! let dataset = Dataset::parse(events, "item\n")?;
//! let model = Trainer::new().llm("none").train(dataset, Method::Sknn)?;
//! let answer = model.recommend(&Query::after(["tent"]))?;
//! assert_eq!(answer.items[0].id, "stove");
//! # anyhow::Ok(())
//! ```

mod args;
mod bars;
#[doc(hidden)]
pub mod bindings;
mod cache;
mod command;
mod config;
mod crew;
mod data;
mod demo;
mod dry_run;
mod evaluate;
mod inspect;
mod lab;
mod lessons;
mod models;
mod reading;
mod recommend;
mod reproduce;
mod serve;
mod summary;
mod train;
mod trainer;
mod update;

pub use anyhow::{Error, Result};
pub use bars::Bars;
pub use command::run_command;
pub use lab::{Bench, Format, Results, Row, Section};
pub use reflectrec_core::evaluation::{Protocol, Split, Test};
pub use reflectrec_core::{
    Answer, Deep, Filter, Hint, Method, Mode, Model, Query, Recommendation, Report, Settings,
};
pub use reflectrec_data::{Catalog, Dataset, DatasetBuilder, ItemId, ReadOptions, Session, Source};
pub use reflectrec_llm::{Llm, Progress, Unit};
pub use trainer::Trainer;
