//! The operators that skl2onnx writes for scalers, imputers, encoders and the choice of columns.

use std::sync::Arc;

use super::attributes::{ints, numbers, tensor_numbers};
use super::symbolic::{Cells, Symbol, Vocabulary};
use crate::error::Built;
use crate::import::onnx::Attributes;
use crate::import::onnx::proto::DataType;
use crate::limits;
use crate::model::forest::{Draft, Recipe, RecipeStage as Stage};

#[rustfmt::skip]
pub const SUPPORTED: [&str; 19] = [
    "Add", "ArrayFeatureExtractor", "Binarizer", "Cast", "Clip", "Concat", "Constant", "Div", "Flatten", "Gather",
    "Identity", "Imputer", "LabelEncoder", "Mul", "OneHotEncoder", "Reshape", "Scaler", "Sub", "Where",
];

/// The result of an operator. An optional input that is left out is `None`.
pub fn apply(
    operator: &str,
    attributes: Attributes<'_>,
    inputs: &[Option<&Symbol>],
    words: &mut Vocabulary,
) -> Built<Symbol> {
    let cells = |at: usize| match inputs.get(at) {
        Some(Some(Symbol::Cells(cells))) => Ok(cells.clone()),
        _ => Err(format!("its input {at} must come from the table")),
    };
    let constant = |at: usize| match inputs.get(at) {
        Some(Some(Symbol::Constant(numbers))) => Ok(&numbers[..]),
        _ => Err(format!("its input {at} must be a constant")),
    };
    let float = |name, default| Ok::<f64, String>(attributes.float(name)?.map_or(default, f64::from));
    Ok(Symbol::Cells(match operator {
        "Constant" => {
            return Ok(Symbol::Constant(tensor_numbers(attributes.tensor("value")?.ok_or("it has no value")?)?));
        }
        "Identity" => return inputs.first().copied().flatten().cloned().ok_or_else(|| "it has no input".into()),
        "LabelEncoder" => {
            let (stage, kind) = label_encoder(attributes, words)?;
            if let Ok(keys) = constant(0) {
                let values = keys.iter().map(|&key| stage.apply(key)).collect::<Option<_>>();
                return values.map(Symbol::Constant).ok_or_else(|| "its constant input is none of its keys".into());
            }
            Cells { kind, ..cells(0)?.then(&stage) }
        }
        "Cast" => {
            // `saturate` affects only casts to 8-bit floats.
            attributes.have_no_effect(&["saturate"]);
            let to = attributes.int("to")?.and_then(|to| DataType::try_from(to as i32).ok());
            cells(0)?.cast(to.unwrap_or(DataType::Undefined))?
        }
        "Add" => cells(0)?.each(constant(1)?, Stage::Add)?.rounded()?,
        "Sub" => cells(0)?.each(constant(1)?, |term| Stage::Add(-term))?.rounded()?,
        "Mul" => cells(0)?.each(constant(1)?, Stage::Multiply)?.rounded()?,
        "Div" => cells(0)?.each(constant(1)?, Stage::Divide)?.rounded()?,
        "Scaler" => {
            let input = cells(0)?;
            let kind = if input.kind == DataType::Double { input.kind } else { DataType::Float };
            let centred = input.cast(kind)?.each(&numbers(attributes, "offset")?, |offset| Stage::Add(-offset))?;
            centred.rounded()?.each(&numbers(attributes, "scale")?, Stage::Multiply)?.cast(DataType::Float)?
        }
        "Clip" => {
            let bound = |at: usize, name, default| match inputs.get(at) {
                Some(Some(_)) => constant(at)?.first().copied().ok_or(format!("its {name} is empty")),
                _ => float(name, default),
            };
            cells(0)?.then(&Stage::Clip(bound(1, "min", f64::NEG_INFINITY)?, bound(2, "max", f64::INFINITY)?))
        }
        "Binarizer" => cells(0)?.then(&Stage::IsAbove(float("threshold", 0.0)?)),
        "Imputer" => {
            // Only the `replaced_value_*` attribute that has the type of the imputed values is used.
            attributes.have_no_effect(&["replaced_value_float", "replaced_value_int64"]);
            let (old, new) = match ints(attributes, "imputed_value_int64s")? {
                [] => (float("replaced_value_float", 0.0)?, numbers(attributes, "imputed_value_floats")?),
                // skl2onnx turns NaN into the lowest integer.
                whole => match attributes.int("replaced_value_int64")?.unwrap_or(0) {
                    i64::MIN => (f64::NAN, widened(whole)),
                    old => (old as f64, widened(whole)),
                },
            };
            cells(0)?.each(&new, |new| if old.is_nan() { Stage::FillMissing(new) } else { Stage::Replace(old, new) })?
        }
        "Where" => fill_where(&cells(0)?, constant(1)?, cells(2)?)?,
        "OneHotEncoder" => one_hot(cells(0)?, attributes, words)?,
        "ArrayFeatureExtractor" => gather(cells(0)?, -1, constant(1)?)?,
        "Gather" => gather(cells(0)?, attributes.int("axis")?.unwrap_or(0), constant(1)?)?,
        "Concat" => {
            concat(&(0..inputs.len()).map(cells).collect::<Built<Vec<_>>>()?, attributes.int("axis")?.unwrap_or(0))?
        }
        "Flatten" if attributes.int("axis")?.unwrap_or(1) == 1 => reshape(cells(0)?, &[0.0, -1.0])?,
        "Reshape" if !attributes.flag("allowzero", false)? || !constant(1)?.contains(&0.0) => {
            reshape(cells(0)?, constant(1)?)?
        }
        _ => return Err("this use of the operator is not supported".into()),
    }))
}

fn widened(whole: &[i64]) -> Vec<f64> {
    whole.iter().map(|&number| number as f64).collect()
}

/// The list in one of the attributes `NAME_strings`, `NAME_int64s` and `NAME_floats`, and its type.
fn list(attributes: Attributes<'_>, name: &str, words: &mut Vocabulary) -> Built<(Vec<f64>, DataType)> {
    if let Some(strings) = attributes.strings(&format!("{name}_strings"))? {
        Ok((strings.iter().map(|word| words.code(word)).collect(), DataType::String))
    } else if let Some(whole) = attributes.ints(&format!("{name}_int64s"))? {
        Ok((widened(whole), DataType::Int64))
    } else if attributes.floats(&format!("{name}_floats"))?.is_some() {
        Ok((numbers(attributes, &format!("{name}_floats"))?, DataType::Float))
    } else {
        Err(format!("it has no list of {name}"))
    }
}

fn sorted_pairs(keys: &[f64], values: &[f64]) -> Arc<[(f64, f64)]> {
    let key = |key: &f64| if key.is_nan() { f64::NAN.abs() } else { *key };
    let mut pairs: Vec<_> = keys.iter().map(key).zip(values.iter().copied()).collect();
    pairs.sort_by(|a, b| a.0.total_cmp(&b.0));
    pairs.into()
}

/// skl2onnx gives no default where scikit-learn refuses an unknown category, so we refuse it too.
fn label_encoder(attributes: Attributes<'_>, words: &mut Vocabulary) -> Built<(Stage, DataType)> {
    let ((keys, _), (values, kind)) = (list(attributes, "keys", words)?, list(attributes, "values", words)?);
    if keys.len() != values.len() {
        return Err(format!("it has {} keys and {} values", keys.len(), values.len()));
    }
    // Only the `default_*` attribute that has the type of the values is used.
    attributes.have_no_effect(&["default_string", "default_int64", "default_float"]);
    let default = match kind {
        DataType::String => attributes.string("default_string")?.map(|default| words.code(default)),
        DataType::Int64 => attributes.int("default_int64")?.map(|default| default as f64),
        _ => attributes.float("default_float")?.map(f64::from),
    };
    Ok((Stage::Map(sorted_pairs(&keys, &values), default), kind))
}

fn one_hot(mut cells: Cells, attributes: Attributes<'_>, words: &mut Vocabulary) -> Built<Cells> {
    let (keys, kind) = list(attributes, "cats", words)?;
    let stages = cells.recipes.iter().map(|recipe| recipe.stages.len() + 3).sum::<usize>();
    Draft::within(stages.saturating_mul(keys.len()), limits::PIPELINE_STAGES, "stages in its pipeline")?;
    cells = cells.cast(kind)?;
    if !attributes.flag("zeros", true)? {
        cells = cells.then(&Stage::Map(sorted_pairs(&keys, &keys), None));
    }
    let is = |recipe: &Recipe, key| Recipe {
        column: recipe.column,
        stages: [&recipe.stages[..], &[Stage::IsEqual(key)]].concat(),
    };
    let recipes = cells.recipes.iter().flat_map(|recipe| keys.iter().map(|&key| is(recipe, key))).collect();
    Ok(Cells { shape: [&cells.shape[..], &[keys.len()]].concat(), kind: DataType::Float, recipes })
}

/// An imputer of text: `condition` must look a column up among the markers of a missing value.
fn fill_where(condition: &Cells, new: &[f64], mut cells: Cells) -> Built<Cells> {
    let ([test], [recipe], &[new]) = (&condition.recipes[..], &mut cells.recipes[..], new) else {
        return Err("it is supported only on one column".into());
    };
    match test.stages.strip_prefix(&recipe.stages[..]).filter(|_| test.column == recipe.column) {
        Some([Stage::Map(pairs, Some(0.0)), Stage::IsEqual(0.0), Stage::IsEqual(0.0)]) => {
            recipe.stages.extend(pairs.iter().filter(|pair| pair.1 != 0.0).map(|pair| Stage::Replace(pair.0, new)));
            Ok(cells)
        }
        _ => Err("it is supported only as an imputer".into()),
    }
}

fn gather(cells: Cells, axis: i64, indices: &[f64]) -> Built<Cells> {
    let axis = cells.axis(axis)?;
    let (length, run) = (cells.shape[axis], cells.shape[axis + 1..].iter().product::<usize>());
    let longest = cells.recipes.iter().map(|recipe| recipe.stages.len() + 1).max().unwrap_or(1);
    let stages = (cells.recipes.len() / length * longest).saturating_mul(indices.len());
    Draft::within(stages, limits::PIPELINE_STAGES, "stages in its pipeline")?;
    let mut recipes = Vec::new();
    for block in cells.blocks(axis) {
        for &index in indices {
            let position = if index < 0.0 { index + length as f64 } else { index };
            let chosen = block.chunks(run).nth(position as usize).filter(|_| position >= 0.0);
            recipes.extend_from_slice(chosen.ok_or(format!("it takes column {index} of {length}"))?);
        }
    }
    let mut shape = cells.shape;
    shape[axis] = indices.len();
    Ok(Cells { shape, recipes, kind: cells.kind })
}

fn concat(parts: &[Cells], axis: i64) -> Built<Cells> {
    let first = parts.first().ok_or("it has no input")?;
    let axis = first.axis(axis)?;
    let others =
        |cells: &Cells| cells.shape.split_at_checked(axis + 1).map(|(start, end)| [&start[..axis], end].concat());
    if parts.iter().any(|part| others(part) != others(first)) {
        return Err("the shapes of its inputs do not fit together".into());
    }
    let mut shape = first.shape.clone();
    shape[axis] = parts.iter().map(|part| part.shape[axis]).sum();
    let blocks =
        (0..first.blocks(axis).len()).flat_map(|block| parts.iter().flat_map(move |part| part.blocks(axis).nth(block)));
    Ok(Cells { shape, kind: first.kind, recipes: blocks.flatten().cloned().collect() })
}

/// Reshapes `cells`. The first length is the batch axis, so the other lengths must hold exactly one row.
fn reshape(cells: Cells, lengths: &[f64]) -> Built<Cells> {
    let within = lengths.get(1..).unwrap_or_default();
    let known: f64 = within.iter().filter(|&&length| length != -1.0).product();
    let open = cells.recipes.len() as f64 / known;
    let shape: Vec<usize> = within.iter().map(|&length| if length == -1.0 { open } else { length } as usize).collect();
    if limits::elements(&shape)? != cells.recipes.len() {
        return Err(format!("the shape {lengths:?} would mix the rows of a table"));
    }
    Ok(Cells { shape, ..cells })
}
