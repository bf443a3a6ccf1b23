//! Puts into words the signals that added most to an item's score.

use reflectrec_data::ItemId;
use reflectrec_llm::{add_scaled, dot};

use super::Ranker;
use crate::signals::{Evidence, Links, Signal, TITLE, layout, recent, strongest};
use crate::words::singular;

pub(crate) const NO_REASON: &str = "nothing in the history points to it";

impl Ranker {
    /// A reason for each item, given its row of features.
    pub fn reasons(&self, evidence: &Evidence, items: &[(ItemId, &[f32])]) -> Vec<String> {
        let (Some((_, first)), layout) = (items.first(), layout(evidence.signals.content)) else {
            return Vec::new();
        };
        // The query's own features are the same for any item, so they are no reason for this one.
        let typical = layout.iter().enumerate().map(|(n, feature)| match feature.signal {
            Signal::Context => first[n],
            _ => self.typical[n],
        });
        let typical: Vec<f32> = typical.collect();
        let mut slopes = self.weights.repeat(items.len());
        if let Some(residual) = &self.residual {
            add_scaled(
                &mut slopes,
                1.0,
                &residual.slopes(&typical, &Vec::from_iter(items.iter().map(|pair| pair.1))),
            );
        }
        let mut signals: Vec<(Signal, f32)> = Vec::new();
        let places = Vec::from_iter(layout.iter().map(|feature| {
            let known = signals.iter().rposition(|pair| pair.0 == feature.signal);
            known.unwrap_or_else(|| (signals.len(), signals.push((feature.signal, 0.0))).0)
        }));
        let reason = |(&(item, row), slopes): (&(ItemId, &[f32]), &[f32])| {
            let mut added = signals.clone();
            for (n, &place) in places.iter().enumerate() {
                let part = slopes[n] * (row[n] - typical[n]);
                added[place].1 += part;
            }
            word(added, evidence, item)
        };
        items.iter().zip(slopes.chunks(layout.len())).map(reason).collect()
    }
}

/// The signal that added most, and the second if it added at least half as much.
fn word(mut added: Vec<(Signal, f32)>, evidence: &Evidence, item: ItemId) -> String {
    added.retain(|pair| pair.1 > 0.0);
    added.sort_by(|a, b| b.1.total_cmp(&a.1));
    let (mut lifts, worded) =
        (added.into_iter(), |(signal, part)| Some((describe(signal, evidence, item)?, part)));
    let Some((first, most)) = lifts.find_map(worded) else { return NO_REASON.to_owned() };
    match lifts.take_while(|pair| pair.1 >= most / 2.0).find_map(worded) {
        Some((second, _)) => format!("{first}; {second}"),
        None => first,
    }
}

/// `None` where the signal has nothing true to say of the item.
fn describe(signal: Signal, evidence: &Evidence, item: ItemId) -> Option<String> {
    let (content, behaviour) = (evidence.signals.content, evidence.signals.behaviour);
    // The history item that has most to do with this one.
    let anchor = |tie: &dyn Fn(ItemId) -> f32| {
        let ties = recent(evidence.history)
            .filter(|pair| pair.0 != item)
            .map(|(other, weight)| (other, weight.sqrt() * tie(other)));
        strongest(ties.filter(|pair| pair.1 > 0.0), 1).first().map(|pair| content.catalog.name(pair.0))
    };
    let linked = |links: &Links| {
        anchor(&|other| {
            links.get(other.index()).iter().find(|link| link.0 == item).map_or(0.0, |link| link.1)
        })
    };
    Some(match signal {
        Signal::Popularity if behaviour.count(item) >= 2.0 => {
            format!("popular: in {} sessions", behaviour.count(item))
        }
        Signal::Popularity => "items of its kind are popular".to_owned(),
        Signal::Context => return None,
        Signal::Trend => {
            (behaviour.trend(item).recent[1] >= 1.0).then(|| "often taken of late".to_owned())?
        }
        Signal::Sequence => {
            evidence.history.last().map(|_| "tends to follow histories like this one".to_owned())?
        }
        Signal::Kind => {
            evidence.history.last().map(|_| "items of its kind follow items like these".to_owned())?
        }
        Signal::Fame => "well known, by the LLM's reading".to_owned(),
        Signal::Affinity => "the LLM links its keywords with the history's".to_owned(),
        Signal::Neighbours => evidence.has_votes(item).then(|| "taken in similar sessions".to_owned())?,
        Signal::Companions => format!("taken together with {}", linked(&behaviour.learned.companions)?),
        Signal::Transitions => format!("taken after {}", linked(&behaviour.learned.followers)?),
        Signal::Repeat => {
            evidence.has_taken(item).then(|| "taken before, and people here repeat".to_owned())?
        }
        Signal::Text => format!(
            "similar to {}",
            anchor(&|other| dot(content.vectors.of(item), content.vectors.of(other)))?
        ),
        Signal::Field(field) => {
            let facets = &content.facets;
            let in_history = |facet| {
                recent(evidence.history)
                    .filter(|pair| facets.has(pair.0, facet))
                    .map(|pair| pair.1)
                    .sum::<f32>()
            };
            let shared = facets
                .in_field(item, field)
                .map(|facet| (facet, in_history(facet) * facets.get(facet).rarity.powi(2)));
            let facet = strongest(shared.filter(|pair| pair.1 > 0.0), 1).first()?.0;
            let (name, other) = (&facets.get(facet).name, anchor(&|other| facets.has(other, facet).into())?);
            match field {
                TITLE => format!("shares the word \"{name}\" with {other}"),
                _ => format!("same {} as {other} ({name})", singular(&facets.fields[field])),
            }
        }
        Signal::Scale(scale) => {
            let ranks = &content.scales[scale].ranks;
            let nearness = |other: ItemId| {
                ranks[item.index()].zip(ranks[other.index()]).map_or(0.0, |(a, b)| 0.2 - (a - b).abs())
            };
            format!("close in {} to {}", content.scales[scale].name, anchor(&nearness)?)
        }
    })
}
