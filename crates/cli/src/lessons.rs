use std::io::Write;

use anyhow::{Context, Result};
use reflectrec_core::{Method, Model, Text};
use serde_json::{Value, json};

use crate::args::LessonsArgs;

pub fn run(args: &LessonsArgs, out: &mut impl Write) -> Result<()> {
    let model = Model::load(&args.model)?;
    let profile = args
        .user
        .as_deref()
        .map(|user| {
            anyhow::Ok((
                user,
                model.profile(user).with_context(|| format!("the model has no user `{user}`"))?,
            ))
        })
        .transpose()?;
    let description = args
        .item
        .as_deref()
        .map(|item| {
            anyhow::Ok((
                item,
                model.description(item).with_context(|| format!("the model has no item `{item}`"))?,
            ))
        })
        .transpose()?;
    let everything = profile.is_none() && description.is_none();
    if args.json {
        let profiles =
            profile.iter().map(|pair| (pair.0, &pair.1)).chain(model.profiles().filter(|_| everything));
        let descriptions = description
            .iter()
            .map(|pair| (pair.0, &pair.1))
            .chain(model.descriptions().filter(|_| everything));
        let lessons = json!({
            "hints": model.hints(),
            "hint_weight": model.hint_weight(),
            "profiles": as_json("user", profiles),
            "descriptions": as_json("item", descriptions),
        });
        return Ok(writeln!(out, "{lessons}")?);
    }

    if let Some((user, text)) = &profile {
        print_text(&format!("The profile of {user}"), text, out)?;
    }
    if let Some((id, text)) = &description {
        let catalog = model.catalog();
        if let Some(item) = catalog.find(id) {
            writeln!(
                out,
                "In the catalogue: {}",
                [catalog.name(item), &catalog.facts(item)].join(". ").trim_end()
            )?;
        }
        print_text(&format!("The description of {id}"), text, out)?;
    }
    if everything {
        print_hints(&model, out)?;
        let (profiles, descriptions) = (model.profiles().len(), model.descriptions().len());
        if profiles + descriptions > 0 {
            writeln!(
                out,
                "Reflection rewrote {profiles} profiles and {descriptions} descriptions. --user ID or --item ID shows one, and --json all."
            )?;
        }
    }
    Ok(())
}

fn as_json<'a>(key: &str, texts: impl Iterator<Item = (&'a str, &'a Text)>) -> Value {
    texts.map(|(id, text)| json!({ key: id, "text": text.current(), "initial": text.initial, "versions": text.versions })).collect()
}

fn print_text(heading: &str, text: &Text, out: &mut impl Write) -> Result<()> {
    let or_none = |text: &str| if text.is_empty() { "(none)" } else { text }.to_owned();
    writeln!(out, "{heading}: {}", or_none(text.current()))?;
    if text.versions.is_empty() {
        return Ok(writeln!(out, "Reflection has not changed it.")?);
    }
    writeln!(out, "  0. {}", or_none(&text.initial))?;
    for (n, version) in (1..).zip(&text.versions) {
        let after = version.loss_after.map(|loss| format!(", then {loss:.2}")).unwrap_or_default();
        writeln!(
            out,
            "{n:>3}. {}\n     Cause: {}. Loss {:.2}{after}.",
            version.text, version.cause, version.loss
        )?;
    }
    Ok(())
}

pub fn print_hints(model: &Model, out: &mut impl Write) -> Result<()> {
    if model.hints().is_empty() {
        let why = if model.report().reflections.is_some() {
            "none passed the filters"
        } else {
            "this method has none"
        };
        writeln!(out, "No hints: {why}.")?;
    } else {
        writeln!(out, "Hints, with how many rewards each collected and their mean:")?;
    }
    for (n, hint) in (1..).zip(model.hints()) {
        let whose = if hint.written { "  (yours)" } else { "" };
        writeln!(out, "{n:>4}. {}  [{}, {:+.3}]{whose}", hint.text, hint.rewards, hint.mean_reward)?;
    }
    for verdict in model.report().reflections.iter().flat_map(|tally| &tally.verdicts) {
        writeln!(out, "\"{}\" is {}.", verdict.text, verdict.why)?;
    }
    if model.method() == Method::Auto && model.hint_weight() == 0.0 && !model.hints().is_empty() {
        writeln!(out, "Held-out sessions gave these hints no weight, so fast mode does not apply them.")?;
    }
    Ok(())
}
