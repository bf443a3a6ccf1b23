//! Trains on two files, and answers for a history in both modes.
//!
//!     cargo run --release --example recommend -- events.csv items.csv ITEM...

use anyhow::Context;
use reflectrec::{Bars, Dataset, Method, Mode, Query, Result, Trainer};

fn main() -> Result<()> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let ([events, items], history) = arguments.split_first_chunk().context("give EVENTS ITEMS ITEM...")?;
    let trainer = Trainer::new().max_llm_tokens(20_000).progress(Bars::default());
    let model = trainer.train(Dataset::read(&[events], &[items])?, Method::Auto)?;

    let query = Query { k: Some(5), ..Query::after(history) };
    let mut answers = vec![model.recommend(&query)?];
    if model.check_mode(Mode::Deep).is_ok() {
        answers.push(model.deep(&trainer.judge(&model)?)?.recommend(&query)?);
    }
    for answer in answers {
        println!("{:?} mode:", answer.mode);
        answer.items.iter().for_each(|item| println!("  {}: {}", item.title, item.reason));
    }
    Ok(())
}
