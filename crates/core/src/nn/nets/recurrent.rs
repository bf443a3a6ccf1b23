//! GRU4Rec (Hidasi et al., 2016) and NARM (Li et al., 2017).

use candle_core::{Result, Tensor};

use super::super::ops::{constant, gather, gru, linear};
use super::Pass;

pub(super) fn gru4rec(pass: &mut Pass, items: Tensor) -> Result<Tensor> {
    let states = recur(pass, items)?;
    let [output] = pass.take();
    linear(&gather(&states, pass.batch.ends.iter().copied())?, output)
}

pub(super) fn narm(pass: &mut Pass, items: Tensor) -> Result<Tensor> {
    let (states, batch) = (recur(pass, items)?, pass.batch);
    pass.read_out(&states, &batch.ends, batch.pairs())
}

/// Each token's state. A step takes the tokens at one place of all the sequences that reach it.
fn recur(pass: &mut Pass, items: Tensor) -> Result<Tensor> {
    let ([of_input, of_state], places, width) = (pass.take(), &pass.batch.places, pass.settings.width);
    let mut order: Vec<usize> = (0..places.len()).collect();
    order.sort_by_key(|&token| places[token]);
    let (items, mut steps, mut rows, mut done) =
        (pass.thin(items)?, Vec::<Tensor>::new(), vec![0; places.len()], 0);
    for tokens in order.chunk_by(|&a, &b| places[a] == places[b]) {
        let state = match steps.last() {
            Some(before) => {
                let start = done - before.dim(0)?;
                gather(before, tokens.iter().map(|token| rows[token - 1] - start))?
            }
            None => constant(vec![0.0; tokens.len() * width], width)?,
        };
        let input = linear(&gather(&items, tokens.iter().copied())?, of_input)?;
        steps.push(gru(&input, &linear(&state, of_state)?, &state)?);
        tokens.iter().zip(done..).for_each(|(&token, row)| rows[token] = row);
        done += tokens.len();
    }
    gather(&Tensor::cat(&steps, 0)?, rows)
}
