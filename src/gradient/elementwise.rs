//! The gradients of the operations that work element by element. Rounding passes a gradient straight through, except
//! where it saturates.

use std::f32::consts::FRAC_2_SQRT_PI;

use super::tape::Tape;
use crate::error::Built;
use crate::model::guard::Guard;
use crate::model::network::{Node, ValueId};
use crate::model::op::{Binary, Norm, Unary};
use crate::model::shape;
use crate::number::Codec;
use crate::plan::norm_entry;

impl Tape<'_> {
    pub fn back_through_unary(&mut self, node: &Node, function: Unary, gradient: ValueId) -> Built<ValueId> {
        let shape = &self.forward.value(node.output).shape;
        let (x, y) = (self.shaped(self.copies[node.first_input().0], shape)?, self.copies[node.output.0]);
        let slope = match function {
            _ if function == Unary::RELU => return self.kept(gradient, y),
            Unary::Clip { low, high } | Unary::Guard(Guard { low, high, clips: true, .. }) => {
                return self.within(gradient, y, [low, high]);
            }
            Unary::Floor | Unary::Round | Unary::Guard(_) => return Ok(gradient),
            Unary::Quantise { step, low, high } => {
                let unsaturated = self.within(gradient, x, [(low - 0.5) * step, (high + 0.5) * step])?;
                return self.times(unsaturated, step.recip());
            }
            Unary::HardSigmoid { alpha, .. } => {
                let unsaturated = self.within(gradient, y, [0.0, 1.0])?;
                return self.times(unsaturated, alpha);
            }
            Unary::Log => {
                let quotient = self.builder.binary(Binary::Div, gradient, x)?;
                return self.kept(quotient, gradient);
            }
            Unary::Sqrt => {
                // The slope at zero is infinite, and is taken as zero, as that of a norm is at the origin.
                let quotient = self.builder.binary(Binary::Div, gradient, y)?;
                let finite = self.kept(quotient, y)?;
                return self.times(finite, 0.5);
            }
            Unary::Atan => {
                let square = self.product(x, x)?;
                let divisor = self.affine(square, 1.0, 1.0)?;
                return self.builder.binary(Binary::Div, gradient, divisor);
            }
            Unary::Exp => {
                let product = self.product(gradient, y)?;
                return self.kept(product, gradient);
            }
            Unary::LeakyRelu { slope } => {
                let is_negative = self.builder.with_scalar(Binary::Less, x, 0.0)?;
                self.affine(is_negative, slope - 1.0, 1.0)?
            }
            Unary::Sigmoid => {
                let rest = self.affine(y, -1.0, 1.0)?;
                self.product(rest, y)?
            }
            Unary::Tanh => {
                let square = self.product(y, y)?;
                self.affine(square, -1.0, 1.0)?
            }
            Unary::HardSwish => {
                let (gate, sixth) = (self.of(Unary::HardSigmoid { alpha: 1.0 / 6.0, beta: 0.5 }, x)?, 1.0 / 6.0);
                let of_gate = self.times(x, sixth)?;
                let of_gate = self.within(of_gate, gate, [0.0, 1.0])?;
                self.builder.binary(Binary::Add, of_gate, gate)?
            }
            Unary::Erf => {
                let square = self.product(x, x)?;
                let negated = self.times(square, -1.0)?;
                let bell = self.of(Unary::Exp, negated)?;
                self.times(bell, FRAC_2_SQRT_PI)?
            }
            Unary::Sin => self.of(Unary::Cos, x)?,
            Unary::Cos => {
                let sine = self.of(Unary::Sin, x)?;
                self.times(sine, -1.0)?
            }
        };
        self.product(gradient, slope)
    }

    /// The gradient of the operand at `position`, in the shape of the output.
    pub fn back_through_binary(
        &mut self,
        node: &Node,
        function: Binary,
        position: usize,
        gradient: ValueId,
    ) -> Built<ValueId> {
        let [a, b] = [0, 1].map(|position| self.operand(&node.operands[position]));
        match (function, position) {
            (Binary::Add | Binary::AddInt32, _) | (Binary::Sub | Binary::Remainder, 0) => Ok(gradient),
            (Binary::Sub, _) => self.times(gradient, -1.0),
            (Binary::Keep, _) => self.kept(gradient, b),
            (Binary::Fixed(pair), _) => self.back_through_fixed_pair(node, pair, position, gradient),
            (Binary::Less | Binary::Equal, _) => unreachable!("a comparison has no gradient"),
            (Binary::Max, _) => {
                let takes_b = self.builder.binary(Binary::Less, a, b)?;
                let is_taken = if position == 1 { takes_b } else { self.affine(takes_b, -1.0, 1.0)? };
                self.kept(gradient, is_taken)
            }
            (Binary::PRelu, _) => {
                let x = self.computed(&node.operands[0])?;
                let is_negative = self.builder.with_scalar(Binary::Less, x, 0.0)?;
                let of_negatives = self.kept(gradient, is_negative)?;
                if position == 1 {
                    return self.product(of_negatives, x);
                }
                let of_others = self.builder.binary(Binary::Sub, gradient, of_negatives)?;
                let sloped = self.product(of_negatives, b)?;
                self.builder.binary(Binary::Add, of_others, sloped)
            }
            (Binary::Remainder, _) => {
                let multiple = self.builder.binary(Binary::Sub, a, self.copies[node.output.0])?;
                let quotient = self.builder.binary(Binary::Div, multiple, b)?;
                let product = self.product(gradient, quotient)?;
                self.times(product, -1.0)
            }
            // An output that is masked out later may be infinite, and its gradient of zero must stay zero.
            (Binary::Mul, _) => {
                let product = self.product(gradient, if position == 0 { b } else { a })?;
                self.kept(product, gradient)
            }
            (Binary::Div | Binary::Quotient, _) => {
                let mut quotient = self.builder.binary(Binary::Div, gradient, b.clone())?;
                if position == 1 {
                    let product = self.product(quotient, a)?;
                    let product = self.builder.binary(Binary::Div, product, b)?;
                    quotient = self.times(product, -1.0)?;
                }
                self.kept(quotient, gradient)
            }
        }
    }

    pub fn back_through_norm(&mut self, node: &Node, norm: &Norm, gradient: ValueId) -> Built<ValueId> {
        let stored = Vec::from_iter(node.views().map(|view| view.values(self.forward.tensor(view.tensor))));
        let around = shape::around(self.forward.shape(&node.operands[0]), 1);
        let factor = |channel: usize| norm_entry(norm, [0, 1, 2, 3].map(|operand| stored[operand][channel]))[1];
        let factors = self.builder.constant(&[around[1], 1], &Vec::from_iter((0..around[1]).map(factor)));
        let by_channel = self.shaped(gradient, &around)?;
        self.product(by_channel, factors)
    }

    pub fn back_through_rounding(&mut self, node: &Node, codec: &Codec, gradient: ValueId) -> Built<ValueId> {
        if codec.format.is_float() || codec.steps.len() > 1 || codec.zero_points.len() > 1 {
            return Ok(gradient);
        }
        let bounds = [f32::MIN, f32::MAX].map(|end| codec.round(0, end));
        self.within(gradient, self.copies[node.output.0], bounds)
    }
}
