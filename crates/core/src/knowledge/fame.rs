//! How well known each item is: how readily the LLM writes its title, and then a fact about it.
//! It stands in for the popularity of items that the log has hardly seen.

use rand::seq::SliceRandom;
use reflectrec_data::{Catalog, ItemId};
use reflectrec_llm::{Continuation, Llm, Prompt, Scoring};
use serde::{Deserialize, Serialize};

use crate::budget::Share;
use crate::judge::{Brief, Prompts, title};
use crate::ranker::logit::{self, Choice};
use crate::signals::strongest;
use crate::{Result, seeds};

const PILOT_PAIRS: usize = 160;
const MIN_PAIRS: usize = 30;
/// The nats by which the marks must tell an item with events from one without.
const MIN_GAIN: f32 = 0.05;
const PILOT_COLUMNS: usize = 3;
const SHOWN_ITEMS: usize = 8;
const RATED_TOKENS: usize = 10;
const BATCH: usize = 256;

/// The title's log-likelihood, its length in tokens, and the fact's log-likelihood.
type Marks = [f32; 3];

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Fame {
    /// The list that each title continues. It is kept so that new items are rated alike.
    prompt: String,
    /// The attribute that holds the fact.
    column: Option<String>,
    /// The mean marks of the pilot.
    usual: Marks,
    /// For each item, as far as the budget reached.
    marks: Vec<Marks>,
}

impl Fame {
    /// Rates a sample of items with events and without, and goes on only if that tells them apart.
    pub fn pilot(
        llm: &Llm,
        catalog: &Catalog,
        counts: &[f32],
        seed: u64,
        share: &Share,
    ) -> Result<Option<Self>> {
        let mut titled: Vec<ItemId> =
            catalog.ids().filter(|&item| !catalog.item(item).title.is_empty()).collect();
        let best = strongest(titled.iter().map(|&item| (item, counts[item.index()])), SHOWN_ITEMS);
        let shown: Vec<ItemId> = best.into_iter().map(|pair| pair.0).collect();
        titled.retain(|item| !shown.contains(item));
        titled.shuffle(&mut seeds::stream(seed, "fame"));
        let (seen, unseen): (Vec<ItemId>, Vec<ItemId>) =
            titled.iter().partition(|item| counts[item.index()] > 0.0);
        let pairs: Vec<[ItemId; 2]> =
            seen.into_iter().zip(unseen).map(Into::into).take(PILOT_PAIRS).collect();

        // A number, such as a year, is the likeliest fact to be known only of a well-known item.
        let mut columns: Vec<Option<usize>> = (0..catalog.attributes().len()).map(Some).collect();
        columns.sort_by_key(|column| column.map(|n| !catalog.attributes()[n].is_numeric()));
        for column in columns.into_iter().chain([None]).take(PILOT_COLUMNS) {
            let prompt = Prompts { catalog, history: SHOWN_ITEMS }.open_list(Brief {
                history: &shown,
                column,
                ..Brief::default()
            });
            let column = column.map(|n| catalog.attributes()[n].name.clone());
            let mut fame = Self { prompt, column, usual: [0.0; 3], marks: Vec::new() };
            let marks = share
                .spend(pairs.chunks(MIN_PAIRS), |pairs| fame.ask(llm, catalog, pairs.as_flattened()))?
                .concat();
            if marks.len() >= 2 * MIN_PAIRS && gain(&marks) >= MIN_GAIN {
                fame.usual = std::array::from_fn(|n| {
                    marks.iter().map(|marks| marks[n]).sum::<f32>() / marks.len() as f32
                });
                return Ok(Some(fame));
            }
        }
        Ok(None)
    }

    /// Rates the items that have no marks yet.
    pub fn rate(&mut self, llm: &Llm, catalog: &Catalog, share: &Share) -> Result<()> {
        let new: Vec<ItemId> = catalog.ids().skip(self.marks.len()).collect();
        let marks = share.spend(new.chunks(BATCH), |items| self.ask(llm, catalog, items))?;
        self.marks.extend(marks.concat());
        Ok(())
    }

    pub fn rated(&self) -> usize {
        self.marks.len()
    }

    /// Above or below the usual. An item that was not rated is usual.
    pub fn marks(&self, item: ItemId) -> Marks {
        let marks = self.marks.get(item.index()).unwrap_or(&self.usual);
        std::array::from_fn(|n| (marks[n] - self.usual[n]).max(-30.0))
    }

    fn ask(&self, llm: &Llm, catalog: &Catalog, items: &[ItemId]) -> Result<Vec<Marks>> {
        let (prompts, column) = (
            Prompts { catalog, history: 0 },
            self.column.as_ref().and_then(|name| catalog.attribute_named(name)),
        );
        let parts = |&item: &ItemId| {
            let title = format!(" {}", title(catalog, item));
            let fact = column.map(|column| Continuation {
                context: format!("{title} ("),
                text: prompts.value(item, column),
            });
            [title.into()].into_iter().chain(fact)
        };
        let continuations = items.iter().flat_map(parts).collect();
        let rated = llm.score(&Scoring {
            prefix: Prompt::Plain(self.prompt.clone()),
            continuations,
            max_tokens: RATED_TOKENS,
        })?;
        let marks = rated.chunks(1 + usize::from(column.is_some())).zip(items).map(|(parts, &item)| {
            let marks =
                [parts[0].logprob, parts[0].tokens as f32, parts.get(1).map_or(0.0, |fact| fact.logprob)];
            if catalog.item(item).title.is_empty() { self.usual } else { marks }
        });
        Ok(marks.collect())
    }
}

/// The mean fall in log-loss, over the length alone, in telling the first of each pair from the second.
fn gain(marks: &[Marks]) -> f32 {
    let loss = |used: Marks| {
        let choice = |pair: &[Marks]| Choice {
            features: pair.iter().flat_map(|marks| (0..3).map(|n| marks[n] * used[n])).collect(),
            offsets: vec![0.0; 2],
        };
        let choices: Vec<Choice> = marks.chunks(2).map(choice).collect();
        let weights = logit::fit(&Vec::from_iter(&choices), 3, 1.0);
        choices.iter().map(|choice| choice.loss(&weights)).sum::<f32>() / choices.len() as f32
    };
    // Each fitted weight gains half a nat in all by chance.
    loss([0.0, 1.0, 0.0]) - loss([1.0; 3]) - 2.0 / marks.len() as f32
}
