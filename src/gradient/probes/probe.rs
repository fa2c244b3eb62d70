//! One probe, and how several are pooled into one.

use std::cmp::Ordering;

use rand::rngs::ChaCha8Rng;
use rand::{Rng, SeedableRng};

/// How much further the largest of many independent movements reaches than the largest of a few.
const LARGEST_OF_MANY: f32 = 1.4;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Probe {
    /// The positions of some elements of the joined outputs, each with its weight.
    pub weights: Vec<(u32, f32)>,
    /// The least and the greatest movement of the sum that stay within the rule.
    pub bounds: [f32; 2],
    /// A trial is predicted Unsafe when the probes that leave their bounds have a vote of 1 together.
    pub vote: f32,
}

impl Probe {
    pub(super) fn new(weights: Vec<(u32, f32)>, bounds: [f32; 2]) -> Self {
        Self { weights, bounds, vote: 1.0 }
    }

    /// The least movement that leaves the bounds.
    pub fn slack(&self) -> f32 {
        (-self.bounds[0]).min(self.bounds[1]).max(f32::MIN_POSITIVE)
    }

    pub fn by_slack(&self, other: &Self) -> Ordering {
        self.slack().total_cmp(&other.slack())
    }
}

/// The logit of `share`, which is infinite from 0 down and from 1 up.
pub(super) fn logit(share: f64) -> f64 {
    let share = share.clamp(0.0, 1.0);
    (share / (1.0 - share)).ln()
}

/// At most `most` probes for `conditions`. If there are more conditions, the tightest get half of the probes, and the
/// others are pooled in the other half.
pub(super) fn condensed(mut conditions: Vec<Probe>, most: usize) -> Vec<Probe> {
    if conditions.len() > most {
        conditions.sort_by(Probe::by_slack);
        let (others, pools) = (conditions.split_off(most / 2), most - most / 2);
        for first in 0..pools {
            let members = || others.iter().skip(first).step_by(pools);
            // When all members move alike and independently, the pool should leave its bounds as the first of them does.
            let spread = members().map(|it| (others[first].slack() / it.slack()).powi(2)).sum::<f32>().sqrt();
            let bound = (spread / LARGEST_OF_MANY).max(1.0) * others[first].slack();
            conditions.push(Probe { bounds: [-bound, bound], ..pooled(members(), first as u64) });
        }
    }
    conditions
}

/// One probe that adds up `members` with seeded signs. Each is scaled so that it has the slack of the tightest.
pub fn pooled<'a>(members: impl Iterator<Item = &'a Probe> + Clone, seed: u64) -> Probe {
    let (least, mut signs) = (members.clone().map(Probe::slack).fold(f32::MAX, f32::min), signs(seed));
    let weights = members.zip(&mut signs).flat_map(|(member, sign)| {
        member.weights.iter().map(move |&(output, weight)| (output, sign * weight * least / member.slack()))
    });
    Probe::new(weights.collect(), [-least, least])
}

pub(super) fn signs(seed: u64) -> impl Iterator<Item = f32> {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    std::iter::repeat_with(move || if random.next_u32().is_multiple_of(2) { 1.0 } else { -1.0 })
}
