use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use reflectrec_core::{HintFile, Method, Model, Settings, Training, train};
use reflectrec_data::Dataset;

use crate::args::{LearningArgs, TrainArgs};
use crate::models::{Models, locate};
use crate::{lessons, summary};

pub fn run(args: TrainArgs, models: &Models, out: &mut impl Write) -> Result<()> {
    Model::check_destination(&args.out)?;
    let hints = HintFile::read(&args.out)?;
    let dataset = Dataset::read(&args.events, &args.items)?;
    let model = learn(dataset, args.method, &args.learning, hints, args.method.default_budget(), models)?;
    save(&model, &args.out, out)
}

pub fn save(model: &Model, folder: &Path, out: &mut impl Write) -> Result<()> {
    model.save(folder)?;
    if !model.method().is_baseline() && model.method() != Method::Srlf {
        lessons::print_hints(model, out)?;
        writeln!(out)?;
    }
    summary::print(model.report(), out)?;
    out.flush()?;
    eprintln!("Saved the model in {}", folder.display());
    Ok(())
}

pub fn learn(
    dataset: Dataset,
    method: Method,
    args: &LearningArgs,
    hints: HintFile,
    default_budget: u64,
    models: &Models,
) -> Result<Model> {
    let settings = args.config.as_deref().map(read_settings).transpose()?.unwrap_or_default();
    describe(&dataset);
    let catalog = &dataset.catalog;
    let titled = catalog.ids().any(|item| !catalog.item(item).title.is_empty());
    // `auto` would spend its budget on reading bare ids.
    let llm_helps = if method == Method::Auto { titled } else { !method.is_baseline() };
    let encoder_helps = !method.is_baseline() && (titled || !catalog.attributes().is_empty());
    let (llm_name, encoder_name) = (locate(&args.llm)?, locate(&args.encoder)?.filter(|_| encoder_helps));
    if method == Method::Auto && llm_name.is_some() && !titled {
        eprintln!(
            "No item has a title, so the LLM has nothing to read and is left out. Give titles with --items"
        );
    }
    let llm_name = llm_name.filter(|_| llm_helps);

    let budget = args.max_llm_tokens.unwrap_or(default_budget);
    let llm = llm_name.as_deref().map(|name| models.llm(name, Some(budget))).transpose()?;
    let encoder = encoder_name.as_deref().map(|name| models.encoder(name)).transpose()?;
    let training = Training {
        method,
        settings,
        seed: args.seed,
        llm: llm.as_ref(),
        encoder: encoder.as_ref(),
        hints,
        progress: models.bars.as_ref(),
    };
    let mut model = train(dataset, &training)?;
    models.bars.finish();
    (model.llm, model.encoder) = (llm_name, encoder_name);
    Ok(model)
}

/// Says how the files were understood, so that a wrong guess shows before minutes are spent on it.
fn describe(dataset: &Dataset) {
    let order = if dataset.sessions[0].times.is_empty() {
        "row order, as there is no time column"
    } else {
        "time order"
    };
    eprintln!("Read {} events in {} sessions, in {order}", dataset.events(), dataset.sessions.len());
    print_dropped(dataset);
    let kinds = dataset.catalog.attributes().iter().map(|column| {
        format!("; {} ({})", column.name, if column.is_numeric() { "numbers" } else { "labels" })
    });
    eprintln!("Read {} items{}", dataset.catalog.len(), kinds.collect::<String>());
}

pub fn print_dropped(dataset: &Dataset) {
    for (reason, rows) in &dataset.dropped {
        eprintln!("Left out {rows} rows with {reason}");
    }
}

fn read_settings(path: &Path) -> Result<Settings> {
    let read = || -> Result<Settings> {
        let settings: Settings = toml::from_str(&std::fs::read_to_string(path)?)?;
        settings.check()?;
        Ok(settings)
    };
    read().with_context(|| format!("cannot use the settings in {}", path.display()))
}
