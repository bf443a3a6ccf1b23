//! A map from small numbers, such as items, to what one query has found out about them.
//!
//! A query makes thousands of look-ups, and in a hash map half of them are mispredicted branches.

use std::cell::RefCell;
use std::marker::PhantomData;

use bytemuck::{Pod, cast};

const SPARE_TABLES: usize = 12;

thread_local! {
    /// Tables of zeros, kept so that no query pays for the size of the catalogue.
    static SPARE: RefCell<Vec<Vec<u32>>> = const { RefCell::new(Vec::new()) };
}

pub(crate) struct Tally<K, V> {
    /// For each possible key, its place in `entries`.
    places: Vec<u32>,
    /// The first is the default value, which every absent key has. So are those from `len` on.
    entries: Vec<(u32, V)>,
    len: usize,
    key: PhantomData<K>,
}

impl<K: Pod, V: Copy + Default> Tally<K, V> {
    /// For keys below `limit`, of which about `expected` will be entered.
    pub fn new(limit: usize, expected: usize) -> Self {
        let size = limit.next_power_of_two();
        let spare = SPARE.with_borrow_mut(|spare| {
            spare.iter().rposition(|table| table.len() == size).map(|n| spare.remove(n))
        });
        let entries = vec![(0, V::default()); expected.min(limit) + 2];
        Self { places: spare.unwrap_or_else(|| vec![0; size]), entries, len: 1, key: PhantomData }
    }

    #[inline]
    pub fn entry(&mut self, key: K) -> &mut V {
        if self.len == self.entries.len() {
            self.entries.resize(2 * self.len, (0, V::default()));
        }
        let place = &mut self.places[cast::<K, u32>(key) as usize];
        let is_new = *place == 0;
        *place = std::hint::select_unpredictable(is_new, self.len as u32, *place);
        self.len += usize::from(is_new);
        let entry = &mut self.entries[*place as usize];
        entry.0 = cast(key);
        &mut entry.1
    }

    /// The default value for a key that was never entered.
    #[inline]
    pub fn get(&self, key: K) -> &V {
        &self.entries[self.places[cast::<K, u32>(key) as usize] as usize].1
    }

    pub fn has(&self, key: K) -> bool {
        self.places[cast::<K, u32>(key) as usize] != 0
    }

    /// In the order of entry.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (K, &V)> {
        self.entries[1..self.len].iter().map(|(key, value)| (cast(*key), value))
    }
}

impl<K, V> Drop for Tally<K, V> {
    fn drop(&mut self) {
        self.entries[1..self.len].iter().for_each(|entry| self.places[entry.0 as usize] = 0);
        SPARE.with_borrow_mut(|spare| {
            spare.drain(..(spare.len() + 1).saturating_sub(SPARE_TABLES));
            spare.push(std::mem::take(&mut self.places));
        });
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use rand::RngExt;

    #[test]
    fn it_agrees_with_a_map_and_leaves_nothing_for_the_next() {
        let mut rng = crate::seeds::stream(0, "test");
        for (limit, expected) in [(1, 0), (100, 3), (100, 500), (90, 0), (128, 50)] {
            let (mut tally, mut map) = (super::Tally::<u32, u32>::new(limit, expected), BTreeMap::new());
            for amount in 1..120 {
                let key = rng.random_range(0..limit as u32);
                *tally.entry(key) += amount;
                *map.entry(key).or_default() += amount;
            }
            assert_eq!(BTreeMap::from_iter(tally.iter().map(|(key, &sum)| (key, sum))), map);
            for key in 0..limit as u32 {
                assert_eq!(
                    (tally.has(key), *tally.get(key)),
                    map.get(&key).map_or((false, 0), |&sum| (true, sum))
                );
            }
        }
    }
}
