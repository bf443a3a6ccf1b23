use std::io::Write;

use anyhow::Result;
use reflectrec_core::evaluation::{Protocol, Split};

use crate::args::{EvaluateArgs, SplitName};
use crate::lab::{ALWAYS, Bench, Format, Results, Runner, read_tests};
use crate::models::Models;
use crate::reading;
use reflectrec_data::Source;

pub fn run(args: &EvaluateArgs, models: &Models, out: &mut impl Write) -> Result<()> {
    args.report.iter().try_for_each(|path| Format::of(path).map(drop))?;
    let results = results(args, Source::paths(&args.events), models)?;
    results.write(Format::Text, out)?;
    args.report.iter().try_for_each(|path| results.save(path))
}

pub fn results(args: &EvaluateArgs, events: Vec<Source>, models: &Models) -> Result<Results> {
    let config = args.learning.config()?;
    let given = args.test.as_deref().map(read_tests).transpose()?.map(Split::Given);
    let split = given.or(args.split.map(|name| match name {
        SplitName::Time => Split::Time,
        SplitName::LeaveLastOut => Split::LeaveLastOut,
        SplitName::Ratio => Split::Ratio,
    }));
    let dataset = reading::noted(args.reading.read(events)?, models.progress.as_ref())?;
    let protocol = Protocol {
        split,
        few_shot: args.few_shot,
        candidates: args.candidates,
        limit: args.limit,
        seed: args.learning.seed,
    };
    let bench =
        Bench::new(dataset, protocol, &Vec::from_iter(args.k.iter().map(|k| k.get())), args.tune > 0)?;

    let runner = Runner {
        args: &args.learning,
        models,
        mode: args.mode,
        seeds: args.seeds.get(),
        trials: args.tune,
        store: None,
    };
    let methods = args
        .methods
        .iter()
        .copied()
        .chain(ALWAYS.into_iter().filter(|method| !args.methods.contains(method)));
    let rows =
        methods.map(|method| runner.row(method.name(), method, &config, &bench)).collect::<Result<_>>()?;
    Ok(bench.compare(rows))
}
