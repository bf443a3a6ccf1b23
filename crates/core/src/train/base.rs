//! Fits the ranker to a softmax over the whole catalogue, so that it serves open queries and given
//! candidates alike.

use rand::RngExt;
use rand::seq::index::sample;
use rayon::prelude::*;
use reflectrec_data::ItemId;
use reflectrec_llm::{Unit, add_scaled};

use super::folds::{Example, FITTED, TUNE, in_folds};
use super::report::Estimate;
use super::{Run, trust};
use crate::cases::Case;
use crate::model::Pipeline;
use crate::ranker::logit::{self, Choice, softmax};
use crate::ranker::{Ranker, Residual};
use crate::seeds::{self, Rng};
use crate::signals::{Evidence, layout, recent};

/// Items drawn at random to stand for all that no signal proposed.
const SAMPLED: usize = 60;
/// A first fit to so many whole lists tells which rows of the others matter.
const PILOT: usize = 1500;
/// About how many rows of a list are then kept.
const KEPT_ROWS: f32 = 80.0;
/// A network has too little to learn from in fewer lists.
const MIN_NETWORK_LISTS: usize = 1500;

pub(super) struct Fitted {
    pub base: Ranker,
    /// With the LLM's knowledge, where there is any, and the share of its effect that it earned.
    pub informed: Option<(Ranker, f32)>,
}

pub(super) fn fit(run: &Run) -> Fitted {
    let (examples, layout) = (run.folds.examples(FITTED), layout(run.content));
    let (pipeline, progress) = (&run.pipeline, run.training.progress);
    let (ridge, width) = (pipeline.settings.ranker.ridge, layout.len());
    let own: Vec<bool> = layout.iter().map(|feature| !feature.from_llm).collect();

    progress.begin("Fitting the ranker", examples.len() as u64, Unit::Count("queries"));
    let pilot = examples.par_iter().step_by(1 + examples.len() / PILOT);
    let pilot: Vec<Choice> = pilot.map(|example| describe(example, pipeline).1).collect();
    let mut base = Ranker::new(layout, &pilot);
    base.weights = logit::refit(&Vec::from_iter(&pilot), base.weights, &own, ridge);
    drop(pilot);
    let mut choices: Vec<Choice> = Vec::new();
    for batch in examples.chunks(1024) {
        choices.par_extend(batch.par_iter().map(|example| {
            let (_, choice, mut rng) = describe(example, pipeline);
            thin(&choice, &base.weights, &mut rng)
        }));
        progress.reach(choices.len() as u64);
    }
    base.weights = logit::refit(&Vec::from_iter(&choices), base.weights, &own, ridge);

    if pipeline.settings.ranker.network && choices.len() >= MIN_NETWORK_LISTS {
        // Every other owner of the tuning fold checks the network, and the rest teach it.
        let checks = |example: &Example| in_folds(example.owner, &TUNE) && example.owner.is_multiple_of(2);
        let (checked, taught): (Vec<_>, Vec<_>) =
            examples.iter().zip(&choices).partition(|pair| checks(pair.0));
        let taught: Vec<&Choice> = taught.into_iter().map(|pair| pair.1).collect();
        let residual = Residual::fit(
            &taught,
            &base.weights,
            &own,
            &mut seeds::stream(pipeline.seed, "residual"),
            progress,
        );
        let gains =
            checked.par_iter().map(|(example, choice)| (example.owner, residual.gain(choice, &base.weights)));
        let gain = Estimate::of(gains.collect());
        base.residual = gain.is_some_and(|gain| gain.mean > gain.margin / 2.0).then_some(residual);
    }

    let added = own.iter().filter(|&&own| !own).count();
    let informed = (added > 0).then(|| {
        if let Some(residual) = &base.residual {
            choices
                .par_iter_mut()
                .for_each(|choice| add_scaled(&mut choice.offsets, 1.0, &residual.scores(&choice.features)));
        }
        let choices = Vec::from_iter(&choices);
        let [without, with] =
            [&own, &vec![true; width]].map(|used| logit::refit(&choices, base.weights.clone(), used, ridge));
        let gain: f32 = choices.iter().map(|choice| choice.loss(&without) - choice.loss(&with)).sum();
        let (mut informed, trust) = (base.clone(), trust(gain, added));
        add_scaled(&mut informed.weights, trust, &with);
        add_scaled(&mut informed.weights, -trust, &without);
        (informed, trust)
    });
    Fitted { base, informed }
}

/// Examples as the pipeline's ranker scores them.
pub(super) fn score<'a>(pipeline: &Pipeline, examples: &[Example<'a>]) -> Vec<Case<'a>> {
    let ranker = pipeline.ranker.as_ref().expect("the ranker is fitted first");
    let scored =
        |(case, choice, _): (Case<'a>, Choice, Rng)| Case { scores: ranker.score_choice(&choice), ..case };
    examples.par_iter().map(|example| scored(describe(example, pipeline))).collect()
}

fn describe<'a>(example: &Example<'a>, pipeline: &Pipeline) -> (Case<'a>, Choice, Rng) {
    let &Example { signals, owner, history, target, presence, .. } = example;
    let evidence = Evidence::new(signals, history, presence);
    let mut items = vec![target];
    let proposed = evidence.propose(&|item| pipeline.repeats || !evidence.has_taken(item), 0);
    items.extend(proposed.into_iter().filter(|&item| item != target));
    let rivals = items.len() - 1;
    // A caller's candidates can hold the history's own items, so their weight is learned either way.
    for (item, _) in recent(history) {
        if !items.contains(&item) {
            items.push(item);
        }
    }

    let (listed, size) = (items.len(), signals.content.catalog.len());
    let mut rng = seeds::for_items(pipeline.seed ^ u64::from(owner) << 32, history);
    let drawn = sample(&mut rng, size, size.min(listed + SAMPLED)).into_iter().map(|n| ItemId(n as u32));
    let drawn: Vec<ItemId> = drawn.filter(|item| !items.contains(item)).take(SAMPLED).collect();
    let mut offsets = vec![0.0; listed];
    offsets.extend(drawn.iter().map(|_| ((size - listed) as f32 / drawn.len() as f32).ln()));
    items.extend(drawn);

    let features = evidence.rows(&items);
    (example.case(items, rivals), Choice { features, offsets }, rng)
}

/// Keeps the chosen row and the likely ones, and a sample of the rest, weighted to stand for all.
fn thin(choice: &Choice, weights: &[f32], rng: &mut Rng) -> Choice {
    let claims: Vec<f32> =
        softmax(&choice.scores(weights)).into_iter().map(|chance| chance.powf(0.7)).collect();
    let rate = KEPT_ROWS / claims[1..].iter().sum::<f32>().max(1e-20);
    let mut kept = Choice { features: Vec::new(), offsets: Vec::new() };
    for (n, (row, offset)) in choice.rows().zip(&choice.offsets).enumerate() {
        let chance = if n == 0 { 1.0 } else { (rate * claims[n]).clamp(0.03, 1.0) };
        if rng.random::<f32>() < chance {
            kept.features.extend(row);
            kept.offsets.push(offset - chance.ln());
        }
    }
    kept.features.shrink_to_fit();
    kept
}
