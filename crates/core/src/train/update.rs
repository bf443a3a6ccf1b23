//! Folds new events and items into a model. Its weights stay, and its hints face the new events.

use rand::seq::SliceRandom;
use reflectrec_data::{Dataset, Merged};
use reflectrec_llm::Unit;
use serde::{Deserialize, Serialize};

use super::folds::Folds;
use super::{Report, Run, Training, auto};
use crate::signals::{Behaviour, Content, Log, Vectors, layout};
use crate::{Error, Method, Model, Result, seeds};

/// The network goes over at least so many old events beside the new ones, so that it forgets little.
const REPLAYED_EVENTS: usize = 20_000;

/// What an update took in.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Intake {
    pub events: usize,
    /// Events that the model already had.
    pub known_events: usize,
    pub items: usize,
}

/// `new` must have been read on top of the model's catalogue. The method, the settings and the seed
/// of `training` must be the model's own, as [`Model::training`] gives them.
pub fn update(model: Model, new: Dataset, training: &Training) -> Result<Model> {
    let &Training { method, ref settings, seed, progress, .. } = training;
    let (old_sessions, items) = (model.sessions(), new.catalog.len().saturating_sub(model.catalog().len()));
    let Model { content: old, behaviour, mut pipeline, llm, encoder, reading, logs, .. } = model;
    let Dataset { catalog, sessions, options, .. } = new;
    if !old.catalog.ids().all(|item| catalog.find(&old.catalog.item(item).id) == Some(item)) {
        return Err(Error::Settings(
            "the new events were not read on top of the model's catalogue".to_owned(),
        ));
    }
    let Merged { sessions, settled, added, known } = Merged::new(old_sessions, sessions, options.sessions)?;
    let intake = Intake { events: added, known_events: known, items };

    let vectors = match (old.vectors.width, training.encoder) {
        (0, _) => Vectors::none(&catalog),
        (_, Some(encoder)) => {
            Vectors::fit(&catalog, encoder, Some((&old.catalog, &old.vectors)), seed, progress)?
        }
        (_, None) => return Err(Error::Settings("this model needs its encoder for an update".to_owned())),
    };
    let (mut knowledge, log) = (old.knowledge, Log::of(&sessions));
    if let Some(llm) = training.llm.filter(|llm| !llm.is_remote()) {
        knowledge.rate_new_items(llm, &catalog, progress)?;
    }
    let content = Content::new(catalog, vectors, knowledge, &log, pipeline.trained_items);
    pipeline.ranker = pipeline.ranker.map(|ranker| ranker.aligned(layout(&content)));

    // The model has never seen the new events, so as it stands it is the view that describes them.
    progress.begin("Measuring on the new events", 0, Unit::Count(""));
    let view = Behaviour::new(behaviour.log, &content, behaviour.learned);
    let mut folds = Folds::of_new(&content, &sessions, &settled, view, settings.ranker.max_examples, seed);
    let report =
        Report { ranked_among: "the whole catalogue".to_owned(), intake: Some(intake), ..Report::default() };
    let mut run = Run { training, content: &content, folds: &folds, pipeline, report };
    if method == Method::Auto {
        auto::update(&mut run)?;
    }
    let Run { pipeline, mut report, .. } = run;
    training.account(&mut report)?;

    let mut network = folds.views.swap_remove(0).learned.network;
    drop(folds);
    if added > 0 {
        let (mut chosen, mut rest): (Vec<usize>, Vec<usize>) =
            (0..sessions.len()).partition(|&n| settled[n] < sessions[n].items.len());
        rest.shuffle(&mut seeds::stream(seed ^ log.events().len() as u64, "replay"));
        let mut wanted = REPLAYED_EVENTS.max(2 * added);
        chosen.extend(rest.into_iter().take_while(|&n| {
            wanted = wanted.saturating_sub(sessions[n].items.len());
            wanted > 0
        }));
        network = network.map(|network| training.catch_up(network, &log, &content, chosen.into_iter()));
    }
    Ok(Model {
        llm,
        encoder,
        reading,
        logs,
        ..training.finish(content, log, network, sessions, pipeline, report)
    })
}
