//! SASRec (Kang and McAuley, 2018): self-attention over a history's items.

use candle_core::{Result, Tensor};

use super::super::ops::{attend, gather, linear, normalize, relu};
use super::Pass;

pub(super) fn encode(pass: &mut Pass, items: &Tensor) -> Result<Tensor> {
    let ([positions], batch) = (pass.take(), pass.batch);
    let mut x = pass.thin((items + gather(positions, batch.places.iter().map(|&place| place as usize))?)?)?;
    for _ in 0..pass.settings.blocks {
        let [spread, merge, up, down] = pass.take();
        let attended = attend(&linear(&normalize(&x)?, spread)?, &batch.places, pass.settings.heads)?;
        x = (pass.thin(linear(&attended, merge)?)? + x)?;
        x = (pass.thin(linear(&relu(&linear(&normalize(&x)?, up)?)?, down)?)? + x)?;
    }
    normalize(&x.narrow(0, batch.ends[0], batch.ends.len())?)
}
