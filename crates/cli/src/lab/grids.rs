//! Sections as cells, and those as text, Markdown or CSV.

use std::io::Write;

use anyhow::Result;
use reflectrec_core::Estimate;
use serde::Serialize;

use super::{Format, Row, Section};

/// The first line is the header.
#[derive(Clone, Serialize)]
pub struct Grid(pub Vec<Vec<String>>);

/// A column's name, and one row's value in it.
type Cell = (String, String);

fn cell(name: &str, value: Option<impl Into<f64>>, digits: usize) -> Cell {
    let value = value.map(Into::into).filter(|value| !value.is_nan());
    (name.to_owned(), value.map(|value| format!("{value:.digits$}")).unwrap_or_default())
}

/// In one cell to be read, or in several to be computed with.
fn estimate(name: &str, ours: Option<Estimate>, published: Option<f64>, apart: bool) -> Vec<Cell> {
    let mean = cell(name, ours.map(|it| it.mean), 4);
    let margin = cell(&format!("{name} margin"), ours.map(|it| it.margin), 4);
    let published = cell(&format!("{name} published"), published, 4);
    if apart {
        return vec![mean, margin, published];
    }
    let dressed = |(_, text): Cell, before: &str, after: &str| {
        if text.is_empty() { text } else { format!("{before}{text}{after}") }
    };
    vec![(mean.0, mean.1 + &dressed(margin, " ±", "") + &dressed(published, " (", ")"))]
}

impl Row {
    fn accuracy(&self, only: &[String], apart: bool) -> Vec<Cell> {
        let wanted = self.figures.accuracy.iter().filter(|(name, _)| only.is_empty() || only.contains(name));
        wanted
            .flat_map(|(name, ours)| estimate(name, Some(*ours), self.published.get(name).copied(), apart))
            .collect()
    }

    /// In three groups that each fit a screen.
    fn cells(&self, apart: bool) -> [Vec<Cell>; 3] {
        let (figures, versus) = (&self.figures, self.against_first);
        let mut contrasts = estimate("NDCG less the first's", versus.map(|it| it.gain), None, apart);
        contrasts.push(cell("p", versus.map(|it| it.p), 4));
        contrasts.extend(figures.slices.iter().map(|&(name, value)| cell(name, value, 4)));
        let tuned =
            self.tuned.iter().flat_map(|tuned| &tuned.values).map(|(key, value)| format!("{key} = {value}"));
        let costs = vec![
            cell("coverage", Some(figures.coverage), 3),
            cell("popularity", Some(figures.popularity), 3),
            cell("training s", Some(self.training_seconds), 1),
            cell("query ms", Some(self.query_milliseconds), 2),
            cell("LLM calls", Some(self.usage.calls as f64), 0),
            cell("LLM tokens", Some(self.usage.tokens as f64), 0),
            cell("USD", self.dollars, 4),
            cell("repair rate", self.repair_rate, 2),
            ("tuned".to_owned(), Vec::from_iter(tuned).join("; ")),
        ];
        [self.accuracy(&[], apart), contrasts, costs]
    }
}

impl Grid {
    /// Without the columns that are empty in every row.
    fn of(rows: impl Iterator<Item = Vec<Cell>>) -> Self {
        let rows = Vec::from_iter(rows);
        let used = |n: &usize| rows.iter().any(|row| !row[*n].1.is_empty());
        let columns = Vec::from_iter((0..rows.first().map_or(0, Vec::len)).filter(used));
        let header = columns.iter().map(|&n| rows[0][n].0.clone()).collect();
        let lines = rows.iter().map(|row| columns.iter().map(|&n| row[n].1.clone()).collect());
        Self([header].into_iter().chain(lines).collect())
    }

    fn write(&self, format: Format, out: &mut impl Write) -> Result<()> {
        let lines = Vec::from_iter(
            self.0.iter().map(|line| Vec::from_iter(line.iter().map(|text| plain(text, format)))),
        );
        let width =
            |column: usize| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or_default();
        writeln!(out)?;
        for (n, line) in lines.iter().enumerate() {
            if format == Format::Markdown {
                let rule = if n == 0 { "|---".repeat(line.len()) + "|\n" } else { String::new() };
                write!(out, "| {} |\n{rule}", line.join(" | "))?;
            } else {
                let padded = line.iter().enumerate().map(|(n, text)| format!("{text:0$}", width(n)));
                writeln!(out, "{}", Vec::from_iter(padded).join("  ").trim_end())?;
            }
        }
        Ok(())
    }
}

impl Section {
    fn grid(&self, cells: impl Fn(&Row) -> Vec<Cell>) -> Grid {
        Grid::of(
            self.rows
                .iter()
                .map(|row| [vec![("method".to_owned(), row.method.clone())], cells(row)].concat()),
        )
    }

    pub(super) fn details(&self) -> Vec<Grid> {
        (0..3)
            .filter(|_| !self.rows.is_empty())
            .map(|group| self.grid(|row| row.cells(false)[group].clone()))
            .collect()
    }

    /// Where it is a paper's table: that table, with what a reader needs to judge it.
    pub(super) fn summary(&self) -> Option<Grid> {
        let cells = |row: &Row| {
            let rest = [
                cell("p", row.against_first.map(|it| it.p), 3),
                cell("repair rate", row.repair_rate, 2),
                ("learned".to_owned(), row.learned.clone()),
            ];
            [row.accuracy(&self.metrics, false), rest.into()].concat()
        };
        self.facts.clone().or_else(|| (!self.metrics.is_empty()).then(|| self.grid(cells)))
    }

    pub(crate) fn write(&self, format: Format, out: &mut impl Write) -> Result<()> {
        let text = |text: &str| plain(text, format);
        if !self.title.is_empty() {
            writeln!(
                out,
                "\n{}{}\n",
                if format == Format::Markdown { "## " } else { "" },
                text(&self.title)
            )?;
        }
        self.notes.iter().try_for_each(|note| writeln!(out, "{}", text(note)))?;
        let Some(summary) = self.summary() else {
            return self.details().iter().try_for_each(|grid| grid.write(format, out));
        };
        summary.write(format, out)?;
        for example in &self.examples {
            let (history, target) = (example.history.join("; "), &example.target);
            writeln!(
                out,
                "\n{}",
                text(&format!("{}. After {history}, the person chose {target}.", example.heading))
            )?;
            for answer in &example.answers {
                let place = answer.place.map_or("misses it".to_owned(), |place| format!("has it at {place}"));
                let hint = answer.hint.as_ref().map(|hint| format!(" Hint: {hint}")).unwrap_or_default();
                let line =
                    format!("{} {place}, and starts with {}.{hint}", answer.method, answer.picks.join("; "));
                writeln!(out, "- {}", text(&line))?;
            }
        }
        Ok(())
    }
}

/// Text that neither a terminal nor a Markdown reader takes for markup.
pub(super) fn plain(text: &str, format: Format) -> String {
    let escape = |c: char| match c {
        _ if c.is_control() => " ".to_owned(),
        _ if format == Format::Markdown && "\\`*_[]<>|&~$".contains(c) => format!("\\{c}"),
        _ => c.to_string(),
    };
    text.chars().map(escape).collect()
}

/// It holds figures and the names of tables and methods, and no text from the user's files.
pub(super) fn write_csv(sections: &[Section], out: &mut impl Write) -> Result<()> {
    let rows = sections.iter().flat_map(|section| {
        section.rows.iter().map(move |row| {
            let names =
                vec![("table".to_owned(), section.title.clone()), ("method".to_owned(), row.method.clone())];
            [names, row.cells(true).concat()].concat()
        })
    });
    let mut writer = csv::Writer::from_writer(out);
    Grid::of(rows).0.iter().try_for_each(|line| writer.write_record(line))?;
    Ok(writer.flush()?)
}
