use reflectrec_data::{ItemId, Lists};

/// For each item, its neighbours and their weights, strongest first.
pub(crate) type Links = Lists<(ItemId, f32)>;

const RESERVED: usize = 4096;

/// The `limit` highest, in order. Ties go to the lower key, so hash order never shows.
pub(crate) fn strongest<K: Ord + Copy>(
    scored: impl IntoIterator<Item = (K, f32)>,
    limit: usize,
) -> Vec<(K, f32)> {
    let order = |a: &(K, f32), b: &(K, f32)| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0));
    let offered = scored.into_iter();
    let mut scored = Vec::with_capacity(offered.size_hint().1.unwrap_or_default().min(RESERVED));
    // A fold, unlike `collect`, lets a hash map run through its entries at full speed.
    offered.for_each(|pair| scored.push(pair));
    if scored.len() > limit {
        scored.select_nth_unstable_by(limit, order);
        scored.truncate(limit);
    }
    scored.shrink_to_fit();
    scored.sort_unstable_by(order);
    scored
}
