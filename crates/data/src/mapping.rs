//! What each column of an events file is for.

use crate::columns::{EVENT, HISTORY, ITEM, OWNER, QUANTITY, RATING, SESSION, TITLE, USER, fold, named};
use crate::items::CatalogBuilder;
use crate::table::Table;
use crate::when::When;
use crate::{ReadOptions, Result, numbers};

pub(crate) struct Mapping {
    pub item: Option<usize>,
    /// A list of the items before `item`, or of a whole session.
    pub history: Option<usize>,
    pub user: Option<usize>,
    pub session: Option<usize>,
    pub when: Option<When>,
    pub title: Option<usize>,
    pub rating: Option<usize>,
    pub quantity: Option<usize>,
    pub event: Option<usize>,
}

impl Mapping {
    pub fn new(table: &Table, options: &ReadOptions, catalog: &CatalogBuilder) -> Result<Self> {
        let given = &options.columns;
        let item = ITEM.find(table, given.item.as_deref())?;
        // Beside an item, a column named `items` is more likely a count.
        let lists = |column: usize| item.is_none() || HISTORY.rank(&table.header[column]) == Some(0);
        // An order id that only purchases have would cut them off from the rest of their visit.
        let usual = |column: usize| {
            !USER.is_in(table)
                || SESSION.rank(&table.header[column]) == Some(0)
                || 2 * table.values(column).count() > table.sampled()
        };
        // A bare `type` may as well be the item's.
        let of_events = |column: usize| options.events.is_some() || fold(&table.header[column]) != "type";
        let mut mapping = Self {
            item,
            history: HISTORY.find_among(table, given.history.as_deref(), lists)?,
            user: USER.find(table, given.user.as_deref())?,
            session: SESSION.find_among(table, given.session.as_deref(), usual)?,
            when: None,
            title: title(table, given.title.as_deref()),
            rating: RATING.find_among(table, given.rating.as_deref(), |_| options.min_rating.is_some())?,
            quantity: QUANTITY.find(table, given.quantity.as_deref())?,
            event: EVENT.find_among(table, given.event.as_deref(), of_events)?,
        };
        mapping.when = When::find(table, given.time.as_deref(), &mapping.taken())?;
        if table.headerless {
            mapping.go_by_content(table, catalog)?;
        }
        let needs = [
            (mapping.item.or(mapping.history), &ITEM),
            (mapping.user.or(mapping.session).or(mapping.history), &OWNER),
            (mapping.rating.or(options.min_rating.is_none().then_some(0)), &RATING),
            (mapping.event.or(options.events.is_none().then_some(0)), &EVENT),
        ];
        needs.into_iter().find(|need| need.0.is_none()).map_or(Ok(mapping), |need| Err(need.1.missing(table)))
    }

    /// A user, then an item, then maybe a rating, as in MovieLens.
    fn go_by_content(&mut self, table: &Table, catalog: &CatalogBuilder) -> Result<()> {
        let (taken, is_rating) = (self.taken(), |cell: &str| {
            numbers::either(cell).is_some_and(|rating| (-1.0..=10.0).contains(&rating))
        });
        let (ratings, mut ids): (Vec<usize>, Vec<usize>) = (0..table.header.len())
            .filter(|column| !taken.contains(column))
            .partition(|&column| column >= 2 && table.values(column).all(is_rating));
        self.rating = self.rating.or(ratings.first().copied().filter(|_| ratings.len() == 1));
        if self.user.or(self.session).is_none() && self.item.or(self.history).is_none() && ids.len() == 2 {
            let all = |column: usize, test: &dyn Fn(&str) -> bool| table.values(column).all(test);
            let listed = |column: usize| table.values(column).filter(|id| catalog.is_listed(id)).count();
            // Amazon's ratings of 2018 have the item first: ten characters, and then a longer user.
            let asin =
                all(ids[0], &|id| id.len() == 10) && all(ids[1], &|id| id.len() > 10 && id.starts_with('A'));
            if asin || listed(ids[0]) > 4 * listed(ids[1]) {
                ids.reverse();
            }
            self.user = Some(ids.remove(0));
        }
        if self.item.or(self.history).is_none() {
            self.item = ITEM.only(table, std::mem::take(&mut ids))?;
        }
        if self.user.or(self.session).is_none() {
            self.user = OWNER.only(table, ids)?;
        }
        Ok(())
    }

    fn roles(&self) -> Vec<(&'static str, Vec<usize>)> {
        let &Self { item, history, user, session, title, rating, quantity, event, .. } = self;
        let roles = [
            (USER, user),
            (SESSION, session),
            (ITEM, item),
            (HISTORY, history),
            (TITLE, title),
            (RATING, rating),
            (QUANTITY, quantity),
            (EVENT, event),
        ];
        let roles = roles.into_iter().filter_map(|(role, column)| Some((role.what, vec![column?])));
        roles.chain(self.when.as_ref().map(|when| ("time", when.columns()))).collect()
    }

    fn taken(&self) -> Vec<usize> {
        self.roles().into_iter().flat_map(|role| role.1).collect()
    }

    pub fn describe(&self, table: &Table) -> String {
        let names = |columns: Vec<usize>| {
            Vec::from_iter(columns.into_iter().map(|n| table.header[n].as_str())).join(" + ")
        };
        let roles = self.roles().into_iter().map(|(what, columns)| format!("{what} = {}", names(columns)));
        Vec::from_iter(roles.chain(self.when.is_none().then(|| "no time, so rows are in order".to_owned())))
            .join(", ")
    }
}

/// Beside a user, `name` may be theirs, and beside a review, `title` is the review's.
fn title(table: &Table, given: Option<&str>) -> Option<usize> {
    if let Some(name) = given {
        return named(table, name).filter(|_| name.contains(char::is_alphabetic));
    }
    let reviews = table
        .header
        .iter()
        .any(|name| ["text", "review", "reviewtext", "body"].contains(&fold(name).as_str()));
    let fits = |column: usize| {
        fold(&table.header[column]) != "name" && !(reviews && fold(&table.header[column]) == "title")
    };
    TITLE.find_among(table, None, fits).ok()?
}
