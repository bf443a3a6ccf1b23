//! Words and short phrases.

use std::borrow::Cow;

/// None has more than four letters.
const FILLER: [&str; 16] =
    ["a", "an", "and", "at", "by", "for", "from", "in", "is", "it", "of", "on", "s", "the", "to", "with"];

/// The words of a text that can tell it from another.
pub(crate) fn spelled_words(text: &str) -> impl Iterator<Item = &str> {
    let telling = |word: &&str| {
        word.len() > 4 || !(word.is_empty() || FILLER.iter().any(|filler| filler.eq_ignore_ascii_case(word)))
    };
    text.split(|c: char| !c.is_alphanumeric()).filter(telling)
}

/// The same in lower case.
pub(crate) fn words(text: &str) -> impl Iterator<Item = Cow<'_, str>> {
    spelled_words(text).map(lower)
}

fn lower(word: &str) -> Cow<'_, str> {
    if word.chars().any(char::is_uppercase) { word.to_lowercase().into() } else { word.into() }
}

/// A text's [`words`], with a space between each two.
pub(crate) fn plain(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    for word in spelled_words(text) {
        plain.extend((!plain.is_empty()).then_some(' '));
        plain.push_str(&if word.is_ascii() { word.into() } else { lower(word) });
    }
    plain.make_ascii_lowercase();
    plain
}

/// Each run of so many words of a [`plain`] text.
pub(crate) fn runs(plain: &str, words: usize) -> impl Iterator<Item = &str> {
    let spaces = plain.bytes().enumerate().filter(|pair| pair.1 == b' ').map(|pair| pair.0);
    let ends = spaces.clone().chain((!plain.is_empty()).then_some(plain.len())).skip(words - 1);
    [0].into_iter().chain(spaces.map(|space| space + 1)).zip(ends).map(|(start, end)| &plain[start..end])
}

/// A column is often named for its list ("genres"), and a sentence speaks of one value.
pub(crate) fn singular(field: &str) -> String {
    let name = field.replace('_', " ").to_lowercase();
    match name.strip_suffix('s') {
        _ if name == "title" => "title word".to_owned(),
        Some(stem) if !["s", "u", "i", "serie", "specie"].iter().any(|end| stem.ends_with(end)) => stem
            .strip_suffix("ie")
            .filter(|root| root.ends_with(['r', 't']))
            .map_or(stem.to_owned(), |root| format!("{root}y")),
        _ => name,
    }
}

/// "a", "a and b", "a, b and c".
pub(crate) fn listing(names: &[impl AsRef<str>]) -> String {
    match Vec::from_iter(names.iter().map(AsRef::as_ref)).as_slice() {
        [first @ .., last] if !first.is_empty() => format!("{} and {last}", first.join(", ")),
        names => names.concat(),
    }
}
