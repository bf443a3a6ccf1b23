//! How titles open and end. A brand or a series tends to come first, and a platform or a size last.

use reflectrec_data::{Catalog, ItemId};
use rustc_hash::FxHashMap;

use crate::words::words;

/// Each item's first word, first two, last word and last two: an id, and how rare it is from 0 to 1.
pub(crate) struct Phrases(Vec<[(u32, f32); 4]>);

impl Phrases {
    pub fn new(catalog: &Catalog) -> Self {
        let (mut ids, mut counts) = (FxHashMap::default(), Vec::<f32>::new());
        let mut of = |item: ItemId| {
            let words: Vec<_> = words(&catalog.item(item).title).collect();
            let (word, last) = (|n: usize| words.get(n).cloned(), words.len().wrapping_sub(1));
            let keys = [
                (word(0), None),
                (word(0), word(1)),
                (word(last), None),
                (word(last), word(last.wrapping_sub(1))),
            ];
            let mut kinds = 0..;
            keys.map(|key| {
                let id =
                    *ids.entry((kinds.next(), key)).or_insert_with(|| (counts.len(), counts.push(0.0)).0);
                counts[id] += 1.0;
                id
            })
        };
        let phrases: Vec<[usize; 4]> = catalog.ids().map(&mut of).collect();
        let size = catalog.len() as f32;
        let weigh = |id: usize| (id as u32, (size / counts[id]).ln() / size.ln_1p());
        Self(phrases.into_iter().map(|ids| ids.map(weigh)).collect())
    }

    pub fn of(&self, item: ItemId) -> &[(u32, f32); 4] {
        &self.0[item.index()]
    }
}
