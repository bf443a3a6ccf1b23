use reflectrec_data::{ItemId, Lists};

/// For each item, its neighbours and their weights, strongest first.
pub(crate) type Links = Lists<(ItemId, f32)>;

/// How many more than are wanted [`best`] asks about at first.
const SPARE: usize = 16;

/// Between a score's bits and a number in the order of `total_cmp`, either way.
fn flip(bits: i32) -> i32 {
    bits ^ ((bits >> 31).cast_unsigned() >> 1).cast_signed()
}

fn rank(score: f32) -> i32 {
    !flip(score.to_bits().cast_signed())
}

/// The `limit` highest, in order. Ties go to the lower key, so hash order never shows.
pub(crate) fn strongest<K: Ord + Copy>(
    scored: impl IntoIterator<Item = (K, f32)>,
    limit: usize,
) -> Vec<(K, f32)> {
    // Once there are too many, most of the rest fall to one comparison with the bar.
    let (mut kept, mut bar) = (Vec::with_capacity(3 * limit.min(100)), i32::MAX);
    scored.into_iter().for_each(|(key, score)| {
        if rank(score) <= bar {
            kept.push((rank(score), key));
            if kept.len() > limit.saturating_mul(2) {
                bar = kept.select_nth_unstable(limit).1.0;
                kept.truncate(limit);
            }
        }
    });
    if kept.len() > limit {
        kept.select_nth_unstable(limit);
        kept.truncate(limit);
    }
    kept.sort_unstable();
    kept.iter().map(|&(rank, key)| (key, f32::from_bits(flip(!rank).cast_unsigned()))).collect()
}

/// Those with the `limit` highest scores above 0 that are `allowed`, in no order. Ties go to the lower id.
#[inline(always)]
pub(super) fn best(
    scored: impl ExactSizeIterator<Item = (ItemId, f32)>,
    limit: usize,
    allowed: &dyn Fn(ItemId) -> bool,
) -> impl Iterator<Item = ItemId> {
    // One number for each, written with no branch, as which of them count cannot be predicted.
    let (mut keys, mut count) = (vec![0u64; scored.len()], 0);
    for (item, score) in scored {
        keys[count] = u64::from(!score.to_bits()) << 32 | u64::from(item.0);
        count += usize::from(score > 0.0);
    }
    keys.truncate(count);
    let trim = |keys: &mut Vec<u64>, limit: usize| {
        if limit < keys.len() {
            keys.select_nth_unstable(limit);
        }
        keys.split_off(limit.min(keys.len()))
    };
    // Most queries refuse few items, so the rest are asked about only if the best fall short.
    let mut rest = trim(&mut keys, limit.saturating_add(SPARE));
    keys.retain(|&key| allowed(ItemId(key as u32)));
    if keys.len() < limit {
        rest.retain(|&key| allowed(ItemId(key as u32)));
        keys.append(&mut rest);
    }
    trim(&mut keys, limit);
    keys.into_iter().map(|key| ItemId(key as u32))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use rand::RngExt;

    #[test]
    fn it_agrees_with_a_whole_sort() {
        let mut rng = crate::seeds::stream(0, "test");
        for limit in [0, 1, 7, 100, usize::MAX] {
            let mut scored: Vec<(u8, f32)> =
                (0..300).map(|_| (rng.random(), rng.random_range(-9..9) as f32 / 4.0)).collect();
            let found = super::strongest(scored.clone(), limit);
            scored.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
            assert_eq!(found, scored[..limit.min(300)]);
        }
    }

    #[test]
    fn the_best_are_the_strongest_of_those_allowed_and_above_zero() {
        let mut rng = crate::seeds::stream(0, "test");
        for (limit, every) in [(0, 1), (5, 1), (20, 2), (20, 9), (usize::MAX, 3)] {
            let scored = Vec::from_iter((0..300).map(|n| (super::ItemId(n), rng.random_range(-9..9) as f32)));
            let allowed = |item: super::ItemId| item.0.is_multiple_of(every);
            let found = BTreeSet::from_iter(super::best(scored.iter().copied(), limit, &allowed));
            let expected =
                super::strongest(scored.into_iter().filter(|pair| pair.1 > 0.0 && allowed(pair.0)), limit);
            assert_eq!(found, expected.into_iter().map(|pair| pair.0).collect());
        }
    }
}
