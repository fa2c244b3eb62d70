//! Reads labels, and matches them with a model's classes.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::Cursor;
use std::path::{Path, PathBuf};

use super::InputSpec;
use super::array::DataArray;
use super::columns::{find_column, is_label_name};
use super::source::Source;
use crate::error::{Error, Result};
use crate::text::{self, TableReader, TableRow, excerpt};

/// What a label that the model cannot answer becomes.
const UNKNOWN: u32 = u32::MAX;

/// The label of every input in the data, chosen or not, as the file spells it.
pub struct Labels {
    pub path: PathBuf,
    pub texts: Vec<String>,
    /// Whether the user named them. Labels that were only found do not stop a run.
    pub asked_for: bool,
}

/// Reads a file with a label for each of `count` inputs. `images` are their names, if they are files.
pub fn read(path: &Path, file: &[u8], column: Option<&str>, count: usize, images: &[PathBuf]) -> Result<Vec<String>> {
    let texts = match Source::new(file).map_err(|cause| Error::file(path, cause))? {
        Source::Array(array) => of_array(&array, count),
        Source::Archive(mut archive) => column
            .map_or_else(|| archive.labels(), |name| Ok(name.to_owned()))
            .and_then(|name| of_array(&archive.array(&name)?, count)),
        Source::Image(_) => Err("this is an image, not a file of labels".into()),
        Source::Text(text) => {
            let rows: Vec<_> = TableReader::new(path, Cursor::new(text))?.collect::<Result<_>>()?;
            of_rows(&rows, column, count, images)
        }
    };
    texts.map_err(|cause| Error::file(path, cause))
}

fn wrong_count(labels: usize, inputs: usize) -> String {
    format!("it holds {labels} labels, but the data holds {inputs} inputs")
}

/// One label for each input, or a one-hot row for each.
pub fn of_array(array: &DataArray, count: usize) -> Result<Vec<String>, String> {
    let elements: usize = array.shape.iter().product();
    match array.shape[..] {
        _ if elements == count && array.shape.contains(&count) => {
            Ok((0..count).map(|index| array.text(index)).collect())
        }
        [rows, classes] if rows == count => (0..count)
            .map(|row| {
                let mut set = (0..classes).filter(|class| array.number(row * classes + class) != 0.0);
                match (set.next(), set.next()) {
                    (Some(class), None) if array.number(row * classes + class) == 1.0 => Ok(class.to_string()),
                    _ => Err(format!("row {row} of the labels is neither one label nor one-hot")),
                }
            })
            .collect(),
        [rows] | [rows, _] => Err(wrong_count(rows, count)),
        _ => Err(format!("an array of shape {:?} cannot be labels", array.shape)),
    }
}

fn of_rows(rows: &[TableRow], column: Option<&str>, count: usize, images: &[PathBuf]) -> Result<Vec<String>, String> {
    if let [row] = rows
        && row.filled() == count
    {
        return Ok(row.cells().take(count).map(str::to_owned).collect());
    }
    let (above, body) = rows.split_at(rows.len().checked_sub(count).ok_or_else(|| wrong_count(rows.len(), count))?);
    let header = above.last();
    let width = body.iter().map(TableRow::filled).max().unwrap_or(0);
    let column = match (column, header) {
        (Some(name), _) => find_column(name, header, width)?,
        _ if width == 1 => 0,
        _ => {
            let named = |&column: &usize| header.is_some_and(|header| is_label_name(header.cell(column)));
            match (0..width).filter(named).collect::<Vec<_>>()[..] {
                [column] => column,
                _ => return Err(format!("it has {width} columns; name the labels' with --label-column")),
            }
        }
    };
    // What stands above the labels must be a title or a header, and not more labels.
    let is_label = |cell: &str| text::is_number(cell) || body.iter().any(|row| row.cell(column) == cell);
    let surplus = above.iter().filter(|row| is_label(row.cell(column)) && row.filled() == width).count();
    if surplus > 0 {
        return Err(wrong_count(count + surplus, count));
    }
    if body.first().is_some_and(|row| is_label_name(row.cell(column)) && !row.cell(column).eq_ignore_ascii_case("y")) {
        return Err(wrong_count(count - 1, count));
    }
    let body = in_order_of(images, body, (0..width).filter(|&other| other != column))?;
    Ok(body.iter().map(|row| text::name_in_cell(row.cell(column)).to_owned()).collect())
}

/// The rows in the order of `images` if one of `columns` names those, else as they are.
fn in_order_of<'a>(
    images: &[PathBuf],
    rows: &'a [TableRow],
    columns: impl Iterator<Item = usize>,
) -> Result<Vec<&'a TableRow>, String> {
    let spellings: [fn(&Path) -> Option<&std::ffi::OsStr>; 3] =
        [|path| Some(path.as_os_str()), Path::file_name, Path::file_stem];
    let mut missing = None;
    for column in columns.filter(|_| !images.is_empty()) {
        for spelling in spellings {
            let spelt = |path: &Path| spelling(path).map(|name| name.to_string_lossy().replace('\\', "/"));
            let by_name: HashMap<_, _> = rows.iter().map(|row| (spelt(row.cell(column).as_ref()), row)).collect();
            let found: Vec<_> = images.iter().map(|image| by_name.get(&spelt(image)).copied()).collect();
            match found.iter().position(Option::is_none) {
                None if by_name.len() == rows.len() => return Ok(found.into_iter().flatten().collect()),
                Some(at) if !text::is_number(rows[0].cell(column)) && found.iter().any(Option::is_some) => {
                    missing = Some(at)
                }
                _ => {}
            }
        }
    }
    match missing {
        Some(at) => Err(format!("it names images, but not {}", images[at].display())),
        None => Ok(rows.iter().collect()),
    }
}

impl Labels {
    /// The classes of the inputs at `positions`. `None` if these labels are of no use to the model.
    pub fn classes(
        &self,
        positions: &[usize],
        spec: &InputSpec,
        warnings: &mut Vec<String>,
    ) -> Result<Option<Vec<u32>>> {
        if spec.classes == 0 {
            return Ok(None);
        }
        let class_of = match self.numbering(spec, warnings) {
            Ok(class_of) => class_of,
            Err(cause) if self.asked_for => return Err(Error::file(&self.path, cause)),
            Err(cause) => {
                warnings.push(format!("there will be no accuracy, since {cause}"));
                return Ok(None);
            }
        };
        let label = |position: usize| self.texts[position].as_str();
        let classes: Vec<u32> = positions.iter().map(|&position| class_of[label(position)]).collect();
        if let Some(first) = classes.iter().position(|&class| class == UNKNOWN) {
            warnings.push(format!(
                "{} of {} inputs have a label that is none of the model's classes ({}) and count as wrong, such as {} of input {}",
                classes.iter().filter(|&&class| class == UNKNOWN).count(),
                classes.len(),
                describe_classes(spec),
                excerpt(label(positions[first])),
                positions[first],
            ));
        }
        let all: BTreeSet<_> = class_of.values().collect();
        if classes.len() > 1 && all.len() > 1 && classes.iter().all(|&class| class == classes[0]) {
            warnings.push(format!(
                "all {} chosen inputs are of one class, {}, of the data's {}; --sample draws from all of them",
                classes.len(),
                excerpt(label(positions[0])),
                all.len()
            ));
        }
        Ok(Some(classes))
    }

    /// The class of each distinct label.
    fn numbering(&self, spec: &InputSpec, warnings: &mut Vec<String>) -> Result<BTreeMap<&str, u32>, String> {
        let mut distinct = BTreeSet::new();
        distinct.extend(self.texts.iter().map(String::as_str));
        let names = &spec.class_names;
        let class = |label: &str| match text::whole_number(label) {
            Some(number) if names.is_empty() => usize::try_from(number).ok().filter(|&class| class < spec.classes),
            number => names.iter().position(|name| name == label).or_else(|| {
                let same = |name: &String| {
                    name.eq_ignore_ascii_case(label) || number.is_some() && text::whole_number(name) == number
                };
                names.iter().position(same)
            }),
        };
        let mut class_of: BTreeMap<&str, u32> =
            distinct.iter().map(|&label| (label, class(label).map_or(UNKNOWN, |class| class as u32))).collect();
        if class_of.values().any(|&class| class != UNKNOWN) {
            return Ok(class_of);
        }

        // The model knows only numbers. scikit-learn, Keras and torchvision all number such words in name order.
        distinct.retain(|label| !text::is_missing(label));
        if distinct.is_empty() {
            return Err("every label is missing".into());
        }
        let is_numbered = names.iter().enumerate().all(|(class, name)| text::whole_number(name) == Some(class as i64));
        let examples = distinct.iter().take(3).map(|label| excerpt(label)).collect::<Vec<_>>().join(", ");
        if !is_numbered || distinct.len() != spec.classes || distinct.iter().any(|label| text::is_number(label)) {
            return Err(format!(
                "none of the {} labels ({examples}) is one of the model's classes ({})",
                distinct.len(),
                describe_classes(spec)
            ));
        }
        warnings.push(format!(
            "the model's classes have no names, so the labels are numbered from 0 in name order: {examples}"
        ));
        class_of.extend(distinct.into_iter().zip(0..));
        Ok(class_of)
    }
}

fn describe_classes(spec: &InputSpec) -> String {
    match spec.class_names.len() {
        0 => format!("0 to {}", spec.classes - 1),
        1..=12 => spec.class_names.join(", "),
        _ => format!("{}, ...", spec.class_names[..10].join(", ")),
    }
}
