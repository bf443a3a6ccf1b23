//! One decoder for Llama, SmolLM3, Qwen2 and Qwen3, run over a tree of tokens.

use std::path::PathBuf;
use std::sync::OnceLock;

use serde::Deserialize;

use super::files::ModelFiles;
use super::rope::{Rope, RopeConfig};
use super::stack::{Heads, Kind, Layer, Norm, Place, Processor, Shape, Stack, Transformer};
use super::tree::TokenTree;
use super::weights::{Dense, Table, Weights};
use crate::Result;

pub(super) const FAMILIES: [&str; 4] = ["llama", "smollm3", "qwen2", "qwen3"];
const EMBEDDINGS: &str = "model.embed_tokens";

#[derive(Deserialize)]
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

pub(super) struct Decoder {
    files: ModelFiles,
    rope: Rope,
    embeddings: Table,
    stack: Box<dyn Stack>,
}

impl Decoder {
    /// `sample` is the text that the layers are quantised for.
    pub fn load(
        files: &ModelFiles,
        paths: &[PathBuf],
        config: &Config,
        processor: &Processor,
        sample: &[u32],
    ) -> Result<Self> {
        let weights = Weights::open(files, paths)?;
        let (hidden, queries) = (config.hidden_size, config.num_attention_heads);
        let width = config.head_dim.unwrap_or(hidden / queries.max(1));
        let heads = Heads::new(queries, config.num_key_value_heads.unwrap_or(queries), width)
            .map_err(|e| files.fault(e))?;
        let scaling = config.rope_parameters.clone().or(config.rope_scaling.clone()).unwrap_or_default();
        let head = if weights.has("lm_head.weight") { "lm_head" } else { EMBEDDINGS };
        let (inner, epsilon) = (config.intermediate_size, config.rms_norm_eps);
        let transformer = Transformer {
            shape: Shape { kind: Kind::Decoder, hidden, inner, heads, epsilon },
            layers: (0..config.num_hidden_layers)
                .map(|depth| layer(&weights, config, heads, depth))
                .collect::<Result<_>>()?,
            head: Some((
                norm(&weights, "model.norm", hidden)?,
                weights.dense(hidden, &[(head.to_owned(), config.vocab_size)])?,
            )),
        };
        let mut decoder = Self {
            rope: Rope::new(&scaling, config.rope_theta, width).map_err(|e| files.fault(e))?,
            embeddings: weights.table(&format!("{EMBEDDINGS}.weight"), &[config.vocab_size, hidden])?,
            stack: processor.load(transformer).map_err(|e| files.fault(e))?,
            files: files.clone(),
        };
        let mut tree = TokenTree::default();
        tree.extend(None, sample);
        decoder.run(&tree, 0, &Vec::from_iter(0..tree.len()), |_, _| ())?;
        Ok(decoder)
    }

    /// Reads the nodes from `first` on; those before it must be in memory already. Returns what `read`
    /// makes of the next-token logits of each `wanted` node (ascending), given its index in that list.
    pub fn run<T: Send + Sync>(
        &mut self,
        tree: &TokenTree,
        first: usize,
        wanted: &[usize],
        read: impl Fn(usize, &mut [f32]) -> T + Sync,
    ) -> Result<Vec<T>> {
        let (fresh, results) = (tree.len() - first, Vec::from_iter(wanted.iter().map(|_| OnceLock::new())));
        let rows_per_pass = fresh.div_ceil(fresh.div_ceil(self.stack.rows_per_pass()).max(1)).max(1);
        // Inside the pool, handing work to a thread costs no wake-up of the caller.
        let done = rayon::scope(|_| {
            let mut states = Vec::new();
            for start in (first..tree.len()).step_by(rows_per_pass) {
                let slots = start..tree.len().min(start + rows_per_pass);
                let keep: Vec<usize> =
                    wanted.iter().filter(|node| slots.contains(node)).map(|node| node - start).collect();
                let nodes = tree.nodes[slots.clone()].iter();
                let inputs = nodes.flat_map(|node| self.embeddings.row(node.token as usize)).collect();
                let place = |slot| Place {
                    seen: tree.seen_by(slot),
                    angles: self.rope.angles(tree.nodes[slot].position),
                };
                states.extend(self.stack.pass(start, inputs, &Vec::from_iter(slots.map(place)), &keep)?);
            }
            if states.is_empty() {
                return Ok(());
            }
            self.stack.logits(&states, &|n, logits| drop(results[n].set(read(n, logits))))
        });
        done.map_err(|e| self.files.fault(e))?;
        Ok(results.into_iter().filter_map(OnceLock::into_inner).collect())
    }
}

fn norm(weights: &Weights, name: &str, width: usize) -> Result<Norm> {
    Ok(Norm { weight: weights.vector(&format!("{name}.weight"), width)?, bias: None })
}

fn layer(weights: &Weights, config: &Config, heads: Heads, depth: usize) -> Result<Layer<Dense>> {
    let (hidden, inner) = (config.hidden_size, config.intermediate_size);
    let name = |part: &str| format!("model.layers.{depth}.{part}");
    let attention = |part: &str, outputs| (name(&format!("self_attn.{part}_proj")), outputs);
    let head_norm = |part: &str| norm(weights, &name(&format!("self_attn.{part}_norm")), heads.width);
    let has_head_norms = weights.has(&name("self_attn.q_norm.weight"));
    Ok(Layer {
        attention_norm: norm(weights, &name("input_layernorm"), hidden)?,
        query_key_value: weights.dense(
            hidden,
            &[
                attention("q", heads.query_len()),
                attention("k", heads.key_len()),
                attention("v", heads.key_len()),
            ],
        )?,
        head_norms: if has_head_norms { Some([head_norm("q")?, head_norm("k")?]) } else { None },
        is_rotary: config.no_rope_layers.as_ref().is_none_or(|flags| flags.get(depth) != Some(&0)),
        attention_out: weights.dense(heads.query_len(), &[attention("o", hidden)])?,
        mlp_norm: norm(weights, &name("post_attention_layernorm"), hidden)?,
        up: weights.dense(hidden, &[(name("mlp.gate_proj"), inner), (name("mlp.up_proj"), inner)])?,
        down: weights.dense(inner, &[(name("mlp.down_proj"), hidden)])?,
    })
}
