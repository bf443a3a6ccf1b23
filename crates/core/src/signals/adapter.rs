//! The text embedding, adapted to a log: which kinds of text are taken, and which follow which. It
//! needs no event of the item that it scores.

use reflectrec_data::ItemId;
use reflectrec_llm::{add_scaled, dot, normalize};

use super::{Log, Vectors, recent};
use crate::matrix::{centre, eigen, multiply, rows};

const MAX_PAIRS: usize = 40_000;
const CONTEXT: usize = 8;
/// A direction is kept as far as it stands above this multiple of what chance would give.
const NOISE: f32 = 1.3;

#[derive(Clone, Default)]
pub(crate) struct Adapter {
    /// A square matrix, from a history's reduced vector to what it makes likelier than usual; then a
    /// row with the usual history, and one with the usual next item.
    pub values: Vec<f32>,
}

fn context(vectors: &Vectors, history: &[ItemId]) -> Vec<f32> {
    let mut sum = vec![0.0; vectors.reduced_width()];
    recent(history)
        .take(CONTEXT)
        .for_each(|(item, weight)| add_scaled(&mut sum, weight, vectors.reduced(item)));
    normalize(&mut sum);
    sum
}

impl Adapter {
    pub fn fit(log: &Log, vectors: &Vectors) -> Self {
        let width = vectors.reduced_width();
        let steps =
            log.sessions.iter().flat_map(|items| (1..items.len()).map(|end| (&items[..end], items[end])));
        let (mut before, mut after) = (Vec::new(), Vec::new());
        for (history, next) in steps.step_by(1 + log.events().len() / MAX_PAIRS) {
            before.extend(context(vectors, history));
            after.extend(vectors.reduced(next));
        }
        if before.is_empty() {
            return Self::default();
        }
        let (pairs, means) =
            ((before.len() / width) as f32, [centre(&mut before, width), centre(&mut after, width)]);
        let mut cross = multiply(rows(&before, width).transposed(), rows(&after, width));
        // Plain likeness is a signal of its own.
        let likeness = cross.iter().step_by(width + 1).sum::<f32>() / width as f32;
        cross.iter_mut().step_by(width + 1).for_each(|value| *value -= likeness);

        let chance = NOISE * (dot(&before, &before) * dot(&after, &after) / pairs / width as f32).sqrt();
        let mut shrink = vec![0.0; width * width];
        for (square, axis) in eigen(&multiply(rows(&cross, width).transposed(), rows(&cross, width)), width) {
            let kept = (1.0 - chance / square.max(1e-12).sqrt()).max(0.0) * width as f32 / pairs;
            shrink.chunks_mut(width).zip(&axis).for_each(|(row, part)| add_scaled(row, kept * part, &axis));
        }
        Self { values: [multiply(rows(&cross, width), rows(&shrink, width)), means.concat()].concat() }
    }

    pub fn fits(&self, vectors: &Vectors) -> bool {
        [0, vectors.reduced_width() * (vectors.reduced_width() + 2)].contains(&self.values.len())
    }

    /// The reduced vector of the usual next item.
    pub fn usual(&self, vectors: &Vectors) -> &[f32] {
        &self.values[self.values.len().saturating_sub(vectors.reduced_width())..]
    }

    /// What the history makes likelier than usual, as a reduced vector.
    pub fn expected(&self, vectors: &Vectors, history: &[ItemId]) -> Vec<f32> {
        let width = vectors.reduced_width();
        let mut expected = vec![0.0; width];
        if let Some((map, means)) =
            self.values.split_at_checked(width * width).filter(|_| !history.is_empty())
        {
            for ((row, value), usual) in map.chunks(width.max(1)).zip(context(vectors, history)).zip(means) {
                add_scaled(&mut expected, value - usual, row);
            }
        }
        expected
    }
}
