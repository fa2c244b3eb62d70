//! Operators that leave the elements as they are.

use super::super::call::{Call, axes, position};
use super::super::item::Item;
use super::operator::Operator;
use crate::error::Built;
use crate::model::shape;

pub const OPERATORS: &[Operator] = &[
    Operator::new("Identity", "", identity),
    Operator::new("Dropout", "ratio seed", dropout),
    Operator::new("Reshape", "allowzero", reshape),
    Operator::new("Flatten", "axis", flatten),
    Operator::new("Squeeze", "axes", squeeze),
    Operator::new("Unsqueeze", "axes", unsqueeze),
];

fn identity(call: &mut Call<'_, '_>) -> Built<Item> {
    let x = call.input(0)?;
    call.reshape(&x, call.shape(&x))
}

fn dropout(call: &mut Call<'_, '_>) -> Built<Item> {
    // Dropout does nothing at inference.
    call.attributes.have_no_effect(&["ratio", "seed"]);
    match call.scalar(2)? {
        None | Some(0.0) => identity(call),
        Some(_) => Err("it is in training mode; call model.eval() before exporting".into()),
    }
}

fn reshape(call: &mut Call<'_, '_>) -> Built<Item> {
    let zero_is_zero = call.attributes.flag("allowzero", false)?;
    let (x, wanted) = (call.input(0)?, call.ints(1)?.unwrap_or_default());
    let from = call.shape(&x);
    let lengths = wanted.iter().enumerate().map(|(axis, &length)| match length {
        -1 => Some(1),
        0 if !zero_is_zero => from.get(axis).copied(),
        _ => length.try_into().ok(),
    });
    let to: Option<Vec<usize>> = lengths.collect();
    let mut to = to.ok_or_else(|| format!("shape {from:?} cannot be reshaped to {wanted:?}"))?;
    if let Some(open) = wanted.iter().position(|&length| length == -1) {
        to[open] = from.iter().product::<usize>() / shape::elements(&to)?.max(1);
    }
    call.reshape(&x, to)
}

fn flatten(call: &mut Call<'_, '_>) -> Built<Item> {
    let (given, x) = (call.attributes.int("axis")?.unwrap_or(1), call.input(0)?);
    let from = call.shape(&x);
    let axis = if given == from.len() as i64 { from.len() } else { position(given, from.len(), "axis")? };
    call.reshape(&x, vec![from[..axis].iter().product(), from[axis..].iter().product()])
}

fn squeeze(call: &mut Call<'_, '_>) -> Built<Item> {
    let x = call.input(0)?;
    let from = call.shape(&x);
    let dropped = call.ints_of("axes", 1)?.map(|given| axes(&given, from.len())).transpose()?;
    let stays = |axis: &usize| dropped.as_ref().map_or(from[*axis] != 1, |dropped| !dropped.contains(axis));
    call.reshape(&x, (0..from.len()).filter(stays).map(|axis| from[axis]).collect())
}

fn unsqueeze(call: &mut Call<'_, '_>) -> Built<Item> {
    let (x, given) = (call.input(0)?, call.ints_of("axes", 1)?.unwrap_or_default());
    let mut to = call.shape(&x);
    shape::elements(&vec![1; to.len() + given.len()])?;
    let mut added = axes(&given, to.len() + given.len())?;
    added.sort_unstable();
    added.into_iter().for_each(|axis| to.insert(axis, 1));
    call.reshape(&x, to)
}
