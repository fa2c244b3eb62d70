//! Writes a copy of a model's files in which some stored words are faulty, and nothing else has changed.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use bytes::Bytes;

use super::changes::NodeChange;
pub use super::changes::TensorChange;
use super::loading::{LoadOptions, Loaded};
use super::onnx::proto::ModelProto;
use super::{forest, language, load_with_bytes, onnx, tflite};
use crate::error::{Built, Error, Result};
use crate::model::Model;
use crate::model::tensor::{Role, Tensor};
use crate::text;

const TFLITE_SCALE: &str = "a kernel's scale is faulty. TFLite and TFLite Micro may refuse to load the copy, since they \
                            check some kernels' scales against those of their biases";

/// A model, and what it was read from.
pub struct Original<'a> {
    pub path: &'a Path,
    pub bytes: Bytes,
    pub options: &'a LoadOptions,
    pub loaded: Loaded,
}

impl<'a> Original<'a> {
    pub fn read(path: &'a Path, options: &'a LoadOptions) -> Result<Self> {
        let (loaded, bytes) = load_with_bytes(path, options)?;
        Ok(Self { path, bytes, options, loaded })
    }

    /// Writes the model with `changes` as the file or folder `out`, and any further files beside it. The folder that
    /// holds `out` must be empty. Returns a warning if a runtime may refuse the copy, or may differ from a replay.
    pub fn rewrite(&self, changes: &[TensorChange<'_>], out: &Path) -> Result<Option<String>> {
        let refusal = |cause| Error::file(self.path, cause);
        if self.path.is_dir() {
            return language::rewrite(self.path, &self.loaded, changes, out).map(|()| None).map_err(refusal);
        }
        if let [weights] = &self.loaded.shared[..] {
            return self.write_darknet(weights, changes, out).map(|()| None).map_err(refusal);
        }
        let bytes = match &self.loaded.model {
            Model::Forest(forest) => NodeChange::all(forest, changes).and_then(|changes| {
                let text = || text::decode(self.path, &self.bytes).map_err(|error| error.to_string());
                match &self.bytes {
                    bytes if ModelProto::starts(bytes) => forest::onnx::rewrite(bytes, forest, &changes),
                    bytes if forest::xgboost::is_binary(bytes) => forest::xgboost::rewrite_binary(bytes, &changes),
                    _ if forest::xgboost::recognises(&text()?) => forest::xgboost::rewrite(&text()?, &changes),
                    _ => forest::lightgbm::rewrite(&text()?, forest, &changes),
                }
            }),
            Model::Network(_) if tflite::recognises(&self.bytes) => tflite::rewrite(&self.bytes, changes),
            Model::Network(_) => onnx::rewrite(self.path, &self.bytes, changes, out),
        };
        write(out, &bytes.map_err(refusal)?).map_err(refusal)?;
        let has_faulty_scale = changes.iter().any(|change| change.tensor.role == Role::Scale);
        let of_scale = (has_faulty_scale && tflite::recognises(&self.bytes)).then(|| TFLITE_SCALE.into());
        Ok(self.check(changes, out).map_err(refusal)?.or(of_scale))
    }

    /// Writes the weights as `out`. If `out` is a cfg, it is a copy of the model's, with the weights beside it.
    fn write_darknet(&self, weights: &Bytes, changes: &[TensorChange<'_>], out: &Path) -> Built<()> {
        let (mut faulty, mut out) = (weights.to_vec(), PathBuf::from(out));
        for change in changes {
            change.put_at(&mut faulty, change.tensor.words.offset_in(weights).ok_or_else(|| change.not_stored())?)?;
        }
        if out.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("cfg")) {
            write(&out, &self.bytes)?;
            out.set_extension("weights");
        }
        write(&out, &faulty)
    }

    /// Reads the file `out`, and refuses it unless it has the faulty words and otherwise the original's.
    fn check(&self, changes: &[TensorChange<'_>], out: &Path) -> Built<Option<String>> {
        let faulty = match (Original::read(out, self.options), &self.loaded.model) {
            (Ok(faulty), _) => faulty.loaded.model,
            (Err(Error::File { cause, .. }), Model::Forest(_)) => {
                return Err(format!("these faults leave no valid model: {cause}"));
            }
            (Err(Error::File { cause, .. }), _) => {
                return Ok(Some(format!(
                    "the faulty file may not load in a runtime, and does not in bitstorm: {cause}"
                )));
            }
            (Err(error), _) => return Err(error.to_string()),
        };
        let is_stored = |tensor: &&Tensor| tensor.role != Role::Constant;
        let found = HashMap::<_, _>::from_iter(faulty.tensors().iter().filter(is_stored).map(|it| (&it.name, it)));
        let changes = HashMap::<_, _>::from_iter(changes.iter().map(|change| (&change.tensor.name, &change.words[..])));
        for golden in self.loaded.model.tensors().iter().filter(is_stored) {
            let words = changes.get(&golden.name).copied().unwrap_or_default();
            if let Some(index) = found.get(&golden.name).and_then(|found| first_mismatch(golden, words, found)) {
                return Err(format!(
                    "the file cannot hold these faults: read again, element {index} of {} is not what they make it, \
                     since the model derives it from other stored numbers",
                    golden.name
                ));
            }
        }
        let warning = "a faulty value also decides how the model computes, which a replay holds fixed. So the faulty \
                       file's outputs may differ from those of `predict --replay`";
        Ok((!compute_alike(&self.loaded.model, &faulty)).then(|| warning.into()))
    }
}

fn write(path: &Path, bytes: &[u8]) -> Built<()> {
    fs::write(path, bytes).map_err(|cause| format!("its faulty copy cannot be written: {cause}"))
}

/// The first element in which `found` is not `golden` with the faulty `words`.
fn first_mismatch(golden: &Tensor, words: &[(u32, u32)], found: &Tensor) -> Option<usize> {
    if words.is_empty() && golden.words == found.words {
        return None;
    }
    let mut faulty = words.iter().peekable();
    (0..golden.words.len()).find(|&index| {
        let changed = faulty.next_if(|(at, _)| *at as usize == index).map(|&(_, word)| word);
        let expected = changed.unwrap_or(golden.words.get(index));
        let Some(word) = (index < found.words.len()).then(|| found.words.get(index)) else { return true };
        // A library's file keeps no payload of a NaN. DART's leaves are stored divided by their tree's weight, which
        // may round them.
        let are_nan = [word, expected].iter().all(|&word| golden.codec.decode(index, word).is_nan());
        word != expected && !are_nan && !(golden.role == Role::Leaf && word.abs_diff(expected) == 1)
    })
}

/// Whether two models have the same operations, and the same constants that were computed when they were read.
fn compute_alike(golden: &Model, faulty: &Model) -> bool {
    let (Model::Network(golden), Model::Network(faulty)) = (golden, faulty) else { return true };
    let is_folded = |tensor: &Tensor| tensor.name.is_empty() && tensor.formula.is_none();
    let mut tensors = golden.tensors.iter().zip(&faulty.tensors);
    golden.nodes == faulty.nodes && tensors.all(|(golden, faulty)| !is_folded(golden) || golden.words == faulty.words)
}
