//! Transformers on the CPU, in int8.
//!
//! Activations are quantised token by token and attention sums in the order of the text, so a
//! result is the same to the bit whatever else is in its batch.

mod attention;
mod bert;
mod decoder;
mod engine;
mod files;
mod kernels;
mod linear;
mod rope;
mod text;
mod tree;
mod weights;

pub use bert::Bert;
pub use engine::Engine;

/// Part of every cache key. Raise it when a change to the arithmetic changes results.
const ARITHMETIC: u32 = 1;
