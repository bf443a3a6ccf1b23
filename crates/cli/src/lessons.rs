use std::io::Write;

use anyhow::Result;
use reflectrec_core::{Method, Model, Text};

use crate::args::LessonsArgs;

pub fn run(args: &LessonsArgs, out: &mut impl Write) -> Result<()> {
    let model = Model::load(&args.model)?;
    let lessons = model.lessons(args.user.as_deref(), args.item.as_deref())?;
    if args.json {
        return Ok(writeln!(out, "{lessons}")?);
    }
    if let Some((user, text)) = args.user.as_ref().and_then(|user| Some((user, model.profile(user)?))) {
        print_text(&format!("The profile of {user}"), &text, out)?;
    }
    let catalog = model.catalog();
    if let Some((id, item, text)) =
        args.item.as_ref().and_then(|id| Some((id, catalog.find(id)?, model.description(id)?)))
    {
        writeln!(
            out,
            "In the catalogue: {}",
            [catalog.name(item), &catalog.facts(item)].join(". ").trim_end()
        )?;
        print_text(&format!("The description of {id}"), &text, out)?;
    }
    if args.user.is_none() && args.item.is_none() {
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
