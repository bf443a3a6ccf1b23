//! The command line. Results go to standard output; progress and logs go to standard error.

use std::ffi::OsString;
use std::io::{BufWriter, ErrorKind, Write};
use std::sync::Arc;

use clap::{CommandFactory, Parser};

use crate::args::{Cli, Command};
use crate::bars::Bars;
use crate::models::Models;
use crate::{cache, data, demo, evaluate, inspect, lessons, recommend, reproduce, serve, train, update};

/// Runs the `reflectrec` command, and returns its exit status. The first argument is the program's name.
pub fn run_command(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let Cli { command, cache_dir } = Cli::parse_from(arguments);
    let models = Arc::new(Models::new(cache_dir, Arc::new(Bars::default())));
    let mut out = BufWriter::with_capacity(1 << 16, std::io::stdout());
    let done = match command {
        Command::Demo(args) => demo::run(args, &models, &mut out),
        Command::Train(args) => train::run(args, &models, &mut out),
        Command::Recommend(args) => recommend::run(args, &models, &mut out),
        Command::Update(args) => update::run(&args, &models, &mut out),
        Command::Inspect(args) => inspect::run(&args, &mut out),
        Command::Data(args) => data::run(&args, models.progress.as_ref(), &mut out),
        Command::Evaluate(args) => evaluate::run(&args, &models, &mut out),
        Command::Reproduce(args) => reproduce::run(args, &models, &mut out),
        Command::Serve(args) => serve::run(args, models.clone()),
        Command::Completions { shell } => completions(shell, &mut out),
        Command::Cache(args) => cache::run(&args, &models, &mut out),
        Command::Lessons(args) => lessons::run(&args, &mut out),
    };
    models.progress.finish();
    models.print_traffic(done.is_err());
    let flushed = out.flush();
    match done.and(flushed.map_err(Into::into)) {
        Ok(()) => 0,
        // The reader has what it wants, as with `| head`.
        Err(error)
            if error
                .downcast_ref::<std::io::Error>()
                .is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) =>
        {
            0
        }
        Err(error) => {
            eprintln!("error: {error:#}");
            1
        }
    }
}

fn completions(shell: clap_complete::Shell, out: &mut impl Write) -> anyhow::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "reflectrec", &mut script);
    Ok(out.write_all(&script)?)
}
