//! Labels that are a row of numbers for each input: the targets of a regression, yes-or-no labels, or tokens' classes.

use std::path::PathBuf;

use super::array::DataArray;
use super::label_kind::LabelKind;
use super::label_table::order_of;
use super::names::numbers_rows;
use super::spec::RowSpec;
use crate::text::{self, TableRow};

/// The class that marks a position to ignore, as in PyTorch.
const IGNORED: f32 = -100.0;

/// A row of labels for every input in the data, chosen or not.
pub struct LabelRows {
    width: usize,
    values: Vec<f32>,
    /// Why the rows are neither classes nor masks, for use in an error message.
    pub misfit: String,
}

impl LabelRows {
    pub fn of_array(array: &DataArray, misfit: String) -> Result<Self, String> {
        if array.element.is_text() {
            return Err(misfit);
        }
        let width = array.shape[1..].iter().product::<usize>();
        Ok(Self { width, values: (0..array.shape[0] * width).map(|at| array.number(at) as f32).collect(), misfit })
    }

    /// The columns of numbers in a table that has a row for each of `count` inputs, and perhaps a header.
    pub fn of_table(rows: &[TableRow], count: usize, images: &[PathBuf], misfit: String) -> Result<Self, String> {
        let is_header = |row: &TableRow| {
            // pandas calls columns without names 0, 1 and so on.
            let mut named = row.cells().skip_while(|cell| cell.is_empty()).zip(0..);
            !row.cells().any(text::is_number) || named.all(|(cell, at)| text::whole_number(cell) == Some(at))
        };
        let (header, body) = match rows {
            _ if rows.len() == count => (None, rows),
            [header, body @ ..] if body.len() == count && is_header(header) => (Some(header), body),
            _ => return Err(misfit),
        };
        let holds_labels = |&column: &usize| {
            let name = header.map(|header| header.cell(column));
            let cells = || body.iter().map(|row| row.cell(column));
            let counts =
                |first| count > 2 && cells().zip(first..).all(|(cell, at)| text::whole_number(cell) == Some(at));
            let is_index =
                name.is_some_and(|name| numbers_rows(name) || text::key(name) == "id") || counts(0) || counts(1);
            cells().all(text::is_number) && !(column == 0 && is_index)
        };
        let (columns, others): (Vec<usize>, Vec<usize>) =
            (0..body.iter().map(TableRow::filled).max().unwrap_or(0)).partition(holds_labels);
        if columns.len() < 2 {
            return Err(misfit);
        }
        let numbers = |row: usize| columns.iter().map(move |&column| number(body[row].cell(column)));
        let values = order_of(images, body, others.into_iter())?.into_iter().flat_map(numbers).collect();
        Ok(Self { width: columns.len(), values, misfit })
    }

    /// Converts one label per input into rows of labels, if `spec` can use them.
    pub fn of_texts(texts: &[String], spec: RowSpec) -> Option<Self> {
        let (width, values) = match spec {
            RowSpec::Flags(width @ 2..) => {
                let class = |label: &String| usize::try_from(text::whole_number(label)?).ok().filter(|&it| it < width);
                let classes: Vec<usize> = texts.iter().map(class).collect::<Option<_>>()?;
                (width, classes.iter().flat_map(|&class| (0..width).map(move |at| f32::from(at == class))).collect())
            }
            _ if spec.width() == 1 && texts.iter().all(|label| text::is_number(label) || text::is_missing(label)) => {
                (1, texts.iter().map(|label| number(label)).collect())
            }
            _ => return None,
        };
        Some(Self { width, values, misfit: String::new() })
    }

    /// Converts the rows to one class label for each input, if the rows are one-hot.
    pub fn classes(&self) -> Option<Vec<String>> {
        let class = |row: &[f32]| {
            let class = row.iter().position(|&flag| flag == 1.0)?;
            (row.iter().filter(|&&flag| flag != 0.0).count() == 1).then(|| class.to_string())
        };
        self.values.chunks(self.width).map(class).collect()
    }

    pub fn kind(&self) -> LabelKind {
        if self.values.iter().all(|value| [0.0, 1.0].contains(value)) {
            LabelKind::Flags(self.width)
        } else if self.values.iter().all(|value| value.fract() == 0.0) {
            LabelKind::WholeNumbers(self.width)
        } else {
            LabelKind::Numbers(self.width)
        }
    }

    /// The rows of the inputs at `positions`, concatenated. A label that is to be ignored is NaN.
    pub fn chosen(&self, positions: &[usize], spec: RowSpec) -> Result<Vec<f32>, String> {
        if self.width != spec.width() {
            return Err(format!("each row has {} labels, but the model has {} answers", self.width, spec.width()));
        }
        let checked = |position: usize, label: f32| match spec {
            RowSpec::Flags(_) if label != 0.0 && label != 1.0 => {
                Err(format!("row {position} holds {label}, but the labels of multi-label are 0 or 1"))
            }
            RowSpec::Classes { .. } if label == IGNORED => Ok(f32::NAN),
            RowSpec::Classes { classes, .. } if label.fract() != 0.0 || !(0.0..classes as f32).contains(&label) => {
                Err(format!(
                    "row {position} holds {label}, but the model's classes are 0 to {}; positions to ignore are {IGNORED}",
                    classes - 1
                ))
            }
            _ => Ok(label),
        };
        let row = |&position: &usize| {
            self.values[position * self.width..][..self.width].iter().map(move |&label| checked(position, label))
        };
        positions.iter().flat_map(row).collect()
    }
}

fn number(cell: &str) -> f32 {
    text::number(cell).map_or(f32::NAN, |number| number as f32)
}
