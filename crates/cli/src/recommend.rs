use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::mem::ManuallyDrop;
use std::path::Path;

use anyhow::{Context, Result};
use flate2::read::MultiGzDecoder;
use rayon::prelude::*;
use reflectrec_core::{Answer, Deep, Mode, Model, Query};
use reflectrec_llm::remote::Purpose;
use reflectrec_llm::{Llm, Progress, Unit};
use serde_json::{Map, Value};

use crate::args::{JudgeArgs, RecommendArgs, ServerArgs};
use crate::config::Config;
use crate::models::Models;
use crate::summary::repairs_line;

/// Fast queries are answered this many at a time, across the cores.
const BATCH: usize = 8192;
const FILE_RETRIES: u32 = 6;

pub fn run(args: RecommendArgs, models: &Models, out: &mut impl Write) -> Result<()> {
    // The process ends with this command, and freeing a model piece by piece would only delay that.
    let model = ManuallyDrop::new(Model::load(&args.model)?);
    let mode = args.mode.unwrap_or(model.default_mode());
    model.check_mode(mode)?;
    let mut queries = match &args.input {
        Some(path) => read_lines(path, |fields| Ok(serde_json::from_value::<Query>(fields.into())?))?,
        None => vec![(None, single_query(&args, &model))],
    };
    queries.iter_mut().for_each(|(_, query)| query.k = query.k.or(Some(args.k)));

    let json = args.json || args.input.is_some();
    let render = |line: Option<usize>, answer: reflectrec_core::Result<Answer>| -> Result<String> {
        let answer = match line {
            Some(line) => answer.with_context(|| format!("the query on line {line}"))?,
            None => answer?,
        };
        if !json && !answer.unknown_items.is_empty() {
            eprintln!("Skipped unknown items: {}", answer.unknown_items.join(", "));
        }
        Ok(if json { serde_json::to_string(&answer)? + "\n" } else { table(&answer) })
    };
    let (lines, queries): (Vec<_>, Vec<_>) = queries.into_iter().unzip();
    if mode == Mode::Fast {
        for (lines, queries) in lines.chunks(BATCH).zip(queries.chunks(BATCH)) {
            for text in model.recommend_all(queries, |n, answer| render(lines[n], answer)) {
                out.write_all(text?.as_bytes())?;
            }
        }
        return Ok(());
    }

    // Nobody waits on a single line of a file, so it is worth more tries.
    let llm = open_judge(&args.judge, &model, args.input.is_some().then_some(FILE_RETRIES), models)?;
    let deep = model.deep(&llm)?;
    let (mut lines, mut causes, progress) =
        (lines.into_iter(), Vec::new(), args.input.is_some().then_some(models.progress.as_ref()));
    judge_all(&deep, &queries, progress, |answer| {
        causes.extend(answer.as_ref().ok().and_then(|answer| answer.fallback.clone()));
        out.write_all(render(lines.next().flatten(), answer)?.as_bytes())?;
        Ok(out.flush()?)
    })?;
    if let Some(cause) = causes.first() {
        eprintln!("Fast mode answered {} of {} queries, as {cause}", causes.len(), queries.len());
    }
    if let Some(repairs) = deep.repairs().filter(|repairs| repairs.replies > 0) {
        eprintln!("{}", repairs_line(repairs));
    }
    Ok(())
}

/// The LLM of deep mode. `retries` holds where the settings have none.
pub fn open_judge(args: &JudgeArgs, model: &Model, retries: Option<u32>, models: &Models) -> Result<Llm> {
    let servers = ServerArgs { llm_url: args.llm_url.clone(), ..ServerArgs::default() };
    let mut settings = Config::read(args.config.as_deref())?.server;
    settings.retries = settings.retries.or(retries);
    models.opener(&servers, settings, Purpose::Answering).judge_for(model, args.llm.as_deref())
}

/// Hands each answer to `take`, in order.
pub fn judge_all(
    deep: &Deep,
    queries: &[Query],
    progress: Option<&dyn Progress>,
    mut take: impl FnMut(reflectrec_core::Result<Answer>) -> Result<()>,
) -> Result<()> {
    progress.inspect(|progress| progress.begin("Judging", queries.len() as u64, Unit::Count("queries")));
    for (done, answer) in (1..).zip(deep.recommend_all(queries)) {
        take(answer)?;
        progress.inspect(|progress| progress.reach(done));
    }
    progress.inspect(|progress| progress.finish());
    Ok(())
}

fn single_query(args: &RecommendArgs, model: &Model) -> Query {
    if let Some(user) = args.user.as_ref().filter(|user| !model.knows_user(user)) {
        eprintln!("The model has no history for the user {user}");
    }
    Query {
        items: Some(args.items.clone()).filter(|items| !items.is_empty()),
        user: args.user.clone(),
        ..Query::default()
    }
}

/// All lines are read before any is answered, so a bad one cannot waste a long run.
pub fn read_lines<T: Send>(
    path: &Path,
    parse: impl Fn(Map<String, Value>) -> Result<T> + Sync,
) -> Result<Vec<(Option<usize>, T)>> {
    let read = || -> Result<_> {
        let source: Box<dyn BufRead> = match path.extension() {
            _ if path == "-" => Box::new(std::io::stdin().lock()),
            Some(ending) if ending == "gz" => {
                Box::new(BufReader::new(MultiGzDecoder::new(File::open(path)?)))
            }
            _ => Box::new(BufReader::new(File::open(path)?)),
        };
        let lines = (1..)
            .zip(source.lines())
            .map(|(number, line)| Ok((number, line.with_context(|| format!("line {number}"))?)));
        let query = |(number, line): (usize, String)| {
            let line = Some(line.trim_start_matches('\u{feff}').trim()).filter(|line| !line.is_empty())?;
            let query = match line.starts_with('{') {
                // Through a map, so that a message does not call every line "line 1".
                true => serde_json::from_str(line).map_err(Into::into).and_then(&parse),
                false => Err(anyhow::anyhow!("a query is one JSON object on one line")),
            };
            Some(query.map(|query| (Some(number), query)).with_context(|| format!("line {number}")))
        };
        let queries: Vec<_> = lines.collect::<Result<Vec<_>>>()?.into_par_iter().filter_map(query).collect();
        // The first bad line is named, whichever thread met one first.
        queries.into_iter().collect::<Result<Vec<_>>>()
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

pub fn table(answer: &Answer) -> String {
    let mut text = answer.hint.as_ref().map(|hint| format!("Hint: {hint}\n")).unwrap_or_default();
    for (place, item) in (1..).zip(&answer.items) {
        let name =
            if item.title.is_empty() { item.id.clone() } else { format!("{} [{}]", item.title, item.id) };
        text += &format!("{place:>3}. {name}\n     {}\n", item.reason);
    }
    text
}
