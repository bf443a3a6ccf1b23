//! Recognises columns by name, in any letter case and with any punctuation.

use crate::{Error, Result, Table};

pub(crate) struct Role {
    what: &'static str,
    /// The likeliest name comes first, and wins.
    names: &'static [&'static str],
}

pub(crate) const ITEM: Role =
    Role { what: "item", names: &["item_id", "item", "product_id", "movie_id", "sku"] };
pub(crate) const USER: Role = Role { what: "user", names: &["user_id", "user", "customer_id", "visitor_id"] };
pub(crate) const SESSION: Role =
    Role { what: "session", names: &["session_id", "session", "order_id", "basket_id"] };
pub(crate) const TIME: Role = Role {
    what: "time",
    names: &["timestamp", "time", "datetime", "date", "ts", "event_time", "created_at"],
};
pub(crate) const TITLE: Role = Role { what: "title", names: &["title", "name", "item_name", "product_name"] };
/// In an events file a bare `id` would be the event's own.
pub(crate) const OWN_ID: Role = Role { what: "item", names: &["id"] };

impl Role {
    pub fn find(&self, table: &Table) -> Option<usize> {
        self.names.iter().find_map(|name| table.header().iter().position(|column| fold(column) == fold(name)))
    }

    pub fn require(&self, table: &Table) -> Result<usize> {
        self.find(table).ok_or_else(|| missing(table, self.what, self.names))
    }
}

pub(crate) fn missing_owner(table: &Table) -> Error {
    missing(table, "user or session", &[USER.names[0], SESSION.names[0]])
}

fn missing(table: &Table, role: &'static str, names: &[&str]) -> Error {
    let found = table.header().join(", ").chars().take(200).collect();
    Error::MissingColumn { file: table.name().to_owned(), role, names: names.join(" or "), found }
}

fn fold(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
