//! A hint as data: a condition on the session, and a preference among items. A rule is tested on any
//! session in microseconds, with no LLM.

use reflectrec_data::ItemId;
use reflectrec_llm::dot;
use serde::{Deserialize, Serialize};

use crate::signals::{FacetId, FacetSet, Label, Signals, TITLE};

/// How many of the last items count as recent.
const RECENT: usize = 5;
const SHORT: usize = 2;
const LONG: usize = 10;
/// A title word tells something only if at most one item in 20 has it.
const TELLING_RARITY: f32 = 3.0;
/// Two numbers are near if at most this share of the catalogue lies between them.
const NEAR: f32 = 0.06;
const LIKE_COSINE: f32 = 0.35;
const PROPOSALS: usize = 30;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rule {
    pub(crate) when: When,
    pub(crate) prefer: Prefer,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum When {
    Always,
    LastHas(Label),
    /// At least half the recent items have it, and at least two.
    MostHave(Label),
    /// The last two items share a value of this field.
    Streak(String),
    /// The last two items are near on this numeric attribute.
    Steady(String),
    /// The last two items are close in meaning.
    OneTheme,
    /// At least half the recent items are well known.
    Mainstream,
    /// Most recent items are little known.
    Niche,
    ShortSession,
    LongSession,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Reach {
    LastItem,
    RecentItems,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Prefer {
    Has(Label),
    Same {
        field: String,
        r#as: Reach,
    },
    Near {
        attribute: String,
        to: Reach,
    },
    /// In the top quarter of a numeric attribute.
    High(String),
    Low(String),
    /// In the most taken twentieth of the catalogue.
    WellKnown,
    /// Outside the most taken fifth.
    LittleKnown,
    /// Close in meaning.
    Like(Reach),
    /// Close to the embedding of a hint that was written in free text.
    CloseTo {
        cosine: f32,
        vector: Vec<f32>,
    },
}

/// A rule's preference, bound to one session.
pub(crate) enum Test<'a> {
    AnyFacet(Signals<'a>, FacetSet),
    Ranks { ranks: &'a [Option<f32>], centres: Vec<f32>, radius: f32 },
    Count(Signals<'a>, std::ops::Range<f32>),
    Cosine { signals: Signals<'a>, vectors: Vec<&'a [f32]>, floor: f32 },
}

impl Test<'_> {
    pub fn passes(&self, item: ItemId) -> bool {
        match self {
            Self::AnyFacet(signals, facets) => signals.content.facets.has_any(item, facets),
            Self::Ranks { ranks, centres, radius } => ranks[item.index()]
                .is_some_and(|rank| centres.iter().any(|centre| (rank - centre).abs() <= *radius)),
            Self::Count(signals, range) => range.contains(&signals.behaviour.count(item)),
            Self::Cosine { signals, vectors, floor } => {
                vectors.iter().any(|vector| dot(vector, signals.content.vectors.of(item)) >= *floor)
            }
        }
    }

    /// Items that pass and that the base might never propose.
    pub fn proposals(&self, allowed: &dyn Fn(ItemId) -> bool) -> Vec<ItemId> {
        let Self::AnyFacet(signals, FacetSet { ids: facets, .. }) = self else { return Vec::new() };
        let holders =
            |&facet| signals.content.facets.holders(facet).iter().copied().filter(|&item| allowed(item));
        facets.iter().flat_map(|facet| holders(facet).take(PROPOSALS.div_ceil(facets.len()))).collect()
    }
}

impl Rule {
    /// Whether the two are the same but for how far back they reach.
    pub(super) fn resembles(&self, other: &Self) -> bool {
        self.when == other.when
            && match (&self.prefer, &other.prefer) {
                (Prefer::Same { field: a, .. }, Prefer::Same { field: b, .. })
                | (Prefer::Near { attribute: a, .. }, Prefer::Near { attribute: b, .. }) => a == b,
                (Prefer::Like(_), Prefer::Like(_)) => true,
                (a, b) => a == b,
            }
    }

    /// `None` where the rule has nothing to say of this session.
    pub(crate) fn bind<'a>(&'a self, signals: Signals<'a>, history: &[ItemId]) -> Option<Test<'a>> {
        self.when.holds(signals, history).then(|| self.prefer.bind(signals, history))?
    }
}

pub(super) fn last(history: &[ItemId], count: usize) -> &[ItemId] {
    &history[history.len().saturating_sub(count)..]
}

/// The item's facets in a field, less the title words that too many items have.
pub(super) fn telling(signals: Signals<'_>, item: ItemId, field: usize) -> impl Iterator<Item = FacetId> {
    let facets = &signals.content.facets;
    facets
        .in_field(item, field)
        .filter(move |&facet| field != TITLE || facets.get(facet).rarity >= TELLING_RARITY)
}

impl When {
    pub fn holds(&self, signals: Signals, history: &[ItemId]) -> bool {
        let facets = &signals.content.facets;
        let having = |label: &Label, items: &[ItemId]| {
            facets
                .find(label)
                .map_or(0, |facet| items.iter().filter(|&&item| facets.has(item, facet)).count())
        };
        let recent = last(history, RECENT);
        let passing = |prefer: Prefer, history: &[ItemId], items: &[ItemId]| {
            prefer
                .bind(signals, history)
                .map_or(0, |test| items.iter().filter(|&&item| test.passes(item)).count())
        };
        let last_step_met = |prefer| {
            history.split_last().is_some_and(|(&last, before)| passing(prefer, before, &[last]) == 1)
        };
        match self {
            Self::Always => true,
            Self::LastHas(label) => having(label, last(history, 1)) == 1,
            Self::MostHave(label) => 2 * having(label, recent) >= history.len().clamp(3, RECENT),
            Self::Streak(field) => {
                last_step_met(Prefer::Same { field: field.clone(), r#as: Reach::LastItem })
            }
            Self::Steady(attribute) => {
                last_step_met(Prefer::Near { attribute: attribute.clone(), to: Reach::LastItem })
            }
            Self::OneTheme => last_step_met(Prefer::Like(Reach::LastItem)),
            Self::Mainstream => 2 * passing(Prefer::WellKnown, history, recent) >= recent.len().max(1),
            Self::Niche => 2 * passing(Prefer::LittleKnown, history, recent) > recent.len(),
            Self::ShortSession => (1..=SHORT).contains(&history.len()),
            Self::LongSession => history.len() >= LONG,
        }
    }
}

impl Prefer {
    pub fn bind<'a>(&'a self, signals: Signals<'a>, history: &[ItemId]) -> Option<Test<'a>> {
        let Signals { content, behaviour } = signals;
        let reached =
            |reach: &Reach| last(history, if *reach == Reach::LastItem { 1 } else { RECENT }).iter().copied();
        let ranks = |name: &str| {
            content.scales.iter().find(|scale| scale.name == name).map(|scale| scale.ranks.as_slice())
        };
        let count_at = |share: usize| behaviour.count(behaviour.by_popularity[content.catalog.len() / share]);
        let test = match self {
            Self::Has(label) => Test::AnyFacet(signals, FacetSet::from_iter([content.facets.find(label)?])),
            Self::Same { field, r#as } => {
                let field = content.facets.field_named(field)?;
                Test::AnyFacet(
                    signals,
                    reached(r#as).flat_map(|item| telling(signals, item, field)).collect(),
                )
            }
            Self::Near { attribute, to } => {
                let ranks = ranks(attribute)?;
                let centres: Vec<f32> = reached(to).filter_map(|item| ranks[item.index()]).collect();
                // Several centres would cover most of the scale at the full radius.
                Test::Ranks { ranks, radius: NEAR / (centres.len() as f32).sqrt(), centres }
            }
            Self::High(attribute) => {
                Test::Ranks { ranks: ranks(attribute)?, centres: vec![1.0], radius: 0.25 }
            }
            Self::Low(attribute) => {
                Test::Ranks { ranks: ranks(attribute)?, centres: vec![0.0], radius: 0.25 }
            }
            Self::WellKnown => Test::Count(signals, count_at(20) + 1.0..f32::MAX),
            Self::LittleKnown => Test::Count(signals, 0.0..count_at(5) + 1.0),
            Self::Like(reach) => Test::Cosine {
                signals,
                vectors: reached(reach).map(|item| content.vectors.of(item)).collect(),
                floor: LIKE_COSINE,
            },
            Self::CloseTo { cosine, vector } => {
                Test::Cosine { signals, vectors: vec![vector], floor: *cosine }
            }
        };
        let empty = match &test {
            Test::AnyFacet(_, facets) => facets.ids.is_empty(),
            Test::Ranks { centres, .. } => centres.is_empty(),
            Test::Cosine { vectors, .. } => vectors.is_empty(),
            Test::Count(..) => false,
        };
        (!empty).then_some(test)
    }
}
