//! The profiles and descriptions that reflection wrote, with how each came about.

use std::collections::BTreeMap;

use reflectrec_data::ItemId;
use reflectrec_llm::{Encoder, Progress, dot};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::signals::Vectors;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Text {
    /// What stood before reflection. For an item it is empty: a description only adds to the catalogue's text.
    pub initial: String,
    /// Oldest first.
    pub versions: Vec<Version>,
    /// The embedding of the current text, where fast mode uses it.
    #[serde(skip)]
    pub(crate) vector: Vec<f32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Version {
    pub text: String,
    /// The mismatch that caused the change.
    pub cause: String,
    /// Eq. 3 before the change, and after it where that was checked.
    pub loss: f32,
    pub loss_after: Option<f32>,
}

impl Text {
    pub fn current(&self) -> &str {
        self.versions.last().map_or(&self.initial, |version| &version.text)
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Memory {
    pub profiles: BTreeMap<String, Text>,
    /// By position in the catalogue.
    pub descriptions: BTreeMap<u32, Text>,
}

impl Memory {
    /// How many features [`Self::features`] gives an item.
    pub const FEATURES: usize = 2;

    pub fn profile(&self, user: Option<&str>) -> Option<&Text> {
        self.profiles.get(user?)
    }

    pub fn description(&self, item: ItemId) -> Option<&str> {
        self.descriptions.get(&item.0).map(Text::current)
    }

    pub fn texts(&self) -> impl Iterator<Item = &Text> {
        self.profiles.values().chain(self.descriptions.values())
    }

    /// In the order of [`Self::texts`].
    pub fn set_vectors(&mut self, vectors: impl IntoIterator<Item = Vec<f32>>) {
        self.profiles
            .values_mut()
            .chain(self.descriptions.values_mut())
            .zip(vectors)
            .for_each(|(text, vector)| text.vector = vector);
    }

    pub fn embed(&mut self, encoder: &Encoder, progress: &dyn Progress) -> Result<()> {
        let texts: Vec<String> = self.texts().map(|text| text.current().to_owned()).collect();
        self.set_vectors(encoder.encode(&texts, progress)?);
        Ok(())
    }

    /// Fast mode's signals: the user's profile against each item, and each item's description against the session.
    pub fn features(
        &self,
        vectors: &Vectors,
        user: Option<&str>,
        history: &[ItemId],
        items: &[ItemId],
    ) -> Vec<[f32; Self::FEATURES]> {
        let (profile, session) = (self.profile(user), vectors.session(history));
        let cosine = |text: Option<&Text>, other: &[f32]| text.map_or(0.0, |text| dot(&text.vector, other));
        items
            .iter()
            .map(|item| {
                [cosine(profile, vectors.of(*item)), cosine(self.descriptions.get(&item.0), &session)]
            })
            .collect()
    }
}
