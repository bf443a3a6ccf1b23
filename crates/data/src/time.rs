//! Timestamps as nanoseconds since 1970. They never pass through a float, which would merge close ones.

use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;

const SECOND: i64 = 1_000_000_000;
pub(crate) const DAY: i64 = 86_400 * SECOND;
/// A spreadsheet's number for the first day of 1970.
const SERIAL_EPOCH: i64 = 25_569;
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

pub fn rfc3339(nanoseconds: i64) -> String {
    Timestamp::from_nanosecond(nanoseconds.into()).expect("any i64 is in range").to_string()
}

/// What the bare numbers of a column stand for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Numbers {
    Epoch,
    /// A spreadsheet's days.
    Serial,
    /// `20240531` or `20240531143000`.
    Digits,
}

/// A time with its day read first and with its month read first. Only `01/02/2024` makes two of them.
pub(crate) type Readings = [Option<i64>; 2];

/// A time with no zone is taken as UTC.
pub(crate) fn parse(text: &str, numbers: Numbers) -> Readings {
    let number = |text: &str| match numbers {
        Numbers::Epoch => epoch(text),
        Numbers::Serial => serial(text),
        Numbers::Digits => digits(text),
    };
    let sure = number(text).or_else(|| iso(text));
    let readings = sure.map_or_else(|| written(text).unwrap_or_default(), |time| [Some(time); 2]);
    match readings {
        // A spreadsheet may have grouped the digits, or given them a decimal comma.
        [None, None] => {
            [crate::numbers::either(text)
                .and_then(|plain| number(&plain.to_string()))
                .filter(|_| !text.contains(['e', 'E'])); 2]
        }
        readings => readings,
    }
}

fn utc(time: DateTime) -> Option<i64> {
    TimeZone::UTC.to_timestamp(time).ok()?.as_nanosecond().try_into().ok()
}

fn iso(text: &str) -> Option<i64> {
    let after_date = text.get(10..).filter(|_| text.as_bytes()[4] == b'-')?;
    if after_date.contains(['Z', 'z', '+', '-']) {
        text.parse::<Timestamp>().ok()?.as_nanosecond().try_into().ok()
    } else {
        utc(text.parse().ok()?)
    }
}

/// A decimal number of units, exactly.
fn decimal(text: &str, unit: impl Fn(i64) -> i64) -> Option<i64> {
    if let Ok(whole) = text.parse::<i64>() {
        return whole.checked_mul(unit(whole));
    }
    let (whole, fraction) = text.split_once('.')?;
    let (whole, fraction): (i64, _) = (whole.parse().ok()?, fraction.get(..18).unwrap_or(fraction));
    let part = i128::from(fraction.parse::<u64>().ok()?) * i128::from(unit(whole))
        / 10i128.pow(fraction.len() as u32);
    whole.checked_mul(unit(whole))?.checked_add(if text.starts_with('-') { -part } else { part } as i64)
}

/// The size of the number tells its unit, from seconds to nanoseconds.
fn epoch(text: &str) -> Option<i64> {
    decimal(text, |whole| match whole.unsigned_abs() {
        0..9_000_000_000 => SECOND,
        9_000_000_000..9_000_000_000_000 => 1_000_000,
        9_000_000_000_000..9_000_000_000_000_000 => 1_000,
        _ => 1,
    })
}

/// To the millisecond, which is as fine as a spreadsheet counts.
fn serial(text: &str) -> Option<i64> {
    let time = decimal(text, |_| DAY)?.checked_sub(SERIAL_EPOCH * DAY - 500_000)?;
    Some(time - time.rem_euclid(1_000_000))
}

pub(crate) fn digits(text: &str) -> Option<i64> {
    let format = match text.len() {
        8 => "%Y%m%d",
        12 => "%Y%m%d%H%M",
        14 => "%Y%m%d%H%M%S",
        _ => return None,
    };
    utc(DateTime::strptime(format, text).ok().filter(|time| (1950..2100).contains(&time.year()))?)
}

/// A time of day, maybe with AM or PM and a zone, as nanoseconds after midnight in UTC.
pub(crate) fn clock(text: &str) -> Option<i64> {
    let (digits, rest) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && !":.,".contains(c)).unwrap_or(text.len()));
    let mut parts = digits.splitn(3, ':');
    let (mut hour, minute): (i64, i64) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
    let nanos = parts.next().map_or(Some(0), |seconds| decimal(&seconds.replace(',', "."), |_| SECOND))?;
    let rest = rest.to_ascii_lowercase().replace(|c: char| c.is_whitespace() || c == '.', "");
    let mut zone = rest.as_str();
    if let Some(("am" | "pm", after)) = rest.split_at_checked(2).filter(|_| hour <= 12) {
        (hour, zone) = (hour % 12 + if rest.starts_with('p') { 12 } else { 0 }, after);
    }
    let zone =
        zone.trim_start_matches("utc").trim_start_matches("gmt").trim_start_matches('z').replace(':', "");
    let offset = match zone.len() {
        0 => 0,
        2..=5 if zone.starts_with(['+', '-']) => {
            let number: i64 = zone.parse().ok()?;
            if zone.len() <= 3 { 60 * number } else { number / 100 * 60 + number % 100 }
        }
        _ => return None,
    };
    (hour <= 24 && minute < 60 && nanos <= 61 * SECOND)
        .then(|| (60 * hour + minute - offset) * 60 * SECOND + nanos)
}

fn written(text: &str) -> Option<Readings> {
    let start =
        text.find(':').map(|colon| text[..colon].trim_end_matches(|c: char| c.is_ascii_digit()).len());
    let (date, time) =
        start.map_or(Some((text, 0)), |start| Some((&text[..start], clock(&text[start..])?)))?;
    let among = |names: &[&str], word: &str| {
        names.iter().position(|name| {
            word.len() >= 3 && name.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word))
        })
    };
    let words = date.trim_end_matches('T').split(|c: char| !c.is_ascii_alphanumeric());
    let words: Vec<&str> =
        words.filter(|word| !word.is_empty() && among(&WEEKDAYS, word).is_none()).collect();
    let [a, b, c] = words[..] else { return None };
    let at = |year: &str, month: &str, day: &str| {
        let month = month.parse().ok().or_else(|| Some(among(&MONTHS, month)? as i8 + 1))?;
        let year = match (year.parse::<i16>().ok()?, year.len()) {
            (year, 2) => year + if year < 69 { 2000 } else { 1900 },
            (year, 4) => year,
            _ => return None,
        };
        utc(Date::new(year, month, day.parse().ok()?).ok()?.into())?.checked_add(time)
    };
    Some(match () {
        () if a.len() == 4 && a.parse::<u16>().is_ok() => [at(a, b, c); 2],
        () if among(&MONTHS, a).is_some() => [at(c, a, b); 2],
        // Nobody writes the month first with dots.
        () if among(&MONTHS, b).is_some() || date.contains('.') => [at(c, b, a); 2],
        // 24-01-05 may as well have its year first.
        () if c.len() == 2 && date.contains('-') => [None; 2],
        () => [at(c, b, a), at(c, a, b)],
    })
}
