//! A table with one input in each row.

use std::io::Cursor;
use std::path::Path;

use super::InputSpec;
use super::columns::{Columns, TableTop};
use crate::error::{Error, Result};
use crate::text::{self, DecimalMarks, TableReader, TableRow, excerpt};

/// How many rows the header and the decimal mark are judged from, whichever rows are chosen.
const FIRST_ROWS: usize = 100;

/// A table that has been counted and checked. Its numbers are read later, and only in the chosen rows.
pub struct InputTable<'a> {
    path: &'a Path,
    file: &'a [u8],
    top: TableTop,
    columns: Columns,
    pub count: usize,
    /// Every row's label.
    pub labels: Option<Vec<String>>,
}

impl<'a> InputTable<'a> {
    pub fn new(
        path: &'a Path,
        file: &'a [u8],
        label_column: Option<&str>,
        spec: &InputSpec,
        warnings: &mut Vec<String>,
    ) -> Result<Self> {
        let first_rows: Vec<_> = TableReader::new(path, Cursor::new(file))?.take(FIRST_ROWS).collect::<Result<_>>()?;
        let top = TableTop::find(&first_rows, label_column, warnings).map_err(|cause| Error::file(path, cause))?;
        let columns = Columns::find(&top, label_column, spec, warnings).map_err(|cause| Error::file(path, cause))?;
        let used = columns.features.iter().chain(&columns.label).map(|last| last + 1).fold(top.filled, usize::max);

        let mut this = Self { path, file, top, columns, count: 0, labels: None };
        let (mut count, mut labels) = (0, Vec::new());
        this.each_row(|_, row| {
            if row.len() < used || row.filled() > used {
                return Err(format!("the row has {} cells, but the table has {used} columns", row.len()));
            }
            labels.extend(this.columns.label.map(|column| text::name_in_cell(row.cell(column)).to_owned()));
            count += 1;
            Ok(())
        })?;
        (this.count, this.labels) = (count, this.columns.label.map(|_| labels));
        Ok(this)
    }

    pub fn width(&self) -> usize {
        self.columns.features.len()
    }

    /// Hands over the features of the rows at `positions`, which rise.
    pub fn read(&self, positions: &[usize], spec: &InputSpec, mut take: impl FnMut(&[f64])) -> Result<()> {
        let (mut marks, mut values, mut wanted) = (DecimalMarks::default(), Vec::new(), positions.iter().peekable());
        let delimiter = self.each_row(|position, row| {
            let is_chosen = wanted.next_if_eq(&&position).is_some();
            if !is_chosen && position >= FIRST_ROWS {
                return Ok(());
            }
            values.clear();
            for &column in &self.columns.features {
                let cell = row.cell(column);
                let problem = match marks.read(cell, row.line) {
                    _ if !is_chosen => continue,
                    Some(value) if value.is_finite() || spec.is_forest => {
                        values.push(value);
                        continue;
                    }
                    Some(_) => "is missing or not finite, and a network needs every value",
                    None => {
                        "is not a number; write plain numbers, and encode categories as the model was trained on them"
                    }
                };
                let name = self.top.header.as_ref().map_or(column.to_string(), |header| excerpt(header.cell(column)));
                return Err(format!("{} in column {name} {problem}", excerpt(cell)));
            }
            if is_chosen {
                take(&values);
            }
            Ok(())
        })?;
        marks.check(delimiter).map_err(|cause| Error::file(self.path, cause))
    }

    /// Visits each row of data with its position, and returns the delimiter.
    fn each_row(&self, mut visit: impl FnMut(usize, &TableRow) -> Result<(), String>) -> Result<u8> {
        let mut table = TableReader::new(self.path, Cursor::new(self.file))?;
        for (position, row) in table.by_ref().skip(self.top.rows).enumerate() {
            let row = row?;
            visit(position, &row).map_err(|cause| Error::file(self.path, format!("line {}: {cause}", row.line)))?;
        }
        Ok(table.delimiter)
    }
}
