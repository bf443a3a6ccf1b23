//! The table of `train --dry-run`.

use std::io::{Result, Write};
use std::time::Duration;

use indicatif::HumanDuration;
use reflectrec_core::{Seat, Step};
use reflectrec_llm::Tokens;

use crate::models::Models;

/// A hosted model's usual pace: seconds before it answers, and tokens that it writes in a second.
const SERVER: (f64, f64) = (0.5, 50.0);
/// Tokens that one core reads and writes in a second with the default LLM, and reads with the default encoder.
const CORE: (f64, f64, f64) = (180.0, 60.0, 4000.0);

pub fn print(steps: &[Step], models: &Models, out: &mut impl Write) -> Result<()> {
    let (mut calls, mut tokens, mut dollars, mut seconds) = (0, Tokens::default(), Some(0.0), 0.0);
    let mut row = |label: &str, calls: u64, tokens: Tokens, note: &str| {
        writeln!(
            out,
            "  {label:<38}{calls:>8} calls{:>11} read{:>9} written{note}",
            tokens.read, tokens.written
        )
    };
    for step in steps {
        let (server, cores) = (models.server(step.seat), rayon::current_num_threads() as f64);
        let (read, written) = (step.tokens.read as f64, step.tokens.written as f64);
        seconds += match &server {
            Some(server) => {
                (step.calls as f64 * SERVER.0 + written / SERVER.1) / server.settings.concurrency as f64
            }
            None if step.seat == Seat::Encoder => read / CORE.2 / cores,
            None => (read / CORE.0 + written / CORE.1) / cores,
        };
        if let Some(server) = &server {
            dollars = dollars.zip(server.price()).map(|(sum, price)| sum + price.dollars(step.tokens));
        }
        if step.seat != Seat::Encoder || server.is_some() {
            row(
                step.label,
                step.calls,
                step.tokens,
                if step.cut_short { "  (cut short by the budget)" } else { "" },
            )?;
            (calls, tokens) = (calls + step.calls, tokens + step.tokens);
        }
    }
    let cost = dollars.map_or("unknown without server.prices".to_owned(), |dollars| format!("${dollars:.2}"));
    writeln!(out, "\nExpect about {calls} calls and {} tokens, less what the cache holds.", tokens.total())?;
    writeln!(out, "Cost: {cost}")?;
    writeln!(
        out,
        "Time in the models: about {}, at a usual pace",
        HumanDuration(Duration::from_secs_f64(seconds))
    )
}
