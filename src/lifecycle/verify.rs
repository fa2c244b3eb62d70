//! `--verify`: some of a campaign's faults again, on the reference engine.

use std::collections::BTreeMap;
use std::ops::Range;

use super::store::Store;
use crate::engine::Engine;
use crate::error::Result;
use crate::fault::Fault;
use crate::fault::permutation::Permutation;
use crate::monitor::{Monitor, StopOnly};
use crate::outcome::Tally;
use crate::results::{Disagreement, FaultAddress, Verification};
use crate::subject::{FaultPlan, Subject};

/// The topic of the journal's notes.
const TOPIC: &str = "verify";
/// Engines sum in different orders, so a few trials on the edge of a threshold may always differ.
const SPARE_TRIALS: f64 = 2.0;
/// Beyond those, `unsafe` may differ in this share of the reference's Unsafe trials.
const UNSAFE_SHARE: f64 = 0.01;
/// And `top1_changed` and `non_finite` in this share, since where a sum overflows depends on its order.
const OVERFLOW_SHARE: f64 = 0.05;

/// The draws that will be rerun, by group and number, each with what it was counted as, once that is known.
pub type Picks = BTreeMap<(usize, u64), Option<Tally>>;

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

/// Compares `picks` with the reference engine, and notes the result in `store`. Those whose counts are not known are
/// run on `engine` again.
pub fn run(
    plan: &FaultPlan,
    picks: &Picks,
    subject: &Subject,
    engine: &mut dyn Engine,
    store: &mut Store,
    monitor: &dyn Monitor,
) -> Result<()> {
    if picks.is_empty() {
        return Ok(());
    }
    let (mut reference, watch) = (subject.reference_engine(monitor)?, &StopOnly(monitor));
    let mut verification = Verification::default();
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
            compare(&mut verification, FaultAddress::new(&group.site.name, fault), counted, expected);
        }
    }
    verification.passed = is_close_enough(&verification);
    store.add_note(TOPIC, &verification)
}

fn compare(verification: &mut Verification, address: FaultAddress, counted: Tally, reference: Tally) {
    verification.faults += 1;
    verification.reference_unsafe += reference.r#unsafe;
    verification.differences += Tally {
        masked: counted.masked.abs_diff(reference.masked),
        safe: counted.safe.abs_diff(reference.safe),
        r#unsafe: counted.r#unsafe.abs_diff(reference.r#unsafe),
        top1_changed: counted.top1_changed.abs_diff(reference.top1_changed),
        non_finite: counted.non_finite.abs_diff(reference.non_finite),
        ..Tally::default()
    };
    if counted != reference {
        verification.disagreements.push(Disagreement { address, counted, reference });
    }
}

fn is_close_enough(verification: &Verification) -> bool {
    let within =
        |difference: u64, share| difference as f64 <= SPARE_TRIALS + share * verification.reference_unsafe as f64;
    within(verification.differences.r#unsafe, UNSAFE_SHARE)
        && within(verification.differences.top1_changed, OVERFLOW_SHARE)
        && within(verification.differences.non_finite, OVERFLOW_SHARE)
}

/// What the shards in `store` have found together.
pub fn found(store: &Store) -> Result<Option<Verification>> {
    Ok(store.notes(TOPIC)?.into_iter().reduce(Verification::join))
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
        let reference =
            Tally { masked: 100, safe: 100, r#unsafe: 200, top1_changed: 100, non_finite: 100, ..Tally::default() };
        let agrees = |counted| {
            let mut verification = Verification::default();
            compare(
                &mut verification,
                FaultAddress::new("w", Fault { index: 0, bit: 0, kind: FaultKind::Flip }),
                counted,
                reference,
            );
            assert_eq!(verification.disagreements.len(), 1);
            is_close_enough(&verification)
        };
        assert!(agrees(Tally { masked: 0, safe: 200, ..reference }));
        assert!(agrees(Tally { r#unsafe: 204, top1_changed: 88, non_finite: 112, ..reference }));
        assert!(!agrees(Tally { r#unsafe: 195, ..reference }));
        assert!(!agrees(Tally { top1_changed: 113, ..reference }));
        assert!(!agrees(Tally { non_finite: 87, ..reference }));
    }
}
