//! Finds what a text must not give away.

use reflectrec_data::{Catalog, ItemId};

use crate::words::words;

/// Whether the text has the words of `phrase` in a row.
pub(crate) fn mentions(text: &str, phrase: &str) -> bool {
    let phrase: Vec<_> = words(phrase).collect();
    !phrase.is_empty() && Vec::from_iter(words(text)).windows(phrase.len()).any(|run| run == phrase)
}

/// Whether the text holds the item's id, its title, or the title's main part or any three words of it in a row.
pub(crate) fn names_item(text: &str, catalog: &Catalog, item: ItemId) -> bool {
    let item = catalog.item(item);
    let main =
        item.title.split([':', '(', '[']).next().unwrap_or_default().split(" - ").next().unwrap_or_default();
    [&item.id, &item.title, main].iter().any(|phrase| mentions(text, phrase))
        || Vec::from_iter(words(&item.title)).windows(3).any(|run| mentions(text, &run.join(" ")))
}

#[cfg(test)]
mod tests {
    use reflectrec_data::Dataset;

    use super::*;

    #[test]
    fn a_hint_that_names_its_target_leaks() {
        let items = "item_id,title\nB07X,The Lord of the Rings: The Two Towers (2002)\n";
        let catalog = Dataset::parse("user,item\nu,B07X\n", items).unwrap().catalog;
        let leaks = |text| names_item(text, &catalog, ItemId(0));
        assert!(leaks("Think of LORD OF THE RINGS sequels."));
        assert!(leaks("Try 'Two Towers' (2002)."));
        assert!(leaks("Pick b07x."));
        assert!(!leaks("Continue a series in order, such as a fantasy from 2002."));
    }
}
