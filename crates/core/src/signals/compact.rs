//! Vectors in 8 bits. A query reads hundreds from all over the catalogue, and waits mostly for their bytes.

use rayon::prelude::*;
use reflectrec_data::ItemId;
use reflectrec_llm::{dot, quantize, whole_dot};

use crate::matrix::prefetch;

const STEP_BYTES: usize = size_of::<f32>();

/// Each row is the value of one step, and then the steps.
#[derive(Default)]
pub(crate) struct Compact {
    stride: usize,
    bytes: Vec<u8>,
}

/// The other side of a product, in 16 bits. Its length is scaled to their range, so no sum can overflow.
pub(crate) struct Probe {
    steps: Vec<i16>,
    step: f32,
}

impl Probe {
    pub fn new(vector: &[f32]) -> Self {
        let step = dot(vector, vector).sqrt().max(1e-12) / f32::from(i16::MAX);
        Self { steps: vector.iter().map(|value| (value / step) as i16).collect(), step }
    }
}

impl Compact {
    pub fn new(values: &[f32], width: usize) -> Self {
        let stride = STEP_BYTES + width;
        let mut bytes = vec![0; values.len() / width.max(1) * stride];
        bytes.par_chunks_mut(stride).zip(values.par_chunks(width.max(1))).with_min_len(256).for_each(
            |(out, row)| {
                let step = quantize(row, i8::MAX.into(), 0.0, &mut out[STEP_BYTES..]);
                out[..STEP_BYTES].copy_from_slice(&step.to_ne_bytes());
            },
        );
        Self { stride, bytes }
    }

    /// Tables of one width, one after another.
    pub fn concat<'a>(parts: impl Iterator<Item = &'a Self> + Clone) -> Self {
        let stride = parts.clone().next().map_or(0, |part| part.stride);
        Self { stride, bytes: Vec::from_iter(parts.map(|part| part.bytes.as_slice())).concat() }
    }

    pub fn add_to(&self, sum: &mut [f32], scale: f32, item: ItemId) {
        if let Some((step, steps)) = self.row(item).split_first_chunk() {
            let scale = scale * f32::from_ne_bytes(*step);
            sum.iter_mut().zip(steps).for_each(|(sum, steps)| *sum += scale * f32::from(steps.cast_signed()));
        }
    }

    fn row(&self, item: ItemId) -> &[u8] {
        self.bytes.get(item.index() * self.stride..(item.index() + 1) * self.stride).unwrap_or_default()
    }

    pub fn prefetch(&self, item: ItemId) {
        prefetch(self.row(item));
    }

    /// 0 where the items have no vectors.
    pub fn dot(&self, item: ItemId, probe: &Probe) -> f32 {
        self.row(item).split_first_chunk().map_or(0.0, |(step, steps)| {
            f32::from_ne_bytes(*step)
                * probe.step
                * whole_dot(bytemuck::cast_slice(steps), &probe.steps) as f32
        })
    }
}

#[cfg(test)]
mod tests {
    use reflectrec_llm::normalize;

    use super::*;

    #[test]
    fn a_cosine_is_within_two_thousandths_however_wide_the_vectors() {
        let mut rng = crate::seeds::stream(0, "test");
        for width in [96, 384, 4096] {
            let mut values = [crate::nn::random(20 * width, 1.0, &mut rng), vec![1.0; width]].concat();
            values.chunks_mut(width).for_each(normalize);
            let compact = Compact::new(&values, width);
            for ((item, a), b) in
                (0..).zip(values.chunks(width)).flat_map(|a| values.chunks(width).map(move |b| (a, b)))
            {
                assert!((compact.dot(ItemId(item), &Probe::new(b)) - dot(a, b)).abs() < 0.002, "{width}");
            }
        }
    }
}
