//! Two tests of a hint's text: it must not leak its target, nor repeat another hint.

use reflectrec_data::{Catalog, ItemId};
use reflectrec_llm::{Generation, Llm, Message, Prompt};

use super::Hint;
use crate::Result;
use crate::signals::words;

/// Pairs with known answers. A model that gets one wrong is not asked about real hints.
const CONTROLS: [(&str, &str, bool); 4] = [
    ("Stay with the same author.", "Suggest more by that author.", true),
    ("Stay with the same author.", "Stay with the same price.", false),
    ("Favour new releases.", "Recommend the latest items.", true),
    ("Favour cheap items.", "Favour expensive items.", false),
];

/// Whether the text holds the target's id, its title, or the title's main part or any three words of it in a row.
pub(super) fn leaks(text: &str, catalog: &Catalog, target: ItemId) -> bool {
    let said: Vec<_> = words(text).collect();
    let says = |part: &[_]| !part.is_empty() && said.windows(part.len()).any(|run| run == part);
    let item = catalog.item(target);
    let whole: Vec<_> = words(&item.title).collect();
    let main =
        item.title.split([':', '(', '[']).next().unwrap_or_default().split(" - ").next().unwrap_or_default();
    let id: Vec<_> = words(&item.id).collect();
    says(&whole) || says(&words(main).collect::<Vec<_>>()) || whole.windows(3).any(says) || says(&id)
}

pub(super) struct Redundancy<'a> {
    /// `None` where there is no model, or it failed the controls.
    llm: Option<&'a Llm>,
}

impl<'a> Redundancy<'a> {
    pub fn new(llm: Option<&'a Llm>) -> Result<Self> {
        let Some(llm) = llm else { return Ok(Self { llm: None }) };
        let verdicts = compare(llm, CONTROLS.iter().map(|control| (control.0, control.1)))?;
        Ok(Self { llm: verdicts.into_iter().eq(CONTROLS.map(|control| control.2)).then_some(llm) })
    }

    pub fn asks_the_model(&self) -> bool {
        self.llm.is_some()
    }

    /// Eq. 3, after the cases that need no model.
    pub fn repeats(&self, new: &Hint, kept: &[Hint]) -> Result<bool> {
        if kept.iter().any(|old| words(&old.text).eq(words(&new.text))) {
            return Ok(true);
        }
        let Some(llm) = self.llm else { return Ok(false) };
        Ok(compare(llm, kept.iter().map(|old| (new.text.as_str(), old.text.as_str())))?.contains(&true))
    }
}

fn compare<'a>(llm: &Llm, pairs: impl Iterator<Item = (&'a str, &'a str)>) -> Result<Vec<bool>> {
    let request = |(a, b)| {
        let question =
            format!("Do these two hints give the same advice? Answer yes or no.\nFirst: {a}\nSecond: {b}");
        Generation { prompt: Prompt::Chat(vec![Message::user(question)]), max_tokens: 2, stop: None }
    };
    let replies = llm.generate(&pairs.map(request).collect::<Vec<_>>())?;
    Ok(replies.iter().map(|reply| words(reply).next().is_some_and(|word| word == "yes")).collect())
}

#[cfg(test)]
mod tests {
    use reflectrec_data::Dataset;

    use super::*;

    #[test]
    fn a_hint_that_names_its_target_leaks() {
        let items = "item_id,title\nB07X,The Lord of the Rings: The Two Towers (2002)\n";
        let catalog = Dataset::parse("user,item\nu,B07X\n", items).unwrap().catalog;
        let leaks = |text| leaks(text, &catalog, ItemId(0));
        assert!(leaks("Think of LORD OF THE RINGS sequels."));
        assert!(leaks("Try 'Two Towers' (2002)."));
        assert!(leaks("Pick b07x."));
        assert!(!leaks("Continue a series in order, such as a fantasy from 2002."));
    }
}
