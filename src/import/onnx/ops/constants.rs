//! Constants, and the shapes that exporters leave in a graph.

use super::super::call::{Call, lengths};
use super::super::item::{Item, Numbers};
use super::super::proto::DataType;
use super::operator::Operator;
use crate::error::Built;
use crate::model::shape;

pub const OPERATORS: &[Operator] = &[
    Operator::new("Constant", "value value_float value_floats value_int value_ints", constant),
    Operator::new("ConstantOfShape", "value", constant_of_shape),
    Operator::new("Shape", "start end", shape_of),
    Operator::new("Size", "", |call| {
        call.gives = Some(DataType::Int64);
        Ok(Numbers::scalar(call.shape(&call.input(0)?).iter().product::<usize>() as f64, DataType::Int64).into())
    }),
    Operator::new("Range", "stash_type", range),
];

fn constant(call: &mut Call<'_, '_>) -> Built<Item> {
    let (attributes, name) = (call.attributes, call.outputs.first().map_or("", String::as_str));
    if let Some(tensor) = attributes.tensor("value")? {
        call.tensors.read(tensor, name, call.builder)
    } else if let Some(values) = attributes.floats("value_floats")? {
        Ok(Item::Stored(call.builder.tensor(name, &[values.len()], values)))
    } else if let Some(values) = attributes.ints("value_ints")? {
        Ok(Numbers::list(values.iter().map(|&value| value as f64), DataType::Int64).into())
    } else if let Some(value) = attributes.float("value_float")? {
        Ok(Numbers::scalar(value.into(), DataType::Float).into())
    } else {
        Ok(Numbers::scalar(attributes.int("value_int")?.ok_or("it has no value")? as f64, DataType::Int64).into())
    }
}

fn constant_of_shape(call: &mut Call<'_, '_>) -> Built<Item> {
    let value =
        call.attributes.tensor("value")?.map(|tensor| call.tensors.read(tensor, "", call.builder)).transpose()?;
    let value = call.array(&value.unwrap_or_else(|| Numbers::scalar(0.0, DataType::Float).into()))?;
    let &[fill] = &value.values[..] else { return Err("its value must be one number".into()) };
    call.gives = Some(value.kind);
    let shape = lengths(&call.ints(0)?.unwrap_or_default(), "the shape")?;
    let elements = shape::elements(&shape)?;
    call.tensors.effort.make(elements, size_of::<f64>())?;
    let values = vec![fill; elements];
    Ok(Numbers::new(shape, values, value.kind).into())
}

fn shape_of(call: &mut Call<'_, '_>) -> Built<Item> {
    call.gives = Some(DataType::Int64);
    let shape = call.shape(&call.input(0)?);
    let rank = shape.len() as i64;
    let clamped = |axis: i64| (if axis < 0 { axis + rank } else { axis }).clamp(0, rank) as usize;
    let (start, end) = (call.attributes.int("start")?.unwrap_or(0), call.attributes.int("end")?.unwrap_or(rank));
    let kept = shape.get(clamped(start)..clamped(end)).unwrap_or_default();
    Ok(Numbers::list(kept.iter().map(|&length| length as f64), DataType::Int64).into())
}

fn range(call: &mut Call<'_, '_>) -> Built<Item> {
    let (Some(start), Some(limit), Some(step)) = (call.scalar(0)?, call.scalar(1)?, call.scalar(2)?) else {
        return Err("it needs a start, a limit and a step".into());
    };
    call.check_precision("stash_type")?;
    let count = shape::elements(&[((limit - start) / step).ceil() as usize])?;
    call.tensors.effort.make(count, size_of::<f64>())?;
    Ok(Numbers::list((0..count).map(|index| start + index as f64 * step), call.array(&call.input(0)?)?.kind).into())
}
