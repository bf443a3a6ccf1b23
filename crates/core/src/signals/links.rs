use reflectrec_data::{ItemId, Lists};

/// For each item, its neighbours and their weights, strongest first.
pub(crate) type Links = Lists<(ItemId, f32)>;

/// Keeps the `limit` highest of what it is offered. Ties go to the lower key, so hash order never shows.
pub(super) struct Strongest<K> {
    kept: Vec<(i32, K)>,
    limit: usize,
    /// Once there are too many, most of the rest fall to one comparison with this.
    bar: i32,
}

/// Between a score's bits and a number in the order of `total_cmp`, either way.
fn flip(bits: i32) -> i32 {
    bits ^ ((bits >> 31).cast_unsigned() >> 1).cast_signed()
}

fn rank(score: f32) -> i32 {
    !flip(score.to_bits().cast_signed())
}

impl<K: Ord + Copy> Strongest<K> {
    /// With a `floor`, lower scores are not kept.
    pub fn new(limit: usize, floor: Option<f32>) -> Self {
        Self { kept: Vec::with_capacity(3 * limit.min(100)), limit, bar: floor.map_or(i32::MAX, rank) }
    }

    /// `admits` is asked only of a key whose score is high enough.
    #[inline]
    pub fn offer(&mut self, key: K, score: f32, admits: impl FnOnce(K) -> bool) {
        if rank(score) <= self.bar && admits(key) {
            self.kept.push((rank(score), key));
            if self.kept.len() > self.limit.saturating_mul(2) {
                self.trim();
            }
        }
    }

    fn trim(&mut self) {
        if self.kept.len() > self.limit {
            self.bar = self.kept.select_nth_unstable(self.limit).1.0;
            self.kept.truncate(self.limit);
        }
    }

    pub fn keys(mut self) -> impl Iterator<Item = K> {
        self.trim();
        self.kept.into_iter().map(|pair| pair.1)
    }
}

/// The `limit` highest, in order.
pub(crate) fn strongest<K: Ord + Copy>(
    scored: impl IntoIterator<Item = (K, f32)>,
    limit: usize,
) -> Vec<(K, f32)> {
    let mut best = Strongest::new(limit, None);
    scored.into_iter().for_each(|(key, score)| best.offer(key, score, |_| true));
    best.trim();
    best.kept.sort_unstable();
    best.kept.iter().map(|&(rank, key)| (key, f32::from_bits(flip(!rank).cast_unsigned()))).collect()
}

#[cfg(test)]
mod tests {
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
}
