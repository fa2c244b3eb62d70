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

/// The table in the `text` of the TOML file at `path`, and a function that gives the start of a message about an offset
/// in it, such as `campaign.toml: line 4: `. `hint` gives what is added to the parser's own message.
pub fn toml_table<'a>(
    path: &'a Path,
    text: &'a str,
    hint: impl Fn(&str) -> String,
) -> Result<(toml::de::DeTable<'a>, impl Fn(usize) -> String + 'a)> {
    let place = move |offset: usize| {
        let line = text.as_bytes()[..offset.min(text.len())].iter().filter(|&&byte| byte == b'\n').count() + 1;
        format!("{}: line {line}: ", path.display())
    };
    let table = toml::de::DeTable::parse(text).map_err(|error| {
        let (offset, message) = (error.span().map_or(0, |span| span.start), error.message());
        Error::Usage(format!("{}{message}{}", place(offset), hint(message)))
    })?;
    Ok((table.into_inner(), place))
}

/// `word`, quoted if a POSIX shell needs that.
pub fn shell_word(word: &str) -> String {
    let is_plain = |letter: char| letter.is_alphanumeric() || "_-+=.,/:%@".contains(letter);
    if !word.is_empty() && word.chars().all(is_plain) {
        word.into()
    } else {
        format!("'{}'", word.replace('\'', "'\\''"))
    }
}

#[cfg(test)]
mod tests;
