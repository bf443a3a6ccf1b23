//! Re2LLM: hints from reflection on misses, and a policy that picks one for each session.

mod arena;
mod causes;
mod explore;
mod file;
mod guided;
mod hints;
mod network;
mod open;
mod ppo;
mod redundancy;
mod review;
mod rule;
mod support;
mod wording;

pub(crate) use arena::{Arena, JudgeArena, RuleArena, Trial};
pub use explore::Reflections;
pub(crate) use explore::{Explorer, Teacher};
pub use file::HintFile;
pub use hints::Hint;
pub(crate) use hints::{HintBase, state_vector};
pub(crate) use network::Network;
pub(crate) use review::Reviewer;
pub use review::Verdict;
pub use rule::Rule;
