//! What a cell of a table means, and how a name is written so that it stays a name.

use std::borrow::Cow;

const MISSING: [&str; 9] = ["", "?", "na", "n/a", "#n/a", "<na>", "nan", "null", "none"];
/// The first characters that make a spreadsheet take a cell for a formula, and the apostrophe that escapes them.
const FORMULA_STARTS: [char; 7] = ['=', '+', '-', '@', '\t', '\r', '\''];

/// Whether `cell` stands for a missing value.
pub fn is_missing(cell: &str) -> bool {
    MISSING.iter().any(|missing| cell.eq_ignore_ascii_case(missing))
}

/// Whether `cell` is a number, with either decimal mark.
pub fn is_number(cell: &str) -> bool {
    !is_missing(cell) && number(cell).is_some()
}

/// The number in `cell`, with either decimal mark.
pub fn number(cell: &str) -> Option<f64> {
    cell.parse().ok().or_else(|| match cell {
        // pandas writes one-hot columns as True and False.
        "True" | "TRUE" | "true" => Some(1.0),
        "False" | "FALSE" | "false" => Some(0.0),
        _ => cell.replacen(',', ".", 1).replace('\u{2212}', "-").parse().ok(),
    })
}

/// The whole number in `cell`, which may be written `12.0` or `1.2e1`. `12.000` gives `None`, since it may mean twelve
/// thousand.
pub fn whole_number(cell: &str) -> Option<i64> {
    cell.parse().ok().or_else(|| {
        let value = number(cell).filter(|_| !could_be_thousands(cell))?;
        (value.fract() == 0.0 && value.abs() < 9e15).then_some(value as i64)
    })
}

/// Whether the mark in `cell` could be a thousands separator, as in `1,234` or `1.234`.
fn could_be_thousands(cell: &str) -> bool {
    let digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    cell.trim_start_matches(['-', '+', '\u{2212}']).split_once([',', '.']).is_some_and(|(before, after)| {
        (1..=3).contains(&before.len())
            && !before.starts_with('0')
            && after.len() == 3
            && digits(before)
            && digits(after)
    })
}

/// Reads the numbers of one table, and notices if its commas and points could be meant in two ways.
#[derive(Debug, Default)]
pub struct DecimalMarks {
    comma: Sightings,
    point: Sightings,
}

#[derive(Debug, Default)]
struct Sightings {
    /// The first cell that has this mark (a comma or a point), and its line.
    first: Option<(u64, String)>,
    /// Whether some cell shows that the mark is not a thousands separator.
    is_decimal: bool,
}

impl DecimalMarks {
    /// The value of `cell`, NaN if it is missing. The value is valid only if [`Self::check`] passes afterwards.
    pub fn read(&mut self, cell: &str, line: u64) -> Option<f64> {
        let Some(value) = number(cell) else { return is_missing(cell).then_some(f64::NAN) };
        for (mark, seen) in [(b',', &mut self.comma), (b'.', &mut self.point)] {
            if !seen.is_decimal && cell.as_bytes().contains(&mark) {
                seen.first.get_or_insert_with(|| (line, cell.to_owned()));
                seen.is_decimal = !could_be_thousands(cell);
            }
        }
        Some(value)
    }

    /// Says what is ambiguous about the numbers read from a table with this delimiter.
    pub fn check(&self, delimiter: u8) -> Result<(), String> {
        const FIX: &str = "save the table with commas between cells, decimal points and no thousands separators";
        let doubt = |(line, cell): &(u64, String)| {
            Err(format!("line {line}: {} may have a decimal mark or a thousands separator; {FIX}", excerpt(cell)))
        };
        match (&self.comma.first, &self.point.first) {
            (Some((line, comma)), Some((other, point))) => Err(format!(
                "line {line}: {} has a comma, but {} on line {other} has a point; {FIX}",
                excerpt(comma),
                excerpt(point)
            )),
            (Some(first), None) if !self.comma.is_decimal => doubt(first),
            // Tables with semicolons come from countries where a point is the thousands separator.
            (None, Some(first)) if !self.point.is_decimal && delimiter == b';' => doubt(first),
            _ => Ok(()),
        }
    }
}

/// A column's name as it is compared: without letter case, spaces, underscores or NumPy's leading `#`.
pub fn key(name: &str) -> String {
    let letters = name.trim_start_matches('#').chars().filter(|letter| !letter.is_whitespace() && *letter != '_');
    letters.flat_map(char::to_lowercase).collect()
}

/// The start of `text` in quotes, fit for a message.
pub fn excerpt(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// The names in quotes, without the middle of a long list.
pub fn listing(names: &[&str]) -> String {
    let quoted = |names: &[&str]| names.iter().map(|name| excerpt(name)).collect::<Vec<_>>().join(", ");
    match names.len() {
        0..=16 => quoted(names),
        count => format!("{}, ..., {}", quoted(&names[..4]), quoted(&names[count - 4..])),
    }
}

/// A name from a user's file as a whole CSV cell, quotes included, that no spreadsheet takes for a formula.
/// [`name_in_cell`] gives the name back.
pub fn csv_cell(name: &str) -> Cow<'_, str> {
    let guard = if name.trim_start_matches(' ').starts_with(FORMULA_STARTS) { "'" } else { "" };
    if name.contains([',', ';', '|', '\t', '"', '\n', '\r']) || name.starts_with(['#', '`']) {
        format!("\"{guard}{}\"", name.replace('"', "\"\"")).into()
    } else if guard.is_empty() {
        name.into()
    } else {
        format!("{guard}{name}").into()
    }
}

/// The name in a cell that [`csv_cell`] may have written.
pub fn name_in_cell(cell: &str) -> &str {
    cell.strip_prefix('\'')
        .filter(|name| name.trim_start_matches(' ').starts_with(FORMULA_STARTS))
        .unwrap_or(cell)
        .trim()
}
