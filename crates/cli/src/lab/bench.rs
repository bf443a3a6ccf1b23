//! A log split into what trains and what is asked.

use std::io::{BufWriter, Write};
use std::path::Path;
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow};
use reflectrec_core::evaluation::{Protocol, Scorer, Test};
use reflectrec_core::{Query, deserialize_id};
use reflectrec_data::Dataset;
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use super::runner::Run;
use super::{Results, Row, Section};
use crate::recommend::read_lines;
use rayon::prelude::*;
use std::time::Instant;

/// Training events and test queries, on which any number of methods can be measured.
pub struct Bench {
    pub(crate) training: Dataset,
    pub(crate) tests: Vec<Test>,
    pub(crate) queries: Vec<Query>,
    /// The protocol in words.
    pub(crate) about: String,
    pub(crate) validation: Option<Box<Bench>>,
    ks: Vec<usize>,
    digest: OnceLock<String>,
}

impl Bench {
    /// `ks` are the cut-offs of HR, NDCG and MRR. With `validated`, it also has queries to tune on.
    pub fn new(mut dataset: Dataset, protocol: Protocol, ks: &[usize], validated: bool) -> Result<Self> {
        let validation = validated.then(|| {
            let mut dataset = dataset.clone();
            let split = protocol
                .clone()
                .validation(&mut dataset)
                .context("there is no validation data to tune on")?;
            anyhow::Ok(Box::new(Self::of(dataset, split, ks)))
        });
        let (validation, split) = (validation.transpose()?, protocol.apply(&mut dataset)?);
        Ok(Self { validation, ..Self::of(dataset, split, ks) })
    }

    fn of(training: Dataset, (tests, about): (Vec<Test>, String), ks: &[usize]) -> Self {
        let queries =
            tests.iter().map(|test| Query { k: ks.iter().copied().max(), ..test.query.clone() }).collect();
        Self { training, tests, queries, about, validation: None, ks: ks.to_vec(), digest: OnceLock::new() }
    }

    /// Measures a method of your own. `fit` learns from the training events, and returns what answers a query
    /// with item ids, the best first.
    pub fn measure<R: Fn(&Query) -> Vec<String> + Sync>(
        &self,
        name: &str,
        fit: impl FnOnce(&Dataset) -> R,
    ) -> Result<Row> {
        let start = Instant::now();
        let (recommend, trained) = (fit(&self.training), start.elapsed());
        let answer = |query: &Query| {
            let mut ids = recommend(query);
            ids.truncate(query.k.unwrap_or_default());
            let stray = ids
                .iter()
                .find(|id| query.candidates.as_ref().is_some_and(|candidates| !candidates.contains(id)));
            stray.map_or(Ok(()), |id| {
                Err(anyhow!("{name} recommended `{id}`, which is not among the query's candidates"))
            })?;
            Ok(ids)
        };
        let rankings = self.queries.par_iter().map(answer).collect::<Result<_>>()?;
        let (training_seconds, query_seconds) =
            (trained.as_secs_f64(), (start.elapsed() - trained).as_secs_f64());
        Ok(Row::new(name, self, vec![Run { rankings, training_seconds, query_seconds, ..Run::default() }]))
    }

    /// A table of rows that were measured on this bench. The others are tested against the first.
    pub fn compare(&self, rows: Vec<Row>) -> Results {
        Results {
            title: "Evaluation".to_owned(),
            notes: Vec::new(),
            sections: vec![Section::comparison(self, rows)],
        }
    }

    pub(crate) fn scorer(&self) -> Scorer<'_> {
        Scorer::new(&self.tests, &self.training, &self.ks)
    }

    /// Of all that a method gets to see.
    pub(crate) fn digest(&self) -> &str {
        self.digest.get_or_init(|| {
            let (mut digest, Dataset { catalog, sessions, .. }) = (Sha256::new(), &self.training);
            let mut text = BufWriter::new(&mut digest);
            serde_json::to_writer(&mut text, catalog).expect("a digest takes any bytes");
            write!(text, "{sessions:?}{:?}", self.queries).expect("a digest takes any bytes");
            drop(text);
            format!("{:x}", digest.finalize())
        })
    }
}

pub fn read_tests(path: &Path) -> Result<Vec<Test>> {
    let test = |mut fields: Map<String, Value>| {
        let target = fields.remove("target").and_then(|id| deserialize_id(id).ok()?);
        let target = target.context("a test query needs a `target`, which is an item's id")?;
        Ok(Test { query: serde_json::from_value(fields.into())?, target })
    };
    Ok(read_lines(path, test)?.into_iter().map(|pair| pair.1).collect())
}
