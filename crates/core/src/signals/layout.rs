//! The names of the features, and the signal that each belongs to.

use super::Content;
use crate::knowledge::Leanings;

/// Features are grouped by signal, and a reason names a signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Signal {
    /// The item's own popularity, and that of items like it.
    Popularity,
    Trend,
    Neighbours,
    Companions,
    Transitions,
    Sequence,
    Repeat,
    Text,
    /// What follows items of this kind in the log.
    Kind,
    Field(usize),
    Scale(usize),
    Fame,
    Affinity,
    /// It describes the query, or how the item suits it, in a way that no reason would put better.
    Context,
}

pub(crate) struct Feature {
    pub name: String,
    pub signal: Signal,
    /// The base ranker is fitted without these, so that what they add can be told.
    pub from_llm: bool,
}

/// The features in the order that [`super::Evidence::rows`] writes them.
pub(crate) fn layout(content: &Content) -> &[Feature] {
    content.layout.get_or_init(|| features(content))
}

fn features(content: &Content) -> Vec<Feature> {
    let mut features = Vec::new();
    let mut add = |signal, subject: &str, from_llm, names: &[&str]| {
        features.extend(names.iter().map(|name| Feature {
            name: format!("{subject}: {name}"),
            signal,
            from_llm,
        }));
    };
    let popularity = ["log", "log squared", "unseen", "of similar texts", "of its kind of text"];
    add(Signal::Popularity, "popularity", false, &popularity);
    add(Signal::Trend, "trend", false, &["short", "middle", "long", "novelty"]);
    add(Signal::Popularity, "now", false, &["popularity", "unseen"]);
    add(Signal::Context, "gap", false, &["era", "popularity"]);
    add(Signal::Context, "query", false, &["length", "presence", "last item's popularity", "coherence"]);
    add(
        Signal::Neighbours,
        "similar sessions",
        false,
        &["root", "log", "just before", "just after", "lately before", "lately after"],
    );
    let together = ["recent items", "last item", "log", "EASE recent", "EASE all"];
    add(Signal::Companions, "taken together", false, &together);
    add(Signal::Transitions, "taken next", false, &["share", "count", "last item", "before"]);
    add(Signal::Sequence, "SASRec", false, &["lift", "root of chance"]);
    add(Signal::Repeat, "repeat", false, &["any", "recency", "times"]);
    let text = ["session", "whole history", "last item", "nearest item", "very near item", "near items"];
    add(Signal::Text, "text", false, &text);
    add(Signal::Text, "phrase", false, &["opening", "last item's opening", "ending"]);
    add(Signal::Kind, "adapted text", false, &["follows", "companion of similar items"]);
    for (field, name) in content.facets.fields.iter().enumerate() {
        let from_llm = content.facets.is_read(field);
        add(Signal::Field(field), name, from_llm, &["session", "last item"]);
        add(Signal::Popularity, name, from_llm, &["popularity", "trend"]);
    }
    for (n, scale) in content.scales.iter().enumerate() {
        add(Signal::Scale(n), &scale.name, false, &["gap to session", "gap to last item"]);
        add(Signal::Popularity, &scale.name, false, &["level", "level squared", "level now"]);
    }
    if content.knowledge.fame.is_some() {
        add(Signal::Fame, "fame", true, &["title", "length", "fact"]);
        add(Signal::Fame, "fame if rare", true, &["title", "length", "fact"]);
    }
    if content.leanings.is_some() {
        add(Signal::Affinity, "affinity", true, &Leanings::FEATURES);
    }
    features
}
