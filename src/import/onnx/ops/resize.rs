//! `Resize`, and `Upsample` that came before it.

use super::super::call::{Call, axes, lengths};
use super::super::item::Item;
use super::super::proto::DataType;
use super::operator::Operator;
use crate::error::Built;
use crate::model::layout::Layout;
use crate::model::network::ValueId;
use crate::model::shape;

const ATTRIBUTES: &str = "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside \
    extrapolation_value keep_aspect_ratio_policy mode nearest_mode";

pub const OPERATORS: &[Operator] =
    &[Operator::new("Resize", ATTRIBUTES, resize), Operator::new("Upsample", "mode scales", resize)];

/// onnxruntime resizes bytes whose channels come last in fixed point, with this many parts to a pixel.
const FIXED_POINT: f32 = 1024.0;

/// The length of one axis before and after a resize.
#[derive(Clone, Copy)]
struct Stretch {
    from: usize,
    to: usize,
    scale: f32,
}

/// A function that maps a position of the result to a position in the input.
type Mapping = fn(f32, Stretch) -> f32;
type Rounding = fn(f32) -> f32;

const HALF_PIXEL: Mapping = |at, axis| (at + 0.5) / axis.scale - 0.5;
const ASYMMETRIC: Mapping = |at, axis| at / axis.scale;

const MAPPINGS: [(&str, Mapping); 6] = [
    ("half_pixel", HALF_PIXEL),
    ("half_pixel_symmetric", |at, axis| {
        axis.from as f32 / 2.0 * (1.0 - axis.to as f32 / (axis.scale * axis.from as f32)) + HALF_PIXEL(at, axis)
    }),
    ("pytorch_half_pixel", |at, axis| if axis.to > 1 { HALF_PIXEL(at, axis) } else { 0.0 }),
    ("align_corners", |at, axis| at * (axis.from - 1) as f32 / (axis.to - 1).max(1) as f32),
    ("asymmetric", ASYMMETRIC),
    ("tf_half_pixel_for_nn", |at, axis| (at + 0.5) / axis.scale),
];

const ROUNDINGS: [(&str, Rounding); 4] = [
    ("round_prefer_floor", |at| (at - 0.5).ceil()),
    ("round_prefer_ceil", |at| (at + 0.5).floor()),
    ("floor", f32::floor),
    ("ceil", f32::ceil),
];

/// `at`, or the point halfway between two pixels if only the rounding of f32 keeps it from there. The tolerance is
/// onnxruntime's.
fn with_ties(at: f32) -> f32 {
    if (at - at.floor() - 0.5).abs() <= 1e-6 { at.floor() + 0.5 } else { at }
}

fn resize(call: &mut Call<'_, '_>) -> Built<Item> {
    let (attributes, early) = (call.attributes, call.opset < 11);
    let linear = attributes.choice("mode", &[("nearest", false), ("linear", true), ("bilinear", true)])?;
    let mapping = if early { ASYMMETRIC } else { attributes.choice("coordinate_transformation_mode", &MAPPINGS)? };
    let rounding = attributes.choice("nearest_mode", &ROUNDINGS)?;
    let antialias = attributes.flag("antialias", false)?;
    // Only cubic resizes use `cubic_coeff_a`, and only crops `extrapolation_value`. `exclude_outside` does not change a
    // linear resize.
    attributes.have_no_effect(&["cubic_coeff_a", "extrapolation_value", "exclude_outside"]);
    let x = call.input(0)?;
    let kind = call.kind(&x);
    if antialias && (!linear || kind.is_whole()) {
        return Err("antialias is supported only for a linear resize of floats".into());
    }
    let from = call.shape(&x);
    let stretches = stretches(call, &from)?;
    let to: Vec<usize> = stretches.iter().map(|axis| axis.to).collect();
    if shape::elements(&to)? == 0 || from.contains(&0) {
        return Err(format!("shape {from:?} cannot be resized to {to:?}"));
    }
    let stays = |axis: usize| stretches[axis].scale == 1.0;
    if !linear {
        let layout = Layout::select(&from, to, |axis, at| {
            let round = match early {
                true if stretches[axis].scale < 1.0 => f32::ceil,
                true => f32::floor,
                false => rounding,
            };
            let source = if stays(axis) { return Some(at) } else { mapping(at as f32, stretches[axis]) };
            Some((round(with_ties(source)) as usize).min(from[axis] - 1))
        });
        return call.rearrange(&x, layout?, 0.0);
    }
    if antialias && stretches.iter().any(|axis| axis.scale < 1.0) {
        return Err("shrinking with antialias is not supported".into());
    }
    let resized = Vec::from_iter((0..from.len()).filter(|&axis| !stays(axis)));
    call.within_one_input(&resized)?;
    let sources = |axis: usize| {
        let source = |at: usize| if stays(axis) { at as f32 } else { mapping(at as f32, stretches[axis]) };
        (axis, Vec::from_iter((0..to[axis]).map(source)))
    };
    let x = call.value(0)?;
    if !kind.is_whole() || resized.is_empty() {
        return Ok(axis_by_axis(call, x, resized.into_iter().map(sources).collect())?.into());
    }
    // Integers are rounded towards zero, so the last bit of a sum can decide the result. The sums are therefore
    // computed as onnxruntime does.
    call.notes.changed_in_0_2();
    let channels_last = from.len() == 4 && resized.contains(&1) && !resized.contains(&3);
    let interpolated = if channels_last && matches!(kind, DataType::Int8 | DataType::Uint8) {
        let mut axes = Vec::from_iter(resized.into_iter().map(sources));
        axes.iter_mut().flat_map(|(_, at)| at).for_each(|at| *at = (*at * FIXED_POINT).floor() / FIXED_POINT);
        axis_by_axis(call, x, axes)?
    } else {
        let is_in_plane = |axis: usize| axis > 0 && axis + 2 >= from.len() && !channels_last;
        let axes = (0..from.len()).filter(|&axis| resized.contains(&axis) || is_in_plane(axis));
        call.builder.interpolate_at_once(x, &Vec::from_iter(axes.map(sources)))?
    };
    call.compute([&interpolated.into()], |[x]| x.trunc())
}

/// A linear resize along each of `axes` in turn, from the last. Each axis comes with the positions in `x` that its
/// result samples.
fn axis_by_axis(call: &mut Call<'_, '_>, x: ValueId, axes: Vec<(usize, Vec<f32>)>) -> Built<ValueId> {
    axes.into_iter().rev().try_fold(x, |x, (axis, sources)| call.builder.interpolate(x, axis, &sources))
}

fn stretches(call: &Call<'_, '_>, from: &[usize]) -> Built<Vec<Stretch>> {
    type Pick = Option<fn(f32, f32) -> f32>;
    let policies: [(&str, Pick); 3] =
        [("stretch", None), ("not_larger", Some(f32::min)), ("not_smaller", Some(f32::max))];
    let policy = call.attributes.choice("keep_aspect_ratio_policy", &policies)?;
    let resized =
        call.attributes.ints("axes")?.map_or(Ok((0..from.len()).collect()), |given| axes(given, from.len()))?;
    let scales: Option<Vec<f32>> = match call.attributes.floats("scales")? {
        Some(scales) => Some(scales.to_vec()),
        None => {
            call.numbers(if call.opset < 11 { 1 } else { 2 })?.map(|list| list.iter().map(|&by| by as f32).collect())
        }
    };
    let mut stretches: Vec<_> = from.iter().map(|&from| Stretch { from, to: from, scale: 1.0 }).collect();
    match (scales, call.ints(3)?) {
        (Some(scales), None) if scales.len() == resized.len() => {
            for (axis, scale) in resized.into_iter().zip(scales) {
                stretches[axis] = Stretch { from: from[axis], to: (from[axis] as f32 * scale) as usize, scale };
            }
        }
        (None, Some(sizes)) if sizes.len() == resized.len() => {
            let sizes = lengths(&sizes, "sizes")?;
            let ratio = |n: usize| sizes[n] as f32 / from[resized[n]] as f32;
            let common = policy.and_then(|pick| (0..sizes.len()).map(ratio).reduce(pick));
            for (n, &axis) in resized.iter().enumerate() {
                let to = common.map_or(sizes[n], |scale| (from[axis] as f32 * scale).round() as usize);
                stretches[axis] = Stretch { from: from[axis], to, scale: common.unwrap_or(ratio(n)) };
            }
        }
        _ => return Err(format!("it needs either scales or sizes, for {} axes", resized.len())),
    }
    Ok(stretches)
}
