//! A chat model's set-wise assessment: it writes a rating for each item of a subset, and one for the subset.

use std::ops::Range;
use std::sync::Mutex;

use reflectrec_data::ItemId;
use reflectrec_llm::lock;
use reflectrec_llm::{Generation, Llm};

use super::{Brief, Marks, Prompts, Repairs, SubsetMarks, schemas};
use crate::Result;

const TOKENS_PER_RATING: usize = 8;

/// Each subset is shown in an order of its own and in the reverse, and the ratings are averaged.
pub(super) fn rate(
    llm: &Llm,
    prompts: Prompts,
    brief: Brief,
    items: &[ItemId],
    subsets: &[Range<usize>],
    repairs: &Mutex<Repairs>,
) -> Result<Vec<SubsetMarks>> {
    let orders = |subset: &Range<usize>| {
        let mut forward = items[subset.clone()].to_vec();
        forward.sort_unstable();
        let backward = Vec::from_iter(forward.iter().rev().copied());
        if forward == backward { vec![forward] } else { vec![forward, backward] }
    };
    let request = |shown: Vec<ItemId>| Generation {
        schema: llm.is_remote().then(|| schemas::ratings(shown.len())),
        ..Generation::question(prompts.rating_question(brief, &shown), TOKENS_PER_RATING * (shown.len() + 2))
    };
    let mut replies =
        llm.generate(&subsets.iter().flat_map(orders).map(request).collect::<Vec<_>>())?.into_iter();

    let repairs = &mut *lock(repairs);
    let marks = subsets.iter().map(|subset| {
        let orders = orders(subset);
        let ratings: Vec<Vec<f32>> = replies
            .by_ref()
            .take(orders.len())
            .map(|reply| read_reply(&schemas::rating_lines(&reply), subset.len(), repairs))
            .collect();
        let mean = |place: &dyn Fn(&[ItemId]) -> usize| {
            orders.iter().zip(&ratings).map(|(order, ratings)| ratings[place(order)]).sum::<f32>()
                / orders.len() as f32
        };
        let mark = |item: &ItemId| {
            let preference = mean(&|order| order.iter().position(|shown| shown == item).unwrap_or_default())
                .clamp(0.005, 0.995);
            Marks::only((preference / (1.0 - preference)).ln())
        };
        SubsetMarks {
            members: subset.clone(),
            marks: items[subset.clone()].iter().map(mark).collect(),
            compatibility: mean(&<[ItemId]>::len),
        }
    });
    Ok(marks.collect())
}

/// Each item's rating and then the subset's, from 0 to 1. One that is missing is one half.
fn read_reply(reply: &str, items: usize, repairs: &mut Repairs) -> Vec<f32> {
    let mut ratings = vec![None; items + 1];
    for (label, rest) in reply.lines().filter_map(|line| line.rsplit_once(':')) {
        let label = label.to_lowercase();
        let numbered = label
            .split(|c: char| !c.is_ascii_digit())
            .find_map(|digits| digits.parse::<usize>().ok())
            .filter(|n| (1..=items).contains(n));
        let slot = numbered.map(|n| n - 1).or(label.contains("together").then_some(items));
        let rating = rest
            .split(|c: char| !c.is_ascii_digit() && c != '.')
            .find_map(|number| number.trim_end_matches('.').parse::<f32>().ok());
        if let (Some(slot), Some(rating @ 0.0..=100.0)) = (slot, rating) {
            ratings[slot].get_or_insert(rating / 100.0);
        }
    }
    let missing = ratings.iter().filter(|rating| rating.is_none()).count() as u64;
    (repairs.replies, repairs.repaired, repairs.filled) =
        (repairs.replies + 1, repairs.repaired + missing.min(1), repairs.filled + missing);
    repairs.unusable += u64::from(ratings.iter().all(Option::is_none));
    ratings.into_iter().map(|rating| rating.unwrap_or(0.5)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ratings_are_read_by_their_labels_and_gaps_are_counted() {
        let mut repairs = Repairs::default();
        assert_eq!(
            read_reply("Sure:\n**Item 2**: 25/100\n1. Alien 3: 75.\nTogether: 100", 2, &mut repairs),
            [0.75, 0.25, 1.0]
        );
        assert_eq!(read_reply("1: 900\n7: 10\n2: 0", 2, &mut repairs), [0.5, 0.0, 0.5]);
        assert_eq!((repairs.replies, repairs.repaired, repairs.filled), (2, 1, 2));
    }
}
