//! Pools, reductions, and the softmax that is made of them.

use super::{Builder, Slide, slide};
use crate::error::Built;
use crate::model::network::ValueId;
use crate::model::op::{Binary, Fold, Op, Pool, Unary, Window};
use crate::model::shape;

impl Builder {
    /// Pools each window of `size` in each channel of `x`.
    pub fn pool(&mut self, x: ValueId, fold: Fold, size: [usize; 2], slide: Slide) -> Built<ValueId> {
        let over = self.shape(x);
        let window = slide.window(over, size)?;
        if (0..4).any(|side| slide.pad[side] > (size[side % 2] - 1) * slide.dilation[side % 2]) {
            return Err(format!("a window of {size:?} would lie wholly in the padding of {:?}", slide.pad));
        }
        let pool = Pool { fold, planes: over[0] * over[1], window };
        self.push(Op::Pool(pool), vec![x.into()], slide::output_shape(over, over[1], &window))
    }

    /// Pools each channel of `x` into one element, keeping the axes.
    pub fn global_pool(&mut self, x: ValueId, fold: Fold) -> Built<ValueId> {
        shape::check_axis(self.shape(x), 2)?;
        self.reduce(x, fold, &Vec::from_iter(2..self.shape(x).len()), true)
    }

    /// Reduces `x` along `axes`, which stay with length 1 if `keep_axes`.
    pub fn reduce(&mut self, x: ValueId, fold: Fold, axes: &[usize], keep_axes: bool) -> Built<ValueId> {
        let mut axes = axes.to_vec();
        axes.sort_unstable();
        axes.dedup();
        let mut shape = self.shape(x).to_vec();
        let mut folded = x;
        for run in axes.chunk_by(|axis, next| next - axis == 1) {
            let (first, last) = (run[0], run[run.len() - 1]);
            shape::check_axis(&shape, last)?;
            let (planes, columns) = (shape::around(&shape, first)[0], shape::around(&shape, last)[2]);
            let rows = shape[first..=last].iter().product();
            let window = Window::down_columns([rows, columns]);
            shape[first..=last].fill(1);
            folded = self.push(Op::Pool(Pool { fold, planes, window }), vec![folded.into()], shape.clone())?;
        }
        if keep_axes && folded != x {
            return Ok(folded);
        }
        let kept: Vec<usize> = (0..shape.len()).filter(|axis| !axes.contains(axis)).map(|axis| shape[axis]).collect();
        self.reshape(folded, &kept)
    }

    /// The softmax over `axes` together.
    pub fn softmax(&mut self, x: ValueId, axes: &[usize]) -> Built<ValueId> {
        let [_, powers, sum] = self.softmax_terms(x, axes)?;
        let result = self.binary(Binary::Div, powers, sum)?;
        Ok(self.note_softmax(x, sum, result))
    }

    /// The logarithm of [`Self::softmax`].
    pub fn log_softmax(&mut self, x: ValueId, axes: &[usize]) -> Built<ValueId> {
        let [shifted, _, sum] = self.softmax_terms(x, axes)?;
        let log = self.unary(Unary::Log, sum)?;
        let result = self.binary(Binary::Sub, shifted, log)?;
        Ok(self.note_softmax(x, sum, result))
    }

    /// The terms of a softmax: `x` minus its maximum, the exponentials of that, and their sum.
    fn softmax_terms(&mut self, x: ValueId, axes: &[usize]) -> Built<[ValueId; 3]> {
        let largest = self.reduce(x, Fold::Max, axes, true)?;
        let shifted = self.binary(Binary::Sub, x, largest)?;
        let powers = self.unary(Unary::Exp, shifted)?;
        Ok([shifted, powers, self.reduce(powers, Fold::Sum, axes, true)?])
    }

    fn note_softmax(&mut self, scores: ValueId, sum: ValueId, result: ValueId) -> ValueId {
        if self.network.value(sum).elements() == 1 {
            self.softmaxes.insert(result, scores);
        }
        result
    }
}
