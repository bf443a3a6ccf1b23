//! Each item's text as a vector, and its nearest items.

use rand::seq::IndexedRandom;
use rayon::prelude::*;
use reflectrec_data::{Catalog, ItemId};
use reflectrec_llm::{Encoder, Progress, add_scaled, dot, normalize};
use rten_gemm::{GemmExecutor, GemmInputA, GemmInputB, GemmOptions};
use rten_tensor::Matrix;

use super::links::{Links, strongest};
use super::recent;
use crate::{Result, seeds};

const NEIGHBOURS: usize = 30;
/// Up to this many items are compared all against all. A larger catalogue is first split into such
/// groups, in several ways, so the work grows in step with it.
const GROUP: usize = 20_000;
const SPLITS: usize = 3;

#[derive(Default)]
pub(crate) struct Vectors {
    /// 0 where the items have no text.
    pub width: usize,
    pub values: Vec<f32>,
    pub neighbours: Links,
}

impl Vectors {
    pub fn none(catalog: &Catalog) -> Self {
        Self { neighbours: catalog.ids().map(|_| []).collect(), ..Self::default() }
    }

    /// What the encoder reads of an item. Empty for an item with no title and no attributes.
    pub fn text(catalog: &Catalog, item: ItemId) -> String {
        let parts = [catalog.item(item).title.clone(), catalog.facts(item)];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(". ")
    }

    pub fn fit(catalog: &Catalog, encoder: &Encoder, seed: u64, progress: &dyn Progress) -> Result<Self> {
        let described =
            catalog.ids().map(|item| (item, Self::text(catalog, item))).filter(|(_, text)| !text.is_empty());
        let (items, texts): (Vec<ItemId>, Vec<String>) = described.unzip();
        let encoded = encoder.encode(&texts, progress)?;
        let Some(width) = encoded.first().map(Vec::len) else { return Ok(Self::none(catalog)) };

        // What all items have in common says nothing about any two of them.
        let mut mean = vec![0.0; width];
        encoded.iter().for_each(|vector| add_scaled(&mut mean, (encoded.len() as f32).recip(), vector));
        let mut vectors = Self { width, values: vec![0.0; catalog.len() * width], ..Self::default() };
        for (item, mut vector) in items.iter().zip(encoded) {
            add_scaled(&mut vector, -1.0, &mean);
            normalize(&mut vector);
            vectors.values[item.index() * width..][..width].copy_from_slice(&vector);
        }
        vectors.neighbours = vectors.nearest(items, catalog.len(), seed);
        Ok(vectors)
    }

    pub fn of(&self, item: ItemId) -> &[f32] {
        &self.values[item.index() * self.width..][..self.width]
    }

    /// A session as one unit vector, in which recent items count most.
    pub fn session(&self, history: &[ItemId]) -> Vec<f32> {
        let mut sum = vec![0.0; self.width];
        recent(history).for_each(|(item, weight)| add_scaled(&mut sum, weight, self.of(item)));
        normalize(&mut sum);
        sum
    }

    fn nearest(&self, items: Vec<ItemId>, catalog_len: usize, seed: u64) -> Links {
        let mut rng = seeds::stream(seed, "text neighbours");
        let mut found = vec![Vec::new(); catalog_len];
        let mut groups = vec![items.clone(); if items.len() > GROUP { SPLITS } else { 1 }];
        while let Some(mut group) = groups.pop() {
            if group.len() > GROUP {
                let mut axis = vec![0.0; self.width];
                for (&item, sign) in group.sample(&mut rng, 2).zip([1.0, -1.0]) {
                    add_scaled(&mut axis, sign, self.of(item));
                }
                let along = group.iter().map(|&item| (item, dot(self.of(item), &axis)));
                group = strongest(along, usize::MAX).into_iter().map(|pair| pair.0).collect();
                groups.extend([group.split_off(group.len() / 2), group]);
                continue;
            }
            for (item, mut near) in group.iter().zip(self.nearest_within(&group)) {
                near.append(&mut found[item.index()]);
                near.sort_by_key(|pair| pair.0);
                near.dedup_by_key(|pair| pair.0);
                found[item.index()] = strongest(near, NEIGHBOURS);
            }
        }
        found.into_iter().collect()
    }

    fn nearest_within(&self, group: &[ItemId]) -> Vec<Vec<(ItemId, f32)>> {
        const ROWS: usize = 240;
        let rows: Vec<f32> = group.iter().flat_map(|&item| self.of(item)).copied().collect();
        let gemm = GemmExecutor::<f32>::new();
        let all = gemm.prepack_b(Matrix::from_data([group.len(), self.width], rows.as_slice()).transposed());
        let mut nearest = Vec::with_capacity(group.len());
        let mut cosines = vec![0.0; ROWS.min(group.len()) * group.len()];
        for (items, rows) in group.chunks(ROWS).zip(rows.chunks(ROWS * self.width)) {
            let (cosines, rows) = (
                &mut cosines[..items.len() * group.len()],
                Matrix::from_data([items.len(), self.width], rows),
            );
            gemm.gemm(cosines, GemmInputA::Unpacked(rows), GemmInputB::Packed(&all), GemmOptions::default())
                .expect("shapes agree");
            nearest.par_extend(cosines.par_chunks(group.len()).zip(items).map(|(row, item)| {
                // Each chunk's best is a distinct item, which gives a cheap floor for the true best.
                let peaks = row
                    .chunks(row.len().div_ceil(4 * NEIGHBOURS))
                    .map(|chunk| chunk.iter().copied().fold(-1.0, f32::max));
                let floor = strongest((0..).zip(peaks), NEIGHBOURS + 1)
                    .get(NEIGHBOURS)
                    .map_or(-1.0, |peak: &(u32, f32)| peak.1);
                let others = group.iter().copied().zip(row.iter().copied());
                strongest(others.filter(|(other, cosine)| *cosine >= floor && other != item), NEIGHBOURS)
            }));
        }
        nearest
    }
}
