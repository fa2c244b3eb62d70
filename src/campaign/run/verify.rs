//! `--verify`: some of a campaign's faults again, on the reference engine.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::plan::Plan;
use super::summary::Address;
use super::work::Picks;
use crate::engine::{Engine, Watch};
use crate::error::Result;
use crate::fault::Fault;
use crate::fault::permutation::Permutation;
use crate::outcome::Tally;

/// Engines sum in different orders, so a few trials on the edge of a threshold may always differ.
const SPARE_TRIALS: f64 = 2.0;
/// Beyond those, `unsafe` may differ in this share of the reference's Unsafe trials.
const UNSAFE_SHARE: f64 = 0.01;
/// And `top1_changed` and `non_finite` in this share, since where a sum overflows depends on its order.
const OVERFLOW_SHARE: f64 = 0.05;

/// A summary's `verify`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Verification {
    pub passed: bool,
    pub faults: u64,
    pub reference_unsafe: u64,
    /// The absolute differences, summed over the faults.
    pub differences: Tally,
    pub disagreements: Vec<Disagreement>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Disagreement {
    #[serde(flatten)]
    pub address: Address,
    pub counted: Tally,
    pub reference: Tally,
}

/// Picks `count` of the draws in `slices`, at random and about as many from each group.
///
/// In proportion to the draws, nearly all would lie in the largest tensor and the others would go unchecked.
pub fn pick(count: u64, slices: &[Range<u64>], seed: u64) -> Picks {
    let size = |group: usize| slices[group].end - slices[group].start;
    let mut groups: Vec<usize> = (0..slices.len()).collect();
    groups.sort_by_key(|&group| size(group));
    let mut picks = Picks::new();
    for (done, &group) in groups.iter().enumerate() {
        let share = (count - picks.len() as u64).div_ceil((groups.len() - done) as u64).min(size(group));
        let order = Permutation::new(size(group), seed, &format!("verify {group}"));
        picks.extend((0..share).map(|position| ((group, slices[group].start + order.get(position)), None)));
    }
    picks
}

impl Verification {
    /// Compares `picks` with the `reference`. Those that an earlier sitting counted are run on `engine` again.
    pub fn run(
        plan: &Plan,
        picks: &Picks,
        engine: &mut dyn Engine,
        reference: &mut dyn Engine,
        watch: &dyn Watch,
    ) -> Result<Self> {
        let mut verification = Self::default();
        for (number, group) in plan.groups.iter().enumerate() {
            let own = picks.range((number, 0)..(number + 1, 0));
            let (faults, counted): (Vec<Fault>, Vec<Option<Tally>>) =
                own.map(|(&(_, draw), counted)| (group.draws.get(draw), *counted)).unzip();
            if faults.is_empty() {
                continue;
            }
            let counted = match counted.into_iter().collect() {
                Some(counted) => counted,
                None => engine.run_faults(group.site.place, &faults, watch)?.by_fault,
            };
            let expected = reference.run_faults(group.site.place, &faults, watch)?.by_fault;
            for ((fault, counted), expected) in faults.into_iter().zip(counted).zip(expected) {
                verification.compare(Address::new(&group.site.name, fault), counted, expected);
            }
        }
        verification.passed = verification.agrees();
        Ok(verification)
    }

    fn compare(&mut self, address: Address, counted: Tally, reference: Tally) {
        self.faults += 1;
        self.reference_unsafe += reference.r#unsafe;
        self.differences += Tally {
            masked: counted.masked.abs_diff(reference.masked),
            safe: counted.safe.abs_diff(reference.safe),
            r#unsafe: counted.r#unsafe.abs_diff(reference.r#unsafe),
            top1_changed: counted.top1_changed.abs_diff(reference.top1_changed),
            non_finite: counted.non_finite.abs_diff(reference.non_finite),
        };
        if counted != reference {
            self.disagreements.push(Disagreement { address, counted, reference });
        }
    }

    fn agrees(&self) -> bool {
        let within = |difference: u64, share| difference as f64 <= SPARE_TRIALS + share * self.reference_unsafe as f64;
        within(self.differences.r#unsafe, UNSAFE_SHARE)
            && within(self.differences.top1_changed, OVERFLOW_SHARE)
            && within(self.differences.non_finite, OVERFLOW_SHARE)
    }

    /// The verifications of two shards as one, which has passed if both have.
    pub fn join(mut self, other: Self) -> Self {
        self.passed &= other.passed;
        self.faults += other.faults;
        self.reference_unsafe += other.reference_unsafe;
        self.differences += other.differences;
        self.disagreements.extend(other.disagreements);
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fault::FaultKind;

    #[test]
    fn picks_are_spread_over_the_groups() {
        let slices = [5..1_000_000, 0..2, 0..0, 10..500];
        let picks = pick(20, &slices, 0);
        assert_eq!([0, 1, 2, 3].map(|group| picks.keys().filter(|key| key.0 == group).count()), [9, 2, 0, 9]);
        assert!(picks.keys().all(|(group, draw)| slices[*group].contains(draw)));
        assert_eq!(pick(u64::MAX, &slices[1..], 0).len(), 492);
    }

    #[test]
    fn only_masked_against_safe_may_differ_freely() {
        let reference = Tally { masked: 100, safe: 100, r#unsafe: 200, top1_changed: 100, non_finite: 100 };
        let agrees = |counted| {
            let mut verification = Verification::default();
            verification.compare(
                Address::new("w", Fault { index: 0, bit: 0, kind: FaultKind::Flip }),
                counted,
                reference,
            );
            assert_eq!(verification.disagreements.len(), 1);
            verification.agrees()
        };
        assert!(agrees(Tally { masked: 0, safe: 200, ..reference }));
        assert!(agrees(Tally { r#unsafe: 204, top1_changed: 88, non_finite: 112, ..reference }));
        assert!(!agrees(Tally { r#unsafe: 195, ..reference }));
        assert!(!agrees(Tally { top1_changed: 113, ..reference }));
        assert!(!agrees(Tally { non_finite: 87, ..reference }));
    }
}
