//! Numbers as people and spreadsheets write them.

/// `point` is the decimal mark, `.` or `,`. The other may group thousands, as may spaces and apostrophes.
pub(crate) fn parse(text: &str, point: char) -> Option<f64> {
    if let Some(number) = text.parse().ok().filter(|_| point == '.' || !text.contains('.')) {
        return Some(number).filter(|number: &f64| number.is_finite());
    }
    let bare = |text| str::trim_matches(text, |c: char| c.is_whitespace() || "$€£¥₹".contains(c));
    let text = bare(text);
    let negative = (text.strip_prefix(['-', '−']).or_else(|| text.strip_suffix('-')))
        .or_else(|| text.strip_prefix('(')?.strip_suffix(')'));
    let digits = bare(negative.unwrap_or(text));
    let (whole, part) = digits.split_once(point).unwrap_or((digits, "0"));
    let groups: Vec<&str> = whole.split(|c: char| c.is_whitespace() || ".,'’".contains(c)).collect();
    let grouped =
        groups.len() == 1 || (groups[0].len() <= 3 && groups[1..].iter().all(|group| group.len() == 3));
    let plain = groups
        .iter()
        .chain([&part])
        .all(|group| !group.is_empty() && group.bytes().all(|byte| byte.is_ascii_digit()));
    let number: f64 = format!("{}.{part}", groups.concat()).parse().ok().filter(|_| grouped && plain)?;
    Some(if negative.is_some() { -number } else { number }).filter(|number| number.is_finite())
}

/// For a rating or a quantity, where only a comparison matters.
pub(crate) fn either(text: &str) -> Option<f64> {
    parse(text, '.').or_else(|| parse(text, ','))
}

/// A column's numbers, under the decimal mark that fits it better. `1,234` alone could be either, and is no
/// number. A stray text in a long column, such as `on request`, is a missing number.
pub(crate) fn column(cells: &[Option<&str>]) -> Option<Vec<Option<f64>>> {
    let [points, commas] =
        ['.', ','].map(|point| Vec::from_iter(cells.iter().map(|cell| parse((*cell)?, point))));
    let read = |numbers: &[Option<f64>]| numbers.iter().flatten().count();
    let open = read(&points) == read(&commas)
        && points != commas
        && cells.iter().flatten().any(|cell| cell.contains(','));
    let numbers = if read(&commas) > read(&points) { commas } else { points };
    (!open && 20 * read(&numbers) >= 19 * cells.iter().flatten().count()).then_some(numbers)
}
