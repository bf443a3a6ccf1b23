use std::io::Write;

use anyhow::Result;
use reflectrec_core::{Method, Model};
use serde_json::json;

use crate::args::LessonsArgs;

pub fn run(args: &LessonsArgs, out: &mut impl Write) -> Result<()> {
    let model = Model::load(&args.model)?;
    if args.json {
        writeln!(out, "{}", json!({ "hints": model.hints(), "hint_weight": model.hint_weight() }))?;
        return Ok(());
    }
    print(&model, out)
}

pub fn print(model: &Model, out: &mut impl Write) -> Result<()> {
    if model.hints().is_empty() {
        let why = if model.method().is_baseline() {
            "this method does not reflect"
        } else {
            "none passed the filters"
        };
        writeln!(out, "No hints: {why}.")?;
        return Ok(());
    }
    writeln!(out, "Hints, with how many rewards each collected and their mean:")?;
    for (n, hint) in (1..).zip(model.hints()) {
        writeln!(out, "{n:>4}. {}  [{}, {:+.3}]", hint.text, hint.rewards, hint.mean_reward)?;
    }
    if model.method() == Method::Auto && model.hint_weight() == 0.0 {
        writeln!(out, "Held-out sessions gave these hints no weight, so fast mode does not apply them.")?;
    }
    Ok(())
}
