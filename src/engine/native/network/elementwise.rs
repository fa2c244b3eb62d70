//! Operations on single elements of one lane group, in place.

use fearless_simd::dispatch;

use super::tensor::Octet;
use crate::engine::native::level::level;
use crate::model::shape;
use crate::number::{Codec, Format};

/// A run of a tensor's elements: all, or one channel.
#[derive(Clone, Copy)]
pub struct Part<'a> {
    pub elements: Elements<'a>,
    /// The position of the part's first element in the whole tensor.
    pub first: usize,
}

#[derive(Clone, Copy)]
pub enum Elements<'a> {
    Computed(&'a [Octet]),
    /// Stored elements, which are the same for every trial.
    Stored(&'a [f32]),
}

impl Part<'_> {
    /// Fills `to` from element `start` of the whole tensor on, or if `repeats` with that one element.
    #[inline(always)]
    pub fn copy(self, start: usize, repeats: bool, to: &mut [Octet]) {
        match (self.elements, start - self.first) {
            (Elements::Computed(from), start) if repeats => to.fill(from[start]),
            (Elements::Computed(from), start) => to.copy_from_slice(&from[start..][..to.len()]),
            (Elements::Stored(from), start) if repeats => to.fill(Octet::splat(from[start])),
            (Elements::Stored(from), start) => {
                to.iter_mut().zip(&from[start..]).for_each(|(to, &value)| *to = Octet::splat(value))
            }
        }
    }
}

/// How an operand is repeated to meet the output's shape.
pub struct Broadcast {
    /// Each axis's length and the operand's stride along it, the last axis first. Neighbouring axes that are contiguous
    /// are merged.
    axes: Vec<(usize, usize)>,
}

impl Broadcast {
    pub fn new(from: &[usize], to: &[usize]) -> Self {
        let (from, mut axes) = (shape::with_rank(from, to.len()), Vec::new());
        for ((&length, own), stride) in to.iter().zip(&from).zip(shape::strides(&from)).rev().filter(|it| *it.0.0 > 1) {
            let stride = if *own == 1 { 0 } else { stride };
            match axes.last_mut() {
                Some((inner, step)) if stride == *inner * *step => *inner *= length,
                _ => axes.push((length, stride)),
            }
        }
        Self { axes }
    }

    /// Whether the operand has an element for each of the output's.
    pub fn repeats_nothing(&self) -> bool {
        self.axes.iter().all(|&(_, stride)| stride > 0)
    }

    /// Fills `to` with the operand's elements for those of the output from `first` on.
    pub fn expand(&self, operand: Part<'_>, mut first: usize, mut to: &mut [Octet]) {
        let (run, step) = self.axes.first().copied().unwrap_or((1, 0));
        dispatch!(level(), _ => while !to.is_empty() {
            let source = self
                .axes
                .iter()
                .fold((first, 0), |(rest, source), (length, stride)| (rest / length, source + rest % length * stride));
            let length = to.len().min(run - first % run);
            let (now, later) = std::mem::take(&mut to).split_at_mut(length);
            operand.copy(source.1, step == 0, now);
            (first, to) = (first + now.len(), later);
        });
    }
}

/// Cuts `elements`, which start at element `first` of their tensor, where its runs of `length` end. Each piece comes
/// with the number of its run.
#[inline(always)]
pub fn channel_runs(
    elements: &mut [Octet],
    first: usize,
    length: usize,
) -> impl Iterator<Item = (usize, &mut [Octet])> {
    let (partial, whole) = elements.split_at_mut(elements.len().min(length - first % length));
    (first / length..).zip([partial].into_iter().chain(whole.chunks_mut(length)))
}

/// A batch norm on the elements from `first` on. `entry(n)` gives the parameters of the nth run of `run` elements.
pub fn normalise(lane_group: &mut [Octet], first: usize, run: usize, entry: impl Fn(usize) -> [f32; 4]) {
    dispatch!(level(), _ => for (number, run) in channel_runs(lane_group, first, run) {
        let [mean, factor, shift, _] = entry(number);
        for value in bytemuck::cast_slice_mut::<_, f32>(run) {
            *value = (*value - mean) * factor + shift;
        }
    });
}

/// Rounds the elements from `first` on to their stored format.
pub fn store(codec: &Codec, lane_group: &mut [Octet], first: usize) {
    if *codec == Codec::plain(Format::Bf16) {
        // With the format known, the loop becomes vector instructions.
        return dispatch!(level(), _ => for value in bytemuck::cast_slice_mut::<_, f32>(lane_group) {
            *value = half::bf16::from_f32(*value).to_f32();
        });
    }
    for (index, octet) in (first..).zip(lane_group) {
        octet.0 = octet.0.map(|value| codec.decode(index, codec.encode(index, value)));
    }
}
