//! Which columns hold an event's time, and whether their days or their months come first.

use crate::columns::{TIME, fold, named};
use crate::error::quote;
use crate::ids::is_missing;
use crate::table::{Row, Table};
use crate::time::{self, Numbers, Readings};
use crate::{DateOrder, Error, Result};

/// An epoch number before 1980 is more likely a count or an id.
const EARLIEST: i64 = 315_532_800_000_000_000;
const SERIAL_DAYS: std::ops::Range<f64> = 20_000.0..80_000.0;
const PARTS: [&str; 6] = ["year", "month", "day", "hour", "minute", "second"];

#[derive(Clone)]
pub(crate) enum When {
    One(usize, Numbers),
    DateAndClock(usize, Numbers, usize),
    /// Diginetica has a day, and the milliseconds since the session began.
    DateAndOffset(usize, usize),
    /// From the year down, as in HetRec.
    Parts(Vec<usize>),
}

/// Whether nearly all of a column's first values pass. One that does not is then named as a fault.
fn mostly(table: &Table, column: usize, test: impl Fn(&str) -> bool) -> bool {
    let passed = table.values(column).filter(|cell| test(cell)).count();
    passed > 0 && 10 * passed >= 8 * table.values(column).count()
}

fn numbers(table: &Table, column: usize) -> Numbers {
    let serial = |cell: &str| crate::numbers::either(cell).is_some_and(|days| SERIAL_DAYS.contains(&days));
    let fraction = table.values(column).any(|cell| cell.trim_end_matches(".0").contains(['.', ',']));
    match () {
        () if mostly(table, column, |cell| time::digits(cell).is_some()) => Numbers::Digits,
        () if (fraction || fold(&table.header[column]).contains("date")) && mostly(table, column, serial) => {
            Numbers::Serial
        }
        () => Numbers::Epoch,
    }
}

impl When {
    /// `taken` are the columns that have another role.
    pub fn find(table: &Table, given: Option<&str>, taken: &[usize]) -> Result<Option<Self>> {
        let free = || (0..table.header.len()).filter(|column| !taken.contains(column));
        let is_clock = |column: usize| mostly(table, column, |cell| time::clock(cell).is_some());
        if let Some((date, clock)) =
            given.filter(|name| named(table, name).is_none()).and_then(|names| names.split_once(','))
        {
            let pair = TIME.find(table, Some(date))?.zip(TIME.find(table, Some(clock))?);
            return Ok(pair.map(|(date, clock)| Self::DateAndClock(date, numbers(table, date), clock)));
        }
        let part = |part: &&str| {
            free().find(|&n| [part.to_string(), format!("date{part}")].contains(&fold(&table.header[n])))
        };
        let parts: Vec<usize> = PARTS.iter().map_while(part).collect();
        // Beside a `date`, a `time` of small numbers is a duration.
        let dated = free()
            .any(|column| TIME.rank(&table.header[column]).is_some() && Self::shows_times(table, column));
        let fits = |column| !is_clock(column) && (!dated || Self::shows_times(table, column));
        let column = match TIME.find_among(table, given, fits)? {
            Some(column) => column,
            None if given.is_some() => return Ok(None),
            None if parts.len() >= 3 => return Ok(Some(Self::Parts(parts))),
            None => {
                match TIME.only(table, free().filter(|&column| Self::shows_times(table, column)).collect())? {
                    Some(column) => column,
                    None if TIME.is_in(table) => return Err(TIME.missing(table)),
                    None => return Ok(None),
                }
            }
        };
        let numbers = numbers(table, column);
        let is_day =
            |cell: &str| time::parse(cell, numbers).iter().flatten().any(|time| time % time::DAY == 0);
        if given.is_some() || !table.values(column).all(is_day) {
            return Ok(Some(Self::One(column, numbers)));
        }
        let clocks = free().filter(|&other| other != column && is_clock(other));
        let timed = |&other: &usize| {
            table.headerless
                || ["time", "hour", "clock"].iter().any(|word| fold(&table.header[other]).contains(word))
        };
        Ok(Some(match (TIME.only(table, clocks.filter(timed).collect())?, named(table, "timeframe")) {
            (Some(clock), _) => Self::DateAndClock(column, numbers, clock),
            (None, Some(offset)) => Self::DateAndOffset(column, offset),
            (None, None) => Self::One(column, numbers),
        }))
    }

    /// Dates show themselves. A bare number needs a name that hints at it, where there are names.
    fn shows_times(table: &Table, column: usize) -> bool {
        let name = table.header[column].to_lowercase();
        if ["birth", "release", "signup", "regist", "expir"].iter().any(|other| name.contains(other)) {
            return false;
        }
        let hinted = ["time", "date", "stamp", "epoch", "when"].iter().any(|word| name.contains(word))
            || name.ends_with("_at")
            || TIME.rank(&name).is_some();
        let (numbers, countable) = (numbers(table, column), hinted || (table.headerless && column >= 2));
        mostly(table, column, |cell| {
            (countable || crate::numbers::either(cell).is_none())
                && time::parse(cell, numbers).iter().flatten().any(|&time| time > EARLIEST)
        })
    }

    pub fn columns(&self) -> Vec<usize> {
        match self {
            Self::One(column, _) => vec![*column],
            Self::DateAndClock(date, _, more) | Self::DateAndOffset(date, more) => vec![*date, *more],
            Self::Parts(columns) => columns.clone(),
        }
    }

    pub fn text(&self, row: &Row) -> String {
        quote(&Vec::from_iter(self.columns().into_iter().map(|column| row.cell(column))).join(" "))
    }

    /// `None` where the row has no time.
    pub fn read(&self, row: &Row) -> Option<Readings> {
        let cell = |column: usize| Some(row.cell(column)).filter(|cell| !is_missing(cell));
        let later = |date: Readings, by: Option<i64>| date.map(|date| date?.checked_add(by?));
        Some(match *self {
            Self::One(column, numbers) => time::parse(cell(column)?, numbers),
            Self::DateAndClock(date, numbers, clock) => {
                later(time::parse(cell(date)?, numbers), time::clock(cell(clock)?))
            }
            Self::DateAndOffset(date, offset) => {
                let millis = cell(offset)?.parse::<i64>().ok();
                later(
                    time::parse(cell(date)?, Numbers::Epoch),
                    millis.and_then(|millis| millis.checked_mul(1_000_000)),
                )
            }
            Self::Parts(ref columns) => {
                let [y, m, d, h, min, s] =
                    std::array::from_fn(|n| columns.get(n).map_or(Some("0"), |&column| cell(column)));
                time::parse(&format!("{}/{}/{} {}:{}:{}", y?, m?, d?, h?, min?, s?), Numbers::Epoch)
            }
        })
    }
}

/// Settles day-first against month-first over all the rows of all the files.
#[derive(Default)]
pub(crate) struct Calendar {
    /// A date that fits only day-first, one that fits only month-first, and one that fits both.
    examples: [Option<String>; 3],
    /// The events that month-first would move, and where to.
    pub doubtful: Vec<(u32, i64)>,
}

impl Calendar {
    /// The time, and what it is instead if months turn out to come first.
    pub fn take(
        &mut self,
        readings: Readings,
        order: Option<DateOrder>,
        text: impl Fn() -> String,
    ) -> Result<(i64, Option<i64>), String> {
        let (kind, time, other) = match (readings, order) {
            ([Some(a), Some(b)], _) if a == b => return Ok((a, None)),
            ([Some(time), _], Some(DateOrder::DayFirst)) | ([_, Some(time)], Some(DateOrder::MonthFirst)) => {
                return Ok((time, None));
            }
            ([None, None], _) => {
                return Err(format!(
                    "{} is not a time. Write one such as 2024-05-31 14:30, or name another column with --time-column",
                    text()
                ));
            }
            (_, Some(_)) => return Err(format!("{} does not fit --dates", text())),
            ([Some(time), None], None) => (0, time, None),
            ([None, Some(time)], None) => (1, time, None),
            ([Some(time), other], None) => (2, time, other),
        };
        self.examples[kind].get_or_insert_with(text);
        match &self.examples {
            [Some(day), Some(month), _] => {
                Err(format!("{day} has its day first and {month} its month; write all dates one way"))
            }
            _ => Ok((time, other)),
        }
    }

    /// `None` where no date left any doubt.
    pub fn order(&self) -> Result<Option<DateOrder>> {
        Ok(match &self.examples {
            [Some(_), ..] => Some(DateOrder::DayFirst),
            [_, Some(_), _] => Some(DateOrder::MonthFirst),
            [.., None] => None,
            [.., Some(example)] => {
                let advice = "Say which with --dates day-first or --dates month-first";
                return Err(Error::Options(format!(
                    "no date shows whether {example} has its day or its month first. {advice}"
                )));
            }
        })
    }
}
