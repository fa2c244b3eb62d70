//! The gradients of the operations that move, pick and pool elements.

use super::tape::Tape;
use crate::error::Built;
use crate::model::layout::Layout;
use crate::model::network::{Node, ValueId};
use crate::model::op::{Batch, Binary, Fold, Op, Operation, Pick, Pool, Unary, Window};
use crate::model::shape;

impl Tape<'_> {
    /// The opposite of a gather: a tensor of this many `elements`, in which element `targets[i]` gets the element
    /// `source(i)` of `gradient` added to it. `None` if every target is padding.
    pub fn scatter(
        &mut self,
        gradient: ValueId,
        targets: &[u32],
        source: impl Fn(usize) -> usize,
        elements: usize,
    ) -> Built<Option<ValueId>> {
        let pairs = || targets.iter().enumerate().filter(|(_, target)| **target != Op::FILL);
        let mut terms = vec![0_usize; elements];
        pairs().for_each(|(_, &target)| terms[target as usize] += 1);
        let Some(most) = terms.iter().copied().max().filter(|&most| most > 0) else { return Ok(None) };
        let mut sources = vec![Op::FILL; shape::elements(&[most, elements])?];
        for (at, &target) in pairs() {
            terms[target as usize] -= 1;
            sources[terms[target as usize] * elements + target as usize] = source(at) as u32;
        }
        let stacked = self.builder.rearrange(gradient, Layout { shape: vec![most, elements], sources }, 0.0)?;
        Ok(Some(if most == 1 { stacked } else { self.builder.reduce(stacked, Fold::Sum, &[0], true)? }))
    }

    pub fn back_through_pool(&mut self, node: &Node, pool: &Pool, gradient: ValueId) -> Built<Option<ValueId>> {
        let (Pool { fold, planes, window }, x) = (*pool, node.first_input());
        let (taps, area, elements) = (taps_of(&window, planes)?, window.output_area(), planes * window.input_area());
        let mut gradient = self.shaped(gradient, &[planes, 1, area])?;
        if fold == Fold::Max {
            // Equal maxima share the gradient equally.
            let seen = self.builder.rearrange(self.copies[x.0], taps.clone(), f32::NEG_INFINITY)?;
            let largest = self.shaped(self.copies[node.output.0], &[planes, 1, area])?;
            let is_largest = self.builder.binary(Binary::Equal, seen, largest)?;
            let ties = self.builder.reduce(is_largest, Fold::Sum, &[1], true)?;
            let shares = self.builder.binary(Binary::Div, gradient, ties)?;
            let of_taps = self.product(is_largest, shares)?;
            return self.scatter(of_taps, &taps.sources, |at| at, elements);
        }
        if fold != Fold::Sum {
            let divisors = self.builder.constant(&[area], &divisors(pool));
            gradient = self.builder.binary(Binary::Div, gradient, divisors)?;
        }
        self.scatter(gradient, &taps.sources, |at| at / (window.taps() * area) * area + at % area, elements)
    }

    /// The gradient of the elements that are picked from, as a product with a matrix that marks each picked position.
    pub fn back_through_pick(&mut self, node: &Node, pick: &Pick, gradient: ValueId) -> Built<ValueId> {
        let Pick { batches, rows, length, picks } = *pick;
        let positions = self.computed(&node.operands[1])?;
        let positions = self.of(Unary::Floor, positions)?;
        let positions = self.shaped(positions, &[batches, picks, 1])?;
        let all = self.builder.constant(&[length], &Vec::from_iter((0..length).map(|position| position as f32)));
        let is_picked = self.builder.binary(Binary::Equal, positions, all)?;
        let gradient = self.shaped(gradient, &[batches, rows, picks])?;
        self.builder.product(gradient, is_picked)
    }
}

/// What each tap of `window` reads at each output position of each of `planes`, as `[planes, taps, output area]`.
pub fn taps_of(window: &Window, planes: usize) -> Built<Layout> {
    let shape = vec![planes, window.taps(), window.output_area()];
    let mut sources = Vec::with_capacity(shape::elements(&shape)?);
    let along = |axis: usize, tap: usize| {
        (0..window.output[axis]).map(move |at| {
            let padded = at * window.stride[axis] + tap * window.dilation[axis];
            padded.checked_sub(window.pad[axis]).filter(|&read| read < window.input[axis])
        })
    };
    for (plane, tap) in (0..planes).flat_map(|plane| (0..window.taps()).map(move |tap| (plane, tap))) {
        for row in along(0, tap / window.size[1]) {
            let source = |column: Option<usize>| Some((plane * window.input[0] + row?) * window.input[1] + column?);
            sources
                .extend(along(1, tap % window.size[1]).map(|column| source(column).map_or(Op::FILL, |at| at as u32)));
        }
    }
    Ok(Layout { shape, sources })
}

/// What a mean divides by at each output position: the sum of a plane of ones, over its mean.
fn divisors(mean: &Pool) -> Vec<f32> {
    let ones = vec![1.0; mean.window.input_area()];
    let batch = Batch { inputs: 1, data: &[&ones], shapes: &[&mean.window.input], output: &mean.window.output };
    let [sums, means] = [Fold::Sum, mean.fold].map(|fold| Pool { fold, planes: 1, ..*mean }.evaluate(&batch));
    sums.iter().zip(means).map(|(sum, mean)| if *sum == 0.0 { 1.0 } else { (sum / mean).round() }).collect()
}
