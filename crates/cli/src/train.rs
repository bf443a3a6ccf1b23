use std::io::Write;
use std::path::Path;

use anyhow::Result;
use reflectrec_core::{HintFile, Method, Model, Seat, Training, forecast, train};
use reflectrec_data::{Dataset, Source};
use reflectrec_llm::Llm;
use reflectrec_llm::remote::Purpose;

use crate::args::{LearningArgs, TrainArgs};
use crate::config::Config;
use crate::crew::Crew;
use crate::models::{Models, Name};
use crate::{dry_run, reading, summary};

const ENCODER: &str = "sentence-transformers/all-MiniLM-L6-v2";

pub fn run(args: TrainArgs, models: &Models, out: &mut impl Write) -> Result<()> {
    Model::check_destination(&args.out)?;
    let hints = HintFile::read(&args.out)?;
    let dataset = reading::noted(args.reading.read(Source::paths(&args.events))?, models.progress.as_ref())?;
    let setup = Setup::new(&dataset, args.method, &args.learning, models)?;
    if args.dry_run {
        return Ok(dry_run::print(&forecast(&dataset, &setup.training(hints))?, models, out)?);
    }
    save(&setup.learn(dataset, hints)?, &args.out, out)
}

pub fn save(model: &Model, folder: &Path, out: &mut impl Write) -> Result<()> {
    model.save(folder)?;
    summary::print(model, out)?;
    out.flush()?;
    eprintln!("Saved the model in {}", folder.display());
    Ok(())
}

/// The LLM of the flags, to answer queries with no budget of tokens.
pub fn judge(args: &LearningArgs, models: &Models) -> Result<Option<Llm>> {
    let opener = models.opener(&args.servers, args.config()?.server, Purpose::Training);
    Name::typed(&args.llm)?.map(|name| opener.llm(&name, Seat::Judge, None)).transpose()
}

/// A training with its models open.
pub struct Setup<'a> {
    base: Training<'a>,
    names: [Option<Name>; 3],
    crew: Crew,
    models: &'a Models,
}

impl<'a> Setup<'a> {
    pub fn new(dataset: &Dataset, method: Method, args: &LearningArgs, models: &'a Models) -> Result<Self> {
        Self::configured(dataset, method, args, args.config()?, models)
    }

    /// With `config` in place of the flags' file.
    pub fn configured(
        dataset: &Dataset,
        method: Method,
        args: &LearningArgs,
        config: Config,
        models: &'a Models,
    ) -> Result<Self> {
        let Config { settings, server } = config;
        let catalog = &dataset.catalog;
        let titled = catalog.ids().any(|item| !catalog.item(item).title.is_empty());
        // `auto` would spend its budget on reading bare ids.
        let llm_helps = if method == Method::Auto { titled } else { !method.uses_no_llm() };
        let encoder_helps = method.uses_an_encoder() && (titled || !catalog.attributes().is_empty());
        let llm = Name::typed(&args.llm)?;
        if method == Method::Auto && llm.is_some() && !titled {
            models.progress.note("No item has a title, so the LLM has nothing to read and is left out. Give titles with --items");
        }
        let names = [
            llm.filter(|_| llm_helps),
            Name::either(args.budget.teacher.as_deref(), None)?.filter(|_| llm_helps),
            Name::typed(args.encoder.as_deref().unwrap_or(ENCODER))?.filter(|_| encoder_helps),
        ];
        let crew = Crew::open(
            &models.opener(&args.servers, server, Purpose::Training),
            &names,
            method,
            &args.budget,
        )?;
        let base = Training { settings, seed: args.seed, ..Training::new(method, models.progress.as_ref()) };
        Ok(Self { base, names, crew, models })
    }

    /// For a caller that measures the model itself.
    pub fn unmeasured(mut self) -> Self {
        self.base.measures = false;
        self
    }

    pub fn learn(&self, dataset: Dataset, hints: HintFile) -> Result<Model> {
        let mut model = train(dataset, &self.training(hints))?;
        self.models.progress.finish();
        let [llm, _, encoder] = self.names.clone().map(|name| name.map(|name| name.text));
        (model.llm, model.encoder) = (llm, encoder);
        Ok(model)
    }

    fn training(&self, hints: HintFile) -> Training<'_> {
        self.crew.join(Training { hints, settings: self.base.settings.clone(), ..self.base })
    }
}
