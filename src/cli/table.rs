//! Plain tables, and the numbers in them.

use comfy_table::{CellAlignment, Table, presets};

use super::console::printable;
pub use crate::report::format::{count, counted, percent};

/// A table without borders, ending in a newline. The first `text_columns` are set left, the numbers after them right.
pub fn table(header: &[&str], text_columns: usize, rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header);
    for row in rows {
        table.add_row(row.iter().map(|cell| printable(cell)));
    }
    for (position, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        if position >= text_columns {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt() + "\n"
}

/// `sentence` in lines that fit a terminal, ending in a newline.
pub fn wrapped(sentence: &str) -> String {
    let lines = printable(sentence).split(' ').fold(Vec::<String>::new(), |mut lines, word| {
        match lines.last_mut().filter(|line| line.chars().count() + word.chars().count() < 118) {
            Some(line) => *line += &format!(" {word}"),
            None => lines.push(word.into()),
        }
        lines
    });
    lines.join("\n") + "\n"
}
