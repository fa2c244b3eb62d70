//! Finds which of a table's columns are features, and which holds the labels.

use std::collections::HashSet;

use super::InputSpec;
use super::header::TableTop;
use super::names::{self, is_label_name, numbers_rows};
use super::notes::Notes;
use super::numbered;
use super::options::ColumnMatching;
use crate::model::RuleNumber;
use crate::text::{self, TableRow, excerpt, listing};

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

/// Which of a table's columns are features, and which holds the labels.
#[derive(Debug)]
pub struct Columns {
    /// The table's column for each column that the model takes. `None` for a column that the model's pipeline drops.
    pub features: Vec<Option<usize>>,
    pub label: Option<usize>,
}

impl Columns {
    pub fn find(
        top: &TableTop,
        label_column: Option<&str>,
        matching: Option<ColumnMatching>,
        spec: &InputSpec,
        notes: &mut Notes,
    ) -> Result<Self, String> {
        let header = top.header.as_ref();
        // An empty last column comes from a trailing delimiter and is dropped, unless the model needs it.
        let needed = spec.width() + usize::from(label_column.is_some());
        let width = if (top.filled..=top.cells).contains(&needed) && header.is_none() { needed } else { top.filled };
        let label = label_column.map(|name| find_column(name, header, width)).transpose()?;
        let name = |column: usize| (column, header.map_or("", |header| header.cell(column)));
        let columns: Vec<_> = (0..width).filter(|&column| Some(column) != label).map(name).collect();
        let used: Option<HashSet<usize>> = spec
            .intake
            .pipeline
            .as_ref()
            .map(|pipeline| pipeline.features.iter().map(|recipe| recipe.column).collect());
        let is_used = |feature: usize| used.as_ref().is_none_or(|used| used.contains(&feature));

        let by_names = match matching {
            Some(ColumnMatching::Position) => None,
            _ => match by_name(&spec.intake.names, &columns, &is_used, notes)? {
                Some(features) => Some(Self { features, label }),
                None => by_number(&columns, label, spec, notes)?,
            },
        };
        let Self { mut features, label } = match by_names {
            Some(found) => found,
            None => by_position(columns, header.is_some(), label, spec, notes)?,
        };
        features.iter_mut().enumerate().for_each(|(feature, column)| *column = column.filter(|_| is_used(feature)));
        Ok(Self { features, label })
    }
}

/// The column of each feature, or `None` if the model or the table has no real names.
fn by_name(
    wanted: &[String],
    columns: &[(usize, &str)],
    is_used: &dyn Fn(usize) -> bool,
    notes: &mut Notes,
) -> Result<Option<Vec<Option<usize>>>, String> {
    if wanted.is_empty() {
        return Ok(None);
    }
    let paired = names::pair(wanted, columns)?;
    let missing = (0..wanted.len()).filter(|&feature| paired[feature].is_none() && is_used(feature));
    let missing: Vec<&str> = missing.map(|feature| wanted[feature].as_str()).collect();
    if missing.is_empty() {
        return Ok(Some(paired));
    }
    if names::are_generated(wanted.iter().map(String::as_str)) {
        return Ok(None);
    }
    if names::are_generated(
        columns.iter().map(|&(_, name)| name).filter(|name| !numbers_rows(name) && !is_label_name(name)),
    ) {
        notes.warn(format!(
            "the table does not name its columns, so they are taken in the model's order: {}; --columns position says so",
            listing(&wanted.iter().map(String::as_str).collect::<Vec<_>>())
        ));
        return Ok(None);
    }
    let taken: HashSet<_> = paired.iter().flatten().collect();
    let spare: Vec<&str> = columns
        .iter()
        .filter(|(column, name)| !taken.contains(column) && !name.is_empty())
        .map(|&(_, name)| name)
        .collect();
    Err(names::not_found(&missing, &spare))
}

/// The columns in the order of the numbers in their names, or `None` if the names give no such order.
fn by_number(
    columns: &[(usize, &str)],
    label: Option<usize>,
    spec: &InputSpec,
    notes: &mut Notes,
) -> Result<Option<Columns>, String> {
    let Some(features) = numbered::pair(columns, spec.width(), |count| fills(count, spec))? else { return Ok(None) };
    if !features.is_sorted() {
        notes.rule_number = notes.rule_number.max(RuleNumber::CHANGED_IN_0_2);
    }
    let label = label.or_else(|| lone_label(columns).map(|found| take_for_labels(found, notes)));
    Ok(Some(Columns { features: features.into_iter().map(Some).collect(), label }))
}

/// Whether `count` columns fill the model's input. Grey pixels fill each channel of a model that takes colour.
fn fills(count: usize, spec: &InputSpec) -> bool {
    count == spec.width() || spec.image().is_some_and(|[channels, ..]| channels == 3 && 3 * count == spec.width())
}

/// The column with a common name for labels, if there is exactly one.
fn lone_label<'a>(columns: &[(usize, &'a str)]) -> Option<(usize, &'a str)> {
    let mut named = columns.iter().copied().filter(|(_, name)| is_label_name(name));
    named.next().filter(|_| named.next().is_none())
}

fn take_for_labels((column, name): (usize, &str), notes: &mut Notes) -> usize {
    notes.warn(format!("column {} is taken for the labels; --label-column makes that explicit", excerpt(name)));
    column
}

/// The columns in the table's order. Row numbers and labels are left out if there are too many columns.
fn by_position(
    mut columns: Vec<(usize, &str)>,
    has_header: bool,
    mut label: Option<usize>,
    spec: &InputSpec,
    notes: &mut Notes,
) -> Result<Columns, String> {
    let fits = |count: usize| fills(count, spec);
    if has_header && matches!(columns[..], [(0, name), ..] if numbers_rows(name)) {
        if fits(columns.len()) {
            notes.warn("the first column has no name, as one of row numbers, but is taken for a feature to fill the model's input");
        } else {
            columns.remove(0);
        }
    }
    if let (None, Some((column, name))) = (label, lone_label(&columns)) {
        if !fits(columns.len()) {
            columns.retain(|&(other, _)| other != column);
            label = Some(take_for_labels((column, name), notes));
        } else if name.len() > 1 {
            notes.warn(format!("column {} is taken for a feature, to fill the model's input", excerpt(name)));
        }
    }
    if fits(columns.len()) {
        return Ok(Columns { features: columns.iter().map(|&(column, _)| Some(column)).collect(), label });
    }
    let names: Vec<&str> = columns.iter().map(|&(_, name)| name).collect();
    Err(format!(
        "the table has {} columns of features{}, but the model takes {}{}",
        columns.len(),
        if has_header { format!(" ({})", listing(&names)) } else { String::new() },
        spec.width(),
        if label.is_none() && columns.len() > spec.width() {
            "; if one holds labels, name it with --label-column"
        } else {
            ""
        }
    ))
}
