//! How titles open and end. A brand or a series tends to come first, and a platform or a size last.

use reflectrec_data::ItemId;
use rustc_hash::FxHashMap;

use crate::words::runs;

pub(crate) struct Phrases {
    /// Each item's first word, first two, last word and last two: an id, and how rare it is from 0 to 1.
    of_item: Vec<[(u32, f32); 4]>,
    pub count: usize,
}

impl Phrases {
    /// The titles are plain.
    pub fn new<'a>(titles: &'a [String]) -> Self {
        let (mut ids, mut counts) = (<[FxHashMap<&str, usize>; 4]>::default(), Vec::<f32>::new());
        let of = |title: &'a String| {
            let keys =
                [runs(title, 1).next(), runs(title, 2).next(), runs(title, 1).last(), runs(title, 2).last()];
            std::array::from_fn(|kind| {
                let id = *ids[kind]
                    .entry(keys[kind].unwrap_or(title))
                    .or_insert_with(|| (counts.len(), counts.push(0.0)).0);
                counts[id] += 1.0;
                id
            })
        };
        let phrases: Vec<[usize; 4]> = titles.iter().map(of).collect();
        let size = titles.len() as f32;
        let weigh = |id: usize| (id as u32, (size / counts[id]).ln() / size.ln_1p());
        Self { of_item: phrases.into_iter().map(|ids| ids.map(weigh)).collect(), count: counts.len() }
    }

    pub fn of(&self, item: ItemId) -> &[(u32, f32); 4] {
        &self.of_item[item.index()]
    }
}
