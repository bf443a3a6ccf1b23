//! What `evaluate` and `reproduce` share: a [`Bench`] of queries, a [`Runner`] of methods, and their [`Results`].

mod bench;
mod charts;
mod examples;
mod grids;
mod page;
mod results;
mod runner;

pub use bench::{Bench, read_tests};
pub use grids::Grid;
use reflectrec_core::Method;
pub use results::{Format, Results, Row, Section};
pub use runner::Runner;

/// Some published gains do not beat these.
pub const ALWAYS: [Method; 3] = [Method::Random, Method::Popular, Method::LeastPopular];
