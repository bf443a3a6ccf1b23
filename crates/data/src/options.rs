//! What a user can say about their files. With none of it said, the files speak for themselves.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReadOptions {
    pub columns: Columns,
    /// The items' columns to keep, in this order.
    pub attributes: Option<Vec<String>>,
    pub separator: Option<String>,
    pub encoding: Option<String>,
    pub dates: Option<DateOrder>,
    /// Unset, a session column decides, and without one a user's events are one session.
    pub sessions: Option<Sessions>,
    pub min_rating: Option<f64>,
    /// The event types to keep, each with its weight.
    pub events: Option<BTreeMap<String, f32>>,
    /// The k of the k-core.
    pub core: Option<usize>,
}

/// Each is a column's name, its position from 1, or `none`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Columns {
    pub item: Option<String>,
    pub user: Option<String>,
    pub session: Option<String>,
    /// One column, or a date's and a clock's with a comma between.
    pub time: Option<String>,
    pub history: Option<String>,
    pub rating: Option<String>,
    pub quantity: Option<String>,
    pub event: Option<String>,
    pub title: Option<String>,
    /// In the items files.
    pub id: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Sessions {
    User,
    Day,
    /// A pause of more than so many nanoseconds ends a session.
    Gap(i64),
}

impl Columns {
    pub(crate) fn all(&self) -> impl Iterator<Item = &str> {
        let Self { item, user, session, time, history, rating, quantity, event, title, id } = self;
        let named = [item, user, session, time, history, rating, quantity, event, title, id];
        named.into_iter().flatten().flat_map(|names| names.split(','))
    }
}

impl FromStr for DateOrder {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "day-first" => Ok(Self::DayFirst),
            "month-first" => Ok(Self::MonthFirst),
            _ => Err("it is day-first or month-first"),
        }
    }
}

impl FromStr for Sessions {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let gap = || {
            let hours = jiff::SpanRelativeTo::days_are_24_hours();
            let gap = text.parse::<jiff::Span>().ok()?.to_duration(hours).ok()?;
            gap.as_nanos().try_into().ok().filter(|&gap| gap > 0).map(Self::Gap)
        };
        match text {
            "user" => Ok(Self::User),
            "day" => Ok(Self::Day),
            _ => gap().ok_or("it is user, day, or a pause such as 30m, 2h or 7d"),
        }
    }
}
