//! Guided reflection, for models too small to reflect in free text. It takes the paper's three steps,
//! but the code lays out the evidence, and the model only chooses among causes and words one.

use reflectrec_llm::{About, Generation, Llm, Message, Prompt, Scoring};

use super::Hint;
use super::causes::Cause;
use super::rule::{Prefer, Reach, Rule};
use crate::Result;
use crate::cases::Case;
use crate::judge::{Brief, Prompts, title};
use crate::ranker::logit::softmax;
use crate::signals::strongest;

const SHOWN_ITEMS: usize = 5;
const HINT_TOKENS: usize = 36;
const EXAMPLES: [(&str, &str); 3] = [
    ("After an item with genre Jazz, prefer items with genre Blues.", "After Jazz, suggest Blues."),
    (
        "In a long session, prefer items with the same author as a recent item.",
        "In a long session, stay with the author of a recent item.",
    ),
    ("Prefer items close in price to the last item.", "Keep close to the price of the last item."),
];

/// `causes` must not be empty.
pub(super) fn reflect(llm: &Llm, prompts: Prompts, case: &Case, mut causes: Vec<Cause>) -> Result<Hint> {
    let chosen = if causes.len() > 1 { choose(llm, prompts, case, &causes)? } else { 0 };
    let Cause { rule, strength, .. } = causes.swap_remove(chosen);
    Ok(Hint::new(word(llm, &rule)?, Some(rule), strength))
}

/// Steps one and two: the model guesses with the answer hidden, then again with it shown.
fn choose(llm: &Llm, prompts: Prompts, case: &Case, causes: &[Cause]) -> Result<usize> {
    let _about = About::users(case.user);
    let belief = |story: &str| -> Result<Vec<f32>> {
        let continuations =
            causes.iter().map(|cause| format!(" {}", cause.rule.prefer.aspect()).into()).collect();
        let prefix = Prompt::Plain(format!("{story}\nThe guesses were wrong because they ignored the"));
        let rated = llm.score(&Scoring { prefix, continuations, max_tokens: 4 })?;
        Ok(softmax(
            &rated.iter().map(|aspect| aspect.logprob / aspect.tokens.max(1) as f32).collect::<Vec<_>>(),
        ))
    };
    let wrong = case.wrong_picks();
    let story = format!(
        "{}\nA recommender guessed that one of these would come next:{}",
        Prompts { history: SHOWN_ITEMS, ..prompts }.history(case.history),
        prompts.list(&wrong[..wrong.len().min(SHOWN_ITEMS)], Brief::default()),
    );
    let guessed = belief(&story)?;

    let facts = causes.iter().map(|cause| {
        format!(
            "\nIt is one of the {}, unlike {} of {} guesses.",
            cause.rule.prefer.phrase(),
            cause.failing,
            wrong.len()
        )
    });
    let narrowed = belief(&format!(
        "{story}\nThe person chose {}.{}",
        title(prompts.catalog, case.target()),
        facts.collect::<String>()
    ))?;
    let combined = guessed.iter().zip(narrowed).map(|(guessed, narrowed)| guessed.sqrt() * narrowed);
    Ok(strongest(combined.enumerate(), 1)[0].0)
}

/// Step three. The model sees the rule and not the target, so it has nothing to leak.
fn word(llm: &Llm, rule: &Rule) -> Result<String> {
    let ask = |rule: &str| Message::user(format!("Rule: {rule}"));
    let mut turns: Vec<Message> =
        EXAMPLES.iter().flat_map(|(rule, tip)| [ask(rule), Message::assistant(*tip)]).collect();
    turns[0].content.insert_str(0, "Say each rule as a short, natural tip. Keep its meaning.\n");
    turns.push(ask(&rule.sentence()));
    let request = Generation::new(Prompt::Chat(turns), HINT_TOKENS).one_line();
    let tip = llm.generate(&[request])?.concat();
    Ok(if is_faithful(tip.trim(), rule) { tip.trim().to_owned() } else { rule.sentence() })
}

/// Whether a tip is one sentence that has the rule's condition, then its preference, and adds nothing.
fn is_faithful(tip: &str, rule: &Rule) -> bool {
    const PLAIN_WORDS: &str = "a an the of to with from that one ones another other more suggest choose recommend pick \
                               stay keep stick try favour favor offer select are is have has their it they";
    let words = |text: &str| {
        text.to_lowercase()
            .split(|c: char| !c.is_alphanumeric())
            .map(|word| word.trim_end_matches('s').to_owned())
            .collect::<Vec<_>>()
    };
    let allowed = words(&format!("{PLAIN_WORDS} {}", rule.sentence()));
    let reach = |reach: &Reach| if *reach == Reach::LastItem { "last" } else { "recent" };
    let (condition, aspect) = (rule.when.key_words(), rule.prefer.aspect());
    let preference = match &rule.prefer {
        Prefer::Has(label) => label.key_words(),
        Prefer::Same { r#as: of, .. } | Prefer::Like(of) => format!("{aspect} {}", reach(of)),
        Prefer::Near { to, .. } => format!("close {aspect} {}", reach(to)),
        Prefer::High(_) => format!("high {aspect}"),
        Prefer::Low(_) => format!("low {aspect}"),
        Prefer::WellKnown | Prefer::LittleKnown | Prefer::CloseTo { .. } => rule.prefer.phrase(),
    };
    let said = words(tip);
    let mut rest = said.iter();
    let in_order = words(&format!("{condition} {preference}"))
        .iter()
        .filter(|word| !word.is_empty())
        .all(|word| rest.any(|said| said == word));
    in_order
        && tip.ends_with('.')
        && said.len() <= 30
        && said.iter().all(|word| word.is_empty() || allowed.contains(word))
}

#[cfg(test)]
mod tests {
    use super::super::rule::When;
    use super::*;
    use crate::signals::Label;

    #[test]
    fn a_tip_must_keep_its_rule_and_add_nothing() {
        let genre = |value: &str| Label { field: "genres".into(), value: value.into() };
        let rule = Rule { when: When::LastHas(genre("Horror")), prefer: Prefer::Has(genre("Thriller")) };
        assert!(is_faithful(&rule.sentence(), &rule));
        assert!(is_faithful("After a Horror, suggest Thrillers.", &rule));
        for wrong in [
            "After a Thriller, suggest a Horror.",
            "Suggest a Thriller.",
            "After a Horror, never suggest a Thriller.",
            "After a Horror, suggest a Thriller like Jaws.",
            "",
        ] {
            assert!(!is_faithful(wrong, &rule), "{wrong}");
        }
    }
}
