//! The backward network while it is being built, with the small steps from which the rules of the gradient are made.

use std::collections::HashSet;

use crate::error::Built;
use crate::model::builder::Builder;
use crate::model::network::{Network, Node, Operand, ValueId};
use crate::model::op::{Binary, Fold, Unary};
use crate::model::shape;

pub struct Tape<'a> {
    pub forward: &'a Network,
    pub builder: Builder,
    /// For each value of `forward`, the value that holds it in the network that is being built.
    pub copies: Vec<ValueId>,
    /// The values of `forward` that hold fixed-point words, whose gradient is that of the numbers which they stand for.
    pub words: HashSet<ValueId>,
    /// What the gradients of the operands of the last attention have in common.
    pub attention: Option<AttentionShares>,
}

/// The shares with which the positions of an attention attend, and the gradient of their scores. Each is a row for the
/// positions' own keys, and a matrix for those of earlier positions.
#[derive(Clone, Copy)]
pub struct AttentionShares {
    pub output: ValueId,
    pub shares: [ValueId; 2],
    pub of_scores: [ValueId; 2],
}

impl Tape<'_> {
    /// An operand of a forward node, as the backward network reads it.
    pub fn operand(&self, operand: &Operand) -> Operand {
        match operand {
            Operand::Value(value) => self.copies[value.0].into(),
            Operand::Stored(_) => operand.clone(),
        }
    }

    /// Like [`Self::operand`], but a stored operand becomes a computed value too.
    pub fn computed(&mut self, operand: &Operand) -> Built<ValueId> {
        match operand {
            Operand::Value(value) => Ok(self.copies[value.0]),
            Operand::Stored(view) => {
                let zero = self.builder.zero()?;
                self.builder.binary(Binary::Add, zero, view.clone())
            }
        }
    }

    /// Computes the output of a forward `node`, which later steps then read in place of any earlier copy.
    pub fn repeat(&mut self, node: &Node) -> Built<()> {
        let operands = node.operands.iter().map(|operand| self.operand(operand)).collect();
        self.copies[node.output.0] = self.builder.repeat(self.forward, node, operands)?;
        Ok(())
    }

    pub fn shaped(&mut self, x: ValueId, shape: &[usize]) -> Built<ValueId> {
        if self.builder.shape(x) == shape { Ok(x) } else { self.builder.reshape(x, shape) }
    }

    pub fn product(&mut self, a: impl Into<Operand>, b: impl Into<Operand>) -> Built<ValueId> {
        self.builder.binary(Binary::Mul, a, b)
    }

    pub fn times(&mut self, x: ValueId, factor: f32) -> Built<ValueId> {
        if factor == 1.0 { Ok(x) } else { self.builder.with_scalar(Binary::Mul, x, factor) }
    }

    /// `x * factor + offset`.
    pub fn affine(&mut self, x: ValueId, factor: f32, offset: f32) -> Built<ValueId> {
        let scaled = self.times(x, factor)?;
        self.builder.with_scalar(Binary::Add, scaled, offset)
    }

    /// `x` where `condition` is not zero, and zero elsewhere, even where `x` is not finite.
    pub fn kept(&mut self, x: ValueId, condition: impl Into<Operand>) -> Built<ValueId> {
        self.builder.binary(Binary::Keep, x, condition)
    }

    /// `gradient` where `x` lies strictly between the `bounds`, and zero elsewhere.
    pub fn within(&mut self, mut gradient: ValueId, x: ValueId, [low, high]: [f32; 2]) -> Built<ValueId> {
        if low > f32::NEG_INFINITY {
            let low = self.builder.constant(&[], &[low]);
            let is_above = self.builder.binary(Binary::Less, low, x)?;
            gradient = self.kept(gradient, is_above)?;
        }
        if high < f32::INFINITY {
            let is_below = self.builder.with_scalar(Binary::Less, x, high)?;
            gradient = self.kept(gradient, is_below)?;
        }
        Ok(gradient)
    }

    pub fn of(&mut self, function: Unary, x: ValueId) -> Built<ValueId> {
        self.builder.unary(function, x)
    }

    /// Sums `gradient` along the axes on which an operand of `shape` was broadcast.
    pub fn unbroadcast(&mut self, gradient: ValueId, shape: &[usize]) -> Built<ValueId> {
        let whole = self.builder.shape(gradient);
        let lengths = shape::with_rank(shape, whole.len());
        let repeated = Vec::from_iter((0..whole.len()).filter(|&axis| lengths[axis] < whole[axis]));
        if repeated.is_empty() { Ok(gradient) } else { self.builder.reduce(gradient, Fold::Sum, &repeated, true) }
    }

    /// The sum of `terms`, which have as many elements as `shape`. `None` if there are none.
    pub fn sum(&mut self, terms: impl Iterator<Item = ValueId>, shape: &[usize]) -> Built<Option<ValueId>> {
        let mut total = None;
        for term in terms {
            let term = self.shaped(term, shape)?;
            total = Some(total.map_or(Ok(term), |total| self.builder.binary(Binary::Add, total, term))?);
        }
        Ok(total)
    }

    /// The sum of the squares in each of `channels` equal runs of `x`.
    pub fn squares(&mut self, x: ValueId, channels: usize) -> Built<ValueId> {
        let runs = self.shaped(x, &[channels, self.builder.network().value(x).elements() / channels])?;
        let squares = self.product(runs, runs)?;
        self.builder.reduce(squares, Fold::Sum, &[1], true)
    }
}
