//! Reads a layer's name out of the names that exporters give to tensors and nodes.

/// The prefixes of names that TensorFlow's converters make up, such as `tfl.pseudo_qconst5`.
const DIALECTS: [&str; 4] = ["tf", "tfl", "arith", "std"];
/// The TensorFlow operations that can read a variable, and so stand between its layer and `ReadVariableOp`.
const READERS: [&str; 15] = [
    "Conv2D",
    "Conv3D",
    "conv2d_transpose",
    "separable_conv2d",
    "convolution",
    "depthwise",
    "MatMul",
    "BiasAdd",
    "FusedBatchNormV3",
    "Cast",
    "Reshape",
    "ExpandDims",
    "Einsum",
    "mul",
    "add",
];
/// The TensorFlow functions that open a scope of their own within a layer.
const FUNCTIONS: [&str; 6] = ["Tensordot", "batchnorm", "moments", "Conv1D", "einsum", "embedding_lookup"];

/// The module that owns a parameter: `layer1.0.conv1` for `layer1.0.conv1.weight_quantized`.
pub fn of_parameter(name: &str) -> Option<String> {
    let (module, parameter) = name.rsplit_once('.').filter(|_| !name.contains(['/', ':']))?;
    let module = module.split_once(".parametrizations.").map_or(module, |(owner, _)| owner);
    let is_named = parameter.starts_with(|letter: char| !letter.is_ascii_digit());
    (is_named && !module.is_empty() && !DIALECTS.contains(&module)).then(|| module.to_owned())
}

/// The layer in the path of an operation or of its result, in PyTorch's form or in TensorFlow's.
pub fn of_path(path: &str) -> Option<String> {
    // TFLite joins the paths of the operations that it fuses, and onnxruntime appends the name of a fusion.
    let first = path.split(';').next()?;
    let pieces = first.split('/').take_while(|piece| !piece.ends_with("Fusion") && !piece.contains("Fusion_"));
    let pieces: Vec<&str> = pieces.collect();
    let layer = match pieces.split_first()? {
        (&"", pieces) => torch_module(pieces),
        _ => keras_layer(pieces),
    };
    Some(layer).filter(|layer| !layer.is_empty())
}

/// Whether `layer` is a scope of TensorFlow, whose first pieces name the whole model.
pub fn is_tensorflow(layer: &str) -> bool {
    layer.contains('/')
}

/// `layer1.0.conv1` for `/layer1/layer1.0/conv1/Conv`. A member of a list repeats the list's name.
fn torch_module(pieces: &[&str]) -> String {
    let modules = pieces.split_last().map_or(&[][..], |(_, modules)| modules);
    let is_repeated = |at: usize| {
        modules.get(at + 1).and_then(|next| next.strip_prefix(modules[at])).is_some_and(|rest| rest.starts_with('.'))
    };
    Vec::from_iter((0..modules.len()).filter(|&at| !is_repeated(at)).map(|at| modules[at])).join(".")
}

/// `model/dense` for `model/dense/MatMul/ReadVariableOp:0`.
fn keras_layer(mut pieces: Vec<&str>) -> String {
    let is_among = |names: &[&str], piece: &str| {
        names.contains(&piece.trim_end_matches(|letter: char| letter.is_ascii_digit()).trim_end_matches('_'))
            || names.contains(&piece)
    };
    match pieces.iter().position(|piece| piece.starts_with("ReadVariableOp")) {
        Some(at) => {
            pieces.truncate(at);
            pieces.pop_if(|piece| at > 1 && is_among(&READERS, piece));
        }
        None => drop(pieces.pop()),
    }
    let function = pieces.iter().skip(1).position(|piece| is_among(&FUNCTIONS, piece));
    pieces.truncate(function.map_or(pieces.len(), |at| at + 1));
    let layer = pieces.join("/");
    ["TFLITE2ONNX_FAF_", "TFLITE2ONNX_Transposed_"].iter().fold(&*layer, |it, mark| it.trim_start_matches(mark)).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_gives_its_layer() {
        for (path, layer) in [
            ("/features/features.0/features.0.1/Conv_quant", "features.0.1"),
            ("/layers.2/blocks.1/attn/qkv/MatMul/MatMulAddFusion_MatMul_quant", "layers.2.blocks.1.attn.qkv"),
            ("/0/Conv_output_0", "0"),
            ("model/dense/MatMul/ReadVariableOp:0_quantized", "model/dense"),
            ("model/dense_1/Tensordot/ReadVariableOp:0", "model/dense_1"),
            ("model/bn/FusedBatchNormV3/ReadVariableOp_1:0", "model/bn"),
            ("model/bn/ReadVariableOp:0", "model/bn"),
            ("model/norm/batchnorm/mul/ReadVariableOp:0", "model/norm"),
            ("model/Conv1/Conv2D_weights_fused_bn", "model/Conv1"),
            ("net/expanded_conv/depthwise/depthwise/ReadVariableOp:0", "net/expanded_conv/depthwise"),
            ("model/dense/MatMul;model/dense/BiasAdd", "model/dense"),
        ] {
            assert_eq!(of_path(path).as_deref(), Some(layer), "{path}");
        }
        assert!(["/Relu", "Conv_53", "node_MatMul_76/MatMulAddFusion", "", "/"].iter().all(|it| of_path(it).is_none()));
    }

    #[test]
    fn only_a_parameter_names_a_module() {
        assert_eq!(of_parameter("layer1.0.conv1.weight_bias_quantized").as_deref(), Some("layer1.0.conv1"));
        let others = ["val_864", "input.1", "onnx::Conv_497", "tfl.pseudo_qconst", "net_0.35/conv/Conv2D", ".weight"];
        assert!(others.iter().all(|name| of_parameter(name).is_none()));
    }
}
