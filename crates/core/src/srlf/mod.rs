//! SRLF: items judged in overlapping subsets, and reflection on user profiles and item descriptions.

mod assess;
mod guided;
mod learn;
mod memory;
mod mismatch;
mod open;
mod revise;
mod tastes;
mod trials;

pub(crate) use assess::{Assessor, mean_preferences};
pub(crate) use learn::Learner;
pub use learn::Rewrites;
pub(crate) use learn::step_cost;
pub(crate) use memory::Memory;
pub use memory::{Text, Version};
pub(crate) use revise::tidy;
pub(crate) use tastes::{DISLIKE, own_profile};
pub(crate) use trials::Timeline;
