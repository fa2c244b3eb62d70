//! Seeded networks of the kinds that are not a stack of convolutions: attention, integer arithmetic and segmentation.

use super::networks::{Case, Maker};
use super::{fixed_point, judges};
use crate::error::Built;
use crate::model::builder::Slide;
use crate::model::network::ValueId;
use crate::model::op::{Attention, Binary, Fold, Op, Unary};
use crate::model::tensor::{Formula, Role};
use crate::number::{Codec, Format, PackedWords};
use crate::outcome::Task;

/// One network of each kind. Together they have every operation that [`super::networks::case`] lacks.
pub fn cases(seed: u64) -> Vec<(&'static str, Case)> {
    type Make = fn(u64) -> Built<Case>;
    let kinds: [(_, Make); 11] = [
        ("attention", attention),
        ("encoder", encoder),
        ("causal", causal),
        ("functions", functions),
        ("quantised", quantised),
        ("fixed-point", fixed_point::network),
        ("segmentation", segmentation),
        ("multi-label", judges::multi_label),
        ("tokens", judges::tokens),
        ("embedding", judges::embedding),
        ("allowances", judges::allowances),
    ];
    kinds.into_iter().map(|(name, make)| (name, make(seed).expect("its shapes fit"))).collect()
}

/// Five tokens from a table, through attention with a mask that depends on them.
fn attention(seed: u64) -> Built<Case> {
    let mut maker = Maker::new(seed, &[1, 5]);
    let (input, table) = (maker.builder.input(), maker.kernel(&[90, 14], 3));
    let ids = maker.builder.unary(Unary::Quantise { step: 0.023, low: -1000.0, high: 1000.0 }, input)?;
    let tokens = maker.builder.lookup(ids, &table)?;
    let [queries, keys, values] = [14, 14, 6].map(|width| maker.dense(tokens, width));
    let builder = &mut maker.builder;
    let keys = builder.transpose(keys?, &[0, 2, 1])?;
    let scores = builder.product(queries?, keys)?;
    let attended = builder.with_scalar(Binary::Less, input, 1.5)?;
    let scores = builder.binary(Binary::Keep, scores, attended)?;
    let shares = builder.softmax(scores, &[2])?;
    let mixed = builder.product(shares, values?)?;
    let mixed = builder.flatten(mixed)?;
    let output = maker.dense(mixed, 4)?;
    Ok(maker.finish(&[output], 6, Task::Classification))
}

/// Causal attention over seven positions, with a sliding window and two heads of queries for each head of keys.
fn causal(seed: u64) -> Built<Case> {
    let mut maker = Maker::new(seed, &[1, 3, 1, 7]);
    let mut operands = Vec::new();
    for features in [28, 14, 14, 14, 14] {
        let (input, kernel) = (maker.builder.input(), maker.kernel(&[features, 3], 3));
        let projected = maker.builder.project(input, &kernel, None)?;
        operands.push(maker.builder.layer_output(projected).into());
    }
    let attention = Attention { heads: 4, kv_heads: 2, width: 7, positions: 7, scale: 0.4, window: 4 };
    let mixed = maker.builder.apply(Op::Attention(attention), operands)?;
    let mixed = maker.builder.flatten(mixed)?;
    let output = maker.dense(mixed, 4)?;
    Ok(maker.finish(&[output], 6, Task::Classification))
}

/// Eleven tokens through layers with biases of their own, a position for each token, a residual and a layer norm.
pub fn encoder(seed: u64) -> Built<Case> {
    let mut maker = Maker::new(seed, &[1, 11, 3]);
    let embedded = maker.dense(maker.builder.input(), 6)?;
    let with_stored = |maker: &mut Maker, function, x, shape: &[usize]| {
        let operand = maker.tensor(shape, 0.5, 1.5);
        maker.builder.claim(&operand, Role::Bias);
        maker.builder.binary(function, x, operand)
    };
    let placed = with_stored(&mut maker, Binary::Add, embedded, &[1, 11, 6])?;
    let hidden = maker.dense(placed, 10)?;
    let hidden = with_stored(&mut maker, Binary::Add, hidden, &[10])?;
    let hidden = maker.builder.unary(Unary::Erf, hidden)?;
    let update = maker.dense(hidden, 6)?;
    let doubled = maker.builder.concat([maker.builder.input(); 2], 2)?;
    let sum = maker.builder.binary(Binary::Add, placed, update)?;
    let sum = maker.builder.binary(Binary::Sub, doubled, sum)?;
    let mean = maker.builder.reduce(sum, Fold::MEAN, &[2], true)?;
    let centred = maker.builder.binary(Binary::Sub, sum, mean)?;
    let scaled = with_stored(&mut maker, Binary::Mul, centred, &[6])?;
    let first = maker.builder.slice(scaled, 1, [0])?;
    let scores = maker.dense(first, 4)?;
    Ok(maker.finish(&[scores, scaled], 6, Task::Values))
}

fn functions(seed: u64) -> Built<Case> {
    let mut maker = Maker::new(seed, &[1, 6]);
    let x = maker.dense(maker.builder.input(), 9)?;
    let builder = &mut maker.builder;
    // The sine of a huge number depends on its last bits, in which engines differ.
    let angle = builder.unary(Unary::Clip { low: -20.0, high: 20.0 }, x)?;
    let each = [(Unary::Erf, x), (Unary::Atan, x), (Unary::Floor, x), (Unary::Round, x)];
    let each = each.into_iter().chain([(Unary::Sin, angle), (Unary::Cos, angle)]);
    let mut outputs: Vec<ValueId> = each.map(|(function, x)| builder.unary(function, x)).collect::<Built<_>>()?;
    for (function, a, b) in [(Binary::Max, 0, 4), (Binary::Equal, 2, 3)] {
        outputs.push(builder.binary(function, outputs[a], outputs[b])?);
    }
    let whole = builder.unary(Unary::Floor, angle)?;
    for function in [Binary::Quotient, Binary::Remainder] {
        outputs.push(builder.with_scalar(function, whole, -3.0)?);
    }
    let joined = builder.concat(outputs, 1)?;
    Ok(maker.finish(&[joined], 6, Task::Values))
}

/// Two layers on levels, with zero points, a scale for each channel and int32 biases that wrap.
pub fn quantised(seed: u64) -> Built<Case> {
    let [uint8, int8, int32] =
        [(8, false), (8, true), (32, true)].map(|(width, signed)| Format::Levels { width, signed });
    let mut maker = Maker::new(seed, &[1, 2, 5, 4]);
    let mut x = maker.builder.quantise(maker.builder.input(), 0.01, uint8, 20)?;
    for (inputs, outputs) in [(2, 5), (5, 3)] {
        let shape = [outputs, inputs, 3, 3];
        let mut integers = |name: &str, shape: &[usize], format: Format, bound: f32| {
            let values = maker.numbers(shape.iter().product(), -bound, bound);
            let words = PackedWords::new(format, values.iter().map(|&value| Codec::plain(format).encode(0, value)));
            maker.builder.words(name, shape, format, words)
        };
        let (kernel, zero) = (integers("kernel", &shape, int8, 127.0), integers("zero", &[outputs], int8, 5.0));
        let (bias, scales) = (integers("bias", &[outputs], int32, 3000.0), maker.tensor(&[outputs], 0.002, 0.004));
        let builder = &mut maker.builder;
        let zero_points = builder.network().tensor(zero.tensor).values().into_iter().map(|zero| zero as i32).collect();
        let codec = Codec { zero_points, run: 9 * inputs, ..Codec::plain(int8) };
        let kernel = builder.reading(&kernel, codec, None, Some(zero));
        let remainder = builder.derived(&[outputs], Formula::Remainder { of: bias.clone() });
        let sums = builder.conv(x, &kernel, Some(&remainder), 1, Slide::square(1, 1))?;
        builder.claim(&bias, Role::Bias);
        let biased = builder.binary(Binary::AddInt32, sums, bias.with_shape(&[outputs, 1, 1]))?;
        let factors = builder.derived(&[outputs, 1, 1], Formula::Rescaled { scales, times: 0.5, over: 0.7 });
        let rescaled = builder.binary(Binary::Mul, biased, factors)?;
        x = builder.quantise(rescaled, 1.0, int8, -7)?;
    }
    let pooled = maker.builder.global_pool(x, Fold::Sum)?;
    let scores = maker.builder.with_scalar(Binary::Mul, pooled, 0.004)?;
    Ok(maker.finish(&[scores], 6, Task::Classification))
}

/// A transposed convolution whose windows overlap. Odd seeds give the classes last.
fn segmentation(seed: u64) -> Built<Case> {
    let mut maker = Maker::new(seed, &[1, 1, 7, 9]);
    let small = maker.conv(maker.builder.input(), 4, 1, [3, 3], Slide::square(2, 1))?;
    let (kernel, bias) = (maker.kernel(&[4, 3, 3, 3], 9), maker.tensor(&[3], -0.5, 0.5));
    let mut scores = maker.builder.conv_transpose(small, &kernel, Some(&bias), 1, Slide::square(2, 1), [7, 9])?;
    if seed % 2 == 1 {
        scores = maker.builder.transpose(scores, &[0, 2, 3, 1])?;
    }
    let case = maker.finish(&[scores], 6, Task::Segmentation);
    let mut network = (*case.network).clone();
    network.end_for(Task::Segmentation, false).map_err(|error| error.to_string())?;
    Ok(Case { network: network.into(), ..case })
}
