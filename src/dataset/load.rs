//! From files to a [`Dataset`].

use std::path::{Path, PathBuf};

use image::RgbImage;
use npyz::TypeChar;
use rayon::prelude::*;
use sha2::{Digest, Sha256};

use super::array::DataArray;
use super::choose::choose;
use super::fit::{Arrangement, Fit};
use super::images::{self, PictureFit};
use super::labels::{self, Labels};
use super::picture::{self, Frame};
use super::source::Source;
use super::table::InputTable;
use super::{ChannelLayout, DataOptions, Dataset, InputSpec};
use crate::error::{Error, Result};
use crate::limits;

/// A dataset, and what else was learnt in reading it.
#[derive(Clone, Debug, PartialEq)]
pub struct LoadedData {
    pub dataset: Dataset,
    /// Each names the data file.
    pub warnings: Vec<String>,
    /// Where each input's picture lies in it: all of it, unless it was letterboxed.
    pub frames: Vec<Frame>,
    /// Each input's file within a folder of images; else empty.
    pub files: Vec<PathBuf>,
    /// In hex. A folder's is that of the lines `HASH  NAME` of its chosen images, as `sha256sum` prints them.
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

/// Reads the inputs that `options` choose, and fits them to a model.
pub fn load(options: &DataOptions, memory: InMemory<'_>, spec: &InputSpec) -> Result<LoadedData> {
    let file = options.labels.as_deref().filter(|_| memory.labels.is_none()).map(limits::read_file).transpose()?;
    let loader = Loader::new(options, spec, memory.labels.or(file.as_deref()))?;
    match memory.data {
        Some(data) => load_file(data, loader),
        None if options.data.is_dir() => loader.folder(),
        None => load_file(&limits::read_file(&options.data)?, loader),
    }
}

fn load_file(data: &[u8], mut loader: Loader<'_>) -> Result<LoadedData> {
    let (options, labels) = (loader.options, loader.labels_file);
    let fail = |cause| Error::file(&options.data, cause);
    let source = Source::new(data).map_err(fail)?;
    if !matches!(source, Source::Text(_) | Source::Archive(_)) {
        loader.refuse_label_column()?;
    }
    if options.array.is_some() && !matches!(source, Source::Archive(_)) {
        return Err(fail("--array needs an .npz file".into()));
    }
    match source {
        Source::Array(array) => loader.array(&array)?,
        Source::Archive(mut archive) => {
            let name = options.array.clone().map_or_else(|| archive.inputs(), Ok).map_err(fail)?;
            loader.array(&archive.array(&name).map_err(fail)?)?;
            if let Some(name) =
                options.label_column.clone().or_else(|| archive.labels_of(&name)).filter(|_| labels.is_none())
            {
                match archive.array(&name).and_then(|array| labels::of_array(&array, loader.count)) {
                    Ok(texts) => loader.own_labels = Some(texts),
                    Err(cause) if options.label_column.is_some() => return Err(fail(cause)),
                    Err(cause) => loader.warnings.push(format!("array {name:?} is not used for labels: {cause}")),
                }
            }
        }
        Source::Image(file) => {
            loader.choose(1)?;
            loader.pictures(|_| Ok((options.data.clone(), picture::decode(&file).map_err(fail)?)))?;
        }
        Source::Text(file) => loader.table(&file)?,
    }
    loader.finish(sha256(data))
}

fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// A dataset in the making.
struct Loader<'a> {
    options: &'a DataOptions,
    spec: &'a InputSpec,
    labels_file: Option<&'a [u8]>,
    /// The number of inputs in the data, chosen or not.
    count: usize,
    /// Their files and their labels, if the data has those.
    files: Vec<PathBuf>,
    own_labels: Option<Vec<String>>,
    positions: Vec<usize>,
    values: Vec<f32>,
    frames: Vec<Frame>,
    warnings: Vec<String>,
}

impl<'a> Loader<'a> {
    fn new(options: &'a DataOptions, spec: &'a InputSpec, labels_file: Option<&'a [u8]>) -> Result<Self> {
        let usage = |cause: &str| Err(Error::Usage(cause.into()));
        if options.limit == Some(0) || options.sample == Some(0) {
            return usage("--limit and --sample must be at least 1");
        }
        if !options.mean.iter().chain(&options.std).all(|value| value.is_finite()) || options.std.contains(&0.0) {
            return usage("--mean and --std must be finite, and --std must not be 0");
        }
        if options.scale.is_some_and(|scale| !scale.is_normal()) {
            return usage("--scale must be finite and not 0");
        }
        if spec.width() == 0 {
            return Err(Error::Invalid("the model takes no input values".into()));
        }
        let (files, positions, values, frames, warnings) = Default::default();
        Ok(Self { options, spec, labels_file, count: 0, files, own_labels: None, positions, values, frames, warnings })
    }

    fn fail(&self, cause: impl std::fmt::Display) -> Error {
        Error::file(&self.options.data, cause)
    }

    fn refuse_label_column(&self) -> Result<()> {
        match (&self.options.label_column, self.labels_file) {
            (Some(_), None) => Err(self.fail("--label-column needs a table; give this data's labels with --labels")),
            _ => Ok(()),
        }
    }

    /// Chooses among `count` inputs, and makes room for their values.
    fn choose(&mut self, count: usize) -> Result<()> {
        self.count = count;
        self.positions = choose(count, self.options, &mut self.warnings).map_err(|cause| self.fail(cause))?;
        let (inputs, width) = (self.positions.len(), self.spec.width());
        if inputs as u128 * width as u128 > limits::DATASET_VALUES.into()
            || self.values.try_reserve_exact(inputs * width).is_err()
        {
            return Err(
                self.fail(format!("{inputs} inputs of {width} values are too many to hold; choose some with --sample"))
            );
        }
        self.values.resize(inputs * width, 0.0);
        self.frames = vec![Frame::WHOLE; inputs];
        Ok(())
    }

    /// How inputs of `shape` are fitted to the model, if they can be.
    fn fit(&mut self, shape: &[usize], is_8_bit: bool) -> Result<Option<Fit>> {
        let found = Arrangement::find(shape, is_8_bit, self.spec, self.options, &mut self.warnings);
        let fit =
            found.and_then(|found| found.map(|found| Fit::new(&found, is_8_bit, self.spec, self.options)).transpose());
        fit.map_err(|cause| self.fail(cause))
    }

    fn misfit(&self, shape: &[usize], hint: &str) -> Error {
        let layout = if self.options.layout.is_some() { " under this --layout" } else { "" };
        self.fail(format!("inputs of shape {shape:?} do not fit the model's {:?}{layout}{hint}", self.spec.shape))
    }

    fn array(&mut self, array: &DataArray) -> Result<()> {
        if array.element.is_text() {
            return Err(self.fail("the array holds text, and inputs must be numbers"));
        }
        let (count, shape) = (array.shape[0], &array.shape[1..]);
        let (count, fit) = match self.fit(shape, array.element.is_8_bit())? {
            Some(fit) => (count, fit),
            // The array may be one input that was saved without a batch axis.
            None => match self.fit(&array.shape, array.element.is_8_bit())? {
                Some(fit) if shape.len() + 1 == self.spec.shape.len() || shape.len() == 1 => (1, fit),
                _ => return self.resized_array(array),
            },
        };
        self.choose(count)?;
        let (width, mut input) = (array.shape.iter().product::<usize>() / count, Vec::new());
        for (&position, output) in self.positions.iter().zip(self.values.chunks_mut(self.spec.width())) {
            input.clear();
            array.append_input(position, width, &mut input);
            fit.apply(&input, output);
        }
        Ok(())
    }

    fn resized_array(&mut self, array: &DataArray) -> Result<()> {
        let (shape, layout) = (&array.shape[1..], self.options.layout);
        let is_pictures =
            (array.element.kind, array.element.bytes) == (TypeChar::Uint, 1) && self.spec.image().is_some();
        // `steps` are the distances from one row, column and channel to the next.
        let (rows, columns, steps) = match *shape {
            [rows, columns] if is_pictures => (rows, columns, [columns, 1, 0]),
            [rows, columns, channels @ (1 | 3)] if is_pictures && layout != Some(ChannelLayout::Nchw) => {
                (rows, columns, [columns * channels, channels, channels / 3])
            }
            [channels @ (1 | 3), rows, columns] if is_pictures && layout != Some(ChannelLayout::Nhwc) => {
                (rows, columns, [columns, 1, channels / 3 * rows * columns])
            }
            _ => return Err(self.misfit(shape, "")),
        };
        if self.options.resize.is_none() {
            return Err(self.misfit(shape, "; --resize stretch would make them"));
        }
        self.choose(array.shape[0])?;
        let (path, width) = (&self.options.data, shape.iter().product::<usize>());
        self.pictures(|position| {
            let pixel = |x: u32, y: u32| {
                let first = position * width + y as usize * steps[0] + x as usize * steps[1];
                [0, 1, 2].map(|channel| array.number(first + channel * steps[2]) as u8).into()
            };
            Ok((path.clone(), RgbImage::from_fn(columns as u32, rows as u32, pixel)))
        })
    }

    fn table(&mut self, file: &[u8]) -> Result<()> {
        let label_column = self.options.label_column.as_deref().filter(|_| self.labels_file.is_none());
        let mut table = InputTable::new(&self.options.data, file, label_column, self.spec, &mut self.warnings)?;
        let fit = self.fit(&[table.width()], false)?.ok_or_else(|| self.misfit(&[table.width()], ""))?;
        self.choose(table.count)?;
        self.own_labels = table.labels.take();
        let mut outputs = self.values.chunks_mut(self.spec.width());
        table.read(&self.positions, self.spec, |input| fit.apply(input, outputs.next().unwrap_or_default()))
    }

    fn folder(mut self) -> Result<LoadedData> {
        self.refuse_label_column()?;
        let folder = &self.options.data;
        let files = images::list(folder, &mut self.warnings)?;
        self.choose(files.len())?;
        self.pictures(|position| {
            let path = folder.join(&files[position]);
            let picture = picture::decode(&limits::read_file(&path)?).map_err(|cause| Error::file(&path, cause))?;
            Ok((path, picture))
        })?;
        let line = |&position: &usize| {
            let (file, name) = (folder.join(&files[position]), files[position].to_string_lossy().replace('\\', "/"));
            Ok(format!("{}  {name}\n", sha256(&limits::read_file(&file)?)))
        };
        let listing = self.positions.par_iter().map(line).collect::<Result<String>>()?;
        self.own_labels = images::class_folders(&files);
        self.files = files;
        self.finish(sha256(listing.as_bytes()))
    }

    /// Fills in the chosen inputs from `picture_at`, which gives the picture at a position and the file that it is from.
    fn pictures(&mut self, picture_at: impl Fn(usize) -> Result<(PathBuf, RgbImage)> + Sync) -> Result<()> {
        let fit = PictureFit::new(|| Ok(picture_at(self.positions[0])?.1.dimensions()), self.spec, self.options)?;
        let outputs = self.values.par_chunks_mut(self.spec.width()).zip(&mut self.frames);
        let failure = outputs.zip(&self.positions).find_map_first(|((output, frame), &position)| {
            let fitted = picture_at(position)
                .and_then(|(path, picture)| fit.apply(picture, output).map_err(|cause| Error::file(path, cause)));
            fitted.map(|fitted| *frame = fitted).err()
        });
        failure.map_or(Ok(()), Err)
    }

    fn finish(mut self, data_sha256: String) -> Result<LoadedData> {
        let (options, spec) = (self.options, self.spec);
        if let Some(index) = self.values.iter().position(|value| !value.is_finite()).filter(|_| !spec.is_forest) {
            let input = self.positions[index / spec.width()];
            return Err(
                self.fail(format!("input {input} has a value that is not finite, and a network needs every value"))
            );
        }
        let labels = match self.labels_file {
            Some(file) => {
                let path = options.labels.as_deref().unwrap_or(Path::new("labels"));
                let texts = labels::read(path, file, options.label_column.as_deref(), self.count, &self.files)?;
                Some(Labels { path: path.to_owned(), texts, asked_for: true })
            }
            None => {
                let asked_for = options.label_column.is_some();
                self.own_labels.map(|texts| Labels { path: options.data.clone(), texts, asked_for })
            }
        };
        let labels =
            labels.map(|labels| labels.classes(&self.positions, spec, &mut self.warnings)).transpose()?.flatten();
        Ok(LoadedData {
            warnings: self.warnings.iter().map(|warning| format!("{}: {warning}", options.data.display())).collect(),
            frames: self.frames,
            files: self.positions.iter().filter_map(|&position| self.files.get(position).cloned()).collect(),
            dataset: Dataset { width: spec.width(), values: self.values, positions: self.positions, labels },
            data_sha256,
            labels_sha256: self.labels_file.map(sha256),
        })
    }
}
