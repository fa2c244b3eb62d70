//! Reads the attributes of a tree ensemble, which need more than those of other ONNX nodes.

use crate::error::Built;
use crate::import::onnx::Attributes;
use crate::import::onnx::proto::{DataType, TensorProto};

/// All the attributes that ml opsets 1 and 3 define, without the suffix `_as_tensor`. Hit rates are only hints for
/// speed.
const KNOWN: &str = "aggregate_function base_values class_ids class_nodeids class_treeids class_weights \
    classlabels_int64s classlabels_strings n_targets nodes_falsenodeids nodes_featureids nodes_hitrates \
    nodes_missing_value_tracks_true nodes_modes nodes_nodeids nodes_treeids nodes_truenodeids nodes_values \
    post_transform target_ids target_nodeids target_treeids target_weights";

pub fn refuse_unknown(attributes: Attributes<'_>) -> Built<()> {
    let names = attributes.names();
    let known = |name: &str| KNOWN.split(' ').any(|known| known == name.trim_end_matches("_as_tensor"));
    match names.filter(|name| !known(name)).collect::<Vec<_>>().join(", ") {
        unknown if unknown.is_empty() => Ok(()),
        unknown => Err(format!("the tree ensemble has attributes that are not supported: {unknown}")),
    }
}

/// The list of integers in the attribute `name`, which is empty if the attribute is missing.
pub fn ints<'a>(attributes: Attributes<'a>, name: &str) -> Built<&'a [i64]> {
    Ok(attributes.ints(name)?.unwrap_or_default())
}

/// A list of floats, or the tensor `NAME_as_tensor` that opset 3 allows in its place.
pub fn numbers(attributes: Attributes<'_>, name: &str) -> Built<Vec<f64>> {
    match attributes.tensor(&format!("{name}_as_tensor"))? {
        Some(tensor) => tensor_numbers(tensor),
        None => Ok(attributes.floats(name)?.unwrap_or_default().iter().map(|&float| float.into()).collect()),
    }
}

pub fn tensor_numbers(tensor: &TensorProto) -> Built<Vec<f64>> {
    fn read<T: Copy, const N: usize>(
        raw: &[u8],
        typed: &[T],
        parse: fn([u8; N]) -> T,
        widen: fn(T) -> f64,
    ) -> Vec<f64> {
        raw.as_chunks().0.iter().map(|&bytes| parse(bytes)).chain(typed.iter().copied()).map(widen).collect()
    }
    let raw = &tensor.raw_data;
    Ok(match tensor.data_type() {
        _ if tensor.is_external => return Err(format!("the tensor {:?} is stored outside the file", tensor.name)),
        DataType::Float => read(raw, &tensor.float_data, f32::from_le_bytes, f64::from),
        DataType::Double => read(raw, &tensor.double_data, f64::from_le_bytes, f64::from),
        DataType::Int32 => read(raw, &tensor.int32_data, i32::from_le_bytes, f64::from),
        DataType::Int64 => read(raw, &tensor.int64_data, i64::from_le_bytes, |number| number as f64),
        other => return Err(format!("the tensor {:?} has the type {other:?}, which is not supported", tensor.name)),
    })
}
