//! Open reflection on both paths (Eq. 4 and 5): the model rewrites the texts freely, all in one batch.

use reflectrec_llm::{Generation, Llm};

use super::Memory;
use super::assess::Assessment;
use super::mismatch::{Kind, Mismatch};
use super::revise::Drafts;
use crate::Result;
use crate::judge::{Prompts, title};

pub(super) fn reflect(
    llm: &Llm,
    prompts: Prompts,
    mismatch: &Mismatch,
    profile: &str,
    memory: &Memory,
    max_words: usize,
) -> Result<Drafts> {
    let catalog = prompts.catalog;
    let evidence = |subsets: &mut dyn Iterator<Item = &Assessment>, questions: [&str; 3]| -> String {
        let question = |subset| match mismatch.kind(subset) {
            Kind::AllChosen => questions[0],
            Kind::AllPassed => questions[1],
            Kind::Mixed => questions[2],
        };
        subsets
            .map(|subset| {
                format!("\n- The person {}. {}", mismatch.account(subset, catalog), question(subset))
            })
            .collect()
    };
    let ending = format!(
        "State only what the evidence shows, in at most {max_words} words. Reply with the new text alone."
    );

    let about_user = [
        "What do these share that the person likes?",
        "What do these share that puts the person off?",
        "What made the difference?",
    ];
    let facts: String = mismatch
        .trial
        .items
        .iter()
        .map(|&item| format!("\n- {}{}", title(catalog, item), prompts.facts(item)))
        .collect();
    let mut questions = vec![format!(
        "{}\n\nTheir profile: {profile}\n\nWith it, a recommender rated these items from 0 to 1:{facts}\n\nWhat happened:{}\n\n\
         Rewrite the profile so that the ratings would have been right. {ending}",
        prompts.history(mismatch.trial.history),
        evidence(&mut mismatch.subsets.iter(), about_user),
    )];

    // An item's prompt shows neither the profile nor the history: others will read what comes of it.
    let about_item = [
        "What does it offer together with the rest?",
        "What kind of person is it not for?",
        "What sets it apart from the rest?",
    ];
    let misjudged = mismatch.misjudged();
    for &position in &misjudged {
        let item = mismatch.trial.items[position];
        questions.push(format!(
            "An item: {}{}\nIts description: {}\n\nA recommender rated it from 0 to 1 beside other items. What happened:{}\n\n\
             Rewrite the description so that it says what the item is and whom it suits. Name no person and no other item. {ending}",
            title(catalog, item),
            prompts.facts(item),
            memory.description(item).unwrap_or("none yet"),
            evidence(&mut mismatch.subsets_with(position), about_item),
        ));
    }
    let request = |question| Generation::question(question, 2 * max_words);
    let mut replies = llm.generate(&questions.into_iter().map(request).collect::<Vec<_>>())?.into_iter();
    Ok(Drafts {
        profile: replies.next().unwrap_or_default(),
        descriptions: misjudged.into_iter().zip(replies).collect(),
    })
}
