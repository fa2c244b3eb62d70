//! Plain tables, and the numbers in them.

use comfy_table::{CellAlignment, Table, presets};

use super::console::printable;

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

/// A count with commas between its thousands.
pub fn count(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

/// A share as a percentage, with enough decimals that neither a few nor nearly all look like none or all.
pub fn percent(share: f64) -> String {
    let gap = 100.0 * share.min(1.0 - share);
    let decimals = if gap > 0.0 { (1.0 - gap.log10().floor()).clamp(2.0, 9.0) } else { 0.0 };
    format!("{:.*}%", decimals as usize, 100.0 * share)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rare_outcome_is_not_rounded_away() {
        let shown = [0.0, 1.0, 0.5, 0.0123, 0.000_012_3, 0.999_999].map(percent);
        assert_eq!(shown, ["0%", "100%", "50.00%", "1.23%", "0.0012%", "99.99990%"]);
    }
}
