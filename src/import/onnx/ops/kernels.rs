//! Runs a stored kernel over a value, on levels where both are quantised.

use super::super::call::Call;
use super::super::item::Item;
use super::window::{Placement, pair, spatial};
use crate::error::Built;
use crate::model::layout::Layout;
use crate::model::network::ValueId;
use crate::model::op::Binary;
use crate::model::shape;
use crate::model::tensor::{Formula, Role, View};
use crate::number::{Codec, Format};

pub fn kernel(item: &Item) -> Built<View> {
    match item {
        Item::Stored(view) => Ok(view.clone()),
        Item::Value(_) => Err("its kernel depends on the model's input; export it with its parameters inside".into()),
        Item::Folded(_) => {
            Err("its kernel is computed, or is stored in more than 32 bits, so faults could not hit the \
                                file's bits; export it as f32 with constant folding"
                .into())
        }
    }
}

pub enum Layer {
    Conv {
        placement: Placement,
        size: [usize; 2],
        groups: usize,
    },
    /// The kernel is `[outputs, inputs]` if `outputs_first`, and else `[inputs, outputs]`.
    Dense {
        outputs_first: bool,
    },
}

impl Layer {
    /// The convolution that the node's attributes describe.
    pub fn conv(call: &Call<'_, '_>, kernel: &View) -> Built<Self> {
        let (placement, size) =
            (Placement::read(call.attributes)?, spatial(kernel.shape.get(2..).unwrap_or_default())?);
        if pair(call.attributes, "kernel_shape")?.is_some_and(|stated| stated != size) {
            return Err(format!("kernel_shape does not match its kernel of shape {:?}", kernel.shape));
        }
        Ok(Self::Conv { placement, size, groups: call.attributes.int("group")?.unwrap_or(1).max(0) as usize })
    }

    /// The axis of the kernel that counts the outputs.
    pub fn output_axis(&self) -> usize {
        usize::from(matches!(self, Self::Dense { outputs_first: false }))
    }

    /// The shape in which `count` numbers, one or one for each output, broadcast over the layer's `result`.
    pub fn per_output(&self, call: &Call<'_, '_>, result: ValueId, count: usize) -> Vec<usize> {
        let after = if matches!(self, Self::Conv { .. }) { call.builder.shape(result).len() - 2 } else { 0 };
        [vec![count], vec![1; after]].concat()
    }

    /// The layer on `x` and `kernel` as they are.
    pub fn sums(&self, call: &mut Call<'_, '_>, x: ValueId, kernel: &View, bias: Option<&View>) -> Built<ValueId> {
        match self {
            Self::Conv { placement, size, groups } => {
                let slide = placement.slide(call.builder.shape(x), *size)?;
                call.builder.conv(x, kernel, bias, *groups, slide)
            }
            Self::Dense { outputs_first: true } => call.builder.dense(x, kernel, bias),
            Self::Dense { outputs_first: false } => call.builder.matmul(x, kernel, bias),
        }
    }

    /// The layer. Where `x` and the kernel were both dequantised, it sums their levels and scales afterwards. That is
    /// exact, so every engine then rounds each activation to the same level.
    pub fn run(&self, call: &mut Call<'_, '_>, x: ValueId, kernel: &View, bias: Option<&View>) -> Built<ValueId> {
        let levels = call.notes.reals.get(&x).copied();
        let Some((levels, scales)) = levels.and_then(|levels| Some((levels, self.scales_by_output(call, kernel)?)))
        else {
            return self.sums(call, x, kernel, bias);
        };
        let tensor = call.builder.network().tensor(kernel.tensor);
        let Some(Formula::Dequantised { zero_points, .. }) = tensor.formula.clone() else {
            unreachable!("it has scales")
        };
        let codec = Codec { steps: Vec::new(), ..tensor.codec.clone() };
        let whole = call.builder.reading(kernel, codec, None, zero_points);
        let sums = self.sums(call, levels.centred, &whole, None)?;
        let shape = self.per_output(call, sums, scales.elements());
        let factors = call.builder.derived(&shape, Formula::Rescaled { scales, times: levels.step, over: 1.0 });
        let mut y = call.builder.binary(Binary::Mul, sums, factors)?;
        if let Some(bias) = bias {
            call.builder.claim(bias, Role::Bias);
            y = call.builder.binary(Binary::Add, y, self.bias(call, sums, kernel, bias)?)?;
        }
        Ok(call.builder.extend_layer(sums, y))
    }

    /// `bias` in the shape in which it is added to the layer's `result`.
    pub fn bias(&self, call: &Call<'_, '_>, result: ValueId, kernel: &View, bias: &View) -> Built<View> {
        let outputs = kernel.shape[self.output_axis()];
        if bias.elements() != outputs {
            return Err(format!("a bias of shape {:?} does not fit {outputs} outputs", bias.shape));
        }
        Ok(bias.with_shape(&self.per_output(call, result, outputs)))
    }

    /// The scale of each output, if the kernel is of dequantised integers and each output has just one.
    fn scales_by_output(&self, call: &Call<'_, '_>, kernel: &View) -> Option<View> {
        let tensor = call.builder.network().tensor(kernel.tensor);
        let (Some(Formula::Dequantised { scales: Some(scales), .. }), Format::Levels { .. }) =
            (&tensor.formula, tensor.codec.format)
        else {
            return None;
        };
        if scales.elements() == 1 {
            return Some(scales.clone());
        }
        shape::check_axis(&kernel.shape, self.output_axis()).ok()?;
        let [_, outputs, inner] = shape::around(&kernel.shape, self.output_axis());
        let slots = (0..tensor.words.len()).map(|index| (index / tensor.codec.run % scales.elements()) as u32);
        let slots = kernel.arrange(slots.collect());
        let sources: Vec<u32> = slots.iter().step_by(inner.max(1)).take(outputs).copied().collect();
        let alike = slots.iter().enumerate().all(|(at, slot)| *slot == sources[at / inner % outputs]);
        (alike && sources.len() == outputs).then(|| scales.rearranged(Layout { shape: vec![outputs], sources }))
    }
}
