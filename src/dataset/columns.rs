//! Finds the header of a table of inputs, and which columns are features and labels.

use std::collections::BTreeMap;

use super::InputSpec;
use crate::text::{self, TableRow, excerpt};

/// Whether a column or array of this name is commonly the labels.
pub fn is_label_name(name: &str) -> bool {
    let key = ["train", "test", "val"].iter().fold(text::key(name), |key, split| key.replace(split, ""));
    ["y", "label", "labels", "class", "classes", "target", "targets"].contains(&key.as_str())
}

/// How a table starts.
#[derive(Debug)]
pub struct TableTop {
    pub header: Option<TableRow>,
    /// How many rows stand above the data, the header among them.
    pub rows: usize,
    /// The cells in a row of data.
    pub cells: usize,
    /// The same without the columns at the end that are nameless and empty.
    pub filled: usize,
}

impl TableTop {
    /// Judges from a table's first rows. A row that could be an input is never skipped in silence.
    pub fn find(rows: &[TableRow], label_column: Option<&str>, warnings: &mut Vec<String>) -> Result<Self, String> {
        let numbers = |row: &TableRow| row.cells().filter(|cell| text::is_number(cell)).count();
        let words = |row: &TableRow| row.cells().filter(|cell| !text::is_missing(cell)).count() - numbers(row);
        let mut rows_by_length = BTreeMap::new();
        for row in rows.iter().filter(|row| numbers(row) > 0) {
            *rows_by_length.entry(row.len()).or_insert(0) += 1;
        }
        let commonest = rows_by_length.into_iter().max_by_key(|&(_, rows)| rows);
        let cells = commonest.ok_or("the table has no rows of numbers")?.0;
        let filled =
            rows.iter().filter(|row| row.len() == cells && numbers(row) > 0).map(TableRow::filled).max().unwrap_or(0);

        let is_wide = |row: &TableRow| row.len() >= filled && row.filled() <= cells;
        let names_labels = |row: &TableRow| {
            label_column.is_some_and(|name| {
                !text::is_number(name) && row.cells().any(|cell| text::key(cell) == text::key(name))
            })
        };
        let is_header =
            |row: &TableRow| is_wide(row) && (names_labels(row) || numbers(row) == 0 && words(row) * 2 >= filled);
        // A title is a row such as "Exported by, someone". If a header follows, it may hold a few numbers.
        let is_title = |row: &TableRow| !text::is_number(row.cell(0)) && words(row) > 0 && numbers(row) * 2 < filled;
        let titles = rows.iter().take_while(|row| is_title(row) && !is_header(row)).count();
        let header_at = if rows.get(titles).is_some_and(is_header) { Some(titles) } else { None };

        let (header, above) = match header_at {
            Some(first) => {
                // More rows of words may follow the header, with units or the names of groups of columns.
                let is_heading = |row: &&TableRow| numbers(row) == 0 && (words(row) > 1 || is_header(row));
                let block = &rows[first..][..1 + rows[first + 1..].iter().take_while(is_heading).count()];
                let has_labels = |row: &&TableRow| names_labels(row) || row.cells().any(is_label_name);
                (block.iter().find(has_labels).or(block.first()), first + block.len())
            }
            None if counts_columns(&rows[0]) => {
                warnings.push(format!("line {} counts up from 0, so it is taken for a header", rows[0].line));
                (rows.first(), 1)
            }
            None => (None, rows[..titles].iter().take_while(|row| row.len() != cells || row.filled() == 1).count()),
        };
        let first = rows.get(above).ok_or("the table has no rows of numbers")?;
        if above > usize::from(header.is_some()) {
            warnings.push(format!("the lines above line {} are taken for a title, not for inputs", first.line));
        }
        let filled = filled.max(header.map_or(0, TableRow::filled)).min(cells);
        Ok(Self { header: header.cloned(), rows: above, cells, filled })
    }
}

/// Whether `row` is the header that pandas writes for columns without names: 0, 1, 2 and so on.
fn counts_columns(row: &TableRow) -> bool {
    let numbers: Vec<&str> = row.cells().filter(|cell| text::is_number(cell)).collect();
    numbers.len() >= 3 && numbers.iter().enumerate().all(|(column, cell)| *cell == column.to_string())
}

/// The column that `name` stands for: a name in the header, `first`, `last`, or a position from 0 (from -1 backwards).
pub fn find_column(name: &str, header: Option<&TableRow>, width: usize) -> Result<usize, String> {
    let names: Vec<&str> = header.map_or(Vec::new(), |header| header.cells().take(width).collect());
    let matching =
        |same: &dyn Fn(&str) -> bool| (0..names.len()).filter(|&column| same(names[column])).collect::<Vec<_>>();
    match (&matching(&|cell| cell == name)[..], &matching(&|cell| text::key(cell) == text::key(name))[..]) {
        (&[column], _) | (_, &[column]) => return Ok(column),
        (_, [_, _, ..]) => return Err(format!("more than one column is called {}", excerpt(name))),
        _ => {}
    }
    let position = match name {
        "first" => Some(0),
        "last" => width.checked_sub(1),
        _ => name
            .parse::<isize>()
            .ok()
            .and_then(|at| if at < 0 { width.checked_add_signed(at) } else { Some(at as usize) }),
    };
    position.filter(|&column| column < width).ok_or_else(|| match names[..] {
        [] => format!(
            "there is no column {}: the table has no header, so give first, last or a position from 0 to {}",
            excerpt(name),
            width.saturating_sub(1)
        ),
        _ => format!("there is no column {}, only {}", excerpt(name), listing(&names)),
    })
}

fn listing(names: &[&str]) -> String {
    let quoted = |names: &[&str]| names.iter().map(|name| excerpt(name)).collect::<Vec<_>>().join(", ");
    match names.len() {
        0..=16 => quoted(names),
        count => format!("{}, ..., {}", quoted(&names[..4]), quoted(&names[count - 4..])),
    }
}

/// What a table's columns are for.
#[derive(Debug)]
pub struct Columns {
    pub features: Vec<usize>,
    pub label: Option<usize>,
}

impl Columns {
    pub fn find(
        top: &TableTop,
        label_column: Option<&str>,
        spec: &InputSpec,
        warnings: &mut Vec<String>,
    ) -> Result<Self, String> {
        let header = top.header.as_ref();
        let name = |column: usize| header.map_or("", |header| header.cell(column));
        let fits = |count: usize| {
            count == spec.width()
                || spec.image().is_some_and(|[channels, ..]| channels == 3 && 3 * count == spec.width())
        };
        // An empty last column is a stray delimiter, unless the model needs it.
        let needed = spec.width() + usize::from(label_column.is_some());
        let width = if (top.filled..=top.cells).contains(&needed) && header.is_none() { needed } else { top.filled };
        let mut label = label_column.map(|name| find_column(name, header, width)).transpose()?;
        let mut features: Vec<usize> = (0..width).filter(|&column| Some(column) != label).collect();

        let by_name = spec.feature_names.iter().map(|wanted| {
            let mut matching = features.iter().copied().filter(|&column| text::key(name(column)) == text::key(wanted));
            matching.next().filter(|_| header.is_some() && matching.next().is_none())
        });
        if let Some(features) = by_name.collect::<Option<Vec<_>>>().filter(|named| named.len() == spec.width()) {
            return Ok(Self { features, label });
        }
        if header.is_some()
            && !fits(features.len())
            && features.first() == Some(&0)
            && ["", "Unnamed: 0"].contains(&name(0))
        {
            // This column holds the row numbers that pandas and R write.
            features.remove(0);
        }
        if label.is_none()
            && !fits(features.len())
            && let [column] =
                features.iter().copied().filter(|&column| is_label_name(name(column))).collect::<Vec<_>>()[..]
        {
            warnings.push(format!(
                "column {} is taken for the labels; --label-column makes that explicit",
                excerpt(name(column))
            ));
            features.retain(|&other| other != column);
            label = Some(column);
        }
        if fits(features.len()) {
            return Ok(Self { features, label });
        }
        let names: Vec<&str> = features.iter().map(|&column| name(column)).collect();
        Err(format!(
            "the table has {} columns of features{}, but the model takes {}{}",
            features.len(),
            header.map_or(String::new(), |_| format!(" ({})", listing(&names))),
            spec.width(),
            if label.is_none() && features.len() > spec.width() {
                "; if one holds labels, name it with --label-column"
            } else {
                ""
            }
        ))
    }
}
