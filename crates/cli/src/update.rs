use std::io::Write;

use anyhow::Result;
use reflectrec_core::{HintFile, Method, Model, Training, update};
use reflectrec_data::Source;
use reflectrec_llm::remote::Purpose;
use reflectrec_server::default_log;

use crate::args::UpdateArgs;
use crate::config::Config;
use crate::crew::Crew;
use crate::models::{Models, Name};
use crate::{reading, train};

pub fn run(args: &UpdateArgs, models: &Models, out: &mut impl Write) -> Result<()> {
    let served = Some(default_log(&args.model)?).filter(|log| args.events.is_empty() && log.is_file());
    let (_turn, events) =
        (Model::reserve(&args.model)?, Source::paths(&Vec::from_iter(args.events.iter().chain(&served))));
    train::save(&updated(args, events, models)?, &args.model, out)
}

/// The folder's model with the events folded in. It is not yet saved.
pub fn updated(args: &UpdateArgs, events: Vec<Source>, models: &Models) -> Result<Model> {
    let opener =
        models.opener(&args.servers, Config::read(args.config.as_deref())?.server, Purpose::Training);
    let (mut model, hints) = (Model::load(&args.model)?, HintFile::read(&args.model)?);
    let new = reading::noted(args.reading.read_on_top_of(&mut model, events)?, models.progress.as_ref())?;

    let reflects = |_: &Name| model.method() == Method::Auto;
    let names = [
        Name::either(args.llm.as_deref(), model.llm.as_deref())?.filter(reflects),
        Name::either(args.budget.teacher.as_deref(), None)?.filter(reflects),
        Name::either(None, model.encoder.as_deref())?,
    ];
    let crew = Crew::open(&opener, &names, model.method(), &args.budget)?;
    let training = crew.join(Training { hints, ..model.training(models.progress.as_ref()) });
    let model = update(model, new, &training)?;
    models.progress.finish();
    Ok(model)
}
