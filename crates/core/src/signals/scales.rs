//! Numbers that describe items, as ranks from 0 to 1, so that neither units nor outliers matter.

use reflectrec_data::{Catalog, ItemId};

const YEAR: &str = "year";

pub(crate) struct Scale {
    pub name: String,
    pub ranks: Vec<Option<f32>>,
}

impl Scale {
    fn new(name: &str, numbers: Vec<Option<f64>>) -> Self {
        let mut sorted: Vec<f64> = numbers.iter().flatten().copied().collect();
        sorted.sort_unstable_by(f64::total_cmp);
        let twice = |x: f64| sorted.partition_point(|&y| y < x) + sorted.partition_point(|&y| y <= x);
        let ranks = numbers.iter().map(|&x| Some(twice(x?) as f32 / (2 * sorted.len()) as f32));
        Self { name: name.to_owned(), ranks: ranks.collect() }
    }
}

/// The numeric attributes, and the year where most titles end with one.
pub(super) fn scales(catalog: &Catalog) -> Vec<Scale> {
    let numeric = catalog.attributes().iter().filter(|attribute| attribute.is_numeric());
    let mut scales: Vec<Scale> = numeric
        .map(|column| Scale::new(&column.name, catalog.ids().map(|item| column.number(item)).collect()))
        .collect();
    let years: Vec<Option<f64>> = catalog.ids().map(|item| year(catalog, item)).collect();
    if catalog.attribute_named(YEAR).is_none() && 2 * years.iter().flatten().count() > years.len() {
        scales.push(Scale::new(YEAR, years));
    }
    scales
}

fn year(catalog: &Catalog, item: ItemId) -> Option<f64> {
    let digits = catalog.item(item).title.strip_suffix(')')?.rsplit_once('(')?.1;
    digits.parse::<u16>().ok().filter(|year| (1000..3000).contains(year)).map(f64::from)
}
