//! Rotary position embeddings.

use std::f32::consts::TAU;

use serde::Deserialize;

/// `rope_scaling` or `rope_parameters` in config.json.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct RopeConfig {
    rope_theta: Option<f32>,
    rope_type: Option<String>,
    r#type: Option<String>,
    factor: f32,
    low_freq_factor: f32,
    high_freq_factor: f32,
    original_max_position_embeddings: f32,
}

pub(super) struct Rope {
    frequencies: Vec<f32>,
}

impl Rope {
    pub fn new(config: &RopeConfig, theta: Option<f32>, width: usize) -> Result<Self, String> {
        let theta = config.rope_theta.or(theta).unwrap_or(10_000.0);
        let plain = (0..width / 2).map(|n| theta.powf(-2.0 * n as f32 / width as f32));
        // Llama 3 slows the waves that are long against its first context window.
        let stretch = |frequency: f32| {
            let turns = config.original_max_position_embeddings * frequency / TAU;
            let kept = ((turns - config.low_freq_factor)
                / (config.high_freq_factor - config.low_freq_factor))
                .clamp(0.0, 1.0);
            frequency * (kept + (1.0 - kept) / config.factor)
        };
        let frequencies = match config.rope_type.as_deref().or(config.r#type.as_deref()) {
            None | Some("default") => plain.collect(),
            Some("llama3") => plain.map(stretch).collect(),
            Some(other) => return Err(format!("its {other} position scaling is not supported")),
        };
        Ok(Self { frequencies })
    }

    /// The sine and cosine of each pair of dimensions at a position.
    pub fn angles(&self, position: usize) -> Vec<(f32, f32)> {
        self.frequencies.iter().map(|frequency| (frequency * position as f32).sin_cos()).collect()
    }
}

pub(super) fn turn(head: &mut [f32], angles: &[(f32, f32)]) {
    let (low, high) = head.split_at_mut(angles.len());
    for ((low, high), (sin, cos)) in low.iter_mut().zip(high).zip(angles) {
        (*low, *high) = (*low * cos - *high * sin, *high * cos + *low * sin);
    }
}
