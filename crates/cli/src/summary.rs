//! The table that ends training.

use std::io::Write;

use anyhow::Result;

use reflectrec_core::{Estimate, Intake, Method, Model, Repairs, Study};

pub fn print(model: &Model, out: &mut impl Write) -> Result<()> {
    let (method, report) = (model.method(), model.report());
    if let Method::Auto | Method::Re2llm = method {
        crate::lessons::print_hints(model, out)?;
        writeln!(out)?;
    }
    if let Some(Intake { events, known_events, items }) = &report.intake {
        writeln!(
            out,
            "Added {events} events and {items} items. The model already had {known_events} of the events given."
        )?;
    }
    if let Some(Study { fields, linked, rated }) = &report.study {
        let fields = if fields.is_empty() { "no facets".to_owned() } else { fields.join(", ") };
        writeln!(
            out,
            "The LLM read {fields} out of titles, linked {linked} items with keywords and rated {rated} for fame."
        )?;
    }
    if let Some(tally) = &report.reflections {
        writeln!(
            out,
            "Reflection examined {} of {} misses in {} queries. Of {} drafts, {} did not help, {} repeated another and {} leaked a target.",
            tally.examined,
            tally.misses,
            tally.cases,
            tally.drafts,
            tally.ineffective,
            tally.redundant,
            tally.leaked
        )?;
        if report.usage.calls > 0 && tally.drafts > 1 && !tally.llm_compared {
            writeln!(
                out,
                "The LLM failed the controls for comparing hints, so repeats were found without it."
            )?;
        }
    }
    if let Some(tally) = &report.rewrites {
        writeln!(
            out,
            "Reflection assessed {} of {} users and reflected on {} of {} mismatches. It rewrote {} profiles and {} descriptions; {} drafts were undone and {} refused.",
            tally.assessed,
            tally.users,
            tally.reflected,
            tally.mismatches,
            tally.profiles,
            tally.descriptions,
            tally.undone,
            tally.refused
        )?;
    }
    if report.usage.calls > 0 {
        writeln!(
            out,
            "The LLM read and wrote {} tokens in {} calls.",
            report.usage.tokens, report.usage.calls
        )?;
    }
    if !report.undone.is_empty() {
        let stages = report.undone.join("; ").to_lowercase();
        writeln!(
            out,
            "The budget cut short: {stages}. A higher --max-llm-tokens or --max-usd goes further."
        )?;
    }
    if let Some(repairs) = report.repairs {
        writeln!(out, "{}", repairs_line(repairs))?;
    }
    if report.stages.is_empty() && report.intake.is_some() {
        return Ok(());
    }
    if method.is_prompted() {
        return Ok(writeln!(out, "Training does not measure {method}; `reflectrec evaluate` does.")?);
    }
    if report.stages.is_empty() {
        return Ok(writeln!(out, "No held-out session was measured: the log or the budget is too small.")?);
    }

    writeln!(
        out,
        "\nOn held-out sessions, ranking {} (each gain is paired with the stage before, with 95% intervals):",
        report.ranked_among
    )?;
    let estimate =
        |value: Option<Estimate>| value.map_or(String::new(), |e| format!("{:+.4} ±{:.4}", e.mean, e.margin));
    let header = ["stage", "queries", "NDCG@10", "gain", "log-loss gain", "weight"].map(String::from);
    let rows = report.stages.iter().map(|stage| {
        let weight = stage.weight.map_or(String::new(), |weight| format!("{weight:.2}"));
        [
            stage.name.clone(),
            stage.queries.to_string(),
            format!("{:.4}", stage.ndcg),
            estimate(stage.gain),
            estimate(stage.log_loss_gain),
            weight,
        ]
    });
    for [name, queries, ndcg, gain, loss, weight] in [header].into_iter().chain(rows) {
        writeln!(
            out,
            "{}",
            format!("  {name:<20}{queries:>8}{ndcg:>9}{gain:>18}{loss:>18}{weight:>8}").trim_end()
        )?;
    }
    Ok(())
}

pub fn repairs_line(Repairs { replies, repaired, invented, repeated, filled, .. }: Repairs) -> String {
    format!(
        "{repaired} of the judge's {replies} replies needed repair: {invented} invented titles, {repeated} repeats, {filled} gaps filled."
    )
}
