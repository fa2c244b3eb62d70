//! Constants, casts, and the arithmetic on shapes that exporters leave in a graph.

use super::super::call::{Call, axes, lengths};
use super::super::item::{Item, Numbers};
use super::super::proto::DataType;
use super::operator::Operator;
use crate::error::Built;
use crate::model::layout::Layout;
use crate::model::shape;

pub const OPERATORS: &[Operator] = &[
    Operator::new("Constant", "value value_float value_floats value_int value_ints", constant),
    Operator::new("ConstantOfShape", "value", constant_of_shape),
    Operator::new("Shape", "start end", shape_of),
    Operator::new("Size", "", |call| {
        Ok(Numbers::scalar(call.shape(&call.input(0)?).iter().product::<usize>() as f64, true).into())
    }),
    Operator::new("Range", "stash_type", range),
    Operator::new("Cast", "to saturate round_mode", |call| {
        let to = call.attributes.int("to")?.ok_or("attribute to is missing")?;
        cast(call, DataType::try_from(to as i32).unwrap_or_default())
    }),
    Operator::new("CastLike", "saturate round_mode", |call| {
        let whole = matches!(call.input(1)?, Item::Folded(like) if like.whole);
        cast(call, if whole { DataType::Int64 } else { DataType::Float })
    }),
    Operator::new("Floor", "", |call| map(call, f64::floor)),
    Operator::new("Ceil", "", |call| map(call, f64::ceil)),
    Operator::new("Not", "", |call| map(call, |x| f64::from(x == 0.0))),
    Operator::new("Equal", "", |call| pairwise(call, |[a, b]| f64::from(a == b))),
    Operator::new("Less", "", |call| pairwise(call, |[a, b]| f64::from(a < b))),
    Operator::new("Greater", "", |call| pairwise(call, |[a, b]| f64::from(a > b))),
    Operator::new("Mod", "fmod", |call| {
        let truncates = call.attributes.flag("fmod", false)?;
        pairwise(call, |[a, b]| if truncates { a % b } else { a - b * (a / b).floor() })
    }),
    Operator::new("Where", "", |call| {
        fold(
            call,
            [&call.input(1)?, &call.input(2)?, &call.input(0)?],
            |[yes, no, test]| if test != 0.0 { yes } else { no },
        )
    }),
    Operator::new("ReduceProd", "axes keepdims noop_with_empty_axes", product),
];

const ONLY_CONSTANTS: &str = "it is supported only on constants and shapes";

/// Applies `function` to constants that broadcast together. The result has the type of the first.
pub fn fold<const N: usize>(call: &Call<'_, '_>, items: [&Item; N], function: impl Fn([f64; N]) -> f64) -> Built<Item> {
    let arrays: Vec<_> = items.iter().map(|item| call.array(item)).collect::<Built<_>>().map_err(|_| ONLY_CONSTANTS)?;
    let shape = arrays.iter().try_fold(Vec::new(), |shape, array| shape::broadcast(&shape, &array.shape))?;
    let layouts: Vec<_> = arrays.iter().map(|array| Layout::broadcast(&array.shape, &shape)).collect::<Built<_>>()?;
    let whole = arrays[0].whole;
    let values = (0..layouts[0].sources.len()).map(|index| {
        let result = function(std::array::from_fn(|n| arrays[n].values[layouts[n].sources[index] as usize]));
        if whole { result.trunc() } else { f64::from(result as f32) }
    });
    Ok(Numbers { shape, values: values.collect(), whole }.into())
}

/// Applies `function` to the node's first input, a constant.
pub fn map(call: &Call<'_, '_>, function: impl Fn(f64) -> f64) -> Built<Item> {
    fold(call, [&call.input(0)?], |[x]| function(x))
}

fn pairwise(call: &Call<'_, '_>, function: impl Fn([f64; 2]) -> f64) -> Built<Item> {
    fold(call, [&call.input(0)?, &call.input(1)?], function)
}

fn constant(call: &mut Call<'_, '_>) -> Built<Item> {
    let (attributes, name) = (call.attributes, call.outputs.first().map_or("", String::as_str));
    if let Some(tensor) = attributes.tensor("value")? {
        call.tensors.read(tensor, name, call.builder)
    } else if let Some(values) = attributes.floats("value_floats")? {
        Ok(Item::Stored(call.builder.tensor(name, &[values.len()], values)))
    } else if let Some(values) = attributes.ints("value_ints")? {
        Ok(Numbers::list(values.iter().map(|&value| value as f64), true).into())
    } else if let Some(value) = attributes.float("value_float")? {
        Ok(Numbers::scalar(value.into(), false).into())
    } else {
        Ok(Numbers::scalar(attributes.int("value_int")?.ok_or("it has no value")? as f64, true).into())
    }
}

fn constant_of_shape(call: &mut Call<'_, '_>) -> Built<Item> {
    let value =
        call.attributes.tensor("value")?.map(|tensor| call.tensors.read(tensor, "", call.builder)).transpose()?;
    let value = call.array(&value.unwrap_or_else(|| Numbers::scalar(0.0, false).into()))?;
    let &[fill] = &value.values[..] else { return Err("its value must be one number".into()) };
    let shape = lengths(&call.ints(0)?.unwrap_or_default(), "the shape")?;
    Ok(Numbers { values: vec![fill; shape::elements(&shape)?], shape, whole: value.whole }.into())
}

fn shape_of(call: &mut Call<'_, '_>) -> Built<Item> {
    let shape = call.shape(&call.input(0)?);
    let rank = shape.len() as i64;
    let clamped = |axis: i64| (if axis < 0 { axis + rank } else { axis }).clamp(0, rank) as usize;
    let (start, end) = (call.attributes.int("start")?.unwrap_or(0), call.attributes.int("end")?.unwrap_or(rank));
    let kept = shape.get(clamped(start)..clamped(end)).unwrap_or_default();
    Ok(Numbers::list(kept.iter().map(|&length| length as f64), true).into())
}

fn range(call: &mut Call<'_, '_>) -> Built<Item> {
    let (Some(start), Some(limit), Some(step)) = (call.scalar(0)?, call.scalar(1)?, call.scalar(2)?) else {
        return Err("it needs a start, a limit and a step".into());
    };
    let count = shape::elements(&[((limit - start) / step).ceil() as usize])?;
    Ok(Numbers::list((0..count).map(|index| start + index as f64 * step), call.array(&call.input(0)?)?.whole).into())
}

/// All arithmetic is in f32, so a cast between floats changes nothing.
fn cast(call: &mut Call<'_, '_>, to: DataType) -> Built<Item> {
    let whole = match to {
        DataType::Float | DataType::Float16 | DataType::Bfloat16 | DataType::Double => false,
        DataType::Int64 | DataType::Int32 | DataType::Bool => true,
        _ => return Err(format!("a cast to {to:?} is not supported")),
    };
    let array = match call.input(0)? {
        Item::Value(_) if whole => return Err(format!("a cast to {to:?} is supported only on constants and shapes")),
        item @ (Item::Value(_) | Item::Stored(_)) if !whole => return call.reshape(&item, call.shape(&item)),
        item => call.array(&item)?,
    };
    let values = array.values.iter().map(|&value| match to {
        DataType::Bool => f64::from(value != 0.0),
        _ if whole => value.trunc(),
        _ => value,
    });
    Ok(Numbers { shape: array.shape.clone(), values: values.collect(), whole }.into())
}

fn product(call: &mut Call<'_, '_>) -> Built<Item> {
    let (keep_axes, input) = (call.attributes.flag("keepdims", true)?, call.input(0)?);
    let list = call.array(&input).ok().filter(|array| array.shape.len() == 1).ok_or(ONLY_CONSTANTS)?;
    if axes(&call.ints_of("axes", 1)?.unwrap_or_default(), 1)?.is_empty()
        && call.attributes.flag("noop_with_empty_axes", false)?
    {
        return Ok(input);
    }
    let shape = vec![1; usize::from(keep_axes)];
    Ok(Numbers { shape, values: vec![list.values.iter().product()], whole: list.whole }.into())
}
