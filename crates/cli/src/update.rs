use std::io::Write;

use anyhow::Result;
use reflectrec_core::{HintFile, Method, Model, Training, update};
use reflectrec_data::Source;
use reflectrec_llm::remote::Purpose;

use crate::args::UpdateArgs;
use crate::config::Config;
use crate::crew::Crew;
use crate::models::{Models, Name};
use crate::{reading, train};

pub fn run(args: &UpdateArgs, models: &Models, out: &mut impl Write) -> Result<()> {
    let opener =
        models.opener(&args.servers, Config::read(args.config.as_deref())?.server, Purpose::Training);
    let (_turn, mut model) = (Model::reserve(&args.model)?, Model::load(&args.model)?);
    let hints = HintFile::read(&args.model)?;
    let served = Some(reflectrec_server::default_log(&args.model)?)
        .filter(|log| args.events.is_empty() && log.is_file());
    let new = args
        .reading
        .read_on_top_of(&mut model, Source::paths(&Vec::from_iter(args.events.iter().chain(&served))))?;
    reading::describe(&new, &mut std::io::stderr())?;

    let reflects = |_: &Name| model.method() == Method::Auto;
    let names = [
        Name::either(args.llm.as_deref(), model.llm.as_deref())?.filter(reflects),
        Name::either(args.budget.teacher.as_deref(), None)?.filter(reflects),
        Name::either(None, model.encoder.as_deref())?,
    ];
    let crew = Crew::open(&opener, &names, model.method(), &args.budget)?;
    let training = crew.join(Training { hints, ..model.training(models.bars.as_ref()) });
    let model = update(model, new, &training)?;
    models.bars.finish();
    train::save(&model, &args.model, out)
}
