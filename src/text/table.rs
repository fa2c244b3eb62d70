//! Streams the rows of a delimited table, and finds out its delimiter.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use csv_core::{ReadRecordResult, ReaderBuilder};

use super::cell::is_number;
use super::lines::lines;
use crate::error::{Error, Result};
use crate::limits;

/// How many lines are used to guess the delimiter.
const SAMPLE_LINES: usize = 100;
/// How many lines one quoted cell may span. A longer cell is taken to have an unclosed quote.
const QUOTED_LINES: u64 = 20;
/// The possible delimiters. In a tie the first wins, since a comma beside any of the others is a decimal comma.
const DELIMITERS: [u8; 4] = *b"\t;|,";

/// The cells of one row, unquoted and trimmed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TableRow {
    /// The line of its file on which the row starts, from 1.
    pub line: u64,
    /// The text of all cells, concatenated. `ends` says where each cell ends.
    text: String,
    ends: Vec<usize>,
}

impl TableRow {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// The cell in `column`; empty beyond the last.
    pub fn cell(&self, column: usize) -> &str {
        let Some(&end) = self.ends.get(column) else { return "" };
        self.text[column.checked_sub(1).map_or(0, |before| self.ends[before])..end].trim()
    }

    pub fn cells(&self) -> impl Iterator<Item = &str> {
        (0..self.len()).map(|column| self.cell(column))
    }

    /// The number of cells up to the last that holds something.
    pub fn filled(&self) -> usize {
        (0..self.len()).rfind(|&column| !self.cell(column).is_empty()).map_or(0, |last| last + 1)
    }
}

/// Yields the rows of a table, without blank rows, comments and Markdown fences.
///
/// The CSV parser gets a line at a time, so that errors name their line and an open quote cannot swallow the file.
pub struct TableReader<'a> {
    path: PathBuf,
    lines: Box<dyn Iterator<Item = io::Result<(u64, String)>> + 'a>,
    parser: csv_core::Reader,
    pub delimiter: u8,
    /// The lines so far that were left out for having only empty cells, which may stand for missing values.
    pub empty_rows: Vec<u64>,
}

impl<'a> TableReader<'a> {
    /// Reads `source`, which messages call `path`.
    pub fn new(path: &Path, source: impl Read + 'a) -> Result<Self> {
        let fail = |cause| Error::file(path, cause);
        let mut lines = lines(source, limits::ROW_BYTES).map_err(fail)?;
        let filled = lines.by_ref().filter(|line| !line.as_ref().is_ok_and(|(_, line)| line.trim().is_empty()));
        let mut sample: Vec<_> = filled.take(SAMPLE_LINES).collect::<io::Result<_>>().map_err(fail)?;
        let delimiter = match sample.first().map(|(_, first)| first.trim_matches('"').as_bytes()) {
            // A first line of `sep=X` is Excel's way of naming the delimiter.
            Some(&[b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', delimiter]) => {
                sample.remove(0);
                delimiter
            }
            _ => judge_delimiter(&sample.iter().map(|(_, line)| line.as_str()).collect::<Vec<_>>()),
        };
        let (lines, parser) =
            (sample.into_iter().map(Ok).chain(lines), ReaderBuilder::new().delimiter(delimiter).build());
        Ok(Self { path: path.to_owned(), lines: Box::new(lines), parser, delimiter, empty_rows: Vec::new() })
    }

    /// An error at `line` of this table.
    pub fn error(&self, line: u64, cause: impl Display) -> Error {
        Error::file(&self.path, format!("line {line}: {cause}"))
    }

    fn read(&mut self) -> Result<Option<TableRow>> {
        while let Some((line, mut text)) = self.next_line()? {
            let is_comment = text.starts_with("# ") && !text.as_bytes()[2..].contains(&self.delimiter);
            if is_comment || text.starts_with("```") || text.trim().is_empty() {
                continue;
            }
            let row = loop {
                match self.parse(line, &text) {
                    Some(row) => break row,
                    None => match self.next_line()?.filter(|(number, _)| number - line < QUOTED_LINES) {
                        Some((_, more)) => text = text + "\n" + &more,
                        None => return Err(self.error(line, "a quoted cell does not end with its closing quote")),
                    },
                }
            };
            if row.filled() > 0 {
                return Ok(Some(row));
            }
            self.empty_rows.push(line);
        }
        Ok(None)
    }

    fn next_line(&mut self) -> Result<Option<(u64, String)>> {
        self.lines.next().transpose().map_err(|cause| Error::file(&self.path, cause))
    }

    /// The row in `text`, or `None` while one of its quoted cells lacks a proper end.
    fn parse(&mut self, line: u64, text: &str) -> Option<TableRow> {
        // The CSV parser accepts a quote only right after a delimiter, and reads a run of spaces as several delimiters.
        // So extra spaces are removed first.
        let outside_quotes = |(at, part)| if at % 2 == 0 { str::trim_end_matches(part, ' ') } else { part };
        let text = match self.delimiter {
            b' ' => text.trim().split(' ').filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" "),
            _ => text.split('"').enumerate().map(outside_quotes).collect::<Vec<_>>().join("\""),
        } + "\n";
        let cells = 2 + text.bytes().filter(|&byte| byte == self.delimiter).count();
        let (mut bytes, mut ends) = (vec![0; text.len()], vec![0; cells]);
        self.parser.reset();
        let (result, _, length, cells) = self.parser.read_record(text.as_bytes(), &mut bytes, &mut ends);
        bytes.truncate(length);
        ends.truncate(cells);
        // The CSV parser lets text follow a closing quote, which would join two rows that each leave a quote open.
        let is_closed = |cell: &str| !cell.contains('\n') || text.contains(&cell.replace('"', "\"\""));
        let row = TableRow { line, text: String::from_utf8(bytes).ok()?, ends };
        (result == ReadRecordResult::Record && (!row.text.contains('\n') || row.cells().all(is_closed))).then_some(row)
    }
}

impl Iterator for TableReader<'_> {
    type Item = Result<TableRow>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().transpose()
    }
}

/// The delimiter that splits the most lines into the same number of cells.
fn judge_delimiter(lines: &[&str]) -> u8 {
    let agreeing = |delimiter: u8| {
        let mut lines_by_count = BTreeMap::new();
        for line in lines {
            let outside_quotes = line.split('"').step_by(2);
            let count = outside_quotes.flat_map(str::bytes).filter(|&byte| byte == delimiter).count();
            *lines_by_count.entry(count).or_insert(0) += usize::from(count > 0);
        }
        lines_by_count.into_values().max().unwrap_or(0)
    };
    let scores = DELIMITERS.into_iter().rev().map(|delimiter| (delimiter, agreeing(delimiter)));
    let (best, score) = scores.max_by_key(|&(_, score)| score).unwrap_or((b',', 0));
    // NumPy's `savetxt` writes spaces. Spaces separate cells only between numbers, since a label may hold a space.
    let spaced = lines.iter().filter(|line| line.split(' ').filter(|word| is_number(word)).nth(1).is_some()).count();
    match score {
        _ if spaced * 2 > lines.len() && score * 2 < lines.len() => b' ',
        0 => b',',
        _ => best,
    }
}
