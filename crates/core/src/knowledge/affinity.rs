//! The judge's taste, distilled: which of the catalogue's words the LLM expects after each item.
//!
//! An item costs one short line, since all keywords are read from one row of logits. The table of
//! answers is cut to its main axes, and a regression on text vectors answers for the items not asked.

use std::collections::BTreeMap;

use rand::seq::SliceRandom;
use rayon::prelude::*;
use reflectrec_data::{Catalog, ItemId};
use reflectrec_llm::{Llm, Prompt, add_scaled, normalize};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::budget::Share;
use crate::judge::{Brief, KEYWORD_CUE, Prompts};
use crate::matrix::{centre, eigen, multiply, ridge, rows};
use crate::signals::{Compact, Probe, Vectors, recent, strongest};
use crate::words::spelled_words;
use crate::{Result, seeds};

const MIN_ITEMS: usize = 32;
const BATCH: usize = 32;
const RIDGE: f32 = 0.7;
const AXES: usize = 256;
/// So many items are worked out at a time, so that no whole table is ever held in floats.
const SPREAD_ITEMS: usize = 256;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Affinity {
    /// In lower case, each with its rarity.
    keywords: Vec<(String, f32)>,
    asked: Vec<u32>,
    axes: usize,
    /// A row for each keyword, then for each item asked, then for each dimension of a text vector.
    #[serde(skip)]
    pub values: Vec<f32>,
}

/// The words of an item's line in a prompt.
fn words(catalog: &Catalog, item: ItemId) -> Vec<String> {
    let (head, tail) = Prompts { catalog, history: 0 }.line(item, Brief { facts: true, ..Brief::default() });
    spelled_words(&head).chain(spelled_words(&tail)).map(str::to_owned).collect()
}

/// The words that the most items have: a spelling, and how many have it.
fn keywords(catalog: &Catalog, limit: usize) -> Vec<(String, f32)> {
    let mut counts: BTreeMap<String, (String, f32)> = BTreeMap::new();
    for word in catalog.ids().flat_map(|item| words(catalog, item)) {
        if word.chars().filter(|c| c.is_alphabetic()).count() > 1 {
            counts.entry(word.to_lowercase()).or_insert((word, 0.0)).1 += 1.0;
        }
    }
    let commonest = strongest(counts.values().map(|(word, count)| (word.as_str(), *count)), limit);
    commonest.into_iter().map(|(word, count)| (word.to_owned(), count)).collect()
}

impl Affinity {
    /// Asks about the most taken items first. `None` if the budget reaches too few.
    pub fn ask(
        llm: &Llm,
        (catalog, vectors): (&Catalog, &Vectors),
        counts: &[f32],
        limit: usize,
        seed: u64,
        share: &Share,
    ) -> Result<Option<Self>> {
        let keywords = keywords(catalog, limit);
        let mut asked: Vec<ItemId> =
            catalog.ids().filter(|&item| !catalog.item(item).title.is_empty()).collect();
        asked.shuffle(&mut seeds::stream(seed, "affinity"));
        asked.sort_by(|a, b| counts[b.index()].total_cmp(&counts[a.index()]));
        let (prompts, brief) = (Prompts { catalog, history: 0 }, Brief { facts: true, ..Brief::default() });
        let prefix = Prompt::Plain(prompts.open_list(brief));
        let spelled: Vec<String> = keywords.iter().map(|keyword| format!(" {}", keyword.0)).collect();
        let context = |&item: &ItemId| {
            let (head, tail) = prompts.line(item, brief);
            format!("{head}{tail}\n-{KEYWORD_CUE}")
        };
        let rate = |items: &[ItemId]| {
            Ok(llm.next_words(&prefix, &Vec::from_iter(items.iter().map(context)), &spelled)?)
        };
        let mut lifts = share.spend(asked.chunks(BATCH), rate)?.concat().concat();
        let size = keywords.len();
        asked.truncate(lifts.len() / size.max(1));
        if asked.len() < MIN_ITEMS {
            return Ok(None);
        }

        // A word's own frequency, and an item's leaning to any word at all, say nothing of the pair.
        centre(&mut lifts, size);
        for lifts in lifts.chunks_mut(size) {
            let mean = lifts.iter().sum::<f32>() / size as f32;
            lifts.iter_mut().for_each(|lift| *lift -= mean);
        }
        let mut axes = eigen(&multiply(rows(&lifts, size).transposed(), rows(&lifts, size)), size);
        axes.truncate(AXES);
        if axes.is_empty() {
            return Ok(None);
        }
        let meanings: Vec<f32> = (0..size).flat_map(|n| axes.iter().map(move |axis| axis.1[n])).collect();
        let answers = multiply(rows(&lifts, size), rows(&meanings, axes.len()));
        let texts = Vec::from_iter(asked.iter().map(|&item| vectors.of(item))).concat();
        let map = ridge(rows(&texts, vectors.width), rows(&answers, axes.len()), RIDGE);
        let rarity = |count: f32| (1.0 + catalog.len() as f32 / count).ln();
        Ok(Some(Self {
            keywords: keywords
                .into_iter()
                .map(|(word, count)| (word.to_lowercase(), rarity(count)))
                .collect(),
            asked: asked.into_iter().map(|item| item.0).collect(),
            axes: axes.len(),
            values: [meanings, answers, map].concat(),
        }))
    }

    pub fn asked(&self) -> usize {
        self.asked.len()
    }

    pub fn fits(&self, items: usize, vectors: &Vectors) -> bool {
        self.axes > 0
            && self.values.len() == (self.keywords.len() + self.asked.len() + vectors.width) * self.axes
            && self.asked.iter().all(|&item| (item as usize) < items)
    }

    pub fn spread(&self, catalog: &Catalog, vectors: &Vectors) -> Leanings {
        let axes = self.axes;
        let (meanings, rest) = self.values.split_at(self.keywords.len() * axes);
        let (answers, map) = rest.split_at(self.asked.len() * axes);
        let answered: FxHashMap<u32, &[f32]> = self.asked.iter().copied().zip(answers.chunks(axes)).collect();
        let keywords = self.keywords.iter().zip(meanings.chunks(axes));
        let keywords: FxHashMap<&str, _> =
            keywords.map(|((word, rarity), meaning)| (word.as_str(), (*rarity, meaning))).collect();
        let mut gains = vec![1e-6f32; axes];
        answers.chunks(axes).for_each(|a| gains.iter_mut().zip(a).for_each(|(s, x)| *s += x * x));
        // Half way to equal spreads, so that a few broad axes do not drown the rest.
        gains.iter_mut().for_each(|s| *s = s.powf(-0.25));

        let tables = |items: &[ItemId]| {
            let texts = &vectors.values[items[0].index() * vectors.width..][..items.len() * vectors.width];
            let mut expects = multiply(rows(texts, vectors.width), rows(map, axes));
            expects.resize(items.len() * axes, 0.0);
            let (mut says, mut alike) = (vec![0.0; expects.len()], Vec::with_capacity(expects.len()));
            for ((&item, expects), says) in
                items.iter().zip(expects.chunks_mut(axes)).zip(says.chunks_mut(axes))
            {
                answered.get(&item.0).inspect(|answer| expects.copy_from_slice(answer));
                let own: Vec<_> = words(catalog, item)
                    .iter()
                    .filter_map(|word| keywords.get(&*word.to_lowercase()))
                    .collect();
                let total: f32 = 1.0 + own.iter().map(|pair| pair.0).sum::<f32>();
                own.into_iter().for_each(|(rarity, meaning)| add_scaled(says, rarity / total, meaning));
                alike.extend(expects.iter().zip(&gains).map(|(x, gain)| x * gain));
            }
            alike.chunks_mut(axes).for_each(normalize);
            [expects, says, alike].map(|table| Compact::new(&table, axes))
        };
        let parts: Vec<_> = Vec::from_iter(catalog.ids()).par_chunks(SPREAD_ITEMS).map(tables).collect();
        Leanings { axes, tables: [0, 1, 2].map(|n| Compact::concat(parts.iter().map(|part| &part[n]))) }
    }
}

/// For each item: the words that it makes the LLM expect, its own words, and the first as a direction.
pub(crate) struct Leanings {
    axes: usize,
    tables: [Compact; 3],
}

/// The same three for a session, and the last of them for its last item.
pub(crate) struct Leaning([Probe; 4]);

impl Leanings {
    pub const FEATURES: [&str; 4] = ["expected", "expects", "alike", "alike to last item"];

    pub fn session(&self, history: &[ItemId]) -> Leaning {
        let mean = |(table, items): (usize, usize)| {
            let (mut sum, items) = (vec![0.0; self.axes], recent(history).take(items));
            let total: f32 = items.clone().map(|pair| pair.1).sum();
            items.for_each(|(item, weight)| self.tables[table].add_to(&mut sum, weight / total, item));
            Probe::new(&sum)
        };
        Leaning([(0, history.len()), (1, history.len()), (2, history.len()), (2, 1)].map(mean))
    }

    pub fn prefetch(&self, item: ItemId) {
        self.tables.iter().for_each(|table| table.prefetch(item));
    }

    pub fn features(&self, Leaning(session): &Leaning, item: ItemId) -> [f32; 4] {
        let [expects, says, alike] = &self.tables;
        [
            says.dot(item, &session[0]),
            expects.dot(item, &session[1]),
            alike.dot(item, &session[2]),
            alike.dot(item, &session[3]),
        ]
    }
}
