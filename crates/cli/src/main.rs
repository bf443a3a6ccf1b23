//! The `reflectrec` command. Results go to standard output; progress and logs go to standard error.

mod args;
mod bars;
mod cache;
mod config;
mod crew;
mod data;
mod demo;
mod dry_run;
mod evaluate;
mod inspect;
mod lab;
mod lessons;
mod models;
mod reading;
mod recommend;
mod reproduce;
mod serve;
mod summary;
mod train;
mod update;

use std::io::{BufWriter, ErrorKind, Write};
use std::process::ExitCode;

use args::{Cli, Command};
use clap::Parser;

/// A query makes many small allocations, and reads vectors at random, which huge pages speed up.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let Cli { command, cache_dir } = Cli::parse();
    let models = std::sync::Arc::new(models::Models::new(cache_dir));
    let mut out = BufWriter::new(std::io::stdout());
    let done = match command {
        Command::Demo(args) => demo::run(args, &models, &mut out),
        Command::Train(args) => train::run(args, &models, &mut out),
        Command::Recommend(args) => recommend::run(args, &models, &mut out),
        Command::Update(args) => update::run(&args, &models, &mut out),
        Command::Inspect(args) => inspect::run(&args, &mut out),
        Command::Data(args) => data::run(&args, models.bars.as_ref(), &mut out),
        Command::Evaluate(args) => evaluate::run(&args, &models, &mut out),
        Command::Reproduce(args) => reproduce::run(args, &models, &mut out),
        Command::Serve(args) => serve::run(args, models.clone()),
        Command::Cache(args) => cache::run(&args, &models, &mut out),
        Command::Lessons(args) => lessons::run(&args, &mut out),
    };
    models.bars.finish();
    models.print_traffic(done.is_err());
    let flushed = out.flush();
    match done.and(flushed.map_err(Into::into)) {
        Ok(()) => ExitCode::SUCCESS,
        // The reader has what it wants, as with `| head`.
        Err(error)
            if error
                .downcast_ref::<std::io::Error>()
                .is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
