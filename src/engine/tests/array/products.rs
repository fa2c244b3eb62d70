//! Every engine against the simulation, on single layers whose sizes do not divide by the array's.

use std::collections::HashMap;

use super::super::engines;
use super::simulation::{Arithmetic, Array, Defect, Words};
use crate::engine::samples::networks::{Case, Maker};
use crate::engine::samples::systolic::{on_array, places};
use crate::engine::{Request, Sighting};
use crate::fault::{Corruption, Fault, FaultKind, Place};
use crate::model::builder::Slide;
use crate::model::op::{Binary, Unary};
use crate::model::systolic::{ArrayDesign, ArraySize, Dataflow, SumOrder};
use crate::model::tensor::Formula;
use crate::number::{Codec, Format, PackedWords};
use crate::outcome::Task;

const SIZE: ArraySize = ArraySize { rows: 3, columns: 2 };
const INPUTS: usize = 2;
/// The inputs are rounded to multiples of this.
const STEP: f32 = 1.0 / 64.0;
const INT8: Format = Format::Levels { width: 8, signed: true };
const UINT8: Format = Format::Levels { width: 8, signed: false };

/// A convolution: its input's channels, rows and columns, and its kernel's shape.
struct Shape {
    input: [usize; 3],
    kernel: [usize; 4],
    slide: Slide,
}

/// A layer as a network, and as the words that the simulation reads.
struct Layer {
    shape: Shape,
    case: Case,
    arithmetic: Arithmetic,
    /// The word of each element of each input, and of the padding.
    inputs: Vec<u32>,
    padding: u32,
    kernel: Vec<u32>,
    bias: Vec<f32>,
}

impl Layer {
    /// A layer of floats, or of integers whose input has this format and zero point. The floats have few digits, and
    /// are below 1, so that a product is exact and cannot overflow, whether or not an engine fuses it with its sum.
    fn new(shape: Shape, integers: Option<(Format, i32)>) -> Self {
        let mut maker = Maker::new(1, &[&[1], &shape.input[..]].concat());
        let (outputs, weights, groups) =
            (shape.kernel[0], shape.kernel.iter().product(), shape.input[0] / shape.kernel[1]);
        let mut whole =
            |count, bound: f32| Vec::from_iter(maker.numbers(count, -bound, bound).into_iter().map(f32::round));
        let (kernel, zeros, bias) = (whole(weights, 127.0), whole(outputs, 9.0), whole(outputs, 3000.0));
        let builder = &mut maker.builder;
        let shifted = builder.with_scalar(Binary::Sub, builder.input(), 0.5).unwrap();
        let (codec, kernel, arithmetic, output) = if let Some((format, zero)) = integers {
            let mut stored = |name: &str, shape: &[usize], format: Format, values: &[f32]| {
                let words = PackedWords::new(format, values.iter().map(|&value| Codec::plain(format).encode(0, value)));
                builder.words(name, shape, format, words)
            };
            let levels = stored("kernel", &shape.kernel, INT8, &kernel);
            let int32 = stored("bias", &[outputs], Format::Levels { width: 32, signed: true }, &bias);
            let zero_points = zeros.iter().map(|&zero| zero as i32).collect();
            let centred = builder.reading(
                &levels,
                Codec { zero_points, run: weights / outputs, ..Codec::plain(INT8) },
                None,
                None,
            );
            let remainder = builder.derived(&[outputs], Formula::Remainder { of: int32.clone() });
            let x = builder.quantise(shifted, STEP, format, zero).unwrap();
            let sums = builder.conv(x, &centred, Some(&remainder), groups, shape.slide).unwrap();
            let weight_zeros = zeros.iter().map(|&zero| zero as i64).collect();
            (
                Codec { steps: vec![STEP], zero_points: vec![zero], ..Codec::plain(format) },
                builder.network().tensor(levels.tensor).words.to_vec(),
                Arithmetic::Integers { input: format, input_zero: zero.into(), weight: INT8, weight_zeros },
                builder.binary(Binary::AddInt32, sums, int32.with_shape(&[outputs, 1, 1])).unwrap(),
            )
        } else {
            let kernel = Vec::from_iter(kernel.iter().map(|level| level / 128.0));
            let [weights, bias] = [("kernel", &shape.kernel[..], &kernel), ("bias", &[outputs], &bias)]
                .map(|(name, shape, values)| builder.tensor(name, shape, values));
            let levels = builder.unary(Unary::Quantise { step: STEP, low: -999.0, high: 999.0 }, shifted).unwrap();
            let x = builder.with_scalar(Binary::Mul, levels, STEP / 2.0).unwrap();
            let output = builder.conv(x, &weights, Some(&bias), groups, shape.slide).unwrap();
            (Codec::plain(Format::F32), kernel.into_iter().map(f32::to_bits).collect(), Arithmetic::Floats, output)
        };
        let case = maker.finish(&[output], INPUTS, Task::Values);
        let unit = if integers.is_some() { STEP } else { STEP / 2.0 };
        let word = |value: &f32| codec.encode(0, ((value - 0.5) / STEP).round_ties_even() * unit);
        let (inputs, padding) = (case.dataset.values.iter().map(word).collect(), codec.encode(0, 0.0));
        Self { shape, case, arithmetic, inputs, padding, kernel, bias }
    }

    /// The matrices X and W of one group on one input.
    fn matrices(&self, order: SumOrder, input: usize, group: usize) -> [Words; 2] {
        let Shape { input: [channels, rows, columns], kernel: [outputs, depth, tall, wide], slide } = self.shape;
        let taps = || (0..tall).flat_map(|y| (0..wide).map(move |x| (y, x)));
        let mut terms = Vec::from_iter((0..depth).flat_map(|channel| taps().map(move |(y, x)| (channel, y, x))));
        if order == SumOrder::ChannelsLast {
            terms.sort_by_key(|&(channel, y, x)| (y, x, channel));
        }
        let &[.., down, across] = &self.case.network.value(self.case.network.outputs[0]).shape[..] else { panic!() };
        let x = |m: usize, &(channel, y, x): &(usize, usize, usize)| {
            let row = (m / across * slide.stride[0] + y * slide.dilation[0]).wrapping_sub(slide.pad[0]);
            let column = (m % across * slide.stride[1] + x * slide.dilation[1]).wrapping_sub(slide.pad[1]);
            let plane = input * channels + group * depth + channel;
            if row < rows && column < columns {
                self.inputs[(plane * rows + row) * columns + column]
            } else {
                self.padding
            }
        };
        let own = outputs / (channels / depth);
        let w = |&(channel, y, x): &(usize, usize, usize)| {
            (group * own..(group + 1) * own)
                .map(|n| self.kernel[((n * depth + channel) * tall + y) * wide + x])
                .collect()
        };
        [
            (0..down * across).map(|m| terms.iter().map(|term| x(m, term)).collect()).collect(),
            terms.iter().map(w).collect(),
        ]
    }

    /// The layer's outputs on one input, as the simulation gives them.
    fn simulated(&self, design: ArrayDesign, place: Place, fault: Fault, input: usize) -> Vec<f32> {
        let (place, index, mut outputs) = (place.in_array().unwrap(), fault.index as usize, Vec::new());
        let ([all, depth, tall, wide], groups) = (self.shape.kernel, self.shape.input[0] / self.shape.kernel[1]);
        let terms = depth * tall * wide;
        let defect = match place.layer {
            None => Defect::Stuck([index / SIZE.columns, index % SIZE.columns]),
            Some(_) => Defect::Upset([index / terms / all, index / terms % all, index % terms]),
        };
        let array =
            Array { design, arithmetic: &self.arithmetic, register: place.register, defect, mask: fault.mask() };
        for group in 0..groups {
            let ([x, w], first) = (self.matrices(design.sum_order, input, group), group * all / groups);
            let y = array.multiply(&x, &w, first);
            for (n, &bias) in self.bias[first..][..all / groups].iter().enumerate() {
                outputs.extend(y.iter().map(|row| match self.arithmetic {
                    Arithmetic::Floats => f32::from_bits(row[n]) + bias,
                    Arithmetic::Integers { .. } => (row[n] as i32).wrapping_add(bias as i32) as f32,
                }));
            }
        }
        outputs
    }

    /// Whether an engine's output is the `simulated` one. An integer is exact as far as an f32 holds it.
    fn agrees(&self, output: f32, simulated: f32) -> bool {
        let allowed = match self.arithmetic {
            Arithmetic::Floats => 1e-6 * simulated.abs() + 1e-3,
            Arithmetic::Integers { .. } if simulated.abs() < (1 << 23) as f32 => 0.0,
            Arithmetic::Integers { .. } => 1e-6 * simulated.abs(),
        };
        output == simulated
            || output.is_nan() && simulated.is_nan()
            || simulated.is_finite() && (output - simulated).abs() <= allowed
    }

    /// Compares every engine with the simulation, for both stuck-at faults in every bit of every register of every cell,
    /// and for a flip at every term in every register.
    fn check(&self, design: ArrayDesign) {
        let (case, mut faults) = (on_array(self.case.clone(), design), Vec::new());
        for (place, elements, bits) in places(&case.network) {
            let is_permanent = place.in_array().unwrap().layer.is_none();
            for (index, bit) in (0..elements as u32).flat_map(|index| (0..bits).map(move |bit| (index, bit))) {
                let kinds = match is_permanent {
                    true => &[FaultKind::StuckAt0, FaultKind::StuckAt1][..],
                    false if index * 7 % u32::from(bits) == u32::from(bit) => &[FaultKind::Flip],
                    false => &[],
                };
                faults.extend(kinds.iter().map(|&kind| (place, Fault { index, bit, kind })));
                if bit == 0 && (is_permanent || index % 5 == 0) {
                    let kind =
                        FaultKind::Word { word: (index + 1).wrapping_mul(0xbe37_79b9) >> (32 - bits), width: bits };
                    faults.push((place, Fault { index, bit, kind }));
                }
            }
        }
        let trials = (0..faults.len()).flat_map(|copy| (0..INPUTS).map(move |input| (copy, input)));
        let simulated = |(copy, input): (usize, usize)| self.simulated(design, faults[copy].0, faults[copy].1, input);
        let simulated = HashMap::<_, _>::from_iter(trials.map(|trial| (trial, simulated(trial))));
        let copies = Vec::from_iter(faults.iter().map(|&(place, fault)| Corruption::Fault(place, fault)));
        for (number, mut engine) in engines(&case).into_iter().enumerate() {
            let (mut seen, mut changed) = (0, 0);
            let mut compare = |Sighting { copy, input, golden, faulty, .. }: Sighting<'_>| {
                let expected = &simulated[&(copy, input)];
                let agree =
                    faulty.len() == expected.len() && faulty.iter().zip(expected).all(|(&a, &b)| self.agrees(a, b));
                assert!(agree, "engine {number}, {design:?}, {:?}:\n{faulty:?}\n{expected:?}", faults[copy]);
                (seen, changed) = (seen + 1, changed + usize::from(golden != faulty));
            };
            engine.run(Request::copies(&copies).observing(&case.network.outputs, Some(&mut compare)), &()).unwrap();
            // Even the smallest product, which keeps one cell busy, has this many trials in which a fault shows.
            assert!(seen == simulated.len() && changed > 100, "{changed} of {seen} trials differ from golden");
        }
    }
}

/// A matrix of 7 x 5 times one of 5 x 3; two groups with padding, a stride and a dilation; a depthwise layer; and a
/// product that is smaller than the array.
fn shapes() -> [(Shape, SumOrder); 5] {
    let slide = Slide { stride: [1, 2], dilation: [2, 1], pad: [1, 1, 0, 0], ceil: false };
    let grouped = || Shape { input: [4, 3, 4], kernel: [6, 2, 2, 2], slide };
    [
        (Shape { input: [5, 1, 7], kernel: [3, 5, 1, 1], slide: Slide::default() }, SumOrder::ChannelsFirst),
        (grouped(), SumOrder::ChannelsFirst),
        (grouped(), SumOrder::ChannelsLast),
        (Shape { input: [3, 3, 4], kernel: [3, 1, 2, 2], slide }, SumOrder::ChannelsLast),
        (Shape { input: [2, 1, 1], kernel: [1, 2, 1, 1], slide: Slide::default() }, SumOrder::ChannelsFirst),
    ]
}

fn check_every_shape(integers: [Option<(Format, i32)>; 2]) {
    for ((shape, sum_order), &integers) in shapes().into_iter().zip(integers.iter().cycle()) {
        let layer = Layer::new(shape, integers);
        for dataflow in [Dataflow::WeightStationary, Dataflow::OutputStationary] {
            layer.check(ArrayDesign { size: SIZE, dataflow, sum_order });
        }
    }
}

#[test]
fn every_engine_gives_what_the_registers_of_an_array_of_integers_give() {
    check_every_shape([Some((UINT8, 131)), Some((INT8, -8))]);
}

#[test]
fn every_engine_gives_what_the_registers_of_an_array_of_floats_give() {
    check_every_shape([None; 2]);
}
