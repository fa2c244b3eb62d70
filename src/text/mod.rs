//! Text files as people save them: any common encoding and line end, and delimited tables.

mod cell;
mod lines;
mod table;

use std::io::Cursor;
use std::path::Path;

pub use cell::{
    DecimalMarks, csv_cell, excerpt, is_missing, is_number, key, listing, name_in_cell, number, whole_number,
};
pub use lines::guessed_encoding;
pub use table::{TableReader, TableRow};

use crate::error::{Error, Result};
use crate::limits;

/// Reads a text file; see [`decode`].
pub fn read(path: &Path) -> Result<String> {
    decode(path, &limits::read_file(path)?)
}

/// The text in `bytes`, without a byte-order mark and with `\n` after every line. `path` is for messages.
pub fn decode(path: &Path, bytes: &[u8]) -> Result<String> {
    let lines = lines::lines(Cursor::new(bytes), usize::MAX);
    lines.and_then(|lines| lines.map(|line| Ok(line?.1 + "\n")).collect()).map_err(|cause| Error::file(path, cause))
}

#[cfg(test)]
mod tests;
