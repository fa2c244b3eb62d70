//! Streams the rows of a delimited table, and finds out its delimiter.

use std::collections::{BTreeMap, VecDeque};
use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::is_number;
use super::lines::Lines;
use super::row::{Quoting, Row};
use crate::error::{Error, Result};
use crate::limits;

/// How many lines the delimiter is judged from.
const SAMPLE_LINES: usize = 100;
/// How many lines one quoted cell may span. More than this is a quote left open.
const QUOTED_LINES: usize = 20;
/// Among equals the first wins: a comma beside any of the others is a decimal comma.
const DELIMITERS: [u8; 4] = *b"\t;|,";

/// The rows of a table, without blank rows, comments and Markdown fences.
pub struct Table<'a> {
    path: PathBuf,
    lines: Lines<'a>,
    /// The lines that were read to judge the delimiter, with their numbers.
    ahead: VecDeque<(u64, String)>,
    delimiter: u8,
    line: String,
}

impl<'a> Table<'a> {
    pub fn open(path: &Path) -> Result<Self> {
        Self::new(path, File::open(path).map_err(|error| Error::file(path, error))?)
    }

    /// Reads `source`, which messages call `path`.
    pub fn new(path: &Path, source: impl Read + Send + 'a) -> Result<Self> {
        let fail = |cause| Error::file(path, cause);
        let mut lines = Lines::new(source, limits::ROW_BYTES).map_err(fail)?;
        let (mut ahead, mut line) = (VecDeque::new(), String::new());
        while ahead.len() < SAMPLE_LINES && lines.append_to(&mut line).map_err(fail)? {
            if !line.trim().is_empty() {
                ahead.push_back((lines.number, line.clone()));
            }
            line.clear();
        }
        let delimiter = match ahead.front().map(|(_, first)| first.trim_matches('"').as_bytes()) {
            // Excel's way of naming the delimiter.
            Some(&[b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', delimiter]) => {
                ahead.pop_front();
                delimiter
            }
            _ => judge_delimiter(&ahead.iter().map(|(_, line)| line.as_str()).collect::<Vec<_>>()),
        };
        Ok(Self { path: path.to_owned(), lines, ahead, delimiter, line })
    }

    pub fn delimiter(&self) -> u8 {
        self.delimiter
    }

    /// An error at `line` of this table.
    pub fn error(&self, line: u64, cause: impl Display) -> Error {
        Error::file(&self.path, format!("line {line}: {cause}"))
    }

    /// Reads the next row into `row`. False at the end.
    pub fn read(&mut self, row: &mut Row) -> Result<bool> {
        loop {
            self.line.clear();
            let Some(number) = self.append_line()? else { return Ok(false) };
            row.line = number;
            let is_comment = self.line.starts_with("# ") && !self.line.as_bytes()[2..].contains(&self.delimiter);
            if is_comment || self.line.starts_with("```") {
                continue;
            }
            let mut spanned = 1;
            while let Err(quoting) = row.split(&self.line, self.delimiter) {
                self.line.push('\n');
                spanned += 1;
                if quoting != Quoting::Open || spanned > QUOTED_LINES || self.append_line()?.is_none() {
                    return Err(self.error(number, "a quoted cell does not end with its closing quote"));
                }
            }
            if !row.is_blank() {
                return Ok(true);
            }
        }
    }

    fn append_line(&mut self) -> Result<Option<u64>> {
        if let Some((number, line)) = self.ahead.pop_front() {
            self.line.push_str(&line);
            return Ok(Some(number));
        }
        let found = self.lines.append_to(&mut self.line).map_err(|cause| Error::file(&self.path, cause))?;
        Ok(found.then_some(self.lines.number))
    }
}

/// The delimiter that cuts the most lines into one and the same number of cells.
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
    // NumPy's `savetxt` writes spaces. They part cells only between numbers, since a label may hold one.
    let spaced = lines.iter().filter(|line| line.split(' ').filter(|word| is_number(word)).nth(1).is_some()).count();
    match score {
        _ if spaced * 2 > lines.len() && score * 2 < lines.len() => b' ',
        0 => b',',
        _ => best,
    }
}
