//! Atten-Mixer (Zhang et al., 2023): attention from several spans of the last items, mixed by an Lp norm.

use candle_core::{Result, Tensor};

use super::super::ops::{compete, constant, gather, linear, normalize, spread};
use super::Pass;

pub(super) const LEVELS: usize = 3;

pub(super) fn encode(pass: &mut Pass, items: Tensor) -> Result<Tensor> {
    let (batch, width, heads) = (pass.batch, pass.settings.width, pass.settings.heads);
    let (x, pairs, size) = (pass.thin(items)?, batch.pairs(), width / heads);
    let ([of_key, of_last, of_sum], of_levels) = (pass.take(), pass.take::<LEVELS>());
    // Multiplying by it sums each head's units, and by its transpose repeats a head's value for each.
    let members =
        constant((0..width * heads).map(|n| f32::from(n / heads / size == n % heads)).collect(), heads)?;
    let keys = gather(&linear(&x, of_key)?, pairs.iter().map(|pair| pair.0))?;

    let mut powers = constant(vec![1e-12; pairs.len() * heads], heads)?;
    for (level, of_level) in of_levels.iter().enumerate() {
        let span = pairs.iter().filter(|&&(token, prefix)| batch.ends[prefix] - token <= level);
        let query = linear(
            &spread(&x, span.map(|&pair| (pair, (size as f32).sqrt().recip())).collect(), batch.ends.len())?,
            of_level,
        )?;
        let scores = linear(&(gather(&query, pairs.iter().map(|pair| pair.1))? * &keys)?, &members)?;
        powers = (compete(&scores, &pairs)?.sqr()?.sqr()? + powers)?;
    }
    let attention = linear(&powers.sqrt()?.sqrt()?, &members.t()?)?;
    let weighted = (gather(&x, pairs.iter().map(|pair| pair.0))? * attention)?;
    let sum = spread(
        &weighted,
        pairs.iter().enumerate().map(|(n, pair)| ((n, pair.1), 1.0)).collect(),
        batch.ends.len(),
    )?;
    normalize(&(linear(&gather(&x, batch.ends.iter().copied())?, of_last)? + linear(&sum, of_sum)?)?)
}
