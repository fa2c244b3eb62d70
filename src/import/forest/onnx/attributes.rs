//! What an ensemble's attributes need beyond those of other nodes.

use crate::import::onnx::Attributes;
use crate::import::onnx::proto::DataType;
use crate::model::Built;

/// All that ml opsets 1 and 3 define, without the ending `_as_tensor`. Hit rates are only hints for speed.
const KNOWN: &str = "aggregate_function base_values class_ids class_nodeids class_treeids class_weights \
    classlabels_int64s classlabels_strings n_targets nodes_falsenodeids nodes_featureids nodes_hitrates \
    nodes_missing_value_tracks_true nodes_modes nodes_nodeids nodes_treeids nodes_truenodeids nodes_values \
    post_transform target_ids target_nodeids target_treeids target_weights";

pub fn refuse_unknown(attributes: Attributes<'_>) -> Built<()> {
    let names = attributes.0.iter().map(|attribute| attribute.name.as_str());
    let known = |name: &str| KNOWN.split(' ').any(|known| known == name.trim_end_matches("_as_tensor"));
    match names.filter(|name| !known(name)).collect::<Vec<_>>().join(", ") {
        unknown if unknown.is_empty() => Ok(()),
        unknown => Err(format!("the tree ensemble has attributes that are not supported: {unknown}")),
    }
}

/// Empty where the attribute is missing.
pub fn ints<'a>(attributes: Attributes<'a>, name: &str) -> Built<&'a [i64]> {
    Ok(attributes.ints(name)?.unwrap_or_default())
}

/// A list of floats, or the tensor `NAME_as_tensor` that opset 3 allows in its place.
pub fn numbers(attributes: Attributes<'_>, name: &str) -> Built<Vec<f64>> {
    let widen = |floats: &[f32]| floats.iter().map(|&float| f64::from(float)).collect();
    let Some(tensor) = attributes.tensor(&format!("{name}_as_tensor"))? else {
        return Ok(widen(attributes.floats(name)?.unwrap_or_default()));
    };
    Ok(match (tensor.data_type(), &tensor.raw_data[..]) {
        (DataType::Float, []) => widen(&tensor.float_data),
        (DataType::Double, []) => tensor.double_data.clone(),
        (DataType::Float, raw) => raw.as_chunks().0.iter().map(|&b| f32::from_le_bytes(b).into()).collect(),
        (DataType::Double, raw) => raw.as_chunks().0.iter().map(|&b| f64::from_le_bytes(b)).collect(),
        _ => return Err(format!("{name}_as_tensor holds neither floats nor doubles")),
    })
}
