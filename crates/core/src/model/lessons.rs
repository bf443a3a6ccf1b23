//! What a model learned from its misses, for people to read.

use reflectrec_data::{ItemId, plain_id};
use serde_json::{Value, json};

use super::Model;
use crate::{Error, Hint, Result, Text};

impl Model {
    pub fn hints(&self) -> &[Hint] {
        &self.pipeline.hints.hints
    }

    /// How much of the hints' rules fast mode applies, from 0 to 1.
    pub fn hint_weight(&self) -> f32 {
        self.pipeline.hint_weight
    }

    /// The profiles that reflection rewrote, by user.
    pub fn profiles(&self) -> impl ExactSizeIterator<Item = (&str, &Text)> {
        self.pipeline.memory.profiles.iter().map(|(user, text)| (user.as_str(), text))
    }

    /// The descriptions that reflection wrote, by item id.
    pub fn descriptions(&self) -> impl ExactSizeIterator<Item = (&str, &Text)> {
        self.pipeline
            .memory
            .descriptions
            .iter()
            .map(|(&item, text)| (self.catalog().item(ItemId(item)).id.as_str(), text))
    }

    /// A user whom reflection did not reach has the profile of their own items. `None` for an unknown user.
    pub fn profile(&self, user: &str) -> Option<Text> {
        let user = plain_id(user);
        let own = || Text {
            initial: self.pipeline.first_profile(&self.content, &self.stored_history(Some(user))),
            ..Text::default()
        };
        self.knows_user(user).then(|| self.pipeline.memory.profile(Some(user)).cloned().unwrap_or_else(own))
    }

    /// What reflection added to the catalogue's text, if anything. `None` for an unknown item.
    pub fn description(&self, id: &str) -> Option<Text> {
        Some(self.pipeline.memory.descriptions.get(&self.catalog().find(id)?.0).cloned().unwrap_or_default())
    }

    /// The hints, with this user's profile and this item's description, or with neither all that were rewritten.
    pub fn lessons(&self, user: Option<&str>, item: Option<&str>) -> Result<Value> {
        let listed = |field: &'static str,
                      id: Option<&str>,
                      one: fn(&Self, &str) -> Option<Text>,
                      all: &mut dyn Iterator<Item = (&str, &Text)>| {
            let entry = |(id, text): (&str, &Text)| json!({ field: id, "text": text.current(), "initial": text.initial, "versions": text.versions });
            let Some(id) = id else {
                return Ok(Vec::from_iter(all.filter(|_| user.or(item).is_none()).map(entry)));
            };
            let text = one(self, id)
                .ok_or_else(|| Error::Field { field, problem: format!("the model has no {field} `{id}`") })?;
            Ok::<_, Error>(vec![entry((id, &text))])
        };
        Ok(json!({
            "hints": self.hints(),
            "hint_weight": self.hint_weight(),
            "profiles": listed("user", user, Self::profile, &mut self.profiles())?,
            "descriptions": listed("item", item, Self::description, &mut self.descriptions())?,
        }))
    }
}
