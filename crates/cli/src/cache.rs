use std::io::Write;

use anyhow::Result;
use indicatif::DecimalBytes;
use reflectrec_llm::Contents;

use crate::args::{CacheAction, CacheArgs};
use crate::models::Models;

pub fn run(args: &CacheArgs, models: &Models, out: &mut impl Write) -> Result<()> {
    let cache = models.cache()?;
    let contents = cache.contents()?;
    if args.action == CacheAction::Clear {
        cache.clear()?;
    }
    let Contents { path, bytes, entries, paid } = &contents;
    let verb = if args.action == CacheAction::Clear { "Removed" } else { "It holds" };
    if args.json {
        return Ok(writeln!(out, "{}", serde_json::to_string(&contents)?)?);
    }
    writeln!(out, "The cache is {}", path.display())?;
    Ok(writeln!(
        out,
        "{verb} {entries} answers and vectors in {}, of which {paid} came from LLM servers.",
        DecimalBytes(*bytes)
    )?)
}
