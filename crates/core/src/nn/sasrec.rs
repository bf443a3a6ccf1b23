//! SASRec (Kang and McAuley, 2018): self-attention over a history's items.

use candle_core::{Device, Result, Tensor};

use super::ops::{attend, dropout, linear, normalize, relu};
use crate::seeds::Rng;
use crate::settings::SasrecSettings;

/// The rows and columns of each matrix: the positions, then four for each block.
pub(super) fn shapes(settings: &SasrecSettings) -> Vec<(usize, usize)> {
    let width = settings.width;
    let block = [(width, 3 * width), (width, width), (width, width), (width, width)];
    [vec![(settings.length, width)], block.repeat(settings.blocks)].concat()
}

/// The state after each item of sequences that are laid end to end. Training passes `noise`.
pub(super) fn encode(
    settings: &SasrecSettings,
    matrices: &[Tensor],
    items: &Tensor,
    places: &[u32],
    mut noise: Option<&mut Rng>,
) -> Result<Tensor> {
    let mut thin = |x: Tensor| match &mut noise {
        Some(rng) => dropout(&x, settings.dropout, rng),
        None => Ok(x),
    };
    let positions = matrices[0].index_select(&Tensor::new(places, &Device::Cpu)?, 0)?;
    let mut x = thin((normalize(items)? + positions)?)?;
    for [spread, merge, up, down] in matrices[1..].as_chunks().0 {
        let attended = attend(&linear(&normalize(&x)?, spread)?, places, settings.heads)?;
        x = (thin(linear(&attended, merge)?)? + x)?;
        x = (thin(linear(&relu(&linear(&normalize(&x)?, up)?)?, down)?)? + x)?;
    }
    normalize(&x)
}
