//! One decoder for Llama, SmolLM3, Qwen2 and Qwen3, run over a tree of tokens.

use std::ops::Range;
use std::path::PathBuf;

use rayon::prelude::*;
use rten_simd::SimdUnaryOp;
use rten_vecmath::Silu;
use serde::Deserialize;

use super::attention::{Heads, KeyValues};
use super::files::ModelFiles;
use super::kernels::{add, rms_norm};
use super::linear::{Linear, ROWS_PER_TASK};
use super::rope::{Rope, RopeConfig, turn};
use super::tree::TokenTree;
use super::weights::{Table, Weights};
use crate::Result;

pub(super) const FAMILIES: [&str; 4] = ["llama", "smollm3", "qwen2", "qwen3"];
const EMBEDDINGS: &str = "model.embed_tokens";
/// Enough rows to repay a pass over the weights, and few enough to stay in the processor's cache.
const ROWS_PER_PASS: usize = 384;
const ROWS_PER_LOGITS: usize = 120;

#[derive(Clone, Deserialize)]
pub(super) struct Config {
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    rms_norm_eps: f32,
    rope_theta: Option<f32>,
    rope_scaling: Option<RopeConfig>,
    rope_parameters: Option<RopeConfig>,
    /// SmolLM3. Despite the name, 1 marks a layer that has positions.
    no_rope_layers: Option<Vec<u8>>,
    pub vocab_size: usize,
    pub max_position_embeddings: usize,
    #[serde(default)]
    pub eos_token_id: serde_json::Value,
}

struct Layer {
    attention_norm: Vec<f32>,
    query_key_value: Linear,
    /// Qwen3 normalises each query head and each key head.
    head_norms: Option<[Vec<f32>; 2]>,
    has_positions: bool,
    attention_out: Linear,
    mlp_norm: Vec<f32>,
    gate_up: Linear,
    down: Linear,
}

pub(super) struct Decoder {
    config: Config,
    heads: Heads,
    rope: Rope,
    embeddings: Table,
    layers: Vec<Layer>,
    final_norm: Vec<f32>,
    head: Linear,
    memory: Vec<KeyValues>,
}

impl Decoder {
    /// `sample` is the text that the layers are quantised for.
    pub fn load(files: &ModelFiles, paths: &[PathBuf], config: Config, sample: &[u32]) -> Result<Self> {
        let weights = Weights::open(files, paths)?;
        let (hidden, queries) = (config.hidden_size, config.num_attention_heads);
        let width = config.head_dim.unwrap_or(hidden / queries.max(1));
        let heads = Heads::new(queries, config.num_key_value_heads.unwrap_or(queries), width)
            .map_err(|e| files.fault(e))?;
        let scaling = config.rope_parameters.clone().or(config.rope_scaling.clone()).unwrap_or_default();
        let head = if weights.has("lm_head.weight") { "lm_head" } else { EMBEDDINGS };
        let mut decoder = Self {
            rope: Rope::new(&scaling, config.rope_theta, width).map_err(|e| files.fault(e))?,
            embeddings: weights.table(&format!("{EMBEDDINGS}.weight"), &[config.vocab_size, hidden])?,
            layers: (0..config.num_hidden_layers)
                .map(|n| Layer::load(&weights, &config, heads, n))
                .collect::<Result<_>>()?,
            final_norm: weights.vector("model.norm.weight", hidden)?,
            head: weights.linear(hidden, &[(head.to_owned(), config.vocab_size)])?,
            memory: vec![KeyValues::new(heads); config.num_hidden_layers],
            config,
            heads,
        };
        let mut tree = TokenTree::default();
        tree.extend(None, sample);
        rayon::scope(|_| decoder.run(&tree, 0, &Vec::from_iter(0..tree.len()), |_, _| ()));
        Ok(decoder)
    }

    /// Reads the nodes from `first` on; those before it must be in memory already. Returns what `read`
    /// makes of the next-token logits of each `wanted` node (ascending), given its index in that list.
    pub fn run<T: Send>(
        &mut self,
        tree: &TokenTree,
        first: usize,
        wanted: &[usize],
        read: impl Fn(usize, &mut [f32]) -> T + Sync,
    ) -> Vec<T> {
        let (hidden, fresh) = (self.config.hidden_size, tree.len() - first);
        let rows_per_pass = fresh.div_ceil(fresh.div_ceil(ROWS_PER_PASS).max(1)).max(1);
        let mut states = Vec::new();
        for start in (first..tree.len()).step_by(rows_per_pass) {
            let slots = start..tree.len().min(start + rows_per_pass);
            let keep: Vec<usize> =
                wanted.iter().filter(|node| slots.contains(node)).map(|node| node - start).collect();
            states.extend(self.pass(tree, slots, &keep));
        }
        let mut results = Vec::with_capacity(wanted.len());
        for states in states.chunks(ROWS_PER_LOGITS * hidden) {
            let mut logits = self.normed(&self.head, states, &self.final_norm);
            let done = results.len();
            results.par_extend(
                logits.par_chunks_mut(self.config.vocab_size).enumerate().map(|(n, row)| read(done + n, row)),
            );
        }
        results
    }

    /// Stores the keys and values of `slots`, and returns the final states of the rows in `keep`.
    fn pass(&mut self, tree: &TokenTree, slots: Range<usize>, keep: &[usize]) -> Vec<f32> {
        let (hidden, inner) = (self.config.hidden_size, self.config.intermediate_size);
        let nodes = &tree.nodes[slots.clone()];
        let mut x: Vec<f32> =
            nodes.iter().flat_map(|node| self.embeddings.row(node.token as usize)).collect();
        let angles: Vec<_> = nodes.iter().map(|node| self.rope.angles(node.position)).collect();
        let seen: Vec<_> = slots.clone().map(|slot| tree.seen_by(slot)).collect();
        let mut rows: Vec<usize> = (0..nodes.len()).collect();

        for (depth, layer) in self.layers.iter().enumerate() {
            let stride = layer.query_key_value.outputs();
            let mut qkv = self.normed(&layer.query_key_value, &x, &layer.attention_norm);
            (qkv.par_chunks_mut(stride).zip(&angles).with_min_len(ROWS_PER_TASK))
                .for_each(|(row, angles)| layer.place(row, angles, self.heads, self.config.rms_norm_eps));
            self.memory[depth].store(slots.start, &qkv);

            // Past the last keys and values, nothing reads the rows whose logits are not wanted.
            if depth + 1 == self.layers.len() {
                x = keep.iter().flat_map(|row| &x[row * hidden..][..hidden]).copied().collect();
                rows = keep.to_vec();
                if rows.is_empty() {
                    break;
                }
            }
            let attend = |n: usize, out: &mut [f32]| {
                self.memory[depth].attend(&qkv[rows[n] * stride..], &seen[rows[n]], out)
            };
            add(&mut x, &layer.attention_out.apply_with(rows.len(), attend));

            let gate_up = self.normed(&layer.gate_up, &x, &layer.mlp_norm);
            let activate = |n: usize, out: &mut [f32]| {
                let (gate, up) = gate_up[n * 2 * inner..][..2 * inner].split_at(inner);
                out.copy_from_slice(gate);
                Silu {}.map_mut(out);
                out.iter_mut().zip(up).for_each(|(value, up)| *value *= up);
            };
            add(&mut x, &layer.down.apply_with(rows.len(), activate));
        }
        x
    }

    fn normed(&self, linear: &Linear, x: &[f32], norm: &[f32]) -> Vec<f32> {
        linear.apply_with(x.len() / norm.len(), |n, row| {
            row.copy_from_slice(&x[n * norm.len()..][..norm.len()]);
            rms_norm(row, norm, self.config.rms_norm_eps);
        })
    }
}

impl Layer {
    fn load(weights: &Weights, config: &Config, heads: Heads, depth: usize) -> Result<Self> {
        let (hidden, inner) = (config.hidden_size, config.intermediate_size);
        let name = |part: &str| format!("model.layers.{depth}.{part}");
        let attention = |part: &str, outputs| (name(&format!("self_attn.{part}_proj")), outputs);
        let head_norm =
            |part: &str| weights.vector(&name(&format!("self_attn.{part}_norm.weight")), heads.width);
        let has_head_norms = weights.has(&name("self_attn.q_norm.weight"));
        Ok(Self {
            attention_norm: weights.vector(&name("input_layernorm.weight"), hidden)?,
            query_key_value: weights.linear(
                hidden,
                &[
                    attention("q", heads.query_len()),
                    attention("k", heads.key_len()),
                    attention("v", heads.key_len()),
                ],
            )?,
            head_norms: if has_head_norms { Some([head_norm("q")?, head_norm("k")?]) } else { None },
            has_positions: config.no_rope_layers.as_ref().is_none_or(|flags| flags.get(depth) != Some(&0)),
            attention_out: weights.linear(heads.query_len(), &[attention("o", hidden)])?,
            mlp_norm: weights.vector(&name("post_attention_layernorm.weight"), hidden)?,
            gate_up: weights
                .linear(hidden, &[(name("mlp.gate_proj"), inner), (name("mlp.up_proj"), inner)])?,
            down: weights.linear(inner, &[(name("mlp.down_proj"), hidden)])?,
        })
    }

    /// Normalises a token's query and key heads, and gives them its position.
    fn place(&self, qkv: &mut [f32], angles: &[(f32, f32)], heads: Heads, epsilon: f32) {
        for (n, head) in qkv.chunks_mut(heads.width).take(heads.queries + heads.keys).enumerate() {
            if let Some(norms) = &self.head_norms {
                rms_norm(head, &norms[usize::from(n >= heads.queries)], epsilon);
            }
            if self.has_positions {
                turn(head, angles);
            }
        }
    }
}
