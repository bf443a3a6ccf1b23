//! The flags that say how to read files, and the account of what was read.

use std::collections::BTreeMap;
use std::io::{Result, Write};
use std::path::PathBuf;

use clap::Args;
use reflectrec_core::Model;
use reflectrec_data::{Columns, Dataset, DatasetBuilder, DateOrder, ReadOptions, Sessions, Source};
use reflectrec_llm::Progress;
use reflectrec_server::read_logs;

const SHOWN_FILES: usize = 3;

#[derive(Args, Default)]
#[command(next_help_heading = "Reading files (a COLUMN is a name, a position from 1, or none)")]
pub struct ReadingArgs {
    /// Items with their titles and any attributes (may be repeated)
    #[arg(long, value_name = "FILE")]
    items: Vec<PathBuf>,
    /// Items that are in memory.
    #[arg(skip)]
    pub held_items: Vec<Source>,

    /// One session for each user, for each user's day, or ended by a pause such as 30m [default: by the session column, else user]
    #[arg(long, value_name = "user|day|PAUSE")]
    sessions: Option<Sessions>,

    /// Leave out events with a lower rating
    #[arg(long, value_name = "RATING", allow_negative_numbers = true)]
    min_rating: Option<f64>,

    /// The event types to keep, and their weights, as in view,cart=2,purchase=5
    #[arg(long = "events", value_name = "TYPES", value_parser = weights)]
    types: Option<BTreeMap<String, f32>>,

    /// Leave out users and items until each has at least K events
    #[arg(long, value_name = "K")]
    k_core: Option<usize>,

    /// The items' columns to use, the most telling first [default: all but links, ids and most prose]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    attributes: Option<Vec<String>>,

    /// How to read 01/02/2024, where no date shows it
    #[arg(long, value_name = "day-first|month-first")]
    dates: Option<DateOrder>,

    /// One character, tab or ::
    #[arg(long)]
    separator: Option<String>,

    /// Such as windows-1252 or utf-16le
    #[arg(long)]
    encoding: Option<String>,

    #[arg(long, value_name = "COLUMN")]
    item_column: Option<String>,

    #[arg(long, value_name = "COLUMN")]
    user_column: Option<String>,

    #[arg(long, value_name = "COLUMN")]
    session_column: Option<String>,

    /// One column, or DATE,CLOCK
    #[arg(long, value_name = "COLUMN")]
    time_column: Option<String>,

    /// A list of the items before this row's, or of a whole session
    #[arg(long, value_name = "COLUMN")]
    history_column: Option<String>,

    #[arg(long, value_name = "COLUMN")]
    rating_column: Option<String>,

    #[arg(long, value_name = "COLUMN")]
    quantity_column: Option<String>,

    /// The event's type
    #[arg(long, value_name = "COLUMN")]
    event_column: Option<String>,

    /// In the items or in the events
    #[arg(long, value_name = "COLUMN")]
    title_column: Option<String>,

    /// The item's id in the items files
    #[arg(long, value_name = "COLUMN")]
    id_column: Option<String>,
}

fn weights(text: &str) -> std::result::Result<BTreeMap<String, f32>, String> {
    let entry = |entry: &str| {
        let (name, weight) = entry.split_once('=').unwrap_or((entry, "1"));
        let weight = weight.trim().parse().ok().filter(|weight| (0.0..=1000.0).contains(weight));
        Ok((name.trim().to_owned(), weight.ok_or(format!("the weight of {name} must be from 0 to 1000"))?))
    };
    text.split(',').map(entry).collect()
}

impl ReadingArgs {
    pub fn read(&self, events: Vec<Source>) -> anyhow::Result<Dataset> {
        let (events, served) = read_logs(events, None, &mut BTreeMap::new())?;
        self.build(DatasetBuilder::default(), &events, &served.unwrap_or_default())
    }

    /// For an update. The model notes how far it has read any served logs.
    pub fn read_on_top_of(&self, model: &mut Model, events: Vec<Source>) -> anyhow::Result<Dataset> {
        let mut cursors = std::mem::take(&mut model.logs);
        let (events, served) = read_logs(events, Some(model), &mut cursors)?;
        model.logs = cursors;
        self.build(
            DatasetBuilder::on_top_of(model.catalog()),
            &events,
            served.as_ref().unwrap_or(&model.reading),
        )
    }

    /// `earlier` holds for all that the flags leave unsaid.
    fn build(
        &self,
        builder: DatasetBuilder,
        events: &[Source],
        earlier: &ReadOptions,
    ) -> anyhow::Result<Dataset> {
        let or =
            |flag: &Option<String>, earlier: &Option<String>| flag.as_ref().or(earlier.as_ref()).cloned();
        let columns = &earlier.columns;
        let options = ReadOptions {
            columns: Columns {
                item: or(&self.item_column, &columns.item),
                user: or(&self.user_column, &columns.user),
                session: or(&self.session_column, &columns.session),
                time: or(&self.time_column, &columns.time),
                history: or(&self.history_column, &columns.history),
                rating: or(&self.rating_column, &columns.rating),
                quantity: or(&self.quantity_column, &columns.quantity),
                event: or(&self.event_column, &columns.event),
                title: or(&self.title_column, &columns.title),
                id: or(&self.id_column, &columns.id),
            },
            attributes: self.attributes.clone().or_else(|| earlier.attributes.clone()),
            separator: or(&self.separator, &earlier.separator),
            encoding: or(&self.encoding, &earlier.encoding),
            dates: self.dates.or(earlier.dates),
            sessions: self.sessions.or(earlier.sessions),
            min_rating: self.min_rating.or(earlier.min_rating),
            events: self.types.clone().or_else(|| earlier.events.clone()),
            core: self.k_core.or(earlier.core),
            ..ReadOptions::default()
        };
        Ok(builder
            .with(options)
            .read_sources(events, &[Source::paths(&self.items), self.held_items.clone()].concat())?)
    }
}

/// Says how the files were understood, so that a wrong guess shows before minutes are spent on it.
pub fn describe(dataset: &Dataset, out: &mut impl Write) -> Result<()> {
    for alike in dataset.files.chunk_by(|a, b| a.1 == b.1) {
        let shown = alike.len().min(SHOWN_FILES);
        let names = Vec::from_iter(alike[..shown].iter().map(|file| file.0.as_str())).join(", ");
        let more =
            if alike.len() > shown { format!(" and {} more", alike.len() - shown) } else { String::new() };
        writeln!(out, "{names}{more} {}", alike[0].1)?;
    }
    if let Some(order) = dataset.options.dates {
        writeln!(
            out,
            "Dates have their {} first",
            if order == DateOrder::DayFirst { "day" } else { "month" }
        )?;
    }
    writeln!(
        out,
        "Read {} rows: {} events in {} sessions",
        dataset.rows,
        dataset.events(),
        dataset.sessions.len()
    )?;
    for (reason, rows) in &dataset.dropped {
        writeln!(out, "Left out {rows} rows with {reason}")?;
    }
    let kinds = dataset.catalog.attributes().iter().map(|column| {
        format!("; {} ({})", column.name, if column.is_numeric() { "numbers" } else { "labels" })
    });
    writeln!(out, "The catalogue has {} items{}", dataset.catalog.len(), kinds.collect::<String>())
}

/// The same as a note of progress.
pub fn noted(dataset: Dataset, progress: &dyn Progress) -> Result<Dataset> {
    let mut text = Vec::new();
    describe(&dataset, &mut text)?;
    progress.note(String::from_utf8_lossy(&text).trim_end());
    Ok(dataset)
}
