//! The judge's taste, distilled: which of the catalogue's words the LLM expects after each item.
//!
//! An item costs one short line, since all keywords are read from one row of logits. The table of
//! answers is cut to its main axes, and a regression on text vectors answers for the items not asked.

use std::collections::BTreeMap;

use rand::seq::SliceRandom;
use reflectrec_data::{Catalog, ItemId};
use reflectrec_llm::{Llm, Prompt, add_scaled, dot, normalize};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::budget::Share;
use crate::judge::{Brief, KEYWORD_CUE, Prompts};
use crate::matrix::{centre, eigen, multiply, ridge, row, rows};
use crate::signals::{Vectors, recent, strongest};
use crate::words::spelled_words;
use crate::{Result, seeds};

const MIN_ITEMS: usize = 32;
const BATCH: usize = 32;
const RIDGE: f32 = 0.7;
const AXES: usize = 256;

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
        let mut expects = multiply(rows(&vectors.values, vectors.width), rows(map, axes));
        expects.resize(catalog.len() * axes, 0.0);
        for (&item, answer) in self.asked.iter().zip(answers.chunks(axes)) {
            expects[item as usize * axes..][..axes].copy_from_slice(answer);
        }
        let keywords: FxHashMap<&str, _> = self
            .keywords
            .iter()
            .zip(meanings.chunks(axes))
            .map(|((word, rarity), meaning)| (word.as_str(), (*rarity, meaning)))
            .collect();
        let mut says = vec![0.0; expects.len()];
        for (item, sum) in catalog.ids().zip(says.chunks_mut(axes)) {
            let own: Vec<_> =
                words(catalog, item).iter().filter_map(|word| keywords.get(&*word.to_lowercase())).collect();
            let total: f32 = 1.0 + own.iter().map(|pair| pair.0).sum::<f32>();
            own.into_iter().for_each(|(rarity, meaning)| add_scaled(sum, rarity / total, meaning));
        }
        let mut alike = expects.clone();
        let mut spreads = vec![1e-6f32; axes];
        answers.chunks(axes).for_each(|a| spreads.iter_mut().zip(a).for_each(|(s, x)| *s += x * x));
        // Half way to equal spreads, so that a few broad axes do not drown the rest.
        spreads.iter_mut().for_each(|s| *s = s.powf(-0.25));
        for row in alike.chunks_mut(axes) {
            row.iter_mut().zip(&spreads).for_each(|(x, gain)| *x *= gain);
            normalize(row);
        }
        Leanings { axes, tables: [expects, says, alike] }
    }
}

/// For each item: the words that it makes the LLM expect, its own words, and the first as a direction.
pub(crate) struct Leanings {
    axes: usize,
    tables: [Vec<f32>; 3],
}

impl Leanings {
    pub const FEATURES: [&str; 4] = ["expected", "expects", "alike", "alike to last item"];

    fn of(&self, item: ItemId) -> [&[f32]; 3] {
        self.tables.each_ref().map(|table| row(table, self.axes, item.index()))
    }

    pub fn session(&self, history: &[ItemId]) -> [Vec<f32>; 3] {
        let (mut sums, total) =
            ([0; 3].map(|_| vec![0.0; self.axes]), recent(history).map(|pair| pair.1).sum::<f32>());
        for (item, weight) in recent(history) {
            sums.iter_mut().zip(self.of(item)).for_each(|(sum, own)| add_scaled(sum, weight / total, own));
        }
        sums
    }

    pub fn features(&self, session: &[Vec<f32>; 3], last: Option<ItemId>, item: ItemId) -> [f32; 4] {
        let [expects, says, alike] = self.of(item);
        let to_last = last.map_or(0.0, |last| dot(self.of(last)[2], alike));
        [dot(&session[0], says), dot(&session[1], expects), dot(&session[2], alike), to_last]
    }
}
