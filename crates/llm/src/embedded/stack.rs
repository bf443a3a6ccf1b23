//! A transformer's layers, and the processors that can run them.

use std::ops::Range;

use candle_core::{Device, Result};

use super::floats::Floats;
use super::int8::{Int8, LANES, weight_bits};
use super::weights::Dense;
use crate::Progress;

/// Where an embedded model runs.
#[derive(Clone)]
pub enum Processor {
    /// The CPU, in int8.
    Int8,
    /// A device of candle's, in f32.
    Candle(Device),
}

impl Processor {
    /// The first GPU, in a build with the feature `cuda` on a machine that has one.
    pub fn best(progress: &dyn Progress) -> Self {
        match Device::cuda_if_available(0) {
            Ok(Device::Cpu) => Self::Int8,
            Ok(gpu) => Self::Candle(gpu),
            Err(cause) => {
                progress.note(&format!("No GPU could be opened, so the CPU is used: {cause}"));
                Self::Int8
            }
        }
    }

    /// Part of every cache key. Raise a number when a change to the arithmetic changes results.
    pub(super) fn arithmetic(&self) -> String {
        match self {
            Self::Int8 => format!("int{}/2", weight_bits()),
            Self::Candle(_) => "f32/1".to_owned(),
        }
    }

    pub(super) fn load(&self, transformer: Transformer<Dense>) -> Result<Box<dyn Stack>> {
        Ok(match self {
            Self::Int8 => Box::new(Int8::new(transformer)?),
            Self::Candle(device) => Box::new(Floats::new(transformer, device)?),
        })
    }
}

/// Layers on a processor, with the keys and values of the tokens that they have read.
pub(super) trait Stack: Send + Sync {
    /// The same weights, with nothing read.
    fn fork(&self) -> Box<dyn Stack>;

    /// How many tokens a pass should have at most.
    fn rows_per_pass(&self) -> usize;

    /// Reads tokens into the slots from `first` on, and returns the final states of the rows in `keep` (ascending).
    fn pass(&mut self, first: usize, inputs: Vec<f32>, places: &[Place], keep: &[usize]) -> Result<Vec<f32>>;

    /// Hands each state's number and next-token logits to `read`, in any order.
    fn logits(&self, states: &[f32], read: &(dyn Fn(usize, &mut [f32]) + Sync)) -> Result<()>;
}

/// Where a token stands. One kind of mask serves a causal prompt, a tree of candidates and a batch of texts.
pub(super) struct Place {
    /// The slots that it attends to, in the order of the text.
    pub seen: Vec<Range<usize>>,
    /// The sine and cosine of each pair of dimensions, in a model with rotary positions.
    pub angles: Vec<(f32, f32)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// An RMS norm before each block, and a gated SiLU.
    Decoder,
    /// A layer norm after each block, and a GELU.
    Encoder,
}

#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub kind: Kind,
    pub hidden: usize,
    pub inner: usize,
    pub heads: Heads,
    pub epsilon: f32,
}

#[derive(Clone, Copy)]
pub(super) struct Heads {
    pub queries: usize,
    pub keys: usize,
    pub width: usize,
}

impl Heads {
    /// The heads of a model, or why they cannot be run.
    pub fn new(queries: usize, keys: usize, width: usize) -> std::result::Result<Self, String> {
        if width == 0 || !width.is_multiple_of(LANES) || keys == 0 || !queries.is_multiple_of(keys) {
            return Err(format!(
                "its attention heads are {width} wide, not a multiple of {LANES}, or unevenly grouped"
            ));
        }
        Ok(Self { queries, keys, width })
    }

    pub fn query_len(self) -> usize {
        self.queries * self.width
    }

    pub fn key_len(self) -> usize {
        self.keys * self.width
    }

    /// Of a token's queries, keys and values together.
    pub fn row_len(self) -> usize {
        self.query_len() + 2 * self.key_len()
    }
}

/// With a bias it is a layer norm, and without one an RMS norm.
pub(super) struct Norm<V = Vec<f32>> {
    pub weight: V,
    pub bias: Option<V>,
}

/// `L` is a processor's form of a dense layer, and `V` of a vector.
pub(super) struct Layer<L, V = Vec<f32>> {
    pub attention_norm: Norm<V>,
    pub query_key_value: L,
    /// Qwen3 normalises each query head and each key head.
    pub head_norms: Option<[Norm<V>; 2]>,
    pub is_rotary: bool,
    pub attention_out: L,
    pub mlp_norm: Norm<V>,
    /// In a decoder, the gates come first.
    pub up: L,
    pub down: L,
}

pub(super) struct Transformer<L, V = Vec<f32>> {
    pub shape: Shape,
    pub layers: Vec<Layer<L, V>>,
    /// From a final state to logits. An encoder has none.
    pub head: Option<(Norm<V>, L)>,
}

impl Transformer<Dense> {
    /// In a processor's own forms.
    pub fn convert<L, V>(
        self,
        dense: impl Fn(Dense) -> Result<L>,
        vector: impl Fn(Vec<f32>) -> Result<V>,
    ) -> Result<Transformer<L, V>> {
        let norm = |Norm { weight, bias }: Norm| -> Result<Norm<V>> {
            Ok(Norm { weight: vector(weight)?, bias: bias.map(&vector).transpose()? })
        };
        let layer = |layer: Layer<Dense>| {
            let head_norms = layer.head_norms.map(|[query, key]| Result::Ok([norm(query)?, norm(key)?]));
            Ok(Layer {
                attention_norm: norm(layer.attention_norm)?,
                query_key_value: dense(layer.query_key_value)?,
                head_norms: head_norms.transpose()?,
                is_rotary: layer.is_rotary,
                attention_out: dense(layer.attention_out)?,
                mlp_norm: norm(layer.mlp_norm)?,
                up: dense(layer.up)?,
                down: dense(layer.down)?,
            })
        };
        let layers = self.layers.into_iter().map(layer).collect::<Result<_>>()?;
        let head = self.head.map(|head| Result::Ok((norm(head.0)?, dense(head.1)?))).transpose()?;
        Ok(Transformer { shape: self.shape, layers, head })
    }
}
