//! Writes a faulty copy of a model's files.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::Serialize;

use crate::error::{Error, Result};
use crate::fault::Place;
use crate::import::LoadOptions;
use crate::import::rewrite::{Original, TensorChange};
use crate::monitor::Monitor;
use crate::results::{Preamble, files};
use crate::settings::{CorruptSettings, SourceSettings};
use crate::subject::{damage, models};

/// What `corrupt` has written.
#[derive(Serialize)]
pub struct Corrupted {
    format_version: u32,
    pub files: Vec<PathBuf>,
    pub changed_words: u64,
    pub changed_bits: u64,
    /// The tensors in which a word has changed.
    pub by_tensor: Vec<ChangedTensor>,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct ChangedTensor {
    pub tensor: String,
    pub changed_words: u64,
    pub changed_bits: u64,
}

impl ChangedTensor {
    fn new(TensorChange { tensor, words, .. }: &TensorChange<'_>) -> Self {
        let bits = words.iter().map(|&(index, word)| u64::from((tensor.words.get(index as usize) ^ word).count_ones()));
        Self { tensor: tensor.name.clone(), changed_words: words.len() as u64, changed_bits: bits.sum() }
    }
}

/// Writes the faulty model. Its files appear only once all of them are whole and checked.
pub fn corrupt(settings: &CorruptSettings, monitor: &dyn Monitor) -> Result<Corrupted> {
    let CorruptSettings { source: SourceSettings { model, weights, outputs, input_shape }, out, .. } = settings.clone();
    let options = LoadOptions { weights, outputs, input_shapes: input_shape, ..LoadOptions::default() };
    let original = Original::read(&model, &options)?;
    let read = [&model].into_iter().chain(&original.loaded.weight_files).chain(&settings.damage.fault_list);
    let read = Vec::from_iter(read.map(PathBuf::as_path));
    let check = |path: &Path, is_folder| check_free(path, is_folder, &read, settings.overwrite);
    check(&out, model.is_dir())?;
    check_ending(&model, &out)?;

    let (sites, mut changes) = (models::sites(&original.loaded.model), Vec::new());
    for (site, masks) in damage::masks(&settings.damage, &sites)? {
        let Place::Stored(id) = site.place else { continue };
        let tensor = &original.loaded.model.tensors()[id.0];
        let words = masks.into_iter().map(|(index, mask)| (index, mask.apply(tensor.words.get(index as usize))));
        let words = Vec::from_iter(words.filter(|&(index, word)| word != tensor.words.get(index as usize)));
        changes.extend((!words.is_empty()).then(|| TensorChange { id, tensor, meaning: site.meaning.clone(), words }));
    }

    let name = out.file_name().ok_or_else(|| Error::file(&out, "has no name of its own; choose another --out"))?;
    let folder = out.parent().unwrap_or(Path::new(""));
    let stage = tempfile::Builder::new().prefix(".bitstorm-").tempdir_in(Path::new(".").join(folder));
    let stage = stage.map_err(|cause| files::unwritable(&out, cause.kind().into()))?;
    let doubt = original.rewrite(&changes, &stage.path().join(name))?;
    monitor.check()?;
    let files = match model.is_dir() {
        true => move_folder(&stage.path().join(name), &out, |path| check(path, false))?,
        false => move_files(stage.path(), &out, |path| check(path, false))?,
    };

    let unchanged = changes.is_empty().then(|| "the faults change no stored bit, so the copy equals the model".into());
    let warnings = Vec::from_iter(doubt.into_iter().chain(unchanged));
    warnings.iter().for_each(|warning| monitor.warn(warning));
    let by_tensor = Vec::from_iter(changes.iter().map(ChangedTensor::new));
    let changed_words = by_tensor.iter().map(|tensor| tensor.changed_words).sum();
    let changed_bits = by_tensor.iter().map(|tensor| tensor.changed_bits).sum();
    Ok(Corrupted { format_version: Preamble::FORMAT_VERSION, files, changed_words, changed_bits, by_tensor, warnings })
}

/// Refuses to write the file or folder `path` if it is one of those that are `read`, or if it holds anything and may not
/// be overwritten.
fn check_free(path: &Path, is_folder: bool, read: &[&Path], overwrite: bool) -> Result<()> {
    let is_empty =
        |found: &fs::Metadata| if is_folder { names_in(path).is_ok_and(|it| it.is_empty()) } else { found.len() == 0 };
    let cause = match path.metadata() {
        _ if read.iter().any(|input| files::is_same(path, input)) => "is read by this command; choose another --out",
        Ok(found) if is_folder && !found.is_dir() => "is not a folder, which --out must name for a language model",
        Ok(found) if !is_folder && !found.is_file() => "is not a plain file, which --out must name",
        Ok(found) if !is_empty(&found) && !overwrite => "already exists; choose another --out, or add --overwrite",
        _ => return Ok(()),
    };
    Err(Error::file(path, cause))
}

/// Refuses an `out` that is named for another format than the `model`'s, since libraries choose their reader by the name.
fn check_ending(model: &Path, out: &Path) -> Result<()> {
    let format_of = |path: &Path| match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
        "cfg" | "weights" => Some("weights"),
        ending => ["onnx", "tflite", "json", "ubj", "txt"].into_iter().find(|&known| known == ending),
    };
    match (format_of(model), format_of(out)) {
        (Some(own), Some(other)) if own != other && !model.is_dir() => {
            Err(Error::file(out, format!("the copy has the format of --model, so end --out in .{own}")))
        }
        _ => Ok(()),
    }
}

fn names_in(folder: &Path) -> io::Result<BTreeSet<OsString>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name())).collect()
}

/// Moves every file in `stage` beside `out`, once all have passed `check`, and returns their paths. `out` itself is
/// moved last, so that it never names a file that is not there yet.
fn move_files(stage: &Path, out: &Path, check: impl Fn(&Path) -> Result<()>) -> Result<Vec<PathBuf>> {
    let names = names_in(stage).map_err(|cause| files::unwritable(out, cause))?;
    let mut paths = Vec::from_iter(names.iter().map(|name| out.with_file_name(name)));
    paths.sort_by_key(|path| path != out);
    paths.iter().try_for_each(|path| check(path))?;
    for path in paths.iter().rev() {
        let staged = stage.join(path.file_name().unwrap_or_default());
        sync(&staged).and_then(|()| fs::rename(&staged, path)).map_err(|cause| files::unwritable(path, cause))?;
    }
    Ok(paths)
}

/// Moves the folder `stage` to `out`. If that exists, it must hold only files that are replaced, since one that stayed
/// could be loaded in place of the new ones.
fn move_folder(stage: &Path, out: &Path, check: impl Fn(&Path) -> Result<()>) -> Result<Vec<PathBuf>> {
    let unwritable = |cause| files::unwritable(out, cause);
    let names = names_in(stage).map_err(unwritable)?;
    if !out.exists() {
        let stored = names.iter().try_for_each(|name| sync(&stage.join(name)));
        stored.and_then(|()| fs::rename(stage, out)).map_err(unwritable)?;
    } else if let Some(other) = names_in(out).map_err(unwritable)?.difference(&names).next() {
        return Err(Error::file(out, format!("holds {other:?}, which is no part of this model; choose another --out")));
    } else {
        move_files(stage, &out.join("config.json"), check)?;
    }
    Ok(vec![out.into()])
}

fn sync(path: &Path) -> io::Result<()> {
    fs::File::options().append(true).open(path)?.sync_data()
}
