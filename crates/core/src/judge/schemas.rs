//! Structured output. A server that heeds a schema answers in JSON, which is read as the lines that
//! the prompt asks for. So one reader serves both, and JSON that was cut off still counts.

use serde_json::{Deserializer, Map, Value, json};

fn object(properties: Map<String, Value>) -> Value {
    let required: Vec<&String> = properties.keys().collect();
    json!({"type": "object", "required": required, "properties": properties, "additionalProperties": false})
}

/// The titles are not listed in it, as servers compile each new schema at some cost.
pub(super) fn ranking(places: usize) -> Value {
    let titles =
        json!({"type": "array", "items": {"type": "string"}, "minItems": places, "maxItems": places});
    object(Map::from_iter([("ranking".to_owned(), titles)]))
}

pub(super) fn ratings(items: usize) -> Value {
    let labels = (1..=items).map(|n| n.to_string()).chain(["together".to_owned()]);
    object(labels.map(|label| (label, json!({"type": "integer"}))).collect())
}

fn is_json(reply: &str) -> bool {
    reply.trim_start_matches("```").trim_start_matches("json").trim_start().starts_with(['{', '['])
}

pub(super) fn ranking_lines(reply: &str) -> String {
    let Some((_, mut rest)) = reply.split_once('[').filter(|_| is_json(reply)) else {
        return reply.to_owned();
    };
    let titles = std::iter::from_fn(|| {
        let mut strings = Deserializer::from_str(rest).into_iter::<String>();
        let title = strings.next()?.ok()?;
        rest = rest[strings.byte_offset()..].trim_start().trim_start_matches(',');
        let numbered = super::list_entry(&title).is_some() && title.contains(". ");
        Some(format!("{}{}\n", if numbered { "" } else { "- " }, title.replace('\n', " ")))
    });
    Some(titles.collect::<String>()).filter(|lines| !lines.is_empty()).unwrap_or_else(|| reply.to_owned())
}

pub(super) fn rating_lines(reply: &str) -> String {
    if is_json(reply) { reply.replace(',', "\n") } else { reply.to_owned() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_is_read_as_far_as_it_goes() {
        assert_eq!(
            ranking_lines(r#"{"ranking": ["A \"B\", C", "2. Heat" , "Ali"#),
            "- A \"B\", C\n2. Heat\n"
        );
        assert_eq!(ranking_lines("[REC]\nHeat"), "[REC]\nHeat");
    }
}
