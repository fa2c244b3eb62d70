//! Seeded random networks, inputs and faults.

use std::sync::Arc;

use rand::rngs::ChaCha8Rng;
use rand::{Rng, SeedableRng};

use crate::dataset::Dataset;
use crate::fault::{Fault, FaultKind, Place};
use crate::model::Built;
use crate::model::builder::{Builder, Slide};
use crate::model::layout::Padding;
use crate::model::network::{Network, ValueId};
use crate::model::op::{Binary, Fold, Norm, Unary};
use crate::model::tensor::{Role, TensorId, View};
use crate::outcome::{Rule, Task};

/// How many kinds of block [`Maker::block`] knows.
pub const KINDS: usize = 30;

/// A network with inputs and a rule.
#[derive(Clone)]
pub struct Case {
    pub network: Arc<Network>,
    pub dataset: Arc<Dataset>,
    pub rule: Rule,
}

impl Case {
    pub fn new(network: Network, dataset: Dataset, task: Task) -> Self {
        let rule = Rule { task, safe_within: 0.05, all_boxes: false };
        Self { network: Arc::new(network), dataset: Arc::new(dataset), rule }
    }
}

pub struct Maker {
    random: ChaCha8Rng,
    pub builder: Builder,
}

impl Maker {
    pub fn new(seed: u64, shape: &[usize]) -> Self {
        Self { random: ChaCha8Rng::seed_from_u64(seed), builder: Builder::new("input", shape).unwrap() }
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.random.next_u32() as usize % bound
    }

    pub fn numbers(&mut self, count: usize, low: f32, high: f32) -> Vec<f32> {
        (0..count).map(|_| low + (high - low) * (self.random.next_u32() >> 8) as f32 / (1 << 24) as f32).collect()
    }

    pub fn tensor(&mut self, shape: &[usize], low: f32, high: f32) -> View {
        let values = self.numbers(shape.iter().product(), low, high);
        self.builder.tensor(&format!("tensor{}", self.builder.network().tensors.len()), shape, &values)
    }

    /// Weights that keep values near one. Some are in [1, 2), where flipping bit 30 makes NaN.
    pub fn kernel(&mut self, shape: &[usize], depth: usize) -> View {
        let bound = (3.0 / depth as f32).sqrt();
        let mut values = self.numbers(shape.iter().product(), -bound, bound);
        for index in (0..values.len()).step_by(depth.max(7) + 1) {
            values[index] = self.numbers(1, 1.0, 2.0)[0];
        }
        self.builder.tensor(&format!("tensor{}", self.builder.network().tensors.len()), shape, &values)
    }

    pub fn conv(
        &mut self,
        x: ValueId,
        outputs: usize,
        groups: usize,
        size: [usize; 2],
        slide: Slide,
    ) -> Built<ValueId> {
        let inputs = self.builder.shape(x)[1] / groups;
        let kernel = self.kernel(&[outputs, inputs, size[0], size[1]], inputs * size[0] * size[1]);
        let bias = (self.below(3) > 0).then(|| self.tensor(&[outputs], -0.5, 0.5));
        self.builder.conv(x, &kernel, bias.as_ref(), groups, slide)
    }

    pub fn dense(&mut self, x: ValueId, outputs: usize) -> Built<ValueId> {
        let inputs = *self.builder.shape(x).last().unwrap();
        let bias = self.tensor(&[outputs], -0.5, 0.5);
        if self.below(2) == 0 {
            let kernel = self.kernel(&[outputs, inputs], inputs);
            self.builder.dense(x, &kernel, Some(&bias))
        } else {
            let kernel = self.kernel(&[inputs, outputs], inputs);
            self.builder.matmul(x, &kernel, Some(&bias))
        }
    }

    fn norm(&mut self, x: ValueId) -> Built<ValueId> {
        let channels = [self.builder.shape(x)[1]];
        let views =
            [(0.5, 1.5), (-0.5, 0.5), (-0.5, 0.5), (0.5, 1.5)].map(|(low, high)| self.tensor(&channels, low, high));
        let norm = [Norm { inside: 1e-5, outside: 0.0 }, Norm { inside: 0.0, outside: 1e-6 }][self.below(2)];
        self.builder.batch_norm(x, views.each_ref(), norm)
    }

    /// A window that fits `x`, with its own size, stride, dilation and padding along each axis.
    fn window(&mut self, x: ValueId) -> ([usize; 2], Slide) {
        let lengths = [self.builder.shape(x)[2], self.builder.shape(x)[3]];
        let size = lengths.map(|length| 1 + self.below(length.min(4)));
        let dilation = [0, 1].map(|axis| if 2 * size[axis] <= lengths[axis] { 1 + self.below(2) } else { 1 });
        let stride = lengths.map(|length| if length > 4 { 1 + self.below(2) } else { 1 });
        let pad = [0, 1, 0, 1].map(|axis| self.below(size[axis]));
        (size, Slide { stride, dilation, pad, ceil: false })
    }

    fn pool(&mut self, x: ValueId, fold: fn([usize; 4]) -> Fold) -> Built<ValueId> {
        let (size, slide) = self.window(x);
        let ceil = self.below(2) == 0;
        self.builder.pool(x, fold(slide.pad), size, Slide { ceil, ..slide })
    }

    fn with_channel_operand(&mut self, function: Binary, x: ValueId, stored_first: bool) -> Built<ValueId> {
        let operand = self.tensor(&[self.builder.shape(x)[1], 1, 1], 0.5, 1.5);
        self.builder.claim(&operand, Role::Bias);
        if stored_first { self.builder.binary(function, operand, x) } else { self.builder.binary(function, x, operand) }
    }

    /// Adds one kind of block to an image, and gives an image.
    pub fn block(&mut self, kind: usize, x: ValueId) -> Built<ValueId> {
        let &[_, channels, rows, columns] = self.builder.shape(x) else { unreachable!() };
        let same = Slide::square(1, 1);
        match kind {
            0 | 1 => {
                let ((size, slide), outputs) = (self.window(x), [3, 5, 12, 37][self.below(4)]);
                self.conv(x, outputs, 1, size, slide)
            }
            2 => {
                let (size, slide) = self.window(x);
                self.conv(x, channels, channels, size, slide)
            }
            3 => {
                let wider = self.conv(x, 6, 1, [1, 1], Slide::default())?;
                self.conv(wider, 15, 3, [3, 3], same)
            }
            4 => self.norm(x),
            5 => self.builder.unary(Unary::RELU, x),
            6 => self.builder.unary(Unary::Clip { low: -0.5, high: 1.0 }, x),
            7 => self.builder.unary(Unary::LeakyRelu { slope: 0.1 }, x),
            8 => self.builder.unary(Unary::Tanh, x),
            9 => self.builder.unary(Unary::HardSwish, x),
            10 => {
                let gate = self.builder.unary(Unary::Sigmoid, x)?;
                self.builder.binary(Binary::Mul, x, gate)
            }
            11 => self.pool(x, |_| Fold::Max),
            12 => self.pool(x, |_| Fold::MEAN),
            13 => self.pool(x, |counted| Fold::Mean { counted }),
            14 => {
                let branch = self.conv(x, channels, 1, [3, 3], same)?;
                let branch = self.norm(branch)?;
                let sum = self.builder.binary(Binary::Add, x, branch)?;
                self.builder.unary(Unary::RELU, sum)
            }
            15 => {
                let squeezed = self.builder.global_pool(x, Fold::MEAN)?;
                let mixed = self.conv(squeezed, channels, 1, [1, 1], Slide::default())?;
                let gate = self.builder.unary(Unary::HardSigmoid { alpha: 0.2, beta: 0.5 }, mixed)?;
                self.builder.binary(Binary::Mul, gate, x)
            }
            16 => {
                let branch = self.conv(x, 4, 1, [3, 3], same)?;
                self.builder.concat([branch, x], 1)
            }
            17 => {
                let branch = self.builder.unary(Unary::RELU, x)?;
                self.builder.concat([x, branch], 3)
            }
            18 => self.builder.transpose(x, &[0, 2, 3, 1]),
            19 => {
                let padded = self.builder.pad(x, &[[0, 0], [0, 0], [1, 2], [2, 0]], Padding::Fill, 0.25)?;
                self.builder.slice(padded, 2, (0..rows + 3).step_by(2))
            }
            20 => self.builder.pad(x, &[[0, 0], [1, 1], [0, 0], [0, 1]], Padding::Edge, 0.0),
            21 => {
                let at: Vec<f32> = (0..columns + 2).map(|position| position as f32 * 0.7).collect();
                let resized = self.builder.interpolate(x, 3, &at)?;
                self.builder.upsample(resized, if rows < 6 { 2 } else { 1 })
            }
            22 => self.with_channel_operand(Binary::PRelu, x, false),
            23 => self.with_channel_operand(Binary::Sub, x, true),
            24 => self.with_channel_operand(Binary::Div, x, false),
            25 => self.builder.softmax(x, &[1]),
            26 => self.builder.log_softmax(x, &[3]),
            27 => {
                let shared = self.kernel(&[channels, channels, 1, 1], channels);
                let once = self.builder.conv(x, &shared, None, 1, Slide::default())?;
                self.builder.conv(once, &shared, None, 1, Slide::default())
            }
            28 => self.dense(x, 5),
            _ => {
                let square = self.builder.binary(Binary::Mul, x, x)?;
                let mean = self.builder.reduce(square, Fold::MEAN, &[2, 3], true)?;
                let above_zero = self.builder.with_scalar(Binary::Add, mean, 0.5)?;
                let root = self.builder.unary(Unary::Sqrt, above_zero)?;
                self.builder.binary(Binary::Div, x, root)
            }
        }
    }

    /// Ends the network, and gives it `inputs` inputs. A third of their values are zero, as zero times NaN matters.
    pub fn finish(mut self, outputs: &[ValueId], inputs: usize, task: Task) -> Case {
        let width = self.builder.shape(self.builder.input()).iter().product();
        let values = self.numbers(inputs * width, -1.0, 2.0).into_iter().map(|value| value.max(0.0)).collect();
        let labels = Some((0..inputs).map(|_| self.below(3) as u32).collect());
        let dataset = Dataset { width, values, positions: (0..inputs).collect(), labels };
        Case::new(self.builder.finish(outputs).unwrap(), dataset, task)
    }
}

/// A network with a block of kind `seed % KINDS` straight after its first layer, and random ones after that.
pub fn case(seed: u64) -> Case {
    let shape = [1, 1 + seed as usize % 3, 5 + seed as usize % 4, 9 - seed as usize % 5];
    let mut maker = Maker::new(seed, &shape);
    let mut x = maker.conv(maker.builder.input(), 5, 1, [3, 2], Slide::square(1, 1)).unwrap();
    let mut side = x;
    for kind in [seed as usize % KINDS, maker.below(KINDS), maker.below(2), maker.below(KINDS)] {
        (side, x) = (x, maker.block(kind, x).unwrap());
    }
    if maker.builder.shape(x).iter().product::<usize>() > 240 {
        x = maker.builder.global_pool(x, Fold::MEAN).unwrap();
    }
    let flat = maker.builder.flatten(x).unwrap();
    let hidden = maker.dense(flat, 35).unwrap();
    let hidden = maker.builder.unary(Unary::RELU, hidden).unwrap();
    let scores = maker.dense(hidden, 14).unwrap();
    let inputs = [1, 6, 11][maker.below(3)];
    match seed % 4 {
        0 => maker.finish(&[scores, side], inputs, Task::Values),
        _ => maker.finish(&[scores], inputs, Task::Classification),
    }
}

/// A network with planes so large that an activation fault reaches only a window of them, up to and beyond a block of
/// this `kind`.
pub fn roomy_case(kind: usize) -> Case {
    let mut maker = Maker::new(kind as u64, &[1, 2, 17, 14]);
    let mut x = maker.conv(maker.builder.input(), 3, 1, [2, 1], Slide::square(1, 1)).unwrap();
    for kind in [5, 14, kind] {
        x = maker.block(kind, x).unwrap();
    }
    x = maker.conv(x, 4, 1, [3, 2], Slide::square(2, 1)).unwrap();
    let flat = maker.builder.flatten(x).unwrap();
    let scores = maker.dense(flat, 4).unwrap();
    maker.finish(&[scores], 7, Task::Classification)
}

/// Convolutions of 3 x 3, each with its output channels and stride, and then two dense layers.
pub fn layers(shape: &[usize], convolutions: &[(usize, usize)], inputs: usize) -> Case {
    let mut maker = Maker::new(0, shape);
    let mut build = || -> Built<ValueId> {
        let mut x = maker.builder.input();
        for &(outputs, stride) in convolutions {
            x = maker.conv(x, outputs, 1, [3, 3], Slide::square(stride, 1))?;
            x = maker.builder.unary(Unary::LeakyRelu { slope: 0.1 }, x)?;
        }
        x = maker.builder.flatten(x)?;
        x = maker.dense(x, 70)?;
        x = maker.builder.unary(Unary::RELU, x)?;
        maker.dense(x, 10)
    };
    let scores = build().expect("the shapes fit");
    maker.finish(&[scores], inputs, Task::Classification)
}

/// Every place that a user can hit, with its number of elements and the bits in each.
pub fn places(network: &Network) -> Vec<(Place, usize, u8)> {
    let tensors = network.tensors.iter().enumerate().filter(|(_, tensor)| tensor.role != Role::Constant);
    let stored =
        tensors.map(|(id, tensor)| (Place::Stored(TensorId(id)), tensor.words.len(), tensor.codec.format.bits()));
    let values = (0..network.values.len()).map(ValueId).filter(|&value| {
        network.value(value).is_input || network.value(value).layer_output || network.outputs.contains(&value)
    });
    let values =
        values.map(|value| (Place::Value(value), network.value(value).elements(), network.codec(value).format.bits()));
    stored.chain(values).collect()
}

/// Each kind of fault in each bit, more in the top three bits, and some replaced words, all in random elements.
pub fn faults(seed: u64, elements: usize, bits: u8) -> Vec<Fault> {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let kinds = [FaultKind::StuckAt0, FaultKind::StuckAt1, FaultKind::Flip];
    let top = (bits - 3..bits).cycle().take(18).map(|bit| (bit, FaultKind::Flip));
    let all = (0..bits).flat_map(|bit| kinds.map(|kind| (bit, kind))).chain(top);
    let all = all.chain(
        [0, 0x3fc0_0000, 0xbe37_79b9].map(|word| (0, FaultKind::Word { word: word >> (32 - bits), width: bits })),
    );
    all.map(|(bit, kind)| Fault { index: random.next_u32() % elements as u32, bit, kind }).collect()
}
