//! The embedded text encoder: BERT or RoBERTa, mean-pooled.

use std::path::PathBuf;
use std::sync::Arc;

use rayon::prelude::*;
use serde::Deserialize;
use tokenizers::{Tokenizer, TruncationParams};

use super::files::ModelFiles;
use super::int8::{SAMPLE, add, norm};
use super::stack::{Heads, Kind, Layer, Norm, Place, Processor, Shape, Stack, Transformer};
use super::weights::{Table, Weights};
use crate::{Progress, Result, TextEncoder, normalize};

const FAMILIES: [&str; 3] = ["bert", "roberta", "xlm-roberta"];
const MAX_TOKENS: usize = 128;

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

pub struct Bert {
    id: String,
    files: ModelFiles,
    tokenizer: Tokenizer,
    shape: Shape,
    words: Table,
    /// What each position adds to its word.
    positions: Vec<Vec<f32>>,
    embedding_norm: Norm,
    stack: Box<dyn Stack>,
}

impl Bert {
    /// Opens a folder, or a Hugging Face name, which is downloaded on first use.
    pub fn open(name: &str, progress: Arc<dyn Progress>) -> Result<Self> {
        Self::open_on(name, Processor::best(progress.as_ref()), progress)
    }

    pub fn open_on(name: &str, processor: Processor, progress: Arc<dyn Progress>) -> Result<Self> {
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
                bias: Some(part(if old { "beta" } else { "bias" })?),
            })
        };
        let layer = |depth| {
            let name = |part: &str| format!("{root}encoder.layer.{depth}.{part}");
            let projections =
                ["query", "key", "value"].map(|part| (name(&format!("attention.self.{part}")), hidden));
            Ok(Layer {
                query_key_value: weights.dense(hidden, &projections)?,
                head_norms: None,
                is_rotary: false,
                attention_out: weights.dense(hidden, &[(name("attention.output.dense"), hidden)])?,
                attention_norm: norm(name("attention.output"))?,
                up: weights.dense(hidden, &[(name("intermediate.dense"), inner)])?,
                down: weights.dense(inner, &[(name("output.dense"), hidden)])?,
                mlp_norm: norm(name("output"))?,
            })
        };
        let table = |name: &str, rows| {
            weights.table(&format!("{root}embeddings.{name}_embeddings.weight"), &[rows, hidden])
        };
        let places = table("position", config.max_position_embeddings)?;
        let segment = table("token_type", config.type_vocab_size)?.row(0);
        // RoBERTa counts positions from after its padding token.
        let first = if config.model_type == "bert" { 0 } else { 2 };
        let mut positions = Vec::from_iter((first..first + max_length).map(|n| places.row(n)));
        positions.iter_mut().for_each(|position| add(position, &segment));

        let heads = Heads::new(count, count, hidden / count.max(1)).map_err(|e| files.fault(e))?;
        let shape = Shape { kind: Kind::Encoder, hidden, inner, heads, epsilon: config.layer_norm_eps };
        let layers = (0..config.num_hidden_layers).map(layer).collect::<Result<_>>()?;
        let bert = Self {
            id: files.fingerprint(&paths, &processor)?,
            words: table("word", config.vocab_size)?,
            embedding_norm: norm(format!("{root}embeddings"))?,
            stack: processor.load(Transformer { shape, layers, head: None }).map_err(|e| files.fault(e))?,
            files,
            tokenizer,
            shape,
            positions,
        };
        bert.pass(&bert.tokens(&Vec::from_iter(SAMPLE.lines()))?)?;
        Ok(bert)
    }

    fn tokens(&self, texts: &[&str]) -> Result<Vec<Vec<u32>>> {
        let tokens = |&text: &&str| {
            Ok(self.tokenizer.encode_fast(text, true).map_err(|e| self.files.fault(e))?.get_ids().to_vec())
        };
        texts.par_iter().map(tokens).collect()
    }

    /// The texts lie end to end, with no padding.
    fn pass(&self, texts: &[Vec<u32>]) -> Result<Vec<Vec<f32>>> {
        let (mut x, mut spans, mut places) = (Vec::new(), Vec::new(), Vec::new());
        for tokens in texts {
            let span = places.len()..places.len() + tokens.len();
            for (&token, position) in tokens.iter().zip(&self.positions) {
                let mut row = self.words.row(token as usize);
                add(&mut row, position);
                norm(&mut row, &self.embedding_norm, self.shape.epsilon);
                x.extend(row);
                places.push(Place { seen: vec![span.clone()], angles: Vec::new() });
            }
            spans.push(span);
        }
        let (all, hidden) = (Vec::from_iter(0..places.len()), self.shape.hidden);
        let x = self.stack.fork().pass(0, x, &places, &all).map_err(|e| self.files.fault(e))?;
        Ok(spans
            .into_iter()
            .map(|span| unit_sum(&x[span.start * hidden..span.end * hidden], hidden))
            .collect())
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
        let texts = self.tokens(texts)?;
        let (mut passes, mut rest) = (Vec::new(), texts.as_slice());
        while !rest.is_empty() {
            let ends = rest.iter().scan(0, |rows, text| Some((*rows += text.len(), *rows).1));
            let count = ends.take_while(|&rows| rows <= self.stack.rows_per_pass()).count();
            passes.extend(rest.split_off(..count.max(1)));
        }
        let passes: Vec<_> = passes.into_par_iter().map(|texts| self.pass(texts)).collect::<Result<_>>()?;
        Ok(passes.into_iter().flatten().collect())
    }
}
