//! The demo: real film titles, simulated viewers.

mod sessions;

use std::io::Write;

use anyhow::Result;
use reflectrec_core::{HintFile, Method, Model, Query};

use crate::args::DemoArgs;
use crate::models::Models;
use crate::train::{Setup, judge};
use crate::{lessons, recommend};

const BUDGET: u64 = 30_000;
const SESSION: [&str; 3] = ["Reservoir Dogs", "Goodfellas", "Pulp Fiction"];

pub fn run(mut args: DemoArgs, models: &Models, out: &mut impl Write) -> Result<()> {
    if let Some(folder) = &args.out {
        Model::check_destination(folder)?;
    }
    eprintln!(
        "The demo's films are real. Its sessions are simulated, so it shows how reflectrec works, not how well."
    );
    let dataset = sessions::dataset()?;
    args.learning.budget.max_llm_tokens.get_or_insert(BUDGET);
    let model =
        Setup::new(&dataset, Method::Auto, &args.learning, models)?.learn(dataset, HintFile::default())?;

    let query = Query { k: Some(5), ..Query::after(SESSION.map(sessions::id)) };
    writeln!(out, "\nA session: {}\n\nFast mode, with no LLM call:", SESSION.join(", "))?;
    let fast = model.recommend(&query)?;
    write!(out, "{}", recommend::table(&fast))?;
    if let Some(llm) = judge(&args.learning, models)? {
        let deep = model.deep(&llm)?.recommend(&query)?;
        if deep.items.iter().map(|item| &item.id).eq(fast.items.iter().map(|item| &item.id)) {
            writeln!(out, "\nDeep mode, in which the LLM may rerank the top, keeps this order.")?;
        } else {
            write!(out, "\nDeep mode, in which the LLM reranks the top:\n{}", recommend::table(&deep))?;
        }
    }
    writeln!(out, "\nWhat it learned from its misses on the simulated sessions.")?;
    lessons::print_hints(&model, out)?;
    if let Some(folder) = &args.out {
        model.save(folder)?;
        writeln!(out, "\nTry: reflectrec recommend {} alien blade-runner", folder.display())?;
    }
    writeln!(out, "\nOn your own data: reflectrec train events.csv --items items.csv --out model")?;
    Ok(())
}
