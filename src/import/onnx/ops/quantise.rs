//! Quantising and dequantising: the operators of the QDQ form, and dynamic quantisation.

use super::super::call::Call;
use super::super::item::Item;
use super::super::notes::Levels;
use super::super::proto::DataType;
use super::operator::Operator;
use super::scaling::Spread;
use crate::error::Built;
use crate::model::op::{Binary, Fold, Op, Unary};
use crate::model::tensor::{Role, View};
use crate::number::{Codec, Format, PackedWords};

const QUANTISE: &str = "axis block_size output_dtype precision saturate";
const DEQUANTISE: &str = "axis block_size output_dtype";

pub const OPERATORS: &[Operator] = &[
    Operator::new("QuantizeLinear", QUANTISE, quantise),
    Operator::new("DequantizeLinear", DEQUANTISE, dequantise_linear),
    // onnxruntime writes its own versions of the two operators for 4 and 16 bits in the opsets before 21.
    Operator::new("com.microsoft.QuantizeLinear", QUANTISE, quantise),
    Operator::new("com.microsoft.DequantizeLinear", DEQUANTISE, dequantise_linear),
    Operator::several("DynamicQuantizeLinear", "", quantise_dynamically),
];

/// Rounds to a whole number, and NaN to zero.
const TO_LEVEL: Unary = Unary::Quantise { step: 1.0, low: f32::MIN, high: f32::MAX };

fn spread(call: &Call<'_, '_>) -> Built<Spread> {
    let block = call.attributes.int("block_size")?.unwrap_or(0).try_into().map_err(|_| "its block_size is negative")?;
    Ok(Spread { axis: call.attributes.int("axis")?.unwrap_or(1), block })
}

/// The scale after the input at `position`, and the zero point after that, for integers of `kind`.
fn parameters(call: &Call<'_, '_>, position: usize, kind: DataType) -> Built<(Format, Item, Option<Item>)> {
    let format = kind.format().filter(|_| !kind.is_float());
    let format = format.ok_or_else(|| format!("quantised numbers of type {kind:?} are not supported"))?;
    let (scale, zero_point) = (call.scale(position + 1)?, call.zero_point(position + 2, kind)?);
    if let Some(zero) = &zero_point {
        let shapes = [&scale, zero].map(|item| call.shape(item));
        if shapes[0] != shapes[1] && shapes.iter().any(|shape| shape.iter().any(|&length| length != 1)) {
            return Err(format!("its zero point has the shape {:?}, and its scale {:?}", shapes[1], shapes[0]));
        }
        if !kind.is_whole() && call.array(zero)?.values.iter().any(|&zero| zero != 0.0) {
            return Err(format!("its zero point must be zero for {kind:?}"));
        }
    }
    Ok((format, scale, zero_point.filter(|_| kind.is_whole())))
}

/// Whether there is one scale and one zero point, both known at load.
fn is_per_tensor(call: &Call<'_, '_>, scale: &Item, zero_point: Option<&Item>) -> bool {
    call.shape(scale).iter().all(|&length| length == 1) && !scale.is_value() && !zero_point.is_some_and(Item::is_value)
}

/// The scale and the zero point in shapes that broadcast over `x`.
fn spread_over(
    call: &mut Call<'_, '_>,
    x: &Item,
    scale: &Item,
    zero_point: Option<&Item>,
    spread: Spread,
) -> Built<[Item; 2]> {
    let layout = spread.layout(&call.shape(scale), &call.shape(x), "scale")?;
    let zero_point = zero_point.map(|zero| call.rearrange(zero, layout.clone(), 0.0)).transpose()?;
    Ok([call.rearrange(scale, layout, 0.0)?, zero_point.unwrap_or(0.0.into())])
}

fn quantise(call: &mut Call<'_, '_>) -> Built<Item> {
    let stated = call.attributes.int("output_dtype")?.filter(|&kind| kind != 0).map(DataType::numbered);
    let kind = stated.or(call.optional(2)?.map(|zero| call.kind(&zero))).unwrap_or(DataType::Uint8);
    let ((format, scale, zero_point), spread) = (parameters(call, 0, kind)?, spread(call)?);
    // Integers always saturate, so `saturate` matters only for 8-bit floats.
    if !call.attributes.flag("saturate", true)? && !kind.is_whole() {
        return Err("saturate=0 is not supported".into());
    }
    call.check_precision("precision")?;
    call.gives = Some(kind);
    let x = call.input(0)?;
    match x {
        Item::Value(x) if kind.is_whole() && is_per_tensor(call, &scale, zero_point.as_ref()) => {
            let (step, zero_point) = call.one_scale(1, kind)?;
            call.quantise(x, step, step, zero_point, kind)
        }
        Item::Value(_) => {
            let [scale, zero] = spread_over(call, &x, &scale, zero_point.as_ref(), spread)?;
            let whole = kind.is_whole();
            let scaled =
                call.compute(
                    [&x, &scale, &zero],
                    |[x, by, zero]| if whole { (x / by).map(TO_LEVEL) + zero } else { x / by },
                )?;
            let scaled = call.computed(&scaled)?;
            if whole {
                call.store_integers(scaled, kind)
            } else {
                Ok(call.builder.store(scaled, Codec::plain(format))?.into())
            }
        }
        _ => {
            let floats = call.view(&x)?;
            let (codec, _) = call.codec_for(&floats, format, [Some(&scale), zero_point.as_ref()], spread)?;
            Ok(Item::Stored(quantised_words(call, &floats, codec)))
        }
    }
}

/// The words that a device stores for a float tensor that the graph quantises. They take over that tensor's name.
fn quantised_words(call: &mut Call<'_, '_>, floats: &View, codec: Codec) -> View {
    let earlier = call.notes.quantised.get(&floats.tensor);
    if let Some((_, words)) = earlier.filter(|(same, _)| *same == codec) {
        return View { tensor: words.tensor, ..floats.clone() };
    }
    let tensor = call.builder.network().tensor(floats.tensor);
    let is_free = earlier.is_none() && !tensor.name.is_empty();
    let name = if is_free { tensor.name.clone() } else { call.outputs.first().cloned().unwrap_or_default() };
    let words =
        PackedWords::new(codec.format, (0..tensor.words.len()).map(|index| codec.encode(index, tensor.value(index))));
    let (shape, role) = (tensor.shape.clone(), tensor.role);
    let words = call.builder.words(&name, &shape, codec.format, words);
    call.builder.claim(&words, role);
    call.notes.quantised.insert(floats.tensor, (codec, words.clone()));
    View { tensor: words.tensor, ..floats.clone() }
}

/// Lowers `DequantizeLinear`. The result has the type that the node states, or else that of its scale.
fn dequantise_linear(call: &mut Call<'_, '_>) -> Built<Item> {
    let stated = call.attributes.int("output_dtype")?.filter(|&kind| kind != 0).map(DataType::numbered);
    let (real, kind) = (dequantise(call, 0, spread(call)?)?, stated.unwrap_or(call.kind(&call.input(1)?)));
    if !kind.is_float() {
        return Err(format!("output_dtype {kind:?} is not supported"));
    }
    if kind.half().is_none() {
        return Ok(real);
    }
    call.gives = Some(kind);
    let rounded = call.rounded(&real, kind)?;
    // After rounding to 16 bits, a layer that reads the value still sums its integer levels, as a device does.
    if let (Item::Value(real), Item::Value(rounded)) = (&real, &rounded)
        && let Some(&levels) = call.notes.reals.get(real)
    {
        call.notes.reals.insert(*rounded, levels);
    }
    Ok(rounded)
}

/// Dequantises the input at `position` with the scale and the zero point that follow it.
pub fn dequantise(call: &mut Call<'_, '_>, position: usize, spread: Spread) -> Built<Item> {
    call.gives = Some(DataType::Float);
    call.scale(position + 1)?;
    let x = call.input(position)?;
    let kind = call.kind(&x);
    let (format, scale, zero_point) = parameters(call, position, kind)?;
    let is_constant = !scale.is_value() && !zero_point.as_ref().is_some_and(Item::is_value);
    let is_embedding =
        |value| call.builder.network().producer(value).is_some_and(|node| matches!(node.op, Op::Lookup(_)));
    match &x {
        Item::Stored(view) if is_constant => {
            let (codec, [scales, zero_points]) =
                call.codec_for(view, format, [Some(&scale), zero_point.as_ref()], spread)?;
            return Ok(Item::Stored(call.builder.reading(view, codec, scales, zero_points)));
        }
        &Item::Value(rows) if is_embedding(rows) => {
            for parameter in [Some(&scale), zero_point.as_ref()].into_iter().flatten() {
                if let Item::Stored(view) = parameter {
                    call.builder.claim(view, Role::Scale);
                }
            }
        }
        &Item::Value(integers) if kind.is_whole() && is_per_tensor(call, &scale, zero_point.as_ref()) => {
            let (step, zero_point) = call.one_scale(position + 1, kind)?;
            let centred = call.centred(integers, zero_point)?;
            return Ok(call.real(Levels { centred, zero_point, step, bits: format.bits() })?.into());
        }
        _ => {}
    }
    let [scale, zero] = spread_over(call, &x, &scale, zero_point.as_ref(), spread)?;
    call.compute([&x, &scale, &zero], |[x, scale, zero]| (x - zero) * scale)
}

/// Lowers `DynamicQuantizeLinear`. Each input gets a scale and a zero point from its own range, as it does in a runtime
/// that takes one at a time.
fn quantise_dynamically(call: &mut Call<'_, '_>) -> Built<Vec<Item>> {
    let x = Item::Value(call.value(0)?);
    let all = Vec::from_iter(0..call.shape(&x).len());
    let below = call.compute([&x], |[x]| (-x).fold(Fold::Max, &all).map(Unary::RELU))?;
    let scale = call.compute([&x, &below], |[x, below]| {
        let range = x.fold(Fold::Max, &all).map(Unary::RELU) + below;
        range.equal(0.0).choose(1.0, range / 255.0)
    })?;
    let zero = call.combine(Binary::Div, &below, &scale)?;
    let zero = call.apply(Unary::Quantise { step: 1.0, low: 0.0, high: 255.0 }, &zero)?;
    let levels = call.compute([&x, &scale, &zero], |[x, scale, zero]| (x / scale).map(TO_LEVEL) + zero)?;
    let (levels, scale) = (call.computed(&levels)?, call.reshape(&scale, Vec::new())?);
    let scale = call.computed(&scale)?;
    call.notes.kinds.insert(scale, DataType::Float);
    call.notes.dynamic_scales.insert(scale);
    Ok(vec![call.store_integers(levels, DataType::Uint8)?, scale.into(), call.reshape(&zero, Vec::new())?])
}
