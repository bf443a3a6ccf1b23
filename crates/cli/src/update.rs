use std::io::Write;

use anyhow::Result;
use reflectrec_core::{HintFile, Method, Model, Training, update};
use reflectrec_data::DatasetBuilder;

use crate::args::UpdateArgs;
use crate::models::{Models, locate};
use crate::train;

pub fn run(args: &UpdateArgs, models: &Models, out: &mut impl Write) -> Result<()> {
    let (_turn, model) = (Model::reserve(&args.model)?, Model::load(&args.model)?);
    let hints = HintFile::read(&args.model)?;
    let new = DatasetBuilder::on_top_of(model.catalog()).read(&args.events, &args.items)?;
    train::print_dropped(&new);

    let llm =
        args.llm.as_deref().map_or(Ok(model.llm.clone()), locate)?.filter(|_| model.method() == Method::Auto);
    let budget = args.max_llm_tokens.unwrap_or(model.method().default_budget());
    let llm = llm.map(|name| models.llm(&name, Some(budget))).transpose()?;
    let encoder = model.encoder.as_deref().map(|name| models.encoder(name)).transpose()?;
    let training = Training {
        llm: llm.as_ref(),
        encoder: encoder.as_ref(),
        hints,
        ..model.training(models.bars.as_ref())
    };
    let model = update(model, new, &training)?;
    models.bars.finish();
    train::save(&model, &args.model, out)
}
