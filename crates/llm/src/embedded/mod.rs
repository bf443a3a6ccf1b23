//! Transformers in this process: on the CPU in int8, or on a GPU in f32.

mod bert;
mod decoder;
mod engine;
mod files;
mod floats;
mod int8;
mod rope;
mod stack;
mod text;
mod tree;
mod weights;

pub use bert::Bert;
pub use engine::Engine;
pub use stack::Processor;
