//! QONNX, as Brevitas and FINN write it: floats that are rounded to integers of any width, and scaled back.

use super::super::call::Call;
use super::super::item::{Item, Numbers};
use super::super::notes::Levels;
use super::super::proto::DataType;
use super::super::terms::Term;
use super::operator::Operator;
use super::scaling::Spread;
use crate::error::Built;
use crate::model::layout::Layout;
use crate::model::op::{Fold, Op, Unary};
use crate::model::shape;
use crate::number::{Codec, Format, PackedWords};

/// QONNX's domain, and the earlier names of that domain.
pub const DOMAINS: [&str; 3] = ["qonnx.custom_op.general", "finn.custom_op.general", "onnx.brevitas"];

const QUANT: &str = "narrow rounding_mode signed";

pub const OPERATORS: &[Operator] = &[
    Operator::new("qonnx.custom_op.general.Quant", QUANT, quant),
    Operator::new("qonnx.custom_op.general.IntQuant", QUANT, quant),
    Operator::new("qonnx.custom_op.general.BipolarQuant", "", |call| {
        let grid = Grid { format: Format::Bipolar, bounds: [-1.0, 1.0], rounding: Rounding::Even };
        quantised(call, grid, &0.0.into())
    }),
    Operator::new("qonnx.custom_op.general.Trunc", QUANT, truncate),
    Operator::new("qonnx.custom_op.general.MultiThreshold", "data_layout out_bias out_dtype out_scale", thresholds),
];

/// The widest activation that is stored as integers. A wider one stays an f32.
const WIDEST_ACTIVATION: u8 = 16;

#[derive(Clone, Copy, PartialEq)]
enum Rounding {
    Even,
    Ceil,
    Floor,
    AwayFromZero,
    TowardsZero,
    HalfAway,
    HalfTowards,
}

impl Rounding {
    fn read(call: &Call<'_, '_>, default: &str) -> Built<Self> {
        Ok(match call.attributes.string("rounding_mode")?.unwrap_or(default).to_uppercase().as_str() {
            "ROUND" | "HALF_EVEN" => Self::Even,
            "CEIL" => Self::Ceil,
            "FLOOR" => Self::Floor,
            "UP" => Self::AwayFromZero,
            "DOWN" | "ROUND_TO_ZERO" => Self::TowardsZero,
            "HALF_UP" => Self::HalfAway,
            "HALF_DOWN" => Self::HalfTowards,
            other => return Err(format!("the rounding mode {other:?} is not supported")),
        })
    }

    fn apply(self, x: Term<'_>) -> Term<'_> {
        let sign = 1.0 - x.less(0.0) * 2.0;
        match self {
            Self::Even => x.map(Unary::Round),
            Self::Ceil => -(-x).map(Unary::Floor),
            Self::Floor => x.map(Unary::Floor),
            Self::AwayFromZero => -(-x.abs()).map(Unary::Floor) * sign,
            Self::TowardsZero => x.trunc(),
            Self::HalfAway => (x.abs() + 0.5).map(Unary::Floor) * sign,
            Self::HalfTowards => -(0.5 - x.abs()).map(Unary::Floor) * sign,
        }
    }
}

/// The integers that a node rounds to.
#[derive(Clone, Copy)]
struct Grid {
    format: Format,
    bounds: [f32; 2],
    rounding: Rounding,
}

impl Grid {
    /// The grid whose width is the input at `position`. `defaults` are those of `narrow` and of `rounding_mode`.
    fn read(call: &Call<'_, '_>, position: usize, defaults: (bool, &str)) -> Built<Self> {
        let (signed, narrow) = (call.attributes.flag("signed", true)?, call.attributes.flag("narrow", defaults.0)?);
        let width = call.scalar(position)?.filter(|width| width.fract() == 0.0 && (1.0..=32.0).contains(width));
        let format = match width.ok_or("its width must be a whole number of bits from 1 to 32")? as u8 {
            1 if signed => Format::Bipolar,
            width => Format::Levels { width, signed },
        };
        let ([low, high], lost) = (format.levels(), i64::from(narrow && format != Format::Bipolar));
        let bounds = if signed { [low + lost, high] } else { [low, high - lost] }.map(|bound| bound as f32);
        Ok(Self { format, bounds, rounding: Rounding::read(call, defaults.1)? })
    }

    fn level(self, x: Term<'_>) -> Term<'_> {
        match self.format {
            Format::Bipolar => 1.0 - x.less(0.0) * 2.0,
            _ => self.rounding.apply(x.clip(self.bounds[0], self.bounds[1])),
        }
    }
}

fn quant(call: &mut Call<'_, '_>) -> Built<Item> {
    quantised(call, Grid::read(call, 3, (true, "ROUND"))?, &call.input(2)?)
}

/// The node's first input on `grid`, by the scale that is its second input.
fn quantised(call: &mut Call<'_, '_>, grid: Grid, zero: &Item) -> Built<Item> {
    let (x, scale) = (call.input(0)?, call.scale(1)?);
    if !x.is_value() && !scale.is_value() && !zero.is_value() {
        return weights(call, grid, [&x, &scale, zero]);
    }
    let single = |item: &Item| call.array(item).ok().filter(|it| it.values.len() == 1).map(|it| it.values[0] as f32);
    let plain_step = single(&scale).filter(|&step| step > 0.0 && single(zero) == Some(0.0));
    let mut levels = match (plain_step, grid.format, grid.rounding) {
        (Some(step), Format::Levels { .. }, Rounding::Even) => {
            call.apply(Unary::Quantise { step, low: grid.bounds[0], high: grid.bounds[1] }, &x)?
        }
        _ => call.compute([&x, &scale, zero], |[x, scale, zero]| grid.level(x / scale + zero))?,
    };
    if grid.format.bits() <= WIDEST_ACTIVATION {
        let mut centred = call.computed(&levels)?;
        if !matches!(
            call.builder.network().producer(centred).map(|node| &node.op),
            Some(Op::Unary(Unary::Quantise { .. }))
        ) {
            centred = call.builder.store(centred, Codec::plain(grid.format))?;
        }
        call.builder.stored_as(centred, Codec::plain(grid.format));
        call.builder.layer_output(centred);
        call.builder.name(centred, &call.name_with(if plain_step.is_some() { "" } else { "_quantized" }));
        if let Some(step) = plain_step {
            call.builder.means(&call.name_with(""), Codec { steps: vec![step], ..Codec::plain(grid.format) }.into());
            return Ok(call.real(Levels { centred, zero_point: 0, step, bits: grid.format.bits() })?.into());
        }
        levels = centred.into();
    }
    call.compute([&levels, &scale, zero], |[level, scale, zero]| (level - zero) * scale)
}

/// The words that a device stores for the float tensor `x`. They take over its name.
fn weights(call: &mut Call<'_, '_>, grid: Grid, [x, scale, zero]: [&Item; 3]) -> Built<Item> {
    let [x_known, scale_known, zero_known] = [x, scale, zero].map(|item| call.array(item).map(Item::Folded));
    let known = [&x_known?, &scale_known?, &zero_known?];
    let levels = call.compute(known, |[x, scale, zero]| grid.level(x / scale + zero))?;
    let (levels, shape) = (call.array(&levels)?, call.shape(x));
    let scales = shape::with_rank(&call.shape(scale), shape.len());
    let long_axes = Vec::from_iter((0..scales.len()).filter(|&axis| scales[axis] > 1));
    let zeros = call.array(zero)?;
    if levels.shape != shape || long_axes.len() > 1 || zeros.values.iter().any(|zero| zero.fract() != 0.0) {
        return Err("its scales must lie along one axis of its input, and its zero points be whole numbers".into());
    }
    let picks = Layout::broadcast(&zeros.shape, &scales)?.sources;
    let zeros = Numbers::list(picks.iter().map(|&at| zeros.values[at as usize]), DataType::Int32);
    if zeros.values.len() != scales.iter().product::<usize>() {
        return Err("it has more zero points than scales".into());
    }
    let mut name = call.name_with("");
    if let Item::Stored(floats) = x
        && call.notes.renamed.insert(floats.tensor)
    {
        name.clone_from(&call.builder.network().tensor(floats.tensor).name);
    }
    let words = levels.values.iter().map(|&level| Codec::plain(grid.format).encode(0, level as f32));
    let words = call.builder.words(&name, &shape, grid.format, PackedWords::new(grid.format, words));
    let (scale, zero) = (call.reshape(scale, zeros.shape.clone())?, zeros.into());
    let spread = Spread::along(long_axes.first().copied().unwrap_or(0));
    let (codec, [scales, _]) = call.codec_for(&words, grid.format, [Some(&scale), Some(&zero)], spread)?;
    Ok(Item::Stored(call.builder.reading(&words, codec, scales, None)))
}

/// Drops low bits. The first version has five inputs. The second also has the output's scale, and saturates.
fn truncate(call: &mut Call<'_, '_>) -> Built<Item> {
    let (x, scale, zero) = (call.input(0)?, call.scale(1)?, call.input(2)?);
    let levels = call.compute([&x, &scale, &zero], |[x, scale, zero]| (x / scale + zero).map(Unary::Round))?;
    if call.optional(5)?.is_none() {
        let (rounding, widths) = (Rounding::read(call, "FLOOR")?, call.scalar(3)?.zip(call.scalar(4)?));
        let by = widths.map(|(from, to)| (to - from).exp2() as f32).ok_or("its widths are missing")?;
        return call.compute([&levels, &scale, &zero], |[it, scale, zero]| (rounding.apply(it * by) - zero) * scale);
    }
    let (grid, output) = (Grid::read(call, 5, (false, "FLOOR"))?, call.scale(4)?);
    let by = call.fold([&output, &scale], |[output, scale]| (output / scale).log2().round().exp2())?;
    call.compute([&levels, &by, &zero, &output], |[level, by, zero, output]| {
        (grid.rounding.apply((level / by).clip(grid.bounds[0], grid.bounds[1])) - zero / by) * output
    })
}

/// Counts the thresholds of its channel that each element reaches.
fn thresholds(call: &mut Call<'_, '_>) -> Built<Item> {
    // The type only records what the counts fit in.
    call.attributes.have_no_effect(&["out_dtype"]);
    let (x, table) = (call.input(0)?, call.input(1)?);
    let (shape, layout) = (call.shape(&x), call.attributes.string("data_layout")?.unwrap_or_default());
    let &[channels, steps] = &call.shape(&table)[..] else { return Err("its thresholds are no matrix".into()) };
    let between = if layout.ends_with('C') { 0 } else { shape.len().saturating_sub(2) };
    let table = call.reshape(&table, [vec![channels], vec![1; between], vec![steps]].concat())?;
    let (x, last) = (call.reshape(&x, [&shape[..], &[1]].concat())?, shape.len());
    let (scale, bias) = (call.float("out_scale", 1.0)?, call.float("out_bias", 0.0)?);
    let counts =
        call.compute([&x, &table], |[x, at]| (at.less(x) + at.equal(x)).fold(Fold::Sum, &[last]) * scale + bias)?;
    call.reshape(&counts, shape)
}
