//! Recognises columns by name, in any letter case and with any punctuation.

use crate::error::quote;
use crate::table::Table;
use crate::{Error, Result};

pub(crate) struct Role {
    pub what: &'static str,
    pub flag: &'static str,
    /// Folded names, in tiers. An earlier tier wins, and two columns of one tier are ambiguous.
    tiers: &'static [&'static str],
}

const fn role(what: &'static str, flag: &'static str, tiers: &'static [&'static str]) -> Role {
    Role { what, flag, tiers }
}

const ITEM_NAMES: [&str; 4] = [
    // Amazon's catalogue of 2023 is keyed by this, and its reviews have `asin` too.
    "parentasin",
    "itemid productid movieid articleid bookid trackid songid videoid gameid contentid businessid recipeid newsid animeid appid",
    "sku stockcode asin isbn productcode itemcode lineitemsku variantid iid artistid itemno itemnumber",
    "item product movie article book track",
];
pub(crate) const ITEM: Role = role("item", "--item-column", &ITEM_NAMES);
/// In an events file a bare `id` would be the event's own.
pub(crate) const OWN_ID: Role =
    role("id", "--id-column", &[ITEM_NAMES[0], ITEM_NAMES[1], "id", ITEM_NAMES[2], ITEM_NAMES[3]]);
pub(crate) const USER: Role = role(
    "user",
    "--user-column",
    &[
        "userid customerid reviewerid memberid",
        "visitorid clientid accountid uid userpseudoid",
        "user customer visitor username",
    ],
);
pub(crate) const SESSION: Role = role(
    "session",
    "--session-column",
    &[
        "sessionid usersession visitid",
        "orderid basketid cartid invoiceno invoiceid ordernumber invoicenumber",
        "session invoice basket transactionid",
    ],
);
pub(crate) const TIME: Role = role(
    "time",
    "--time-column",
    &[
        "timestamp unixreviewtime eventtimestamp eventtime datetime ts unixtime",
        "time createdat occurredat invoicedate orderdate",
        "date eventdate tdat",
    ],
);
pub(crate) const HISTORY: Role =
    role("history", "--history-column", &["itemidlist history", "itemids itemlist items itemseq sequence"]);
pub(crate) const RATING: Role =
    role("rating", "--rating-column", &["rating overall stars bookrating", "score"]);
pub(crate) const QUANTITY: Role = role("quantity", "--quantity-column", &["quantity qty lineitemquantity"]);
pub(crate) const EVENT: Role = role(
    "event type",
    "--event-column",
    &[
        "eventtype eventname behaviortype interactiontype actiontype",
        "event action behavior interaction",
        "type",
    ],
);
pub(crate) const TITLE: Role = role(
    "title",
    "--title-column",
    &[
        "title",
        "itemname productname movietitle booktitle itemtitle producttitle prodname lineitemname trackname",
        "name",
        "description",
    ],
);

const ALL: [&Role; 9] = [&OWN_ID, &USER, &SESSION, &TIME, &HISTORY, &RATING, &QUANTITY, &EVENT, &TITLE];

pub(crate) fn is_known(name: &str) -> bool {
    ALL.iter().any(|role| role.rank(name).is_some())
}

/// Whether to miss this column would change the sessions.
pub(crate) fn is_vital(name: &str) -> bool {
    [&ITEM, &USER, &SESSION, &QUANTITY].iter().any(|role| role.rank(name).is_some())
}

pub(crate) fn fold(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// A column by its name or its position from 1.
pub(crate) fn named(table: &Table, name: &str) -> Option<usize> {
    let position = || name.trim().parse::<usize>().ok()?.checked_sub(1).filter(|&n| n < table.header.len());
    let by = |same: &dyn Fn(&String) -> bool| table.header.iter().position(same);
    by(&|column| column == name).or_else(|| by(&|column| fold(column) == fold(name))).or_else(position)
}

impl Role {
    /// Lower is likelier. A nested key counts by its last part too, after all else.
    pub fn rank(&self, name: &str) -> Option<usize> {
        let tier = |name: &str| {
            let name = fold(name);
            self.tiers.iter().position(|tier| tier.split(' ').any(|known| known == name))
        };
        let nested = || tier(name.rsplit_once('.')?.1).filter(|&tier| tier + 1 < self.tiers.len());
        tier(name).or_else(|| Some(self.tiers.len() + nested()?))
    }

    pub fn is_in(&self, table: &Table) -> bool {
        table.header.iter().any(|name| self.rank(name).is_some())
    }

    /// The column that the user named, or else the likeliest.
    pub fn find(&self, table: &Table, given: Option<&str>) -> Result<Option<usize>> {
        self.find_among(table, given, |_| true)
    }

    pub fn find_among(
        &self,
        table: &Table,
        given: Option<&str>,
        fits: impl Fn(usize) -> bool,
    ) -> Result<Option<usize>> {
        match given {
            Some("none") => return Ok(None),
            Some(name) => return named(table, name).map(Some).ok_or_else(|| self.misnamed(table, name)),
            None => {}
        }
        let ranks = table.header.iter().enumerate().filter_map(|(n, name)| Some((self.rank(name)?, n)));
        let ranks: Vec<(usize, usize)> = ranks.filter(|pair| fits(pair.1)).collect();
        let best = ranks.iter().map(|pair| pair.0).min();
        self.only(table, ranks.into_iter().filter(|pair| Some(pair.0) == best).map(|pair| pair.1).collect())
    }

    /// The one column among these, if there is any.
    pub fn only(&self, table: &Table, columns: Vec<usize>) -> Result<Option<usize>> {
        if columns.len() < 2 {
            return Ok(columns.first().copied());
        }
        let choices = Vec::from_iter(columns.iter().take(8).map(|&n| quote(&table.header[n]))).join(" and ");
        Err(Error::AmbiguousColumn { file: table.name.clone(), role: self.what, flag: self.flag, choices })
    }

    pub fn missing(&self, table: &Table) -> Error {
        Error::MissingColumn {
            file: table.name.clone(),
            role: self.what,
            flag: self.flag,
            found: listed(table),
        }
    }

    fn misnamed(&self, table: &Table, name: &str) -> Error {
        Error::Options(format!(
            "{} names {}, and the columns of {} are: {}",
            self.flag,
            quote(name),
            table.name,
            listed(table)
        ))
    }
}

pub(crate) const OWNER: Role = role("user or session", "--user-column or --session-column", &[]);

pub(crate) fn listed(table: &Table) -> String {
    format!("{:.300}", table.header.join(", "))
}
