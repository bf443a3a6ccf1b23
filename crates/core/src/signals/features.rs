//! The features of an item after a history, in the order of [`super::layout`].

use reflectrec_data::ItemId;

use super::evidence::Ties;
use super::{Evidence, Signals, layout, recent};
use crate::matrix::prefetch;

/// Two ranks drawn at random are this far apart, in the root of their distance.
const USUAL_GAP: f32 = 8.0 / 15.0;

/// `ln_1p` takes three times as long, for digits that no weight can use.
fn damp(count: f32) -> f32 {
    (1.0 + count).ln()
}

impl Evidence<'_> {
    /// One row for each item.
    pub fn rows(&self, items: &[ItemId]) -> Vec<f32> {
        let Signals { content, behaviour } = self.signals;
        let last = self.history.last().map_or(0.0, |&last| behaviour.count(last).ln_1p());
        let query = [(self.history.len() as f32).ln_1p(), self.presence, last, self.coherence];
        let mut rows = Vec::with_capacity(items.len() * layout(content).len());
        for (n, &item) in items.iter().enumerate() {
            // What is known of an item lies far from the last one's, and waiting for it would take most of the time.
            if let Some(&ahead) = items.get(n + 2) {
                content.vectors.compact.iter().for_each(|vectors| vectors.prefetch(ahead));
                prefetch(content.facets.of(ahead));
                prefetch(content.phrases.of(ahead));
                behaviour.prefetch(ahead);
                if self.ties.get(ahead).last_companion > 0.0 {
                    prefetch(behaviour.learned.followers.get(ahead.index()));
                }
                content.leanings.iter().for_each(|leanings| leanings.prefetch(ahead));
            }
            let ties = self.ties.get(item);
            self.standing(item, &mut rows);
            rows.extend(query);
            self.behaviour(item, ties, &mut rows);
            self.text(item, ties, &mut rows);
            self.attributes(item, &mut rows);
            self.knowledge(item, &mut rows);
        }
        rows
    }

    fn standing(&self, item: ItemId, out: &mut Vec<f32>) {
        let behaviour = self.signals.behaviour;
        let ([popularity, near, kind], trend) = (behaviour.standing(item), behaviour.trend(item));
        let unseen = f32::from(popularity == 0.0);
        out.extend([popularity, popularity * popularity, unseen, near, kind]);
        let now = if behaviour.log.times.is_empty() { 0.0 } else { self.presence };
        out.extend(trend.recent.iter().map(|events| if now > 0.0 { now * damp(2.0 * events) } else { 0.0 }));
        out.extend([now * trend.novelty, now * popularity, now * unseen]);
        let era = trend.era.zip(self.era).map_or(0.0, |(own, usual)| (own - usual).abs().sqrt() - USUAL_GAP);
        out.extend([era, (popularity - self.popularity).abs()]);
    }

    fn behaviour(&self, item: ItemId, ties: &Ties, out: &mut Vec<f32>) {
        let signed_root = |x: f32| x.abs().sqrt().copysign(x);
        let votes = self.votes.get(item);
        out.extend([votes.anywhere.sqrt(), damp(200.0 * votes.anywhere)]);
        out.extend([votes.beside, votes.lately].as_flattened().iter().map(|share| share.sqrt()));
        out.extend([ties.companion.sqrt(), ties.last_companion.sqrt(), damp(200.0 * ties.companion)]);
        out.extend([ties.ease_recent, ties.ease_all].map(signed_root));
        let onward = || self.signals.behaviour.learned.followers.get(item.index()).iter();
        // Where order means little, what came just before the last item tells as much as what came after.
        let before = self
            .history
            .last()
            .filter(|_| ties.last_companion > 0.0)
            .and_then(|last| onward().find(|link| link.0 == *last).map(|link| damp(link.1)));
        out.extend([
            ties.next_share.sqrt(),
            damp(ties.next_count),
            damp(ties.last_next),
            before.unwrap_or_default(),
        ]);
        out.extend(self.reading.as_ref().map_or([0.0; 2], |reading| {
            let lift = reading.lift(item);
            [lift, ((lift + reading.log_prior(item)).min(0.0) / 2.0).exp()]
        }));
        let &(age, times) = self.taken.get(item);
        out.extend(if times > 0.0 { [1.0, 1.0 / (1 + age) as f32, times.ln()] } else { [0.0; 3] });
    }

    fn text(&self, item: ItemId, ties: &Ties, out: &mut Vec<f32>) {
        let (content, [whole, reduced]) = (self.signals.content, &self.signals.content.vectors.compact);
        out.extend(self.texts.iter().map(|text| whole.dot(item, text)));
        out.extend([ties.likeness, ties.likeness.powi(4), ties.alike.sqrt()]);

        let shared = |n: usize| self.phrases.get(content.phrases.of(item)[n].0);
        let [first, opening, end, ending] = [shared(0), shared(1), shared(2), shared(3)];
        out.extend([(first[0] + opening[0]).sqrt(), first[1] + opening[1], (end[0] + ending[0]).sqrt()]);
        out.extend([reduced.dot(item, &self.expected), ties.borrowed.sqrt()]);
    }

    fn attributes(&self, item: ItemId, out: &mut Vec<f32>) {
        let Signals { content, behaviour } = self.signals;
        let (start, now) = (out.len(), if behaviour.log.times.is_empty() { 0.0 } else { self.presence });
        out.resize(start + 4 * content.facets.fields.len(), 0.0);
        let fields = out[start..].as_chunks_mut::<4>().0;
        for &(facet, strength) in content.facets.of(item) {
            let ([session, last, ..], shared) =
                (&mut fields[content.facets.field(facet)], self.facets.get(facet));
            *session += strength * shared[0];
            *last += strength * shared[1];
        }
        for (field, &[demand, trend]) in fields.iter_mut().zip(behaviour.demand_by_field.get(item.index())) {
            *field = [field[0].sqrt(), field[1], demand, now * trend];
        }

        for scale in &content.scales {
            let rank = scale.ranks[item.index()];
            let gap = |other: ItemId| {
                rank.zip(scale.ranks[other.index()]).map_or(0.0, |(a, b)| (a - b).abs().sqrt() - USUAL_GAP)
            };
            let (gaps, weights) = recent(self.history)
                .fold((0.0, 1e-9), |sums, (other, weight)| (sums.0 + weight * gap(other), sums.1 + weight));
            let (last, level) =
                (self.history.last().map_or(0.0, |&last| gap(last)), rank.map_or(0.0, |rank| rank - 0.5));
            out.extend([gaps / weights, last, level, level * level, now * (2.0 * level).powi(7)]);
        }
    }

    fn knowledge(&self, item: ItemId, out: &mut Vec<f32>) {
        let Signals { content, behaviour } = self.signals;
        if let Some(fame) = &content.knowledge.fame {
            let (marks, rare) = (fame.marks(item), 1.0 / (1.0 + behaviour.count(item)));
            out.extend(marks.into_iter().chain(marks.map(|mark| rare * mark)));
        }
        if let Some((leanings, session)) = content.leanings.as_ref().zip(self.leaning.as_ref()) {
            out.extend(leanings.features(session, item));
        }
    }
}
