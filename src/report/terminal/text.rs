//! Renders a report's elements as plain text.

use comfy_table::{CellAlignment, Table, presets};

use crate::report::format::{count, percent};
use crate::report::page::{Element, Section};
use crate::results::TimeProfile;

/// Renders `section` under its title. Plots are left out.
pub fn render(section: &Section) -> String {
    let elements = section.blocks.iter().map(|element| match element {
        Element::Text(text) => wrapped(text),
        Element::Command(command) => format!("  {}\n", printable(command)),
        Element::Terms(terms) => terms.iter().map(|(name, text)| printable(&format!("  {name}: {text}\n"))).collect(),
        Element::Table(it) => {
            table(&Vec::from_iter(it.header.iter().map(String::as_str)), it.text_columns, it.rows.clone())
        }
        Element::Figure(_) => String::new(),
    });
    wrapped(&section.title) + &elements.collect::<String>()
}

/// `text` without the control characters by which a name in a user's file could steer the terminal.
pub fn printable(text: &str) -> String {
    text.replace(|letter: char| letter.is_control() && letter != '\n', "\u{fffd}")
}

/// A table without borders, ending in a newline. The first `text_columns` are aligned left, and the numbers after them
/// right.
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

/// The tables of `--profile`.
pub fn profile(profile: &TimeProfile) -> String {
    let whole: f64 = profile.stages.iter().map(|stage| stage.seconds).sum();
    let times =
        [("stage", &profile.stages), ("within those (some overlap)", &profile.details)].map(|(title, stages)| {
            let rows = stages
                .iter()
                .map(|it| vec![it.stage.into(), format!("{:.3}", it.seconds), percent(it.seconds / whole)]);
            table(&[title, "seconds", "share"], 1, rows)
        });
    let shortcuts = profile.shortcuts.iter().map(|it| vec![it.shortcut.into(), count(it.trials), percent(it.share)]);
    let shortcuts = (!profile.shortcuts.is_empty()).then(|| table(&["settled by", "trials", "share"], 1, shortcuts));
    times.into_iter().chain(shortcuts).map(|table| format!("\n{table}")).collect()
}
