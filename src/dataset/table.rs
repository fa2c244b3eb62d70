//! A table with one input in each row.

use std::io::Cursor;
use std::path::Path;

use super::InputSpec;
use super::categories::CategoryCoder;
use super::columns::Columns;
use super::header::TableTop;
use super::names::numbers_rows;
use super::notes::{Notes, lines_named};
use super::options::ColumnMatching;
use crate::error::{Error, Result};
use crate::text::{self, DecimalMarks, TableReader, TableRow, excerpt};

/// How many rows are used to find the header and the decimal mark, whichever rows are chosen.
const FIRST_ROWS: usize = 100;

/// A table that has been counted and checked. Its numbers are read later, and only in the chosen rows.
pub struct InputTable<'a> {
    file: TableFile<'a>,
    columns: Columns,
    /// A coder for each of the model's columns that holds categories, and `None` for the others.
    coders: Vec<Option<CategoryCoder<'a>>>,
    pub count: usize,
    /// Every row's label.
    pub labels: Option<Vec<String>>,
}

pub struct TableFile<'a> {
    path: &'a Path,
    bytes: &'a [u8],
    top: TableTop,
}

impl<'a> TableFile<'a> {
    pub fn new(
        path: &'a Path,
        bytes: &'a [u8],
        label_column: Option<&str>,
        spec: &InputSpec,
        notes: &mut Notes,
    ) -> Result<Self> {
        let first_rows: Vec<_> = TableReader::new(path, Cursor::new(bytes))?.take(FIRST_ROWS).collect::<Result<_>>()?;
        let top = TableTop::find(&first_rows, label_column, spec, notes).map_err(|cause| Error::file(path, cause))?;
        Ok(Self { path, bytes, top })
    }

    /// The number of columns, not counting a column of row numbers.
    pub fn width(&self) -> usize {
        self.top.filled - usize::from(self.top.header.as_ref().is_some_and(|header| numbers_rows(header.cell(0))))
    }

    fn column_name(&self, column: usize) -> String {
        self.top.header.as_ref().map_or(column.to_string(), |header| excerpt(header.cell(column)))
    }

    /// Visits each row of data with its position, and returns the reader at its end.
    fn each_row(&self, mut visit: impl FnMut(usize, &TableRow) -> Result<(), String>) -> Result<TableReader<'a>> {
        let mut table = TableReader::new(self.path, Cursor::new(self.bytes))?;
        for (position, row) in table.by_ref().skip(self.top.rows).enumerate() {
            let row = row?;
            visit(position, &row).map_err(|cause| Error::file(self.path, format!("line {}: {cause}", row.line)))?;
        }
        Ok(table)
    }
}

impl<'a> InputTable<'a> {
    pub fn new(
        file: TableFile<'a>,
        label_column: Option<&str>,
        matching: Option<ColumnMatching>,
        spec: &'a InputSpec,
        notes: &mut Notes,
    ) -> Result<Self> {
        let top = &file.top;
        let columns =
            Columns::find(top, label_column, matching, spec, notes).map_err(|cause| Error::file(file.path, cause))?;
        let used =
            columns.features.iter().flatten().chain(&columns.label).map(|last| last + 1).fold(top.filled, usize::max);
        let coder = |feature| spec.intake.categories.get(&feature).map(CategoryCoder::new);
        let mut coders: Vec<_> = (0..columns.features.len()).map(coder).collect();

        if let Some(encoding) = coders.iter().flatten().next().and_then(|_| text::guessed_encoding(file.bytes)) {
            notes.warn(format!(
                "the table is not UTF-8 and is read as {encoding}, which is a guess; save it as UTF-8 to be sure that \
                 its categories match the model's"
            ));
        }

        let (mut count, mut labels, mut gaps, mut last_line) = (0, Vec::new(), Vec::new(), None);
        // The position, the line and the first cell of the first row that starts with a word such as "Total".
        let mut first_total = None;
        let is_free_text = |column: usize| {
            let feature = columns.features.iter().position(|&own| own == Some(column));
            let known = feature.and_then(|feature| spec.intake.categories.get(&feature));
            let is_total = |name: &String| names_a_total(name);
            columns.label != Some(column) && !known.is_some_and(|known| known.values.iter().any(is_total))
        };
        let reader = file.each_row(|position, row| {
            if first_total.is_none() && names_a_total(row.cell(0)) && is_free_text(0) {
                first_total = Some((position, row.line, excerpt(row.cell(0))));
            }
            if row.len() < used || row.filled() > used {
                return Err(format!("the row has {} cells, but the table has {used} columns", row.len()));
            }
            for (coder, column) in
                coders.iter_mut().zip(&columns.features).filter_map(|(coder, column)| coder.as_mut().zip(*column))
            {
                coder.survey(row.cell(column));
            }
            labels.extend(columns.label.map(|column| text::name_in_cell(row.cell(column)).to_owned()));
            // In a table of one column, a blank line may be a missing value.
            gaps.extend(
                last_line.replace(row.line).filter(|_| used == 1).into_iter().flat_map(|last| last + 1..row.line),
            );
            count += 1;
            Ok(())
        })?;
        if let Some((_, line, word)) = first_total.filter(|&(position, ..)| position + 1 == count) {
            let cause = format!("line {line}: the last row starts with {word}, as a row of totals does; delete it");
            return Err(Error::file(file.path, cause));
        }
        gaps.extend(
            reader.empty_rows.iter().filter(|&&line| top.header.as_ref().is_none_or(|header| line > header.line)),
        );
        gaps.sort_unstable();
        gaps.dedup();
        if !gaps.is_empty() {
            notes.warn_of_lines(format!("{}: left out, since all cells are empty; write NaN in the cells of an input whose values are all missing", lines_named(&gaps)));
        }
        Ok(Self { labels: columns.label.map(|_| labels), file, columns, coders, count })
    }

    pub fn width(&self) -> usize {
        self.columns.features.len()
    }

    /// Calls `take` with the feature values of each row at `positions`, which must rise. `take` fails with the index of
    /// a column whose value the model refuses.
    pub fn read(
        mut self,
        positions: &[usize],
        spec: &InputSpec,
        notes: &mut Notes,
        mut take: impl FnMut(&[f64]) -> Result<(), usize>,
    ) -> Result<()> {
        let (mut marks, mut wanted) = (DecimalMarks::default(), positions.iter().peekable());
        let (features, mut values) = (&self.columns.features, vec![f64::NAN; self.columns.features.len()]);
        let reader = self.file.each_row(|position, row| {
            let is_chosen = wanted.next_if_eq(&&position).is_some();
            if !is_chosen && position >= FIRST_ROWS {
                return Ok(());
            }
            let fail = |column, problem: &str| format!("{} in column {} {problem}", excerpt(row.cell(column)), self.file.column_name(column));
            for ((value, coder), column) in values.iter_mut().zip(&mut self.coders).zip(features) {
                let Some(column) = *column else { continue };
                let number = if coder.is_none() { marks.read(row.cell(column), row.line) } else { None };
                *value = match (coder, number) {
                    _ if !is_chosen => continue,
                    (Some(coder), _) => coder.code(row.cell(column), row.line).map_err(|problem| fail(column, &problem))?,
                    (_, Some(number)) if number.is_finite() || spec.is_forest => number,
                    (_, Some(_)) => return Err(fail(column, "is missing or not finite, and a network needs every value")),
                    (_, None) => return Err(fail(column, "is not a number; write plain numbers, and encode categories as the model was trained on them")),
                };
            }
            let unknown = |feature: usize| fail(features[feature].unwrap_or_default(), "is none of the categories that the model was trained on");
            if is_chosen { take(&values).map_err(unknown) } else { Ok(()) }
        })?;
        for (coder, column) in
            self.coders.iter().zip(features).filter_map(|(coder, column)| coder.as_ref().zip(*column))
        {
            coder.report(&self.file.column_name(column), notes);
        }
        marks.check(reader.delimiter).map_err(|cause| Error::file(self.file.path, cause))
    }
}

/// Whether a spreadsheet's row of totals could start with `cell`.
fn names_a_total(cell: &str) -> bool {
    let cell = cell.trim_end_matches(':');
    ["total", "totals", "grand total", "sum", "average", "mean"].iter().any(|word| cell.eq_ignore_ascii_case(word))
}
