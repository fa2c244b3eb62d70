//! Loads data and label files into a [`Dataset`].

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use sha2::{Digest, Sha256};

use super::label_table::pair_files;
use super::label_use::{FittedLabels, ReadLabels};
use super::labels::{self, RawLabels};
use super::loader::Loader;
use super::notes::Notes;
use super::resize::Frame;
use super::source::Source;
use super::table::{InputTable, TableFile};
use super::{DataOptions, Dataset, InputSpec, images, masks, picture};
use crate::error::{Error, Result};
use crate::limits;
use crate::model::RuleNumber;
use crate::text::listing;

/// A dataset, with the warnings, hashes and other facts that reading it gave.
#[derive(Clone, Debug, PartialEq)]
pub struct LoadedData {
    pub dataset: Dataset,
    /// Warnings about the data. Each names the data file.
    pub warnings: Vec<String>,
    /// The version of the counting rule: the latest change of bitstorm's readers or tasks that affects these inputs and
    /// labels.
    pub rule_number: RuleNumber,
    /// Each input's row of labels, if the task takes rows. NaN marks a label to ignore.
    pub label_rows: Option<Vec<f32>>,
    /// Each input's class for each pixel, if the model segments and the labels are masks. 255 marks a pixel to ignore.
    pub masks: Option<Vec<u32>>,
    /// Where the original picture lies in each input. It fills the input unless it was padded or cropped.
    pub frames: Vec<Frame>,
    /// Each input's file within a folder of images. Empty for other kinds of data.
    pub files: Vec<PathBuf>,
    /// The data's SHA-256 in hex. For a folder, it is the hash of the lines `HASH  NAME` of the chosen images, as
    /// `sha256sum` prints them.
    pub data_sha256: String,
    pub labels_sha256: Option<String>,
}

/// The contents of the data and the labels, where a caller has them already. They may be in any format that a file may,
/// and the paths in the options then only name them in messages.
#[derive(Clone, Copy, Debug, Default)]
pub struct InMemory<'a> {
    pub data: Option<&'a [u8]>,
    pub labels: Option<&'a [u8]>,
}

impl LoadedData {
    /// Fits `labels` to the task that `spec` is for. `data` names the data in warnings.
    pub fn add_labels(&mut self, labels: ReadLabels, spec: &InputSpec, data: &Path) -> Result<()> {
        let mut notes = Notes::default();
        match labels.fit(&self.dataset.positions, spec, &mut notes)? {
            Some(FittedLabels::Classes(classes)) => self.dataset.labels = Some(classes),
            Some(FittedLabels::Masks(masks)) => self.masks = Some(masks),
            Some(FittedLabels::Rows(rows)) => self.label_rows = Some(rows),
            None => {}
        }
        self.warnings.extend(notes.warnings.iter().map(|warning| format!("{}: {warning}", data.display())));
        Ok(())
    }
}

/// Reads the inputs that `options` choose and their labels, and fits both to a model.
pub fn load(options: &DataOptions, memory: InMemory<'_>, spec: &InputSpec) -> Result<LoadedData> {
    let (mut loaded, labels) = read(options, memory, spec)?;
    labels.map_or(Ok(()), |labels| loaded.add_labels(labels, spec, &options.data))?;
    Ok(loaded)
}

/// Like [`load`] for a model whose task is not known yet. [`LoadedData::add_labels`] does the rest.
pub fn read(options: &DataOptions, memory: InMemory<'_>, spec: &InputSpec) -> Result<(LoadedData, Option<ReadLabels>)> {
    let labels_path = options.labels.as_deref().or(memory.labels.map(|_| Path::new("labels")));
    let labels_file = labels_path.map(|path| contents(path, memory.labels)).transpose()?;
    let mut loader = Loader::new(options, spec, labels_path.is_some())?;
    let data_sha256 = match contents(&options.data, memory.data)? {
        Some(file) => read_file(&mut loader, &file).map(|()| sha256(&file))?,
        None => read_folder(&mut loader)?,
    };
    let mut notes = std::mem::take(&mut loader.notes);
    let (labels, labels_sha256) = match labels_path.zip(labels_file) {
        Some((path, Some(file))) => {
            let labels = labels::read(path, &file, options.label_column.as_deref(), loader.labelled(), &mut notes);
            (Some(labels.map_err(|error| with_dropped_lines(error, options, &notes))?), Some(sha256(&file)))
        }
        Some((folder, None)) => {
            read_masks(folder, &loader, &mut notes).map(|(masks, hash)| (Some(masks), Some(hash)))?
        }
        None => (loader.own_labels.take(), None),
    };

    let Loader { mut values, positions, frames, files, resize, .. } = loader;
    values.quantise(options, &mut notes);
    let values = values.finish(&positions, &mut notes).map_err(|cause| Error::file(&options.data, cause))?;
    let path = labels_path.unwrap_or(&options.data).to_owned();
    let asked_for = labels_path.is_some() || options.label_column.is_some();
    let loaded = LoadedData {
        warnings: notes.warnings.iter().map(|warning| format!("{}: {warning}", options.data.display())).collect(),
        rule_number: notes.rule_number,
        files: positions.iter().filter_map(|&position| files.get(position).cloned()).collect(),
        dataset: Dataset { width: spec.features(), values, positions, labels: None },
        label_rows: None,
        masks: None,
        frames,
        data_sha256,
        labels_sha256,
    };
    Ok((loaded, labels.map(|raw| ReadLabels { raw, path, asked_for, resize })))
}

/// The name of each array in the data and the shape of one input in it, from which a model's dynamic axes take their
/// lengths. The name is empty for the array or table that a model with one input would read. Image files give no
/// shapes.
pub fn shapes(options: &DataOptions, memory: InMemory<'_>) -> Result<Vec<(String, Vec<usize>)>> {
    let Some(file) = contents(&options.data, memory.data)? else { return Ok(Vec::new()) };
    Ok(match Source::new(&file).map_err(|cause| Error::file(&options.data, cause))? {
        Source::Array(array) => vec![(String::new(), array.shape[1..].to_vec())],
        Source::Archive(mut archive) => {
            let (names, lone) = (archive.names.clone(), options.array.clone().or_else(|| archive.inputs().ok()));
            let shape = |name: String| Some((name.clone(), archive.array(&name).ok()?.shape[1..].to_vec()));
            let mut shapes: Vec<_> = names.into_iter().filter_map(shape).collect();
            shapes.extend(
                shapes
                    .iter()
                    .find(|(name, _)| Some(name) == lone.as_ref())
                    .map(|(_, shape)| (String::new(), shape.clone())),
            );
            shapes
        }
        Source::Text(text) => {
            let label = options.label_column.as_deref().filter(|_| options.labels.is_none() && memory.labels.is_none());
            let table = TableFile::new(&options.data, &text, label, &InputSpec::default(), &mut Notes::default())?;
            vec![(String::new(), vec![table.width().saturating_sub(label.iter().len())])]
        }
        Source::Image(_) => Vec::new(),
    })
}

/// The bytes that are `given`, or else those of the file. `None` for a folder.
pub(super) fn contents<'a>(path: &Path, given: Option<&'a [u8]>) -> Result<Option<Cow<'a, [u8]>>> {
    Ok(match given {
        Some(bytes) => Some(bytes.into()),
        None if path.is_dir() => None,
        None => Some(limits::read_file(path)?.into()),
    })
}

/// Adds to `error` the lines of the data that were not taken as inputs, since they may be why the labels do not fit.
fn with_dropped_lines(mut error: Error, options: &DataOptions, notes: &Notes) -> Error {
    if let Error::File { cause, .. } = &mut error {
        cause.extend(notes.about_lines.iter().map(|warning| format!("; in {}, {warning}", options.data.display())));
    }
    error
}

fn read_file(loader: &mut Loader<'_>, file: &[u8]) -> Result<()> {
    let (options, spec) = (loader.options, loader.spec);
    let fail = |cause| Error::file(&options.data, cause);
    let source = Source::new(file).map_err(fail)?;
    if !matches!(source, Source::Text(_) | Source::Archive(_)) {
        loader.refuse_label_column()?;
    }
    match source {
        Source::Archive(mut archive) => loader.archive(&mut archive),
        _ if spec.parts.len() > 1 => Err(needs_archive(loader)),
        _ if options.array.is_some() => Err(fail("--array needs an .npz file".into())),
        Source::Array(array) => loader.array(&array),
        Source::Image(file) => {
            loader.choose(1)?;
            loader.pictures(|_| Ok((options.data.clone(), picture::decode(&file).map_err(fail)?)))
        }
        Source::Text(text) => {
            let label_column = options.label_column.as_deref().filter(|_| !loader.has_labels_file);
            let file = TableFile::new(&options.data, &text, label_column, spec, &mut loader.notes)?;
            let mut table = InputTable::new(file, label_column, options.columns, spec, &mut loader.notes)?;
            let fit = loader.fit(&[table.width()], false)?.ok_or_else(|| loader.misfit(&[table.width()], ""))?;
            loader.choose(table.count)?;
            loader.own_labels = table.labels.take().map(RawLabels::Texts);
            table.read(&loader.positions, spec, &mut loader.notes, |input| loader.values.push(&fit, input))
        }
    }
}

fn needs_archive(loader: &Loader<'_>) -> Error {
    let names: Vec<&str> = loader.spec.parts.iter().map(|part| part.name.as_str()).collect();
    loader.fail(format!("the model has several inputs, so give an .npz file with the arrays {}", listing(&names)))
}

/// Reads a folder of images, and returns its hash.
fn read_folder(loader: &mut Loader<'_>) -> Result<String> {
    if loader.spec.parts.len() > 1 {
        return Err(needs_archive(loader));
    }
    loader.refuse_label_column()?;
    let folder = &loader.options.data;
    let files = images::list(folder, &mut loader.notes.warnings)?;
    loader.choose(files.len())?;
    loader.pictures(|position| {
        let path = folder.join(&files[position]);
        let picture = picture::decode(&limits::read_file(&path)?).map_err(|cause| Error::file(&path, cause))?;
        Ok((path, picture))
    })?;
    loader.own_labels = images::class_folders(&files).map(RawLabels::Texts);
    loader.files = files;
    folder_sha256(folder, loader.positions.iter().map(|&position| &loader.files[position]).collect())
}

/// The masks in `folder`, and their hash. They are paired with images by name, and with other inputs in name order.
fn read_masks(folder: &Path, loader: &Loader<'_>, notes: &mut Notes) -> Result<(RawLabels, String)> {
    let (files, inputs) = (images::list(folder, &mut notes.warnings)?, loader.labelled());
    let chosen: Vec<&PathBuf> = if !inputs.images.is_empty() {
        let images: Vec<PathBuf> = inputs.positions.iter().map(|&position| inputs.images[position].clone()).collect();
        let names: Vec<_> = files.iter().map(|file| file.to_string_lossy()).collect();
        let paired = pair_files(&images, &names.iter().map(AsRef::as_ref).collect::<Vec<_>>());
        let lacking =
            |(image, _): (usize, _)| Error::file(folder, format!("no mask is named as {} is", images[image].display()));
        paired.map_err(lacking)?.into_iter().map(|position| &files[position]).collect()
    } else if files.len() == inputs.count {
        notes.warn("the masks are paired with the inputs in name order, in which 10.png comes before 2.png");
        inputs.positions.iter().map(|&position| &files[position]).collect()
    } else {
        return Err(Error::file(
            folder,
            format!("it holds {} masks, but the data holds {} inputs", files.len(), inputs.count),
        ));
    };
    let read = |file: &&PathBuf| {
        let path = folder.join(file);
        masks::decode(&limits::read_file(&path)?).map_err(|cause| Error::file(&path, cause))
    };
    Ok((RawLabels::Masks(chosen.iter().map(read).collect::<Result<_>>()?), folder_sha256(folder, chosen)?))
}

fn folder_sha256(folder: &Path, files: Vec<&PathBuf>) -> Result<String> {
    let line = |file: &PathBuf| {
        Ok(format!(
            "{}  {}\n",
            sha256(&limits::read_file(&folder.join(file))?),
            file.to_string_lossy().replace('\\', "/")
        ))
    };
    Ok(sha256(files.into_par_iter().map(line).collect::<Result<String>>()?.as_bytes()))
}

pub(super) fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}
