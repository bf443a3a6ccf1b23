//! Neural networks, trained with candle's automatic differentiation.

mod adam;
mod nets;
pub(crate) mod ops;
mod sequences;
mod trainer;

pub(crate) use adam::Adam;
pub(crate) use nets::Architecture;
use rand::RngExt;
pub(crate) use sequences::{Reading, SequenceModel};
pub(crate) use trainer::Trainer;

use crate::seeds::Rng;

/// Shapes are ours and the device is the CPU, so an error from candle is a bug here.
pub(crate) const SOUND: &str = "the shapes of a network agree";

/// Uniform values with this standard deviation. Candle's own generator takes no seed.
pub(crate) fn random(count: usize, spread: f32, rng: &mut Rng) -> Vec<f32> {
    (0..count).map(|_| spread * 3f32.sqrt() * rng.random_range(-1.0..1.0)).collect()
}
