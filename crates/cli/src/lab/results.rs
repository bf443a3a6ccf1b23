//! What was measured, and the formats that it is written in.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use reflectrec_core::Curve;
use reflectrec_core::evaluation::{Comparison, Figures, Tuned};
use reflectrec_llm::Usage;
use serde::Serialize;

use super::examples::{Example, examples};
use super::runner::Run;
use super::{Bench, Grid, grids, page};

/// How [`Results`] can be written.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Html,
    Json,
    Csv,
    Markdown,
}

/// Tables of measured methods. They print as text.
#[derive(Serialize)]
pub struct Results {
    pub title: String,
    pub notes: Vec<String>,
    pub sections: Vec<Section>,
}

/// One table, of methods that answered the same queries.
#[derive(Default, Serialize)]
pub struct Section {
    pub title: String,
    pub notes: Vec<String>,
    pub rows: Vec<Row>,
    /// The setting that the rows with an `x` vary.
    pub sweep: Option<String>,
    /// A table that is not of methods.
    pub facts: Option<Grid>,
    pub examples: Vec<Example>,
    /// The figures that a paper's table has. With none, all are shown.
    #[serde(skip)]
    pub metrics: Vec<String>,
}

/// One method's figures and costs.
#[derive(Serialize)]
pub struct Row {
    pub method: String,
    pub x: Option<i64>,
    #[serde(flatten)]
    pub figures: Figures,
    pub published: BTreeMap<String, f64>,
    pub against_first: Option<Comparison>,
    pub seeds: usize,
    /// For one seed.
    pub training_seconds: f64,
    pub query_milliseconds: f64,
    /// Of all seeds together.
    pub usage: Usage,
    pub dollars: Option<f64>,
    /// The share of a listwise judge's replies that had to be mended.
    pub repair_rate: Option<f64>,
    pub tuned: Option<Tuned>,
    /// From here on, of the first seed.
    pub learned: String,
    pub curves: Vec<Curve>,
    /// Each hint, and how many queries got it.
    pub hints: Vec<(String, usize)>,
    #[serde(skip)]
    pub(super) first: Run,
}

impl Format {
    /// Fails before any training if the file could not be written after it.
    pub(crate) fn of(path: &Path) -> Result<Self> {
        let folder = std::path::absolute(path)?.with_file_name("");
        ensure!(folder.is_dir(), "there is no folder {} for the report", folder.display());
        Ok(match path.extension().map(|extension| extension.to_string_lossy().to_lowercase()).as_deref() {
            Some("html" | "htm") => Self::Html,
            Some("json") => Self::Json,
            Some("csv") => Self::Csv,
            Some("md") => Self::Markdown,
            _ => bail!("a report's name must end in .html, .json, .csv or .md"),
        })
    }
}

impl Row {
    /// There is a run for each seed.
    pub(super) fn new(method: &str, bench: &Bench, mut runs: Vec<Run>) -> Self {
        let mean = |of: fn(&Run) -> f64| runs.iter().map(of).sum::<f64>() / runs.len() as f64;
        let usage = runs.iter().fold(Usage::default(), |sum, run| sum + run.usage);
        let replies = mean(|run| run.repairs.map_or(0, |repairs| repairs.replies) as f64);
        let uses =
            |hint: &String| runs[0].chosen.iter().flatten().filter(|chosen| chosen.contains(hint)).count();
        Self {
            method: method.to_owned(),
            x: None,
            figures: bench.scorer().figures(&Vec::from_iter(runs.iter().map(|run| &run.rankings[..]))),
            published: BTreeMap::new(),
            against_first: None,
            seeds: runs.len(),
            training_seconds: mean(|run| run.training_seconds),
            query_milliseconds: 1000.0 * mean(|run| run.query_seconds) / bench.queries.len() as f64,
            usage,
            dollars: (!runs[0].unpriced).then_some(usage.nanodollars as f64 / 1e9),
            repair_rate: (replies > 0.0)
                .then(|| mean(|run| run.repairs.map_or(0, |repairs| repairs.repaired) as f64) / replies),
            tuned: None,
            learned: runs[0].learned.clone(),
            curves: runs[0].curves.clone(),
            hints: runs[0].hints.iter().map(|hint| (hint.clone(), uses(hint))).collect(),
            first: runs.swap_remove(0),
        }
    }
}

impl Section {
    /// The other rows are tested against the first.
    pub(crate) fn comparison(bench: &Bench, mut rows: Vec<Row>) -> Self {
        let scorer = bench.scorer();
        if let Some((first, others)) = rows.split_first_mut() {
            others
                .iter_mut()
                .for_each(|row| row.against_first = scorer.compare(&row.figures, &first.figures));
        }
        let seeds = rows.first().map_or(0, |row| row.seeds);
        let notes =
            vec![format!("{}.", bench.about), format!("Seeds: {seeds}. Intervals are of 95%, over users.")];
        Self { notes, examples: examples(bench, &rows[..rows.len().min(3)]), rows, ..Self::default() }
    }
}

impl Results {
    /// The ending decides the format: `.html`, `.json`, `.csv` or `.md`.
    pub fn save(&self, path: &Path) -> Result<()> {
        std::fs::write(path, self.render(Format::of(path)?)?)
            .with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn render(&self, format: Format) -> Result<String> {
        let mut text = Vec::new();
        self.write(format, &mut text)?;
        Ok(String::from_utf8(text)?)
    }

    pub(crate) fn write(&self, format: Format, out: &mut impl Write) -> Result<()> {
        match format {
            Format::Json => writeln!(out, "{}", serde_json::to_string_pretty(self)?)?,
            Format::Html => out.write_all(page::render(self)?.as_bytes())?,
            Format::Csv => grids::write_csv(&self.sections, out)?,
            Format::Text | Format::Markdown => {
                self.notes.iter().try_for_each(|note| writeln!(out, "{}", grids::plain(note, format)))?;
                self.sections.iter().try_for_each(|section| section.write(format, out))?;
            }
        }
        Ok(())
    }
}

impl std::fmt::Display for Results {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.render(Format::Text).map_err(|_| std::fmt::Error)?)
    }
}
