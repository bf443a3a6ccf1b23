//! Which of a model's parts are arrays, and under what names they are stored.

use super::folder::{Outcome, ensure};
use super::tensors::{Reader, Writer};
use super::{Model, Pipeline};
use crate::Method;
use crate::nn::{Architecture, SequenceModel};
use crate::signals::{Adapter, Factors, Learned, Links, Log, Vectors};

const WEIGHTS: &str = "sessions.weights";
const GRAPH: &str = "neural.graph";
const FACTORS: &str = "factors";
const NETWORK: [&str; 4] = ["neural.weights", "neural.text", "neural.items", "neural.prior"];

impl Model {
    pub(super) fn arrays(&self) -> Outcome<Vec<u8>> {
        let recalled: Vec<f32> =
            self.pipeline.memory.texts().flat_map(|text| &text.vector).copied().collect();
        let (vectors, learned, mut arrays) =
            (&self.content.vectors, &self.behaviour.learned, Writer::default());
        for (name, values) in
            [("text.vectors", &vectors.values), ("text.frame", &vectors.frame), ("memory.vectors", &recalled)]
        {
            arrays.floats(name, vec![values.len() / vectors.width.max(1), vectors.width], values);
        }
        arrays.links("text.neighbours", &vectors.neighbours);
        arrays.flat("text.adapter", &learned.adapter.values);
        if let Some(affinity) = &self.content.knowledge.affinity {
            arrays.flat("affinity", &affinity.values);
        }
        arrays.lists("sessions", &self.behaviour.log.sessions);
        arrays.times("sessions", &self.behaviour.log.times);
        if !self.behaviour.log.weights.is_empty() {
            arrays.flat(WEIGHTS, &self.behaviour.log.weights);
        }
        arrays.links("followers", &learned.followers);
        arrays.links("companions", &learned.companions);
        arrays.links("ease", &learned.ease);
        if let Some(SequenceModel { weights, text, items, prior, graph, .. }) = &learned.network {
            if !graph.is_empty() {
                arrays.links(GRAPH, graph);
            }
            NETWORK
                .into_iter()
                .zip([weights, text, items, prior])
                .for_each(|(name, values)| arrays.flat(name, values));
        }
        if let Some(factors) = &learned.factors {
            arrays.flat(FACTORS, &factors.values);
        }
        if let Some(policy) = &self.pipeline.hints.policy {
            arrays.flat("policy", &policy.parameters);
        }
        arrays.finish()
    }
}

impl Reader {
    pub fn vectors(&self) -> Outcome<Vectors> {
        let (values, frame) = (self.values("text.vectors")?, self.values("text.frame")?);
        let vectors = Vectors::from_parts(values, frame, self.links("text.neighbours")?);
        Ok(vectors.ok_or("it is damaged: the text vectors do not fit the rest")?)
    }

    pub fn log(&self) -> Outcome<Log> {
        let weights = if self.has(WEIGHTS) { self.values(WEIGHTS)? } else { Vec::new() };
        let log = Log { sessions: self.lists("sessions")?, times: self.values("sessions.times")?, weights };
        let fits = |length| [0, log.events().len()].contains(&length);
        ensure(fits(log.times.len()) && fits(log.weights.len()), "the list of times or weights")?;
        Ok(log)
    }

    /// What was learned, but for the parts that [`Self::complete`] adds.
    pub fn counted(&self) -> Outcome<Learned> {
        Ok(Learned {
            followers: self.links("followers")?,
            companions: self.links("companions")?,
            ease: self.links("ease")?,
            adapter: Adapter { values: self.values("text.adapter")? },
            network: None,
            factors: None,
        })
    }

    pub fn complete(
        &self,
        mut learned: Learned,
        Pipeline { method, settings, .. }: &Pipeline,
        vectors: &Vectors,
    ) -> Outcome<Learned> {
        ensure(learned.adapter.fits(vectors), "the adapted text")?;
        if let Some(architecture) =
            method.architecture().filter(|_| method.uses_no_llm() || self.has(NETWORK[0]))
        {
            let [weights, text, items, prior] = NETWORK.map(|name| self.values(name));
            let graph =
                if architecture == Architecture::Gcegnn { self.links(GRAPH)? } else { Links::default() };
            let parts = [weights?, text?, items?, prior?];
            learned.network =
                SequenceModel::from_parts(architecture, &settings.neural, parts, graph, vectors);
            ensure(learned.network.is_some(), architecture.name())?;
        }
        if let Method::Bpr | Method::Fpmc = method {
            let (chained, items) = (*method == Method::Fpmc, vectors.neighbours.len());
            learned.factors = Factors::from_parts(&settings.factors, chained, self.values(FACTORS)?, items);
            ensure(learned.factors.is_some(), "the table of factors")?;
        }
        Ok(learned)
    }
}
