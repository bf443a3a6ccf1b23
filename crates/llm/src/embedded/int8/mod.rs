//! The layers on the CPU, in int8.
//!
//! Activations are quantised token by token and attention sums in the order of the text, so a
//! result is the same to the bit whatever else is in its batch.

mod attention;
mod kernels;
mod linear;
mod rotation;

use std::sync::Arc;

use attention::KeyValues;
pub(super) use attention::LANES;
use candle_core::Result;
pub(super) use kernels::{add, exponentiate, norm};
use linear::Linear;
pub(super) use linear::{SAMPLE, weight_bits};
use rten_simd::SimdUnaryOp;
use rten_vecmath::{Gelu, Silu};

use super::rope::turn;
use super::stack::{Kind, Layer, Norm, Place, Shape, Stack, Transformer};
use super::weights::Dense;

/// Its first pass must be of [`SAMPLE`], which the layers are then quantised for.
pub(super) struct Int8 {
    model: Arc<Transformer<Linear>>,
    memory: Vec<KeyValues>,
}

impl Int8 {
    pub fn new(transformer: Transformer<Dense>) -> Result<Self> {
        Ok(Self::of(Arc::new(transformer.convert(|dense| Ok(Linear::new(dense)), Ok)?)))
    }

    fn of(model: Arc<Transformer<Linear>>) -> Self {
        // An encoder never looks back at an earlier pass, so its layers can share.
        let layers = if model.shape.kind == Kind::Decoder { model.layers.len() } else { 1 };
        Self { memory: vec![KeyValues::new(model.shape.heads); layers], model }
    }
}

impl Stack for Int8 {
    fn fork(&self) -> Box<dyn Stack> {
        Box::new(Self::of(self.model.clone()))
    }

    /// Enough to repay a pass over the weights, and few enough to stay in the processor's cache.
    fn rows_per_pass(&self) -> usize {
        match self.model.shape.kind {
            Kind::Decoder => 384,
            Kind::Encoder => 192,
        }
    }

    fn pass(&mut self, first: usize, mut x: Vec<f32>, places: &[Place], keep: &[usize]) -> Result<Vec<f32>> {
        let shape @ Shape { hidden, inner, heads, .. } = self.model.shape;
        let mut rows = Vec::from_iter(0..places.len());
        let [mut qkv, mut attended, mut active] =
            [heads.row_len(), heads.query_len(), inner].map(|width| vec![0.0; rows.len() * width]);
        let memories = self.memory.len();

        for (depth, layer) in self.model.layers.iter().enumerate() {
            let before = |norm| move |row: &mut [f32]| shape.norm_if(Kind::Decoder, row, norm);
            let after = |norm| {
                move |_, product: &mut [f32], x: &mut [f32]| {
                    add(x, product);
                    shape.norm_if(Kind::Encoder, x, norm);
                }
            };
            layer.query_key_value.apply(&x, before(&layer.attention_norm), &mut qkv, |n, product, out| {
                out.copy_from_slice(product);
                shape.place(out, layer, &places[n]);
            });
            let memory = &mut self.memory[depth % memories];
            memory.store(first, &qkv);

            // Past the last keys and values, nothing reads the rows that are not kept.
            if depth + 1 == self.model.layers.len() {
                x = Vec::from_iter(keep.iter().map(|row| &x[row * hidden..][..hidden])).concat();
                rows = keep.to_vec();
                attended.truncate(rows.len() * heads.query_len());
                active.truncate(rows.len() * inner);
                if rows.is_empty() {
                    break;
                }
            }
            memory.attend(&qkv, places, &rows, &mut attended);
            layer.attention_out.apply(&attended, |_| (), &mut x, after(&layer.attention_norm));
            layer.up.apply(&x, before(&layer.mlp_norm), &mut active, |_, up, out| shape.activate(up, out));
            layer.down.apply(&active, |_| (), &mut x, after(&layer.mlp_norm));
        }
        Ok(x)
    }

    fn logits(&self, states: &[f32], read: &(dyn Fn(usize, &mut [f32]) + Sync)) -> Result<()> {
        let ((last, head), shape) = (self.model.head.as_ref().expect("a decoder"), self.model.shape);
        let nothing = &mut vec![(); states.len() / shape.hidden];
        head.apply(states, |row| norm(row, last, shape.epsilon), nothing, |n, logits, _| read(n, logits));
        Ok(())
    }
}

impl Shape {
    fn norm_if(self, kind: Kind, row: &mut [f32], weights: &Norm) {
        if self.kind == kind {
            norm(row, weights, self.epsilon);
        }
    }

    /// Normalises a token's query and key heads, and gives them its position.
    fn place(self, qkv: &mut [f32], layer: &Layer<Linear>, place: &Place) {
        let heads = self.heads;
        for (n, head) in qkv.chunks_mut(heads.width).take(heads.queries + heads.keys).enumerate() {
            if let Some(norms) = &layer.head_norms {
                norm(head, &norms[usize::from(n >= heads.queries)], self.epsilon);
            }
            if layer.is_rotary {
                turn(head, &place.angles);
            }
        }
    }

    fn activate(self, up: &[f32], out: &mut [f32]) {
        let (gate, up) = up.split_at(self.inner);
        out.copy_from_slice(gate);
        match self.kind {
            Kind::Decoder => Silu {}.map_mut(out),
            Kind::Encoder => Gelu {}.map_mut(out),
        }
        out.iter_mut().zip(up).for_each(|(value, up)| *value *= up);
    }
}
