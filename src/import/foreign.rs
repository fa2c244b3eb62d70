//! Names the formats of model that bitstorm does not read, each with an export that it does read.

use std::path::Path;

/// How far into a JSON file its keys are looked for.
const JSON_START: usize = 1 << 16;

const CATBOOST: &str = "a CatBoost model; export it to ONNX with model.save_model(\"model.onnx\", format=\"onnx\")";
const KERAS: &str =
    "a Keras model; export it with model.export(\"model.onnx\", format=\"onnx\"), or convert it to TFLite";
const PYTORCH: &str = "a PyTorch file; export the model with torch.onnx.export (see docs/models.md)";

/// The message for a file that no reader accepts, if its format can be told.
pub fn message(path: &Path, bytes: &[u8]) -> Option<String> {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let start = String::from_utf8_lossy(&bytes[..bytes.len().min(JSON_START)]);
    let has_key = |key: &str| start.trim_start().starts_with('{') && start.contains(&format!("\"{key}\""));
    let format = match (extension.as_str(), bytes) {
        _ if bytes.is_empty() || bytes.starts_with(b"version https://git-lfs") => return None,
        _ if bytes.starts_with(b"CBM1") || has_key("features_info") || has_key("oblivious_trees") => CATBOOST,
        _ if has_key("modelTopology") => "a TensorFlow.js model; convert it with python -m tf2onnx.convert --tfjs",
        ("keras", _) | (_, [0x89, b'H', b'D', b'F', ..]) => KERAS,
        (_, [_, _, _, _, b'O', b'R', b'T', b'M', ..]) => {
            "in onnxruntime's own format; give the .onnx file it came from"
        }
        ("pt" | "pth" | "ckpt" | "pt2" | "pte", _) => PYTORCH,
        ("safetensors", _) => "a file of weights; for a language model, give the folder that it lies in",
        _ if has_key("model_type") => "a Hugging Face configuration; for a language model, give its folder",
        ("pkl" | "pickle" | "joblib", _) => "a Python pickle; export a scikit-learn model with skl2onnx.to_onnx",
        ("pb", _) => "a TensorFlow graph; convert it with python -m tf2onnx.convert, or to TFLite",
        ("mlmodel" | "engine" | "plan" | "gguf", _) => "made for one runtime; export the original model to ONNX",
        _ => return None,
    };
    Some(format!("bitstorm does not read this format. It is {format}"))
}
