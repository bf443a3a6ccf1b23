use std::io::Write;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, bail};
use rayon::prelude::*;
use reflectrec_core::evaluation::{Protocol, Scorer, Split, Test};
use reflectrec_core::{Answer, HintFile, Method, Mode, Model, Query};
use reflectrec_data::{DatasetBuilder, ReadOptions};
use reflectrec_llm::Usage;

use crate::args::{EvaluateArgs, LearningArgs, SplitName};
use crate::models::Models;
use crate::results::{Format, Results, Row};
use crate::train::Setup;
use crate::{reading, recommend};

/// Some published gains do not beat these.
const ALWAYS: [Method; 3] = [Method::Random, Method::Popular, Method::LeastPopular];

pub fn run(mut args: EvaluateArgs, models: &Models, out: &mut impl Write) -> Result<()> {
    let formats = args.report.iter().map(|path| Format::of(path)).collect::<Result<Vec<_>>>()?;
    let given = args.test.as_deref().map(read_tests).transpose()?.map(Split::Given);
    let split = given.or(args.split.map(|name| match name {
        SplitName::Time => Split::Time,
        SplitName::LeaveLastOut => Split::LeaveLastOut,
        SplitName::Ratio => Split::Ratio,
    }));
    let mut dataset = args.reading.read(DatasetBuilder::default(), &args.events, &ReadOptions::default())?;
    reading::describe(&dataset, &mut std::io::stderr())?;
    let (first_seed, mut methods) = (args.learning.seed, args.methods.clone());
    let protocol = Protocol {
        split,
        few_shot: args.few_shot,
        candidates: args.candidates,
        limit: args.limit,
        seed: first_seed,
    };
    let (tests, protocol) = protocol.apply(&mut dataset)?;
    let scorer = Scorer::new(&tests, &dataset, &Vec::from_iter(args.k.iter().map(|k| k.get())));
    let queries: Vec<Query> =
        tests.iter().map(|test| Query { k: Some(scorer.depth()), ..test.query.clone() }).collect();

    methods.extend(ALWAYS.into_iter().filter(|method| !args.methods.contains(method)));
    let mut rows: Vec<Row> = Vec::new();
    for method in methods {
        let (mut runs, mut seconds, mut usage) = (Vec::new(), [0.0; 2], Usage::default());
        let deep = method.is_only_an_llm() || (method == Method::Auto && args.mode == Mode::Deep);
        for seed in 0..args.seeds.get() {
            args.learning.seed = first_seed.wrapping_add(seed);
            eprintln!("Evaluating {method}, seed {}", args.learning.seed);
            let start = Instant::now();
            let model = Setup::new(&dataset, method, &args.learning, models)?
                .learn(dataset.clone(), HintFile::default())?;
            let trained = start.elapsed();
            let (answers, used) = answer(&model, &queries, deep.then_some(&args.learning), models)?;
            seconds =
                [seconds[0] + trained.as_secs_f64(), seconds[1] + (start.elapsed() - trained).as_secs_f64()];
            usage = usage + model.report().usage + used;
            runs.push(answers);
        }
        let (figures, count) = (scorer.figures(&runs), runs.len() as f64);
        rows.push(Row {
            method: method.name(),
            against_first: rows.first().and_then(|first| scorer.compare(&figures, &first.figures)),
            figures,
            training_seconds: seconds[0] / count,
            query_milliseconds: 1000.0 * seconds[1] / count / queries.len() as f64,
            usage,
        });
    }

    let results = Results { protocol, seeds: args.seeds.get(), rows };
    results.write(Format::Text, out)?;
    for (path, format) in args.report.iter().zip(formats) {
        let mut text = Vec::new();
        results.write(format, &mut text)?;
        std::fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

/// In deep mode if `deep` has the flags of its LLM.
fn answer(
    model: &Model,
    queries: &[Query],
    deep: Option<&LearningArgs>,
    models: &Models,
) -> Result<(Vec<Answer>, Usage)> {
    let Some(args) = deep else {
        return Ok((
            queries.par_iter().map(|query| model.recommend(query)).collect::<Result<_, _>>()?,
            Usage::default(),
        ));
    };
    model.check_mode(Mode::Deep)?;
    let llm = crate::train::judge(args, models)?.context("deep mode needs an LLM")?;
    let mut answers = Vec::new();
    recommend::judge_all(
        &model.deep(&llm)?,
        &llm,
        queries,
        Some(models.bars.as_ref()),
        |answer| match answer? {
            // Fast mode's answers must not pass for the method's.
            Answer { fallback: Some(cause), .. } => bail!(cause),
            answer => {
                answers.push(answer);
                Ok(())
            }
        },
    )?;
    Ok((answers, llm.usage()))
}

fn read_tests(path: &Path) -> Result<Vec<Test>> {
    let test = |mut fields: serde_json::Map<String, serde_json::Value>| {
        let target = match fields.remove("target") {
            Some(serde_json::Value::String(id)) => id,
            Some(number) if number.is_u64() || number.is_i64() => number.to_string(),
            _ => bail!("a test query needs a `target`, which is an item's id"),
        };
        Ok(Test { query: serde_json::from_value(fields.into())?, target })
    };
    Ok(recommend::read_lines(path, test)?.into_iter().map(|pair| pair.1).collect())
}
