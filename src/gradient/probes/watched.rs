//! Chooses the probes that a map watches on one input.

use super::conditions::{conditions, leads};
use super::outputs;
use super::probe::{Probe, condensed, signs};
use crate::model::Judge;
use crate::model::network::{Network, Pixels};
use crate::outcome::{Rule, direction};

/// A bound of zero is taken as this, so that its reciprocal is finite.
const LEAST_BOUND: f32 = 1e-30;
/// The median magnitude of a normal variable, in standard deviations.
const MEDIAN_DEVIATION: f32 = 0.6745;
/// A segmentation's probes are spread over this many times as many pixels as must change class.
const WATCHED_PIXELS: usize = 4;

/// What a prediction watches on one input.
pub struct Probes {
    pub list: Vec<Probe>,
    /// The reciprocal of each output's lower bound, and of its upper bound, in the form of a probe's weights. The
    /// backward pass then carries them to wherever the outputs were before they were moved.
    pub reciprocal_bounds: [Vec<(u32, f32)>; 2],
}

impl Probes {
    /// At most `most` probes for `input`, on which the network's joined outputs are `golden`.
    pub fn new(network: &Network, rule: &Rule, golden: &[f32], input: &[f32], most: usize) -> Self {
        let list = match rule.task.judge() {
            Judge::Pixels => of_pixels(golden, &network.pixels.expect("the task was checked"), rule.safe_within, most),
            Judge::Direction => of_direction(golden, rule.safe_within, most),
            _ => condensed(conditions(network, rule, golden, input), most),
        };
        let bounds = outputs::bounds(network, rule, golden, input);
        let reciprocals = |(side, sign): (usize, f32)| {
            (0..).zip(bounds.iter().map(|bounds| sign / bounds[side].abs().max(LEAST_BOUND))).collect()
        };
        Self { list, reciprocal_bounds: [(0, -1.0), (1, 1.0)].map(reciprocals) }
    }
}

/// The gaps between the top two classes of some of the pixels that are nearest to changing class. Each votes for the
/// pixels that it stands for.
fn of_pixels(golden: &[f32], pixels: &Pixels, share: f32, most: usize) -> Vec<Probe> {
    let ([pixel_stride, class_stride], needed) = (pixels.strides(), pixels.tolerated(share) + 1);
    let of_pixel = |pixel: usize| {
        let position = |class: usize| pixel * pixel_stride + class * class_stride;
        leads(&Vec::from_iter((0..pixels.classes).map(|class| golden[position(class)])), 1, position)
    };
    let mut gaps = Vec::from_iter((0..pixels.count()).flat_map(of_pixel));
    gaps.sort_by(Probe::by_slack);
    gaps.truncate(most.max(WATCHED_PIXELS * needed));
    let (count, watched) = (most.min(gaps.len()), gaps.len());
    let vote = watched as f32 / (count * needed) as f32;
    (0..count).map(|at| Probe { vote, ..gaps[(2 * at + 1) * watched / (2 * count)].clone() }).collect()
}

/// Seeded directions at right angles to an embedding. The movement along each is about normal, with the turn of the
/// embedding as its standard deviation, so the turn is too large when half of them leave their bounds.
fn of_direction(golden: &[f32], within: f32, most: usize) -> Vec<Probe> {
    let length = direction::length(golden).unwrap_or(f32::MIN_POSITIVE);
    let probe = |seed: usize| {
        let signs = Vec::from_iter(signs(seed as u64).take(golden.len()));
        let along: f32 = signs.iter().zip(golden).map(|(sign, value)| sign * value / length).sum();
        let weights = signs.iter().zip(golden).map(|(sign, value)| sign - along * value / length);
        let bound = MEDIAN_DEVIATION * within * length;
        Probe { vote: 2.0 / most as f32, ..Probe::new((0..).zip(weights).collect(), [-bound, bound]) }
    };
    (0..most).map(probe).collect()
}
