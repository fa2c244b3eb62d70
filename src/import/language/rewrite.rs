//! Writes a copy of a Hugging Face folder in which some stored words are faulty.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use safetensors::SafeTensors;

use super::layers::HEAD;
use super::weights::{INDEX, ONE_FILE};
use crate::error::Built;
use crate::import::changes::TensorChange;
use crate::import::loading::Loaded;
use crate::model::Model;

/// The endings of files with weights. A file of weights that was not read is left out of the copy, since a runtime
/// might load its golden weights in place of the faulty ones.
const WEIGHTS: [&str; 11] =
    ["safetensors", "bin", "pt", "pth", "ckpt", "h5", "msgpack", "ot", "gguf", "onnx", "tflite"];

/// Makes the folder `out`, with the files of `folder` and the faulty words of `changes`. `loaded` was read from
/// `folder`. Subfolders and other files of weights are left out.
pub fn rewrite(folder: &Path, loaded: &Loaded, changes: &[TensorChange<'_>], out: &Path) -> Built<()> {
    let unwritable = |cause: io::Error| format!("its faulty copy cannot be written: {cause}");
    copy_all_but_weights(folder, out).map_err(unwritable)?;
    let tied = if let Model::Network(network) = &loaded.model { network.tied_embedding() } else { None };
    let is_in = |change: &TensorChange<'_>, bytes: &[u8]| change.tensor.words.offset_in(bytes);
    if let Some(change) = changes.iter().find(|it| loaded.shared.iter().all(|bytes| is_in(it, bytes).is_none())) {
        return Err(change.not_stored());
    }
    for (path, bytes) in loaded.weight_files.iter().zip(&loaded.shared) {
        let mut file = File::create_new(out.join(path.file_name().unwrap_or_default())).map_err(unwritable)?;
        file.write_all(bytes).map_err(unwritable)?;
        // Some checkpoints hold tied embeddings twice, and the two must stay equal.
        let tensors = SafeTensors::deserialize(bytes).map_err(|cause| cause.to_string())?;
        let head = tensors.tensor(HEAD).ok().map(|head| head.data().as_ptr().addr() - bytes.as_ptr().addr());
        for change in changes {
            let twin = head.filter(|&start| tied == Some(change.id) && Some(start) != is_in(change, bytes));
            for start in is_in(change, bytes).into_iter().chain(twin) {
                change.put(&mut file, start as u64, change.tensor.codec.format.bits())?;
            }
        }
    }
    Ok(())
}

fn copy_all_but_weights(folder: &Path, out: &Path) -> io::Result<()> {
    fs::create_dir(out)?;
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        let ending = name.trim_end_matches(".index.json").rsplit('.').next().unwrap_or_default();
        let is_needed = name == INDEX && !folder.join(ONE_FILE).exists();
        if entry.path().is_file() && (is_needed || !WEIGHTS.contains(&ending)) {
            io::copy(&mut File::open(entry.path())?, &mut File::create_new(out.join(entry.file_name()))?)?;
        }
    }
    Ok(())
}
