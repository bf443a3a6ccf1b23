//! Rules in plain words.

use super::rule::{Prefer, Reach, Rule, When};
use crate::signals::Label;
use crate::words::singular;

impl Label {
    /// What any wording of it must say.
    pub(super) fn key_words(&self) -> String {
        if self.field == "title" { format!("{} title", self.value) } else { self.value.clone() }
    }

    /// Completes "an item ...".
    fn phrase(&self) -> String {
        match self.field.as_str() {
            "title" => format!("with \"{}\" in the title", self.value),
            field => format!("with {} {}", singular(field), self.value),
        }
    }
}

impl Reach {
    fn phrase(self) -> &'static str {
        match self {
            Self::LastItem => "the last item",
            Self::RecentItems => "a recent item",
        }
    }
}

impl When {
    /// What any wording of it must say, in order.
    pub(super) fn key_words(&self) -> String {
        match self {
            Self::LastHas(label) => format!("after {}", label.key_words()),
            Self::MostHave(label) => format!("after several {}", label.key_words()),
            _ => self.phrase().unwrap_or_default(),
        }
    }

    fn phrase(&self) -> Option<String> {
        Some(match self {
            Self::Always => return None,
            Self::LastHas(label) => format!("After an item {}", label.phrase()),
            Self::MostHave(label) => format!("After several items {}", label.phrase()),
            Self::Streak(field) => format!("When the last two items have the same {}", singular(field)),
            Self::Steady(attribute) => {
                format!("When the last two items are close in {}", singular(attribute))
            }
            Self::OneTheme => "When the last two items share a theme".to_owned(),
            Self::Mainstream => "After well-known items".to_owned(),
            Self::Niche => "After little-known items".to_owned(),
            Self::ShortSession => "In a short session".to_owned(),
            Self::LongSession => "In a long session".to_owned(),
        })
    }
}

impl Prefer {
    /// Names the items that pass.
    pub(super) fn phrase(&self) -> String {
        match self {
            Self::Has(label) => format!("items {}", label.phrase()),
            Self::Same { field, r#as } => {
                format!("items with the same {} as {}", singular(field), r#as.phrase())
            }
            Self::Near { attribute, to } => {
                format!("items close in {} to {}", singular(attribute), to.phrase())
            }
            Self::High(attribute) => format!("items with a high {}", singular(attribute)),
            Self::Low(attribute) => format!("items with a low {}", singular(attribute)),
            Self::WellKnown => "popular, well-known items".to_owned(),
            Self::LittleKnown => "niche, little-known items".to_owned(),
            Self::Like(reach) => format!("items similar in theme to {}", reach.phrase()),
            Self::CloseTo { .. } => "items close in meaning to the hint".to_owned(),
        }
    }

    /// The column that the preference is about, if any.
    pub(super) fn column(&self) -> Option<&str> {
        match self {
            Self::Has(Label { field: name, .. })
            | Self::Same { field: name, .. }
            | Self::Near { attribute: name, .. }
            | Self::High(name)
            | Self::Low(name) => Some(name),
            _ => None,
        }
    }

    /// What a ranking that broke the rule overlooked.
    pub(super) fn aspect(&self) -> String {
        match (self.column(), self) {
            (Some(column), _) => singular(column),
            (None, Self::WellKnown | Self::LittleKnown) => "popularity".to_owned(),
            (None, _) => "theme".to_owned(),
        }
    }
}

impl Rule {
    /// The rule as an instruction.
    pub fn sentence(&self) -> String {
        match self.when.phrase() {
            Some(when) => format!("{when}, prefer {}.", self.prefer.phrase()),
            None => format!("Prefer {}.", self.prefer.phrase()),
        }
    }
}
