//! The layers in f32 through candle, for a GPU.

use std::sync::Arc;

use candle_core::{D, Device, Result, Tensor};
use rayon::prelude::*;

use super::stack::{Heads, Kind, Layer, Norm, Place, Stack, Transformer};
use super::weights::Dense;

/// Attention takes memory for each pair of a row and a slot.
const ROWS_PER_PASS: usize = 1024;
const ROWS_PER_LOGITS: usize = 256;

struct Linear {
    /// `[outputs, inputs]`.
    weight: Tensor,
    bias: Tensor,
}

pub(super) struct Floats {
    model: Arc<Transformer<Linear, Tensor>>,
    device: Device,
    /// Each layer's keys and then values, as `[2 × key heads, slots, width]`.
    memory: Vec<Option<Tensor>>,
}

impl Floats {
    pub fn new(transformer: Transformer<Dense>, device: &Device) -> Result<Self> {
        let vector = |values: Vec<f32>| Tensor::new(values, device);
        let dense = |dense: Dense| {
            let rows: Vec<_> = dense.rows().into_par_iter().map(|(table, n)| table.row(n)).collect();
            let weight = Tensor::from_vec(rows.concat(), (rows.len(), dense.inputs), device)?;
            Ok(Linear { weight, bias: vector(dense.bias)? })
        };
        let model = Arc::new(transformer.convert(dense, vector)?);
        Ok(Self { memory: vec![None; model.layers.len()], model, device: device.clone() })
    }

    fn matrix(&self, values: Vec<f32>, rows: usize) -> Result<Tensor> {
        Tensor::from_vec(values, (rows, ()), &self.device)
    }

    fn norm(&self, x: &Tensor, norm: &Norm<Tensor>) -> Result<Tensor> {
        let x = if norm.bias.is_some() { x.broadcast_sub(&x.mean_keepdim(D::Minus1)?)? } else { x.clone() };
        let spread = (x.sqr()?.mean_keepdim(D::Minus1)? + f64::from(self.model.shape.epsilon))?.sqrt()?;
        let x = x.broadcast_div(&spread)?.broadcast_mul(&norm.weight)?;
        norm.bias.iter().try_fold(x, |x, bias| x.broadcast_add(bias))
    }

    /// Adds a block's output to its input, with the norm where the kind of model has it.
    fn residual(
        &self,
        x: &Tensor,
        norm: &Norm<Tensor>,
        block: impl FnOnce(&Tensor) -> Result<Tensor>,
    ) -> Result<Tensor> {
        match self.model.shape.kind {
            Kind::Decoder => x + block(&self.norm(x, norm)?)?,
            Kind::Encoder => self.norm(&(x + block(x)?)?, norm),
        }
    }

    /// The queries, and the keys followed by the values, each as `[heads, rows, width]`.
    fn heads(&self, layer: &Layer<Linear, Tensor>, x: &Tensor, angles: &[Tensor]) -> Result<[Tensor; 2]> {
        let Heads { queries, keys, width } = self.model.shape.heads;
        let all =
            layer.query_key_value.apply(x)?.reshape(((), queries + 2 * keys, width))?.transpose(0, 1)?;
        let place = |which: usize, start, count| {
            let mut heads = all.narrow(0, start, count)?.contiguous()?;
            if let Some(norms) = &layer.head_norms {
                heads = self.norm(&heads, &norms[which])?;
            }
            let ([sin, cos], true) = (angles, layer.is_rotary) else { return Ok(heads) };
            let (low, high) = (heads.narrow(2, 0, width / 2)?, heads.narrow(2, width / 2, width / 2)?);
            let first = (low.broadcast_mul(cos)? - high.broadcast_mul(sin)?)?;
            Tensor::cat(&[first, (high.broadcast_mul(cos)? + low.broadcast_mul(sin)?)?], 2)?.contiguous()
        };
        let values = all.narrow(0, queries + keys, keys)?.contiguous()?;
        Ok([place(0, 0, queries)?, Tensor::cat(&[place(1, queries, keys)?, values], 0)?])
    }

    fn attend(&self, queries: &Tensor, memory: &Tensor, mask: &Tensor) -> Result<Tensor> {
        let (heads, (rows, slots)) = (self.model.shape.heads, mask.dims2()?);
        let (keys, values) = (memory.narrow(0, 0, heads.keys)?, memory.narrow(0, heads.keys, heads.keys)?);
        // The query heads that share a key head go through one product.
        let dots = queries.reshape((heads.keys, (), heads.width))?.matmul(&keys.t()?)?;
        let dots = (dots.reshape(((), rows, slots))? / (heads.width as f64).sqrt())?.broadcast_add(mask)?;
        let weights = dots.broadcast_sub(&dots.max_keepdim(2)?)?.exp()?;
        let sums = weights.reshape((heads.keys, (), slots))?.matmul(&values)?;
        let means = sums.reshape(((), rows, heads.width))?.broadcast_div(&weights.sum_keepdim(2)?)?;
        means.transpose(0, 1)?.reshape((rows, ()))
    }
}

impl Linear {
    fn apply(&self, x: &Tensor) -> Result<Tensor> {
        x.contiguous()?.matmul(&self.weight.t()?)?.broadcast_add(&self.bias)
    }
}

impl Stack for Floats {
    fn fork(&self) -> Box<dyn Stack> {
        let memory = vec![None; self.memory.len()];
        Box::new(Self { model: self.model.clone(), device: self.device.clone(), memory })
    }

    fn rows_per_pass(&self) -> usize {
        ROWS_PER_PASS
    }

    fn pass(&mut self, first: usize, inputs: Vec<f32>, places: &[Place], keep: &[usize]) -> Result<Vec<f32>> {
        let (model, rows) = (self.model.clone(), places.len());
        let mut mask = vec![f32::NEG_INFINITY; rows * (first + rows)];
        for (mask, place) in mask.chunks_mut(first + rows).zip(places) {
            place.seen.iter().for_each(|slots| mask[slots.clone()].fill(0.0));
        }
        let (sin, cos): (Vec<f32>, Vec<f32>) = places.iter().flat_map(|place| place.angles.clone()).unzip();
        let angles = [sin, cos].into_iter().filter(|part| !part.is_empty());
        let angles = angles.map(|part| self.matrix(part, rows)).collect::<Result<Vec<_>>>()?;
        let (mut x, mask) = (self.matrix(inputs, rows)?, self.matrix(mask, rows)?);

        for (depth, layer) in model.layers.iter().enumerate() {
            let mut memory = self.memory[depth].clone().filter(|_| first > 0);
            x = self.residual(&x, &layer.attention_norm, |x| {
                let [queries, fresh] = self.heads(layer, x, &angles)?;
                let all = match &memory {
                    Some(held) => Tensor::cat(&[held.narrow(1, 0, first)?, fresh], 1)?.contiguous()?,
                    None => fresh,
                };
                layer.attention_out.apply(&self.attend(&queries, memory.insert(all), &mask)?)
            })?;
            self.memory[depth] = memory;
            x = self.residual(&x, &layer.mlp_norm, |x| {
                let (up, inner) = (layer.up.apply(x)?, model.shape.inner);
                layer.down.apply(&match model.shape.kind {
                    Kind::Decoder => (up.narrow(1, 0, inner)?.silu()? * up.narrow(1, inner, inner)?)?,
                    Kind::Encoder => up.gelu_erf()?,
                })
            })?;
        }
        if keep.is_empty() {
            return Ok(Vec::new());
        }
        let keep = Tensor::from_iter(keep.iter().map(|&row| row as u32), &self.device)?;
        x.index_select(&keep, 0)?.flatten_all()?.to_vec1()
    }

    fn logits(&self, states: &[f32], read: &(dyn Fn(usize, &mut [f32]) + Sync)) -> Result<()> {
        let ((norm, head), hidden) = (self.model.head.as_ref().expect("a decoder"), self.model.shape.hidden);
        for (part, states) in states.chunks(ROWS_PER_LOGITS * hidden).enumerate() {
            let states = self.norm(&self.matrix(states.to_vec(), states.len() / hidden)?, norm)?;
            let mut logits: Vec<f32> = head.apply(&states)?.flatten_all()?.to_vec1()?;
            let rows = logits.par_chunks_mut(head.bias.elem_count()).enumerate();
            rows.for_each(|(n, row)| read(part * ROWS_PER_LOGITS + n, row));
        }
        Ok(())
    }
}
