//! `reproduce`: a paper's tables, row by row, with the published figures beside ours.

mod inputs;
mod plan;

use std::io::Write;

use anyhow::{Context, Result, ensure};
use inputs::Input;
use plan::{Entry, Plan, Table};
use reflectrec_core::Mode;
use reflectrec_core::evaluation::{Protocol, Split};
use reflectrec_data::Dataset;

use crate::args::{ReproduceArgs, Setting};
use crate::config::Config;
use crate::lab::{ALWAYS, Bench, Format, Grid, Results, Runner, Section};
use crate::models::{Models, Name};

pub fn run(mut args: ReproduceArgs, models: &Models, out: &mut impl Write) -> Result<()> {
    let plan = Plan::of(args.paper)?;
    let (sizes, ids) =
        (&plan.settings[&args.setting], Vec::from_iter(plan.tables.iter().map(|table| table.id.as_str())));
    for id in &args.only {
        ensure!(ids.contains(&id.as_str()), "--only names {id}, and this paper has {}", ids.join(", "));
    }
    let learning = &mut args.learning;
    let config = learning.defaults().with(&sizes.config)?.with_file(learning.config.as_deref())?;
    learning.encoder = learning.encoder.take().or(sizes.encoder.clone());
    if args.setting == Setting::Paper || !Name::typed(&learning.llm)?.is_some_and(|name| name.is_remote()) {
        learning.budget.max_llm_tokens.get_or_insert(sizes.tokens);
    }

    let mut inputs = args.data.iter().map(|text| Input::parse(text, &plan)).collect::<Result<Vec<_>>>()?;
    let store = args.out.join(plan.name.to_lowercase());
    std::fs::create_dir_all(&store).with_context(|| format!("cannot make {}", store.display()))?;
    for column in plan.columns.iter().filter(|_| args.data.is_empty()) {
        let (folder, mirror) = (args.out.join("data"), args.mirror.as_deref());
        let paths = crate::data::fetch(
            &column.source,
            &folder,
            mirror,
            models.progress.as_ref(),
            &mut std::io::stderr(),
        )?;
        inputs.push(Input { name: column.name.clone(), column: Some(column), paths });
    }

    let (seeds, trials) = (args.seeds.unwrap_or(sizes.seeds).get(), args.tune.unwrap_or(sizes.trials));
    let runner =
        Runner { args: &args.learning, models, mode: Mode::Fast, seeds, trials, store: Some(&store) };
    let setting = if args.setting == Setting::Quick { "quick" } else { "paper" };
    let notes = vec![
        format!("The {setting} setting, with {trials} trials of tuning. The LLM is {}.", args.learning.llm),
        "Published figures are in brackets. p is of a paired t-test of NDCG@10 against the first row."
            .to_owned(),
    ];
    let mut results = Results { title: format!("{}, reproduced", plan.name), notes, sections: Vec::new() };
    results.write(Format::Text, out)?;
    let study = Study { args: &args, plan: &plan, config, runner };
    for input in &inputs {
        let (dataset, split) = input.read(args.paper, args.learning.seed)?;
        let benches = study.benches(&dataset, split)?;
        for table in plan.tables.iter().filter(|table| args.only.is_empty() || args.only.contains(&table.id))
        {
            let Some(section) = study.section(table, input, &dataset, &benches)? else { continue };
            section.write(Format::Text, out)?;
            out.flush()?;
            results.sections.push(section);
            results.sections.sort_by_key(|section| {
                plan.tables.iter().position(|table| section.title.starts_with(&table.title))
            });
            ["html", "json", "csv", "md"]
                .into_iter()
                .try_for_each(|ending| results.save(&store.with_extension(ending)))?;
        }
    }
    ensure!(!results.sections.is_empty(), "no table has a row left to run on this data");
    eprintln!("The report is {}", store.with_extension("html").display());
    Ok(())
}

struct Study<'a> {
    args: &'a ReproduceArgs,
    plan: &'a Plan,
    config: Config,
    runner: Runner<'a>,
}

/// They have the same queries. There is a second, with the whole log, where the first has only a few sessions of it.
type Benches = (Bench, Option<Bench>);

impl Study<'_> {
    fn benches(&self, dataset: &Dataset, split: Split) -> Result<Benches> {
        let Self { args, plan, .. } = self;
        let listed =
            matches!(&split, Split::Given(tests) if tests.iter().all(|test| test.query.candidates.is_some()));
        let protocol = Protocol {
            split: Some(split),
            few_shot: None,
            candidates: (!listed).then_some(plan.candidates),
            limit: args.limit.or(plan.settings[&args.setting].queries),
            seed: args.learning.seed,
        };
        let bench = |few_shot| {
            Bench::new(
                dataset.clone(),
                Protocol { few_shot, ..protocol.clone() },
                &plan.k,
                self.runner.trials > 0,
            )
        };
        let whole = bench(None)?;
        Ok(match plan.few_shot.filter(|&sessions| whole.training.sessions.len() > sessions) {
            Some(sessions) => (bench(Some(sessions))?, Some(whole)),
            None => (whole, None),
        })
    }

    fn can_run(&self, Entry { method, .. }: &Entry) -> bool {
        let learning = &self.args.learning;
        let lacking = if method.uses_no_llm() {
            method.uses_an_encoder() && learning.encoder.as_deref() == Some("none")
        } else {
            learning.llm == "none"
        };
        !lacking && !self.args.skip.contains(method)
    }

    /// `None` where the table is not for this data, or has no row that can run.
    fn section(
        &self,
        table: &Table,
        input: &Input,
        dataset: &Dataset,
        (few, whole): &Benches,
    ) -> Result<Option<Section>> {
        let column = input.column.map(|column| &column.name);
        let title = format!(
            "{}: {}{}",
            table.title,
            input.name,
            if column.is_some() { "" } else { " (a substitute)" }
        );
        if table.metrics.is_empty() {
            return Ok(Some(Section {
                title,
                facts: Some(statistics(dataset, input)),
                ..Section::default()
            }));
        }
        let (entries, left_out): (Vec<_>, Vec<_>) =
            table.entries(self.args.setting)?.into_iter().partition(|entry| self.can_run(entry));
        if table.only.as_ref().zip(column).is_some_and(|(only, column)| only != column)
            || entries.iter().all(|entry| ALWAYS.contains(&entry.method))
        {
            return Ok(None);
        }
        let mut rows = Vec::new();
        for entry in &entries {
            let Some(bench) = (if entry.full { whole.as_ref() } else { Some(few) }) else { continue };
            let mut row =
                self.runner.row(&entry.label, entry.method, &self.config.with(&entry.config)?, bench)?;
            let published = column.and_then(|column| entry.published.get(column)).into_iter().flatten();
            (row.published, row.x) =
                (table.metrics.iter().cloned().zip(published.copied()).collect(), entry.x);
            rows.push(row);
        }
        let mut section = Section::comparison(few, rows);
        if entries.iter().any(|entry| entry.full) {
            section.notes.push(match whole {
                Some(whole) => {
                    format!("Rows marked full train on all {} sessions.", whole.training.sessions.len())
                }
                None => "The log has only the few-shot sessions, so the rows for a full log are left out."
                    .to_owned(),
            });
        }
        if !left_out.is_empty() {
            section.notes.push(format!(
                "Left out by the flags: {}.",
                Vec::from_iter(left_out.iter().map(|entry| &entry.label[..])).join("; ")
            ));
        }
        section.examples.retain(|_| table.case_studies);
        Ok(Some(Section { title, sweep: table.sweep.clone(), metrics: table.metrics.clone(), ..section }))
    }
}

fn statistics(dataset: &Dataset, input: &Input) -> Grid {
    let (sessions, attributes) =
        (dataset.sessions.len(), dataset.catalog.attributes().iter().map(|attribute| &attribute.name[..]));
    let ours = [
        sessions.to_string(),
        dataset.catalog.len().to_string(),
        format!("{:.2}", dataset.events() as f64 / sessions as f64),
        Vec::from_iter(["title"].into_iter().chain(attributes)).join(", "),
    ];
    let published = |n: usize| {
        input
            .column
            .and_then(|column| column.statistics.get(n))
            .map(|text| format!(" ({text})"))
            .unwrap_or_default()
    };
    let line = ours.into_iter().enumerate().map(|(n, text)| text + &published(n));
    Grid(vec![
        ["sessions", "items", "mean length", "item information"].map(String::from).into(),
        line.collect(),
    ])
}
