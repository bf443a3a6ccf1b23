//! Each item's nearest items by text.

use rand::seq::IndexedRandom;
use rayon::prelude::*;
use reflectrec_data::ItemId;
use reflectrec_llm::{add_scaled, dot};
use rten_gemm::{GemmExecutor, GemmInputA, GemmInputB, GemmOptions};

use super::Vectors;
use super::links::{Links, strongest};
use crate::matrix::rows;
use crate::seeds;

const NEIGHBOURS: usize = 30;
/// Up to this many items are compared all against all. A larger catalogue is first split into such
/// groups, in several ways, so the work grows in step with it.
pub(super) const GROUP: usize = 20_000;
const SPLITS: usize = 3;

type Found = Vec<(ItemId, f32)>;

fn merge(found: &mut Found, mut more: Found) {
    more.append(found);
    more.sort_by_key(|pair| pair.0);
    more.dedup_by_key(|pair| pair.0);
    *found = strongest(more, NEIGHBOURS);
}

pub(super) fn nearest(vectors: &Vectors, items: Vec<ItemId>, seed: u64) -> Links {
    let mut rng = seeds::stream(seed, "text neighbours");
    let mut found = vec![Vec::new(); vectors.neighbours.len()];
    let mut groups = vec![items.clone(); if items.len() > GROUP { SPLITS } else { 1 }];
    while let Some(mut group) = groups.pop() {
        if group.len() > GROUP {
            let mut axis = vec![0.0; vectors.width];
            for (&item, sign) in group.sample(&mut rng, 2).zip([1.0, -1.0]) {
                add_scaled(&mut axis, sign, vectors.of(item));
            }
            let along = group.iter().map(|&item| (item, dot(vectors.of(item), &axis)));
            group = strongest(along, usize::MAX).into_iter().map(|pair| pair.0).collect();
            groups.extend([group.split_off(group.len() / 2), group]);
            continue;
        }
        for (item, near) in group.iter().zip(nearest_among(vectors, &group, &group)) {
            merge(&mut found[item.index()], near);
        }
    }
    found.into_iter().collect()
}

/// The earlier neighbours, after some of `all` items got a new vector.
pub(super) fn mend(vectors: &Vectors, earlier: &Links, changed: &[ItemId], all: &[ItemId]) -> Links {
    let same = |link: &&(ItemId, f32)| changed.binary_search(&link.0).is_err();
    let mut found: Vec<Found> =
        earlier.iter().map(|links| links.iter().filter(same).copied().collect()).collect();
    found.resize(vectors.neighbours.len(), Vec::new());
    changed.iter().for_each(|item| found[item.index()].clear());
    for (items, among) in [(all, changed), (changed, all)].into_iter().filter(|_| !changed.is_empty()) {
        for (item, near) in items.iter().zip(nearest_among(vectors, items, among)) {
            merge(&mut found[item.index()], near);
        }
    }
    found.into_iter().collect()
}

fn nearest_among(vectors: &Vectors, items: &[ItemId], among: &[ItemId]) -> Vec<Found> {
    const ROWS: usize = 240;
    let gather = |items: &[ItemId]| Vec::from_iter(items.iter().map(|&item| vectors.of(item))).concat();
    let gemm = GemmExecutor::<f32>::new();
    let all = gemm.prepack_b(rows(&gather(among), vectors.width).transposed());
    let mut nearest = Vec::with_capacity(items.len());
    let mut cosines = vec![0.0; ROWS.min(items.len()) * among.len()];
    for items in items.chunks(ROWS) {
        let (cosines, own) = (&mut cosines[..items.len() * among.len()], gather(items));
        let own = GemmInputA::Unpacked(rows(&own, vectors.width));
        gemm.gemm(cosines, own, GemmInputB::Packed(&all), GemmOptions::default()).expect("shapes agree");
        nearest.par_extend(cosines.par_chunks(among.len()).zip(items).map(|(row, item)| {
            // Each chunk's best is a distinct item, which gives a cheap floor for the true best.
            let peaks = row
                .chunks(row.len().div_ceil(4 * NEIGHBOURS))
                .map(|chunk| chunk.iter().copied().fold(-1.0, f32::max));
            let floor = strongest((0..).zip(peaks), NEIGHBOURS + 1)
                .get(NEIGHBOURS)
                .map_or(-1.0, |peak: &(u32, f32)| peak.1);
            let others = among.iter().copied().zip(row.iter().copied());
            strongest(others.filter(|(other, cosine)| *cosine >= floor && other != item), NEIGHBOURS)
        }));
    }
    nearest
}
