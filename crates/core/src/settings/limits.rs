//! The range of each setting.

use super::Settings;
use crate::{Error, Result};

impl Settings {
    pub fn check(&self) -> Result<()> {
        let Self { ranker, neural, factors, ease, knowledge, judge, re2llm, policy, srlf, agentcf, .. } =
            self;
        let counts = [
            ("ranker.max_examples", ranker.max_examples, 1..=1_000_000),
            ("neural.width", neural.width, 4..=1024),
            ("neural.blocks", neural.blocks, 1..=8),
            ("neural.heads", neural.heads, 1..=16),
            ("neural.length", neural.length, 1..=1000),
            ("neural.negatives", neural.negatives, 1..=10_000),
            ("neural.batch", neural.batch, 1..=100_000),
            ("neural.epochs", neural.epochs, 1..=1000),
            ("factors.width", factors.width, 1..=1024),
            ("factors.epochs", factors.epochs, 1..=1000),
            ("ease.items", ease.items, 1..=20_000),
            ("knowledge.keywords", knowledge.keywords, 0..=4000),
            ("judge.history", judge.history, 1..=200),
            ("judge.top", judge.top, 2..=200),
            ("judge.candidates", judge.candidates, 2..=200),
            ("re2llm.hints", re2llm.hints, 0..=1000),
            ("re2llm.sessions", re2llm.sessions, 1..=1_000_000),
            ("re2llm.calls", re2llm.calls, 1..=10_000_000),
            ("srlf.subset_size", srlf.subset_size, 2..=1000),
            ("srlf.steps", srlf.steps, 1..=1000),
            ("srlf.negatives", srlf.negatives, 1..=100),
            ("srlf.max_words", srlf.max_words, 10..=500),
            ("agentcf.steps", agentcf.steps, 1..=1000),
            ("agentcf.profile_words", agentcf.profile_words, 10..=500),
            ("agentcf.description_words", agentcf.description_words, 10..=500),
            ("policy.sessions", policy.sessions.unwrap_or(1), 1..=1_000_000),
            ("policy.rounds", policy.rounds, 1..=1_000_000),
            ("policy.batch", policy.batch, 1..=100_000),
        ];
        let layers = policy.hidden.iter().map(|&width| ("policy.hidden", width, 1..=4096));
        counts.into_iter().chain(layers).try_for_each(in_range)?;
        if !neural.width.is_multiple_of(neural.heads) {
            return Err(Error::Settings(
                "the setting neural.width must be a multiple of neural.heads".to_owned(),
            ));
        }
        let rates = [
            ("neural.dropout", neural.dropout, 0.0..=0.9),
            ("neural.learning_rate", neural.learning_rate, 0.0..=0.1),
            ("neural.weight_decay", neural.weight_decay, 0.0..=10.0),
            ("factors.learning_rate", factors.learning_rate, 0.0..=0.5),
            ("factors.weight_decay", factors.weight_decay, 0.0..=1.0),
            ("ease.ridge", ease.ridge, 0.01..=1e6),
            ("ranker.ridge", ranker.ridge, 0.0..=1e6),
            ("srlf.threshold", srlf.threshold, 0.0..=1.0),
            ("policy.learning_rate", policy.learning_rate, 0.0..=1.0),
            ("policy.weight_decay", policy.weight_decay, 0.0..=1.0),
            ("policy.kl_penalty", policy.kl_penalty, 0.0..=1000.0),
            ("policy.exploration", policy.exploration, 0.0..=1.0),
        ];
        rates.into_iter().try_for_each(in_range)
    }
}

fn in_range<T: PartialOrd + std::fmt::Display>(
    (name, value, range): (&str, T, std::ops::RangeInclusive<T>),
) -> Result<()> {
    if range.contains(&value) {
        return Ok(());
    }
    Err(Error::Settings(format!(
        "the setting {name} is {value}; it must be from {} to {}",
        range.start(),
        range.end()
    )))
}
