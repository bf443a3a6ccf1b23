//! Open reflection: the paper's chain of three prompts, in free text.

use reflectrec_llm::{About, Encoder, Generation, Llm, Message, Prompt, Silent, dot, normalize};

use super::Hint;
use super::file::MAX_TEXT_BYTES;
use super::rule::{Prefer, Rule, When};
use crate::Result;
use crate::cases::Case;
use crate::judge::{Brief, Prompts, list_entry, title};
use crate::signals::{Content, strongest};

const ANALYSIS_TOKENS: usize = 200;
const HINT_TOKENS: usize = 120;
const HINTS_PER_MISS: usize = 3;
const HINT_WORDS: std::ops::RangeInclusive<usize> = 3..=40;
const SHOWN_CANDIDATES: usize = 50;

pub(super) fn reflect(llm: &Llm, prompts: Prompts, case: &Case) -> Result<Vec<Hint>> {
    let _about = About::users(case.user);
    let rivals = case.items.iter().copied().zip(case.scores.iter().copied()).skip(1).take(case.rivals);
    let mut candidates: Vec<_> = strongest(rivals, SHOWN_CANDIDATES - 1)
        .into_iter()
        .map(|pair| pair.0)
        .chain([case.target()])
        .collect();
    // In title order, so that the target's place gives nothing away in step one.
    candidates.sort_by_key(|&item| title(prompts.catalog, item));
    let question =
        prompts.ranking_question(Brief { history: case.history, ..Brief::default() }, "", &candidates);
    let picks: Vec<String> = (1..)
        .zip(case.wrong_picks())
        .map(|(n, item)| format!("{n}. {}", title(prompts.catalog, item)))
        .collect();

    let steps = [
        (
            format!(
                "A recommender was asked this:\n\n{question}\n\nIt answered:\n{}\n\nThe person chose none of these. \
                 What mistakes might the recommender have made? Be brief.",
                picks.join("\n")
            ),
            ANALYSIS_TOKENS,
        ),
        (
            format!(
                "The person in fact chose: {}\nGo back over those mistakes from several angles, and say briefly \
                 which of them explain why this item was missed.",
                title(prompts.catalog, case.target())
            ),
            ANALYSIS_TOKENS,
        ),
        (
            "Turn each cause into a hint for the recommender's next try: one short imperative sentence that \
             would help with other people too. Give nothing away about the chosen item. Write the hints as a \
             dashed list."
                .to_owned(),
            HINT_TOKENS,
        ),
    ];
    let (mut turns, mut reply) = (Vec::new(), String::new());
    for (step, max_tokens) in steps {
        turns.push(Message::user(step));
        reply = llm.generate(&[Generation::new(Prompt::Chat(turns.clone()), max_tokens)])?.concat();
        // Some servers refuse a conversation with an empty turn.
        if reply.is_empty() {
            return Ok(Vec::new());
        }
        turns.push(Message::assistant(&reply));
    }
    let listed = reply.lines().any(|line| list_entry(line).is_some());
    let lines = reply.lines().filter_map(|line| if listed { list_entry(line) } else { Some(line.trim()) });
    let hints = lines
        .map(|line| line.replace('*', "").replace(char::is_control, " "))
        .filter(|line| HINT_WORDS.contains(&line.split_whitespace().count()) && line.len() <= MAX_TEXT_BYTES);
    Ok(hints.take(HINTS_PER_MISS).map(|text| Hint::new(text.trim().to_owned(), None, 0.0)).collect())
}

/// The rule of a free-text hint: prefer the twentieth of the catalogue that is closest to it in meaning.
pub(super) fn rule_for(text: &str, encoder: &Encoder, content: &Content) -> Result<Rule> {
    let mut vector = encoder.encode(&[text.to_owned()], &Silent)?.concat();
    normalize(&mut vector);
    let cosines = content.catalog.ids().map(|item| (item, dot(&vector, content.vectors.of(item))));
    let cosine = strongest(cosines, content.catalog.len().div_ceil(20)).last().map_or(1.0, |pair| pair.1);
    Ok(Rule { when: When::Always, prefer: Prefer::CloseTo { cosine, vector } })
}
