//! Which signals a method learns from a log.

use reflectrec_data::ItemId;

use super::Training;
use super::folds::{FITTED, Folds};
use crate::nn::{SequenceModel, Trainer};
use crate::signals::{Adapter, Behaviour, Content, Factors, Log, ease};
use crate::{Method, seeds};

impl Training<'_> {
    /// All but the network.
    pub(super) fn count(&self, log: Log, content: &Content) -> Behaviour {
        let mut behaviour = Behaviour::count_links(log, content);
        if !self.method.uses_no_llm() || self.method == Method::Ease {
            behaviour.learned.ease = ease(&behaviour, &self.settings.ease);
        }
        if let Method::Bpr | Method::Fpmc = self.method {
            let (items, chained) = (content.catalog.len(), self.method == Method::Fpmc);
            behaviour.learned.factors =
                Some(Factors::fit(&behaviour.log, items, &self.settings.factors, chained, self.seed));
        }
        behaviour.adapt(Adapter::fit(&behaviour.log, &content.vectors), content);
        behaviour
    }

    /// Gives each view its network. As a signal, one is worth its time only on a large log.
    /// Returns the held-out losses of the first, which is the one that the model keeps.
    pub(super) fn train_networks(&self, folds: &mut Folds, content: &Content) -> Vec<[f32; 2]> {
        let signal = self.method == Method::Auto && self.settings.ranker.sasrec && folds.is_large();
        let Some(architecture) = self.method.architecture().filter(|_| signal || self.method.uses_no_llm())
        else {
            return Vec::new();
        };
        let examples = folds.examples(FITTED);
        let networks = folds.views.iter().take(if self.measures { usize::MAX } else { 1 }).map(|view| {
            let unseen = examples.iter().filter(|example| std::ptr::eq(example.signals.behaviour, view));
            let mut held_out: Vec<(&[ItemId], ItemId)> =
                unseen.map(|example| (example.history, example.target)).collect();
            if held_out.is_empty() {
                held_out.extend(examples.iter().map(|example| (example.history, example.target)));
            }
            let mut rng = seeds::stream(self.seed, "sasrec");
            let model = SequenceModel::new(
                architecture,
                &self.settings.neural,
                content.vectors.reduced_width(),
                &mut rng,
            );
            Trainer::new(model, &view.log, &content.vectors, rng, self.progress)
                .converge(&view.log, &held_out)
        });
        let (networks, mut losses): (Vec<SequenceModel>, Vec<_>) = networks.unzip();
        folds.views.iter_mut().zip(networks).for_each(|(view, network)| view.learned.network = Some(network));
        losses.swap_remove(0)
    }

    /// Teaches a network these sessions of a log that has events which it has not seen.
    pub(super) fn catch_up(
        &self,
        network: SequenceModel,
        log: &Log,
        content: &Content,
        sessions: impl Iterator<Item = usize> + Clone,
    ) -> SequenceModel {
        let rng = seeds::stream(self.seed, "sasrec catches up");
        Trainer::new(network, log, &content.vectors, rng, self.progress).close(log, sessions)
    }
}
