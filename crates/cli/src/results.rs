//! The table of `evaluate`, in each of its formats. No cell holds text from the user's files.

use std::io::Write;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use reflectrec_core::evaluation::{Comparison, Figures};
use reflectrec_llm::Usage;
use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Text,
    Json,
    Csv,
    Markdown,
}

#[derive(Serialize)]
pub struct Results {
    pub protocol: String,
    pub seeds: u64,
    pub rows: Vec<Row>,
}

#[derive(Serialize)]
pub struct Row {
    pub method: &'static str,
    #[serde(flatten)]
    pub figures: Figures,
    pub against_first: Option<Comparison>,
    pub training_seconds: f64,
    pub query_milliseconds: f64,
    /// Of all seeds together.
    pub usage: Usage,
}

impl Format {
    /// Fails before any training if the file could not be written after it.
    pub fn of(path: &Path) -> Result<Self> {
        let folder = std::path::absolute(path)?.with_file_name("");
        ensure!(folder.is_dir(), "there is no folder {} for the report", folder.display());
        Ok(match path.extension().and_then(|extension| extension.to_str()) {
            Some("json") => Self::Json,
            Some("csv") => Self::Csv,
            Some("md") => Self::Markdown,
            _ => bail!("a report's name must end in .json, .csv or .md"),
        })
    }
}

impl Row {
    /// Names and values, in three groups that each fit a screen.
    fn cells(&self, format: Format) -> [Vec<(String, String)>; 3] {
        let cell = |name: &str, value: Option<f64>, digits: usize| {
            (
                name.to_owned(),
                value
                    .filter(|value| !value.is_nan())
                    .map(|value| format!("{value:.digits$}"))
                    .unwrap_or_default(),
            )
        };
        let figure = |name: &str, value: Option<f32>| cell(name, value.map(f64::from), 4);
        let estimate = |name: &str, estimate: Option<reflectrec_core::Estimate>| {
            let [mean, margin] = [
                figure(name, estimate.map(|it| it.mean)),
                figure(&format!("{name} margin"), estimate.map(|it| it.margin)),
            ];
            match format {
                Format::Csv => vec![mean, margin],
                _ if margin.1.is_empty() => vec![mean],
                _ => vec![(mean.0, format!("{} ±{}", mean.1, margin.1))],
            }
        };
        let (figures, versus) = (&self.figures, self.against_first);
        let slices = figures.slices.iter().map(|&(name, value)| figure(name, value));
        let costs = [
            cell("coverage", Some(figures.coverage.into()), 3),
            cell("popularity", Some(figures.popularity.into()), 3),
            cell("training s", Some(self.training_seconds), 1),
            cell("query ms", Some(self.query_milliseconds), 2),
            cell("LLM calls", Some(self.usage.calls as f64), 0),
            cell("LLM tokens", Some(self.usage.tokens as f64), 0),
        ];
        [
            figures.accuracy.iter().flat_map(|(name, value)| estimate(name, Some(*value))).collect(),
            estimate("NDCG less the first's", versus.map(|it| it.gain))
                .into_iter()
                .chain([cell("p", versus.map(|it| it.p), 4)])
                .chain(slices)
                .collect(),
            costs.into(),
        ]
    }
}

impl Results {
    pub fn write(&self, format: Format, out: &mut impl Write) -> Result<()> {
        let groups: &[std::ops::Range<usize>] = match format {
            Format::Json => return Ok(writeln!(out, "{}", serde_json::to_string_pretty(self)?)?),
            Format::Csv => std::slice::from_ref(&(0..3)),
            Format::Text | Format::Markdown => {
                writeln!(
                    out,
                    "{}.\nSeeds: {}. Intervals are of 95%, over users.",
                    self.protocol, self.seeds
                )?;
                &[0..1, 1..2, 2..3]
            }
        };
        for group in groups {
            let cells = |row: &Row| {
                [
                    vec![("method".to_owned(), row.method.to_owned())],
                    row.cells(format)[group.clone()].concat(),
                ]
                .concat()
            };
            let mut lines: Vec<Vec<String>> =
                self.rows.iter().map(|row| cells(row).into_iter().map(|cell| cell.1).collect()).collect();
            lines.insert(0, cells(&self.rows[0]).into_iter().map(|cell| cell.0).collect());
            if format == Format::Markdown {
                lines.insert(1, vec!["---".to_owned(); lines[0].len()]);
            }
            let width = |column: usize| {
                lines.iter().map(|line| line[column].chars().count()).max().unwrap_or_default()
            };
            let padded = |line: &[String]| {
                Vec::from_iter(line.iter().enumerate().map(|(n, cell)| format!("{cell:0$}", width(n))))
            };
            write!(out, "{}", if format == Format::Csv { "" } else { "\n" })?;
            for line in &lines {
                match format {
                    Format::Csv => writeln!(out, "{}", line.join(","))?,
                    Format::Markdown => writeln!(out, "| {} |", line.join(" | "))?,
                    _ => writeln!(out, "{}", padded(line).join("  ").trim_end())?,
                }
            }
        }
        Ok(())
    }
}
