//! Text files as people save them: any common encoding and line end, and delimited tables.

mod cell;
mod lines;
mod row;
mod table;

use std::path::Path;

pub use cell::{DecimalMarks, csv_cell, excerpt, is_missing, is_number, key, name_in_cell, whole_number};
pub use row::Row;
pub use table::Table;

use crate::error::{Error, Result};
use crate::limits;

/// Reads a text file; see [`decode`].
pub fn read(path: &Path) -> Result<String> {
    decode(path, &limits::read_file(path)?)
}

/// The text in `bytes`, without a byte-order mark and with `\n` after every line. `path` is for messages.
pub fn decode(path: &Path, bytes: &[u8]) -> Result<String> {
    let fail = |cause| Error::file(path, cause);
    let mut lines = lines::Lines::new(bytes, usize::MAX).map_err(fail)?;
    let mut text = String::with_capacity(bytes.len() + 1);
    while lines.append_to(&mut text).map_err(fail)? {
        text.push('\n');
    }
    Ok(text)
}

#[cfg(test)]
mod tests;
