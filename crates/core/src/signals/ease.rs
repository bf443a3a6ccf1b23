//! EASE (Steck, 2019): each item as a ridge regression on the other items of its sessions.

use rayon::prelude::*;
use reflectrec_data::{ItemId, Lists};

use super::{Behaviour, Links, strongest};
use crate::matrix::inverse;
use crate::settings::EaseSettings;

/// Only so many of a session's last items count, as its pairs grow with the square.
const SESSION_ITEMS: usize = 500;
const LINKS_PER_ITEM: usize = 120;

/// The largest weights, of either sign, among the most popular items.
pub(crate) fn ease(behaviour: &Behaviour, settings: &EaseSettings) -> Links {
    let seen = behaviour.by_popularity.iter().copied().take_while(|&item| behaviour.count(item) > 0.0);
    let kept: Vec<ItemId> = seen.take(settings.items).collect();
    let (size, mut slots) = (kept.len(), vec![None; behaviour.by_popularity.len()]);
    kept.iter().enumerate().for_each(|(slot, item)| slots[item.index()] = Some(slot));
    let distinct = |items: &[ItemId]| {
        let mut set: Vec<usize> =
            items.iter().rev().filter_map(|item| slots[item.index()]).take(SESSION_ITEMS).collect();
        set.sort_unstable();
        set.dedup();
        set
    };
    let sets: Lists<usize> = behaviour.log.sessions.iter().map(distinct).collect();

    let mut gram = vec![0.0f32; size * size];
    for set in sets.iter() {
        for (n, &column) in set.iter().enumerate() {
            set[n..].iter().for_each(|&row| gram[column * size + row] += 1.0);
        }
    }
    // The noise in an item's counts grows with the root of its events times their sessions' length.
    let events = sets.parts().1.len() as f32;
    let ridge = settings.ridge * events / ((size * sets.len()).max(1) as f32).sqrt();
    gram.iter_mut().step_by(size + 1).for_each(|count| *count += ridge);
    let precision = inverse(&gram, size);
    let links = |slot: &Option<usize>| {
        let (Some(from), Some(precision)) = (*slot, &precision) else { return Vec::new() };
        let weight = |to: usize| -precision[(to, from)] / precision[(to, to)];
        let sizes = (0..size).filter(|&to| to != from).map(|to| (to, weight(to).abs()));
        let largest = strongest(sizes.filter(|pair| pair.1 > 1e-4), LINKS_PER_ITEM);
        largest.into_iter().map(|(to, _)| (kept[to], weight(to))).collect()
    };
    slots.par_iter().map(links).collect::<Vec<_>>().into_iter().collect()
}
