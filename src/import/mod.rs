//! One reader for each kind of model file, and the choice among them.

mod changes;
mod darknet;
mod foreign;
mod forest;
mod heads;
pub mod language;
mod loading;
mod onnx;
mod outputs;
mod refusal;
pub mod rewrite;
mod shapes;
mod tflite;

use std::path::Path;

use bytes::Bytes;
pub use heads::HeadKind;
pub use loading::{LoadOptions, Loaded};
use onnx::proto::ModelProto;
pub use shapes::InputShapes;

use crate::error::{Error, Result};
use crate::model::{Model, RuleNumber};
use crate::{limits, text};

/// Reads the model in a file of any supported kind, which is told from the contents, or in a Hugging Face folder.
pub fn load(path: &Path, options: &LoadOptions) -> Result<Model> {
    Ok(load_with_bytes(path, options)?.0.model)
}

/// Like [`load`], with the bytes of the model's file. A folder has none.
fn load_with_bytes(path: &Path, options: &LoadOptions) -> Result<(Loaded, Bytes)> {
    if path.is_dir() {
        if *options != LoadOptions::default() {
            return Err(Error::file(
                path,
                "--weights, --head, --outputs and --input-shape do not apply to a language model",
            ));
        }
        return Ok((language::Folder::open(path)?.load(1, language::NEW_TOKENS)?, Bytes::new()));
    }
    let bytes = limits::read_file(path)?.into();
    Ok((for_data(path, &bytes, options, &|| Ok(InputShapes::default()))?, bytes))
}

/// Reads a model from a copy of `bytes`.
#[cfg(test)]
pub fn from_bytes(path: &Path, bytes: &[u8], options: &LoadOptions) -> Result<Loaded> {
    for_data(path, &Bytes::copy_from_slice(bytes), options, &|| Ok(InputShapes::default()))
}

/// Reads a model from `bytes`, which its tensors go on sharing. `path` names it in messages, and says where its
/// weight files are. `data` is asked for its shapes only if the model has open axes.
pub fn for_data(
    path: &Path,
    bytes: &Bytes,
    options: &LoadOptions,
    data: &dyn Fn() -> Result<InputShapes>,
) -> Result<Loaded> {
    let shapes = || options.input_shapes.clone().map_or_else(data, Ok).map_err(|error| error.to_string());
    let fail = |cause| Error::file(path, cause);
    let unread = |cause| fail(foreign::message(path, bytes).unwrap_or(cause));
    let alone =
        |forest::ReadForest { forest, warnings }| Loaded { warnings, ..Loaded::new(Model::Forest(forest), Vec::new()) };
    let text =
        if ModelProto::starts(bytes) || tflite::recognises(bytes) { None } else { text::decode(path, bytes).ok() };
    let mut loaded = match text.as_deref() {
        Some(text) if darknet::recognises(text) => darknet::read(path, text, options)?,
        _ if options.weights.is_some() && !bytes.is_empty() => {
            return Err(fail("--weights is for a Darknet cfg, and this is none".into()));
        }
        None if tflite::recognises(bytes) => tflite::read(bytes, options).map_err(fail)?,
        None if ModelProto::starts(bytes) => {
            let file = ModelProto::parse(bytes.clone()).map_err(unread)?;
            let graph = file.graph().map_err(unread)?;
            if forest::onnx::recognises(graph) {
                alone(forest::onnx::read(graph).map_err(fail)?)
            } else {
                onnx::read(file, path, options, &shapes).map_err(fail)?
            }
        }
        _ if forest::xgboost::is_binary(bytes) => alone(forest::xgboost::read_binary(bytes).map_err(fail)?),
        Some(text) if forest::xgboost::recognises(text) => alone(forest::xgboost::read(text).map_err(unread)?),
        Some(text) if forest::lightgbm::recognises(text) => alone(forest::lightgbm::read(text).map_err(fail)?),
        _ => return Err(unread(unrecognised(path, bytes))),
    };
    if !options.outputs.is_empty() && matches!(loaded.model, Model::Forest(_)) {
        return Err(fail("--outputs is for networks, and this is a forest; leave it out".into()));
    }
    match (options.head, &mut loaded.model) {
        (None, _) => {}
        (Some(kind), Model::Network(network)) if network.heads.is_empty() => {
            network.heads = vec![kind.head(network).map_err(fail)?];
            network.readout.suppression = kind.suppression();
            loaded.rule_number = loaded.rule_number.max(RuleNumber::CHANGED_IN_0_2);
        }
        _ => return Err(fail("--head is for ONNX and TFLite detectors; leave it out".into())),
    }
    Ok(loaded)
}

fn unrecognised(path: &Path, bytes: &[u8]) -> String {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let advice = match extension.as_str() {
        _ if bytes.is_empty() => "the file is empty",
        _ if bytes.starts_with(b"version https://git-lfs") => "it is a Git LFS pointer, so run `git lfs pull`",
        "weights" => "for Darknet, give the cfg as the model and this file as --weights",
        "onnx" => "it does not start as an ONNX file does",
        "tflite" | "lite" => "it does not start as a TFLite file does",
        "cfg" | "json" | "txt" if text::decode(path, bytes).is_err() => "it is not readable as text; save it as UTF-8",
        "cfg" => "a cfg starts with a [net] section",
        _ => "export other models to ONNX (see docs/models.md)",
    };
    format!("this is no ONNX model, TFLite model, Darknet cfg, XGBoost JSON or UBJSON, or LightGBM text; {advice}")
}

#[cfg(test)]
mod tests;
