//! Random streams. Each use has its own, so that a change to one never shifts another.

use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;
use reflectrec_data::ItemId;

pub(crate) type Rng = Pcg64Mcg;

pub(crate) fn stream(seed: u64, purpose: &str) -> Rng {
    Rng::seed_from_u64(fold(seed, purpose.bytes().map(u64::from)))
}

/// A stream that depends on one query alone, not on its batch.
pub(crate) fn for_items(seed: u64, items: &[ItemId]) -> Rng {
    Rng::seed_from_u64(fold(seed, items.iter().map(|item| item.0.into())))
}

/// FNV-1a, which unlike the standard hasher is the same in every release.
fn fold(seed: u64, values: impl Iterator<Item = u64>) -> u64 {
    const PRIME: u64 = 0x100_0000_01b3;
    values.fold((seed ^ 0xcbf2_9ce4_8422_2325).wrapping_mul(PRIME), |hash, value| {
        (hash ^ value).wrapping_mul(PRIME)
    })
}
