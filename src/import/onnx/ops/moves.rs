//! Operators that move elements about. All of them work on constants too.

use super::super::call::{Call, axes, lengths};
use super::super::item::Item;
use super::operator::Operator;
use crate::error::Built;
use crate::model::layout::{Layout, Padding};

pub const OPERATORS: &[Operator] = &[
    Operator::new("Transpose", "perm", transpose),
    Operator::new("Slice", "starts ends axes", slice),
    Operator::new("Pad", "mode pads value", pad),
    Operator::new("Expand", "", expand),
    Operator::new("Tile", "", tile),
    Operator::new("DepthToSpace", "blocksize mode", |call| move_blocks(call, true)),
    Operator::new("SpaceToDepth", "blocksize mode", |call| move_blocks(call, false)),
    Operator::new("Concat", "axis", concat),
];

fn transpose(call: &mut Call<'_, '_>) -> Built<Item> {
    let x = call.input(0)?;
    let from = call.shape(&x);
    let order = call.attributes.ints("perm")?.map(|order| axes(order, from.len())).transpose()?;
    call.transpose(&x, &order.unwrap_or_else(|| (0..from.len()).rev().collect()))
}

fn slice(call: &mut Call<'_, '_>) -> Built<Item> {
    let x = call.input(0)?;
    let from = call.shape(&x);
    let (starts, ends) = (call.ints_of("starts", 1)?.unwrap_or_default(), call.ints_of("ends", 2)?.unwrap_or_default());
    let sliced = axes(&call.ints_of("axes", 3)?.unwrap_or_else(|| (0..starts.len() as i64).collect()), from.len())?;
    let steps = call.ints(4)?.unwrap_or_else(|| vec![1; starts.len()]);
    if [ends.len(), sliced.len(), steps.len()] != [starts.len(); 3] || steps.contains(&0) {
        return Err("its starts, ends, axes and steps must be lists of one length, with no step of zero".into());
    }
    let (mut to, mut walks) = (from.clone(), vec![(0, 1); from.len()]);
    for (n, axis) in sliced.into_iter().enumerate() {
        let (length, step) = (from[axis] as i64, steps[n]);
        let [start, end] = [starts[n], ends[n]].map(|at| if at < 0 { at + length } else { at });
        let (start, distance) = if step > 0 {
            (start.clamp(0, length), end.clamp(0, length) - start.clamp(0, length))
        } else {
            let start = start.max(0).min(length - 1);
            (start, start - end.clamp(-1, length - 1))
        };
        to[axis] = (distance.max(0) as u64).div_ceil(step.unsigned_abs()) as usize;
        walks[axis] = (start, step);
    }
    let layout = Layout::select(&from, to, |axis, at| Some((walks[axis].0 + at as i64 * walks[axis].1) as usize))?;
    call.rearrange(&x, layout, 0.0)
}

fn pad(call: &mut Call<'_, '_>) -> Built<Item> {
    let modes =
        [("constant", Padding::Fill), ("reflect", Padding::Reflect), ("edge", Padding::Edge), ("wrap", Padding::Wrap)];
    let padding = call.attributes.choice("mode", &modes)?;
    let fill = call.attributes.float("value")?.map(f64::from).or(call.scalar(2)?).unwrap_or(0.0);
    let (x, given) = (call.input(0)?, call.ints_of("pads", 1)?.unwrap_or_default());
    let from = call.shape(&x);
    let padded = axes(&call.ints(3)?.unwrap_or_else(|| (0..from.len() as i64).collect()), from.len())?;
    if given.len() != 2 * padded.len() {
        return Err(format!("it has {} pads for {} axes", given.len(), padded.len()));
    }
    let mut pads = vec![[0; 2]; from.len()];
    padded.iter().enumerate().for_each(|(n, &axis)| pads[axis] = [given[n], given[n + padded.len()]]);
    call.rearrange(&x, Layout::pad(&from, &pads, padding)?, fill)
}

fn expand(call: &mut Call<'_, '_>) -> Built<Item> {
    let (x, to) = (call.input(0)?, lengths(&call.ints(1)?.unwrap_or_default(), "the shape")?);
    let layout = Layout::broadcast(&call.shape(&x), &to)?;
    // A scalar that is expanded is not a parameter that faults can hit, even if it is expanded to one element.
    let x = if call.shape(&x).is_empty() { call.array(&x).map_or(x, Item::Folded) } else { x };
    call.rearrange(&x, layout, 0.0)
}

fn tile(call: &mut Call<'_, '_>) -> Built<Item> {
    let (x, repeats) = (call.input(0)?, lengths(&call.ints(1)?.unwrap_or_default(), "repeats")?);
    let from = call.shape(&x);
    if repeats.len() != from.len() {
        return Err(format!("repeats {repeats:?} do not fit shape {from:?}"));
    }
    let to = from.iter().zip(repeats).map(|(length, times)| length.saturating_mul(times)).collect();
    call.rearrange(&x, Layout::select(&from, to, |axis, at| Some(at % from[axis]))?, 0.0)
}

fn move_blocks(call: &mut Call<'_, '_>, to_space: bool) -> Built<Item> {
    let channel_first = call.attributes.choice("mode", &[("DCR", false), ("CRD", true)])?;
    let (side, x) = (call.attributes.int("blocksize")?.unwrap_or(0).clamp(0, 1 << 16) as usize, call.input(0)?);
    let (from, area) = (call.shape(&x), side * side);
    let (split, order, shape) = match from[..] {
        [n, c, h, w] if side > 0 && to_space && c % area == 0 => {
            let shape = vec![n, c / area, h * side, w * side];
            match channel_first {
                true => ([n, c / area, side, side, h, w], [0, 1, 4, 2, 5, 3], shape),
                false => ([n, side, side, c / area, h, w], [0, 3, 4, 1, 5, 2], shape),
            }
        }
        [n, c, h, w] if side > 0 && !to_space && h % side == 0 && w % side == 0 => {
            let order = if channel_first { [0, 1, 3, 5, 2, 4] } else { [0, 3, 5, 1, 2, 4] };
            ([n, c, h / side, side, w / side, side], order, vec![n, c * area, h / side, w / side])
        }
        _ => return Err(format!("blocks of {side} do not fit shape {from:?}")),
    };
    call.rearrange(&x, Layout { shape, ..Layout::transpose(&split, &order)? }, 0.0)
}

fn concat(call: &mut Call<'_, '_>) -> Built<Item> {
    let parts = call.all_inputs()?;
    call.attributes.int("axis")?.ok_or("axis is missing")?;
    call.concat(&parts, call.axis(&parts[0], 0)?)
}
