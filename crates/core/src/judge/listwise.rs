//! The papers' judge: a chat model writes its top ten, and the reply is matched to the candidates.

use std::ops::Range;
use std::sync::Mutex;

use rand::seq::SliceRandom;
use reflectrec_data::{Catalog, ItemId};
use reflectrec_llm::lock;
use reflectrec_llm::{Generation, Llm};
use serde::{Deserialize, Serialize};

use super::{Brief, Judge, Marks, Prompts, SubsetMarks, ratings, schemas, zero_shot};
use crate::cases::TOP;
use crate::{Method, Result, seeds};

const TOKENS_PER_LINE: usize = 24;

/// What had to be mended in a listwise judge's replies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repairs {
    pub replies: u64,
    /// Replies that needed any repair.
    pub repaired: u64,
    /// Of those, the ones with nothing to use.
    #[serde(default)]
    pub unusable: u64,
    /// Numbered lines that named no candidate.
    pub invented: u64,
    pub repeated: u64,
    /// Places in a top ten that were filled at random, and missing ratings that were set to one half.
    pub filled: u64,
}

pub(super) struct Listwise<'a> {
    pub llm: &'a Llm,
    pub prompts: Prompts<'a>,
    /// It decides how the question is put.
    pub method: Method,
    pub seed: u64,
    pub repairs: Mutex<Repairs>,
}

impl Judge for Listwise<'_> {
    fn assess(&self, brief: Brief, candidates: &[ItemId]) -> Result<Vec<Marks>> {
        // A model favours early places, so the order shown owes nothing to the order given.
        let mut shown = candidates.to_vec();
        shown.sort_unstable();
        shown.dedup();
        let mut rng = seeds::for_items(self.seed, &[brief.history, &shown].concat());
        let orders = Vec::from_iter((0..zero_shot::shuffles(self.method)).map(|_| {
            shown.shuffle(&mut rng);
            shown.clone()
        }));
        let lead = zero_shot::lead(self.method, self.llm, self.prompts, brief.history)?;
        let request = |shown: &Vec<ItemId>| Generation {
            schema: self.llm.is_remote().then(|| schemas::ranking(TOP.min(shown.len()))),
            ..Generation::question(self.prompts.ranking_question(brief, &lead, shown), TOP * TOKENS_PER_LINE)
        };
        let replies = self.llm.generate(&Vec::from_iter(orders.iter().map(request)))?;

        let (mut places, count) = (vec![0.0; candidates.len()], orders.len() as f32);
        for (mut shown, reply) in orders.into_iter().zip(replies) {
            let reply = schemas::ranking_lines(&reply);
            let mut ranking = read_reply(&reply, &shown, self.prompts.catalog, &mut lock(&self.repairs));
            shown.retain(|item| !ranking.contains(item));
            shown.shuffle(&mut rng);
            ranking.extend(shown);
            for (place, item) in places.iter_mut().zip(candidates) {
                *place += ranking.iter().take_while(|ranked| *ranked != item).count() as f32 / count;
            }
        }
        Ok(places.into_iter().map(|place| Marks::only(-place.ln_1p())).collect())
    }

    fn assess_subsets(
        &self,
        brief: Brief,
        items: &[ItemId],
        subsets: &[Range<usize>],
    ) -> Result<Vec<SubsetMarks>> {
        ratings::rate(self.llm, self.prompts, brief, items, subsets, &self.repairs)
    }

    fn repairs(&self) -> Option<Repairs> {
        Some(*lock(&self.repairs))
    }
}

/// Lower-case words with a space on each side, so that `contains` matches whole words.
fn fold(text: &str) -> String {
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.fold(" ".to_owned(), |text, word| text + &word.to_lowercase() + " ")
}

/// The text after a list marker, or `None` for a line with none.
pub(crate) fn list_entry(line: &str) -> Option<&str> {
    let line = line.trim();
    let after_number = line.trim_start_matches(|c: char| c.is_ascii_digit());
    let numbered = after_number
        .strip_prefix(['.', ')', ':'])
        .filter(|_| (1..=3).contains(&(line.len() - after_number.len())));
    numbered.or_else(|| line.strip_prefix(['-', '*', '•'])).map(str::trim)
}

/// The candidates that a reply names, in its order.
fn read_reply(reply: &str, candidates: &[ItemId], catalog: &Catalog, repairs: &mut Repairs) -> Vec<ItemId> {
    let titles: Vec<String> = candidates.iter().map(|&item| fold(super::title(catalog, item))).collect();
    let (before, mut ranking) = (*repairs, Vec::new());
    for line in reply.lines() {
        let entry = list_entry(line);
        let text = fold(entry.unwrap_or(line));
        // The same title; else the longest that opens the line; else one that the line cuts short.
        let fit = |title: &String| match () {
            () if text.trim().is_empty() || title.trim().is_empty() => None,
            () if *title == text => Some((2, 0)),
            () if entry.is_some() && text.starts_with(title) => Some((1, title.len())),
            () if entry.is_some() && title.starts_with(&text) && 2 * text.len() >= title.len() => {
                Some((0, 0))
            }
            () => None,
        };
        let Some(best) = titles.iter().filter_map(fit).max() else {
            repairs.invented += u64::from(entry.is_some());
            continue;
        };
        // Two candidates can share a title, and a second mention then means the other.
        match candidates
            .iter()
            .zip(&titles)
            .find(|&(item, title)| fit(title) == Some(best) && !ranking.contains(item))
        {
            Some((&item, _)) => ranking.push(item),
            None => repairs.repeated += 1,
        }
    }
    repairs.filled += TOP.min(candidates.len()).saturating_sub(ranking.len()) as u64;
    repairs.repaired += u64::from(*repairs != before);
    repairs.unusable += u64::from(ranking.is_empty());
    repairs.replies += 1;
    ranking
}

#[cfg(test)]
mod tests {
    use reflectrec_data::Dataset;

    use super::*;

    fn read(reply: &str) -> (Vec<u32>, [u64; 4]) {
        let items = "item_id,title\na,Alien\nb,Alien 3\nc,Heat\nd,Heat\ne,2001: A Space Odyssey\n";
        let catalog = Dataset::parse("user,item\nu,a\n", items).unwrap().catalog;
        let mut repairs = Repairs::default();
        let ranking = read_reply(reply, &Vec::from_iter(catalog.ids()), &catalog, &mut repairs);
        (
            ranking.iter().map(|item| item.0).collect(),
            [repairs.repaired, repairs.invented, repairs.repeated, repairs.filled],
        )
    }

    #[test]
    fn a_whole_reply_needs_no_repair_however_it_is_dressed() {
        let reply = "Sure! Here you go:\n1. **Alien 3** (1992)\n2) \"HEAT\"\n- Alien - a classic\n4. Heat\n2001: A Space Odyssey";
        assert_eq!(read(reply), (vec![1, 2, 0, 3, 4], [0, 0, 0, 0]));
    }

    #[test]
    fn invented_repeated_and_missing_titles_are_counted() {
        assert_eq!(read("1. Aliens\n2. Alien\n3. Alien\n4. 2001: A Space"), (vec![0, 4], [1, 1, 1, 3]));
        assert_eq!(read(""), (vec![], [1, 0, 0, 5]));
    }
}
