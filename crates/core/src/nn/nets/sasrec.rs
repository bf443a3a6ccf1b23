//! SASRec (Kang and McAuley, 2018): self-attention over a history's items.

use candle_core::{Result, Tensor};

use super::super::ops::{attend, gather, linear, normalize, relu};
use super::Pass;

pub(super) fn encode(pass: &mut Pass, items: &Tensor) -> Result<Tensor> {
    let ([positions], batch) = (pass.take(), pass.batch);
    let mut x = pass.thin((items + gather(positions, batch.places.iter().map(|&place| place as usize))?)?)?;
    for block in 1..=pass.settings.blocks {
        let [spread, merge, up, down] = pass.take();
        let mut attended = attend(&linear(&normalize(&x)?, spread)?, &batch.places, pass.settings.heads)?;
        // Past the last attention, nothing reads the tokens whose states are not wanted.
        if block == pass.settings.blocks {
            let wanted = |rows: &Tensor| rows.narrow(0, batch.ends[0], batch.ends.len());
            (attended, x) = (wanted(&attended)?, wanted(&x)?);
        }
        x = (pass.thin(linear(&attended, merge)?)? + x)?;
        x = (pass.thin(linear(&relu(&linear(&normalize(&x)?, up)?)?, down)?)? + x)?;
    }
    normalize(&x)
}
