//! Timestamps as nanoseconds since 1970. They never pass through a float, which would merge close ones.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

/// Reads an epoch number, or ISO 8601. A time with no zone is taken as UTC.
pub(crate) fn parse(text: &str) -> Option<i64> {
    epoch(text).or_else(|| {
        let zoned = text.strip_suffix(" UTC").unwrap_or(text);
        let time =
            zoned.parse::<Timestamp>().or_else(|_| TimeZone::UTC.to_timestamp(zoned.parse::<DateTime>()?));
        time.ok()?.as_nanosecond().try_into().ok()
    })
}

/// The size of the number tells its unit, from seconds to nanoseconds.
fn epoch(text: &str) -> Option<i64> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let whole: i64 = whole.parse().ok()?;
    let unit: i64 = match whole.unsigned_abs() {
        0..9_000_000_000 => 1_000_000_000,
        9_000_000_000..9_000_000_000_000 => 1_000_000,
        9_000_000_000_000..9_000_000_000_000_000 => 1_000,
        _ => 1,
    };
    let (mut part, mut place) = (0, unit);
    for digit in fraction.chars() {
        place /= 10;
        part += i64::from(digit.to_digit(10)?) * place;
    }
    Some(whole * unit + if text.starts_with('-') { -part } else { part })
}
