//! How LLMRank (Hou et al., 2024) and NIR (Wang and Lim, 2023) put the listwise question.

use reflectrec_data::ItemId;
use reflectrec_llm::{Generation, Llm};

use super::{PREAMBLE, Prompts, title};
use crate::{Method, Result};

const BOOTSTRAP_SHUFFLES: usize = 3;
const STEP_TOKENS: usize = 60;
/// NIR's first two steps: what is asked, and how its answer is brought into the next prompt.
const STEPS: [(&str, &str); 2] = [
    ("In a sentence or two, what matters most to this person when they choose?", "Their taste"),
    (
        "Which of their items, at most five, show that taste best? Give the titles alone, the most telling first.",
        "Their most telling items",
    ),
];

/// How many orders of the candidates are asked about. An item's places are averaged.
pub(super) fn shuffles(method: Method) -> usize {
    if method == Method::LlmrankBootstrap { BOOTSTRAP_SHUFFLES } else { 1 }
}

/// What the method says between the history and the candidates.
pub(super) fn lead(method: Method, llm: &Llm, prompts: Prompts, history: &[ItemId]) -> Result<String> {
    let Some(last) = history.last().map(|&item| title(prompts.catalog, item)) else {
        return Ok(String::new());
    };
    Ok(match method {
        Method::LlmrankRecency => format!("\nBear in mind that their most recent choice is {last}."),
        Method::LlmrankInContext if history.len() > 1 => format!(
            "\nAn example: given only the items before the last, the right answer was {last}. Now do the same \
             for the whole list."
        ),
        Method::Nir => {
            let mut lead = String::new();
            for (question, heading) in STEPS {
                let question = format!("{PREAMBLE}\n\n{}{lead}\n\n{question}", prompts.history(history));
                let reply = llm.generate(&[Generation::question(question, STEP_TOKENS)])?.concat();
                lead += &format!("\n{heading}: {}", Vec::from_iter(reply.split_whitespace()).join(" "));
            }
            lead
        }
        _ => String::new(),
    })
}
