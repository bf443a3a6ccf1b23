//! What a user can say about their files. With none of it said, the files speak for themselves.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::columns::fold;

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
    /// Whether the items' ids and the users' came as numbers. The files settle it.
    pub numeric_ids: [bool; 2],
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

/// Unless they are asked for, types that begin so are the opposite of a choice.
const UNDOING: [&str; 8] = ["remove", "cancel", "refund", "return", "dislike", "unlike", "delete", "skip"];

impl ReadOptions {
    /// How much an event of this type counts. `None` if it is left out.
    pub fn weight(&self, kind: &str) -> Option<f32> {
        let name = fold(kind);
        match &self.events {
            Some(weights) => weights
                .iter()
                .find(|pair| fold(pair.0) == name)
                .map(|pair| *pair.1)
                .filter(|&weight| weight > 0.0),
            None => (!UNDOING.iter().any(|start| name.starts_with(start))).then_some(1.0),
        }
    }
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
        match text {
            "user" => Ok(Self::User),
            "day" => Ok(Self::Day),
            _ => duration(text)
                .map(|gap| Self::Gap(gap.as_nanos() as i64))
                .ok_or("it is user, day, or a pause such as 30m, 2h or 7d"),
        }
    }
}

/// A time such as `30m` or `7d`, above zero and below three centuries.
pub fn duration(text: &str) -> Option<std::time::Duration> {
    let span =
        text.parse::<jiff::Span>().ok()?.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?;
    (1..=i64::MAX.into()).contains(&span.as_nanos()).then(|| span.unsigned_abs())
}
