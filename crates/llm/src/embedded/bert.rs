//! The embedded text encoder: BERT or RoBERTa, mean-pooled.

use std::path::PathBuf;
use std::sync::Arc;

use rayon::prelude::*;
use rten_simd::SimdUnaryOp;
use rten_vecmath::Gelu;
use serde::Deserialize;
use tokenizers::{Tokenizer, TruncationParams};

use super::attention::{Heads, KeyValues};
use super::files::ModelFiles;
use super::kernels::{add, layer_norm};
use super::linear::{Linear, SAMPLE};
use super::weights::Weights;
use crate::{Progress, Result, TextEncoder, normalize};

const FAMILIES: [&str; 3] = ["bert", "roberta", "xlm-roberta"];
const MAX_TOKENS: usize = 128;
/// Texts lie end to end in a pass, with no padding.
const TEXTS_PER_PASS: usize = 16;

#[derive(Deserialize)]
struct Config {
    model_type: String,
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    layer_norm_eps: f32,
    vocab_size: usize,
    type_vocab_size: usize,
    max_position_embeddings: usize,
}

struct Norm {
    weight: Vec<f32>,
    bias: Vec<f32>,
}

struct Layer {
    query_key_value: Linear,
    attention_out: Linear,
    attention_norm: Norm,
    up: Linear,
    down: Linear,
    mlp_norm: Norm,
}

pub struct Bert {
    id: String,
    files: ModelFiles,
    tokenizer: Tokenizer,
    config: Config,
    heads: Heads,
    weights: Weights,
    /// What the checkpoint puts before each tensor's name.
    root: &'static str,
    embedding_norm: Norm,
    layers: Vec<Layer>,
}

impl Bert {
    /// Opens a folder, or a Hugging Face name, which is downloaded on first use.
    pub fn open(name: &str, progress: Arc<dyn Progress>) -> Result<Self> {
        let files = ModelFiles::new(name, progress);
        let config: Config = files.config(&FAMILIES)?;
        let mut tokenizer = files.tokenizer()?;
        let max_length = MAX_TOKENS.min(config.max_position_embeddings.saturating_sub(2));
        tokenizer
            .with_truncation(Some(TruncationParams { max_length, ..Default::default() }))
            .map_err(|e| files.fault(e))?;
        let paths: Vec<PathBuf> = files.weights()?;
        let weights = Weights::open(&files, &paths)?;
        let has_root = |root: &&str| weights.has(&format!("{root}embeddings.word_embeddings.weight"));
        let root = ["bert.", "roberta."].into_iter().find(has_root).unwrap_or_default();

        let (hidden, inner, count) =
            (config.hidden_size, config.intermediate_size, config.num_attention_heads);
        let norm = |name: String| {
            let old = weights.has(&format!("{name}.LayerNorm.gamma"));
            let part = |part| weights.vector(&format!("{name}.LayerNorm.{part}"), hidden);
            Ok(Norm {
                weight: part(if old { "gamma" } else { "weight" })?,
                bias: part(if old { "beta" } else { "bias" })?,
            })
        };
        let layer = |depth| {
            let name = |part: &str| format!("{root}encoder.layer.{depth}.{part}");
            let projections =
                ["query", "key", "value"].map(|part| (name(&format!("attention.self.{part}")), hidden));
            Ok(Layer {
                query_key_value: weights.linear(hidden, &projections)?,
                attention_out: weights.linear(hidden, &[(name("attention.output.dense"), hidden)])?,
                attention_norm: norm(name("attention.output"))?,
                up: weights.linear(hidden, &[(name("intermediate.dense"), inner)])?,
                down: weights.linear(inner, &[(name("output.dense"), hidden)])?,
                mlp_norm: norm(name("output"))?,
            })
        };
        let bert = Self {
            id: files.fingerprint(&paths)?,
            heads: Heads::new(count, count, hidden / count.max(1)).map_err(|e| files.fault(e))?,
            embedding_norm: norm(format!("{root}embeddings"))?,
            layers: (0..config.num_hidden_layers).map(layer).collect::<Result<_>>()?,
            files,
            tokenizer,
            config,
            weights,
            root,
        };
        bert.pass(&SAMPLE.lines().collect::<Vec<_>>())?;
        Ok(bert)
    }

    fn pass(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>> {
        let (hidden, inner) = (self.config.hidden_size, self.config.intermediate_size);
        let table = |name: &str, rows| {
            self.weights.table(&format!("{}embeddings.{name}_embeddings.weight", self.root), &[rows, hidden])
        };
        let words = table("word", self.config.vocab_size)?;
        let positions = table("position", self.config.max_position_embeddings)?;
        let segment = table("token_type", self.config.type_vocab_size)?.row(0);
        // RoBERTa counts positions from after its padding token.
        let first_position = if self.config.model_type == "bert" { 0 } else { 2 };

        let (mut x, mut spans, mut span_of_row) = (Vec::new(), Vec::new(), Vec::new());
        for &text in texts {
            let encoding = self.tokenizer.encode_fast(text, true).map_err(|e| self.files.fault(e))?;
            let start = span_of_row.len();
            for (position, &token) in (first_position..).zip(encoding.get_ids()) {
                let mut row = words.row(token as usize);
                add(&mut row, &positions.row(position));
                self.add_and_norm(&mut row, &segment, &self.embedding_norm);
                x.extend(row);
                span_of_row.push(spans.len());
            }
            spans.push(start..span_of_row.len());
        }

        let (rows, mut memory) = (span_of_row.len(), KeyValues::new(self.heads));
        for layer in &self.layers {
            let qkv = layer.query_key_value.apply(&x);
            memory.store(0, &qkv);
            let attend = |n: usize, out: &mut [f32]| {
                memory.attend(&qkv[n * 3 * hidden..], &spans[span_of_row[n]..][..1], out)
            };
            self.add_and_norm(&mut x, &layer.attention_out.apply_with(rows, attend), &layer.attention_norm);
            let up = layer.up.apply(&x);
            let activate = |n: usize, out: &mut [f32]| {
                out.copy_from_slice(&up[n * inner..][..inner]);
                Gelu {}.map_mut(out);
            };
            self.add_and_norm(&mut x, &layer.down.apply_with(rows, activate), &layer.mlp_norm);
        }
        Ok(spans
            .into_iter()
            .map(|span| unit_sum(&x[span.start * hidden..span.end * hidden], hidden))
            .collect())
    }

    fn add_and_norm(&self, x: &mut [f32], update: &[f32], norm: &Norm) {
        add(x, update);
        for row in x.chunks_mut(self.config.hidden_size) {
            layer_norm(row, &norm.weight, &norm.bias, self.config.layer_norm_eps);
        }
    }
}

fn unit_sum(rows: &[f32], width: usize) -> Vec<f32> {
    let mut sum = vec![0.0; width];
    rows.chunks(width).for_each(|row| add(&mut sum, row));
    normalize(&mut sum);
    sum
}

impl TextEncoder for Bert {
    fn id(&self) -> &str {
        &self.id
    }

    fn encode(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>> {
        let passes: Vec<_> =
            texts.par_chunks(TEXTS_PER_PASS).map(|texts| self.pass(texts)).collect::<Result<_>>()?;
        Ok(passes.into_iter().flatten().collect())
    }
}
