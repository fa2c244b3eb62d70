//! TFLite's step from integer sums to levels, on all channels or one.

use super::batch::Batch;
use super::elementwise::channel_runs;
use super::integers;
use super::stored::Values;
use super::tensor::{Octet, Tensor};
use crate::model::op::{ChannelScaling, Requantise};
use crate::plan::Step;

/// Whether `op` takes one int32 sum for each result, so that it can work in place and be fused with other steps.
pub fn is_elementwise(op: &Requantise) -> bool {
    op.digits.count == 1 && !op.is_int64
}

/// The scaling of `channel`: that of a fault's `hit`, or else what the step's `stored` operands hold.
fn scaling(channel: usize, hit: Option<&[f32; 4]>, stored: &[Values<'_>]) -> ChannelScaling {
    let lengths: [usize; 5] = std::array::from_fn(|operand| stored.get(operand).map_or(0, |values| values.len()));
    let read = || ChannelScaling::read(channel, &lengths[..stored.len()], |operand, at| stored[operand][at]);
    hit.map_or_else(read, |words| ChannelScaling::from_words(words.map(f32::to_bits)))
}

/// Applies an elementwise `op` to `sums`, which start at element `first` of a tensor with channels of `area`.
pub fn in_place(
    op: &Requantise,
    sums: &mut [Octet],
    [first, area]: [usize; 2],
    hit: Option<&[f32; 4]>,
    stored: &[Values<'_>],
) {
    for (channel, run) in channel_runs(sums, first, area) {
        integers::requantise(*op, scaling(channel, hit, stored), bytemuck::cast_slice_mut(run));
    }
}

impl Batch<'_> {
    /// Runs an `op` whose sums are int64s, or have several digits.
    pub(super) fn requantise_digits(&self, step: &Step, op: &Requantise) -> Tensor {
        let mut output = self.new_output(step);
        let stored = Vec::from_iter((1..step.reads.len()).map(|operand| self.stored(step, operand)));
        let area = step.reads[0].elements() / op.digits.count / op.channels;
        for (lane_group, to) in output.lane_groups_mut().enumerate() {
            let (first, hit) = (self.first(step.output, lane_group), self.hit(step, lane_group));
            // A fault in the bias reads the golden sums, which have all channels.
            let from = self.computed(step.reads[0].source, lane_group);
            let mut start = if from.len() == step.reads[0].elements() { first * op.digits.count } else { 0 };
            for (channel, run) in channel_runs(to, first, area) {
                of_digits(op, scaling(channel, hit, &stored), &from[start..][..run.len() * op.digits.count], run);
                start += run.len() * op.digits.count;
            }
        }
        output
    }
}

/// `sums` has the elements of `run` for one digit after another.
fn of_digits(op: &Requantise, scaling: ChannelScaling, sums: &[Octet], run: &mut [Octet]) {
    let (sums, run): (&[f32], &mut [f32]) = (bytemuck::cast_slice(sums), bytemuck::cast_slice_mut(run));
    let apart = run.len();
    for (at, to) in run.iter_mut().enumerate() {
        *to = op.of_digits(sums[at..].iter().copied().step_by(apart), scaling);
    }
}
