//! The gradient of each weight of a layer, and the change of a weight from which that gradient no longer serves.

use super::super::sliding::add_tap;
use super::super::tensor::Octet;
use super::effects::Changed;
use super::sums::{add_products, spread, squares};
use crate::model::op::{Linear, Window};

/// A change of a layer's channel is small while its norm is below this share of that of the channel's own variation.
const SMALL: f32 = 0.2;
/// A channel with fewer elements than this shows too little of its variation, so that of the whole tensor is taken.
const ENOUGH_ELEMENTS: usize = 16;

/// A layer with the tensors of one lane group.
pub struct ReadyLayer<'a> {
    linear: &'a Linear,
    input: &'a [Octet],
    gradients: &'a [Octet],
    /// For each input channel, the norm of what one tap reads of it.
    input_norms: Vec<Octet>,
    /// For each output channel, the norm of the largest small change.
    small_norms: Vec<Octet>,
}

impl<'a> ReadyLayer<'a> {
    /// With `follows_all`, no change counts as small.
    pub fn new(linear: &'a Linear, input: &'a [Octet], output: &Changed<'a>, follows_all: bool) -> Self {
        let (input_area, area) = (linear.window.input_area(), linear.window.output_area());
        let root = |squares: Octet, factor: f32| squares.zip(squares, |squares, _| (factor * squares).sqrt());
        let share_read = (area as f32 / input_area as f32).min(1.0);
        let share = if follows_all { 0.0 } else { SMALL * SMALL };
        let of_whole = root(spread(output.golden), share / linear.outputs as f32);
        let small = |channel: &[Octet]| if area < ENOUGH_ELEMENTS { of_whole } else { root(spread(channel), share) };
        Self {
            linear,
            input,
            gradients: output.gradients,
            input_norms: input.chunks(input_area).map(|channel| root(squares(channel), share_read)).collect(),
            small_norms: output.golden.chunks(area).map(small).collect(),
        }
    }

    /// Writes the gradient of each probe with respect to the weight at `position` of the kernel to `slopes`, and gives
    /// the largest small change of that weight. `read` is scratch memory.
    pub fn weight(&self, position: usize, slopes: &mut [Octet], read: &mut Vec<Octet>) -> Octet {
        let (Linear { outputs, groups, window, .. }, depth) = (self.linear, self.linear.depth());
        let (output, area) = (position / depth, window.output_area());
        let channel = (output / (outputs / groups) * depth + position % depth) / window.taps();
        let mut plane = &self.input[channel * window.input_area()..][..window.input_area()];
        if *window != Window::pointwise(window.output) {
            read.clear();
            read.resize(area, Octet::default());
            add_tap(window, position % window.taps(), 1.0, plane, read);
            plane = read;
        }
        slopes.fill(Octet::default());
        add_products(plane, &self.gradients[output * area * slopes.len()..], slopes);
        self.small_norms[output]
            .zip(self.input_norms[channel], |small, read| if read > 0.0 { small / read } else { f32::MAX })
    }
}
