//! Fits the base ranker to a softmax over the whole catalogue, so that it serves open queries and
//! given candidates alike.

use rand::seq::index::sample;
use rayon::prelude::*;
use reflectrec_data::ItemId;

use super::folds::Example;
use crate::cases::Case;
use crate::ranker::Ranker;
use crate::ranker::logit::Choice;
use crate::seeds;
use crate::signals::{Content, Evidence, recent};

/// Items drawn at random to stand for all that no signal proposed.
const SAMPLED: usize = 60;

/// The ranker, and the examples as it scores them.
pub(super) fn fit<'a>(
    content: &Content,
    examples: &[Example<'a>],
    repeats: bool,
    ridge: f32,
    seed: u64,
) -> (Ranker, Vec<Case<'a>>) {
    let (mut cases, choices): (Vec<Case>, Vec<Choice>) =
        examples.par_iter().map(|example| describe(example, repeats, seed)).unzip();
    let ranker = Ranker::fit(content, &Vec::from_iter(&choices), ridge);
    for (case, choice) in cases.iter_mut().zip(choices) {
        case.scores = choice.scores(ranker.weights());
    }
    (ranker, cases)
}

/// Examples as a ranker scores them that was not fitted to them.
pub(super) fn score<'a>(
    ranker: &Ranker,
    examples: &[Example<'a>],
    repeats: bool,
    seed: u64,
) -> Vec<Case<'a>> {
    let scored =
        |(case, choice): (Case<'a>, Choice)| Case { scores: choice.scores(ranker.weights()), ..case };
    examples.par_iter().map(|example| scored(describe(example, repeats, seed))).collect()
}

fn describe<'a>(example: &Example<'a>, repeats: bool, seed: u64) -> (Case<'a>, Choice) {
    let &Example { signals, owner, history, target, .. } = example;
    let evidence = Evidence::new(signals, history);
    let mut items = vec![target];
    items.extend(
        evidence
            .propose(&|item| repeats || !evidence.has_taken(item), 0)
            .into_iter()
            .filter(|&item| item != target),
    );
    let rivals = items.len() - 1;
    // A caller's candidates can hold the history's own items, so their weight is learned either way.
    for (item, _) in recent(history) {
        if !items.contains(&item) {
            items.push(item);
        }
    }

    let (listed, size) = (items.len(), signals.content.catalog.len());
    let mut rng = seeds::for_items(seed ^ u64::from(owner) << 32, history);
    let drawn = sample(&mut rng, size, size.min(listed + SAMPLED)).into_iter().map(|n| ItemId(n as u32));
    let drawn: Vec<ItemId> = drawn.filter(|item| !items.contains(item)).take(SAMPLED).collect();
    let mut offsets = vec![0.0; listed];
    offsets.extend(drawn.iter().map(|_| ((size - listed) as f32 / drawn.len() as f32).ln()));
    items.extend(drawn);

    let mut features = Vec::new();
    items.iter().for_each(|&item| evidence.features(item, &mut features));
    features.shrink_to_fit();
    (example.case(items, rivals), Choice { features, offsets })
}
