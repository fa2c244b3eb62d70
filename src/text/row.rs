//! One row of a table, and how a line is cut into cells.
//!
//! The `csv` crate is not used for this: it takes `, "a, b"` for two cells, and lets an open quote swallow the rest of
//! a file without a word.

/// The cells of one row, unquoted and trimmed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Row {
    /// Where the row starts in its file, from 1.
    pub line: u64,
    text: String,
    ends: Vec<usize>,
}

/// Why a line is no row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Quoting {
    /// The row may go on in the next line.
    Open,
    TextAfterQuote,
}

impl Row {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// The cell in `column`; empty beyond the last.
    pub fn cell(&self, column: usize) -> &str {
        let Some(&end) = self.ends.get(column) else { return "" };
        &self.text[column.checked_sub(1).map_or(0, |before| self.ends[before])..end]
    }

    pub fn cells(&self) -> impl Iterator<Item = &str> {
        (0..self.len()).map(|column| self.cell(column))
    }

    /// The number of cells up to the last that holds something.
    pub fn filled(&self) -> usize {
        (0..self.len()).rfind(|&column| !self.cell(column).is_empty()).map_or(0, |last| last + 1)
    }

    pub(super) fn is_blank(&self) -> bool {
        self.text.is_empty()
    }

    /// Replaces the cells with those of `line`. A run of spaces counts as one delimiter.
    pub(super) fn split(&mut self, line: &str, delimiter: u8) -> Result<(), Quoting> {
        self.text.clear();
        self.ends.clear();
        let mut rest = if delimiter == b' ' { line.trim() } else { line };
        loop {
            rest = &rest[rest.bytes().take_while(|&byte| byte == b' ').count()..];
            let quoted = rest.starts_with('"');
            if quoted {
                rest = self.unquote(&rest[1..])?;
            }
            let end = rest.bytes().position(|byte| byte == delimiter);
            let bare = rest[..end.unwrap_or(rest.len())].trim();
            if quoted && !bare.is_empty() {
                return Err(Quoting::TextAfterQuote);
            }
            self.text.push_str(bare);
            self.ends.push(self.text.len());
            let Some(end) = end else { return Ok(()) };
            rest = &rest[end + 1..];
        }
    }

    /// Takes in a cell up to its closing quote, and returns what follows that.
    fn unquote<'a>(&mut self, text: &'a str) -> Result<&'a str, Quoting> {
        let mut end = 0;
        loop {
            end += text[end..].find('"').ok_or(Quoting::Open)?;
            if !text[end + 1..].starts_with('"') {
                self.text.push_str(&text[..end].trim().replace("\"\"", "\""));
                return Ok(&text[end + 1..]);
            }
            end += 2;
        }
    }
}
