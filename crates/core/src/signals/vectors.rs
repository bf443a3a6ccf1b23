//! Each item's text as a vector.

use reflectrec_data::{Catalog, ItemId};
use reflectrec_llm::{Encoder, Progress, Silent, Unit, add_scaled, normalize};

use super::compact::Compact;
use super::links::Links;
use super::nearest::{GROUP, mend, nearest};
use super::recent;
use crate::matrix::{eigen, multiply, row, rows};
use crate::{Error, Result};

const REDUCED_WIDTH: usize = 96;
const SAMPLED_FOR_AXES: usize = 20_000;

#[derive(Default)]
pub(crate) struct Vectors {
    /// 0 where the items have no text.
    pub width: usize,
    pub values: Vec<f32>,
    pub neighbours: Links,
    /// The mean that was taken from each vector, then the principal axes, scaled so that a reduced
    /// vector has a length of about 1. Updates keep it, as weights have been fitted to it.
    pub frame: Vec<f32>,
    reduced: Vec<f32>,
    /// The whole vectors and the reduced ones, as candidates are scored with them.
    pub(super) compact: [Compact; 2],
}

impl Vectors {
    pub fn none(catalog: &Catalog) -> Self {
        Self { neighbours: catalog.ids().map(|_| []).collect(), ..Self::default() }
    }

    /// `None` unless the parts fit together.
    pub fn from_parts(values: Vec<f32>, frame: Vec<f32>, neighbours: Links) -> Option<Self> {
        let width = values.len().checked_div(neighbours.len())?;
        let fits = values.len() == width * neighbours.len()
            && frame.len().is_multiple_of(width)
            && frame.len() >= width;
        let reduced =
            fits.then(|| multiply(rows(&values, width), rows(&frame[width..], width).transposed()))?;
        let compact =
            [Compact::new(&values, width), Compact::new(&reduced, reduced.len() / neighbours.len())];
        Some(Self { width, values, neighbours, frame, reduced, compact })
    }

    /// What the encoder reads of an item. Empty for an item with no title and no attributes.
    pub fn text(catalog: &Catalog, item: ItemId) -> String {
        let parts = [catalog.item(item).title.clone(), catalog.facts(item)];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(". ")
    }

    /// Embeds the items whose text is not the same in `earlier`.
    pub fn fit(
        catalog: &Catalog,
        encoder: &Encoder,
        earlier: Option<(&Catalog, &Self)>,
        seed: u64,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let earlier = earlier.filter(|earlier| earlier.1.width > 0);
        let described =
            catalog.ids().map(|item| (item, Self::text(catalog, item))).filter(|(_, text)| !text.is_empty());
        let (kept, new): (Vec<_>, Vec<_>) = described.partition(|(item, text)| {
            earlier.is_some_and(|(catalog, _)| {
                item.index() < catalog.len() && Self::text(catalog, *item) == *text
            })
        });
        let (items, texts): (Vec<ItemId>, Vec<String>) = new.into_iter().unzip();
        let mut encoded = encoder.encode(&texts, progress)?;
        let Some(width) = encoded.first().map(Vec::len).or(earlier.map(|earlier| earlier.1.width)) else {
            return Ok(Self::none(catalog));
        };
        earlier.map_or(Ok(()), |earlier| earlier.1.check_width(width))?;
        // What all items have in common says nothing about any two of them.
        let mut frame = earlier.map_or_else(|| mean(&encoded, width), |earlier| earlier.1.frame.clone());
        let mut values = earlier.map(|earlier| earlier.1.values.clone()).unwrap_or_default();
        values.resize(catalog.len() * width, 0.0);
        for (item, vector) in items.iter().zip(&mut encoded) {
            add_scaled(vector, -1.0, &frame[..width]);
            normalize(vector);
            values[item.index() * width..][..width].copy_from_slice(vector);
        }
        if earlier.is_none() {
            frame.extend(axes(&encoded, width));
        }
        let mut vectors =
            Self::from_parts(values, frame, Self::none(catalog).neighbours).expect("made to fit");
        let all: Vec<ItemId> = kept.iter().map(|pair| pair.0).chain(items.iter().copied()).collect();
        progress.begin("Finding similar texts", 0, Unit::Count(""));
        vectors.neighbours = match earlier {
            Some((_, earlier)) if items.len() < GROUP / 4 => {
                mend(&vectors, &earlier.neighbours, &items, &all)
            }
            _ => nearest(&vectors, all, seed),
        };
        Ok(vectors)
    }

    pub fn of(&self, item: ItemId) -> &[f32] {
        row(&self.values, self.width, item.index())
    }

    pub fn reduced_width(&self) -> usize {
        (self.frame.len() / self.width.max(1)).saturating_sub(1)
    }

    /// The item's vector on the catalogue's principal axes, each with the same spread.
    pub fn reduced(&self, item: ItemId) -> &[f32] {
        row(&self.reduced, self.reduced_width(), item.index())
    }

    /// The items' reduced vectors, end to end.
    pub fn gather(&self, items: impl Iterator<Item = ItemId>) -> Vec<f32> {
        Vec::from_iter(items.map(|item| self.reduced(item))).concat()
    }

    /// A session as the encoder reads its text. The newest item comes first, as a long text loses its end.
    pub fn read_session(&self, catalog: &Catalog, encoder: &Encoder, history: &[ItemId]) -> Result<Vec<f32>> {
        let text = Vec::from_iter(recent(history).map(|(item, _)| Self::text(catalog, item))).join(". ");
        if text.is_empty() || self.width == 0 {
            return Ok(vec![0.0; self.width]);
        }
        let mut vector = encoder.encode(&[text], &Silent)?.concat();
        self.check_width(vector.len())?;
        add_scaled(&mut vector, -1.0, &self.frame[..self.width]);
        normalize(&mut vector);
        Ok(vector)
    }

    fn check_width(&self, width: usize) -> Result<()> {
        let other =
            || Error::Settings("the encoder is not the one that the model was trained with".to_owned());
        (width == self.width).then_some(()).ok_or_else(other)
    }

    /// A session as one unit vector, in which recent items count most.
    pub fn session(&self, history: &[ItemId]) -> Vec<f32> {
        let mut sum = vec![0.0; self.width];
        recent(history).for_each(|(item, weight)| add_scaled(&mut sum, weight, self.of(item)));
        normalize(&mut sum);
        sum
    }
}

fn mean(vectors: &[Vec<f32>], width: usize) -> Vec<f32> {
    let mut mean = vec![0.0; width];
    vectors.iter().for_each(|vector| add_scaled(&mut mean, (vectors.len() as f32).recip(), vector));
    mean
}

fn axes(vectors: &[Vec<f32>], width: usize) -> Vec<f32> {
    let sample: Vec<f32> =
        vectors.iter().step_by(1 + vectors.len() / SAMPLED_FOR_AXES).flatten().copied().collect();
    let (count, sample) = ((sample.len() / width) as f32, rows(&sample, width));
    let mut axes = eigen(&multiply(sample.transposed(), sample), width);
    axes.retain(|axis| axis.0 > 1e-4 * count);
    axes.truncate(REDUCED_WIDTH);
    let kept = axes.len() as f32;
    axes.into_iter()
        .flat_map(|(square, axis)| axis.into_iter().map(move |x| x * (count / square / kept).sqrt()))
        .collect()
}
