//! Titles and labels as plain text on one line, so that none can pose as more lines of a prompt.

/// Only these are tags: a title may well hold `<Untitled>`.
const INLINE: &str = "a b i u em strong span font sup sub small big mark code abbr";
const BREAKING: &str = "br p div li ul ol hr img table tbody tr td th h1 h2 h3 h4 h5 h6 center blockquote";

pub(crate) fn clean(text: &str) -> String {
    // Feeds often escape twice, and escape their tags.
    let once = html_escape::decode_html_entities(text);
    let text = html_escape::decode_html_entities(&once);
    let mut pieces = text.split('<');
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (tag, rest) = piece.split_once('>').unwrap_or_default();
        let name = tag.trim_start_matches('/').split([' ', '/', '\n']).next().unwrap_or_default();
        let among = |tags: &str| tags.split(' ').any(|known| known.eq_ignore_ascii_case(name));
        plain.extend(if among(INLINE) {
            ["", rest]
        } else if among(BREAKING) {
            [" ", rest]
        } else {
            ["<", piece]
        });
    }
    let words = plain.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join(" ")
}
