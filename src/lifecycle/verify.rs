//! `--verify`: reruns some of a campaign's faults on the reference engine, and compares the counts.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;

use super::store::Store;
use crate::engine::{Engine, agreement};
use crate::error::Result;
use crate::fault::FaultId;
use crate::fault::permutation::Permutation;
use crate::monitor::{Monitor, StopOnly};
use crate::outcome::Tally;
use crate::results::fault_table::FaultRow;
use crate::results::{Disagreement, FaultAddress, Verification};
use crate::subject::{FaultPlan, Subject};

/// The topic under which the journal stores verification results.
const TOPIC: &str = "verify";

/// The faults that will be rerun, each with its group, and with its tally if the journal has kept that.
pub struct Picks {
    wanted: usize,
    seed: u64,
    /// The faults that are picked at random, from each group in turn.
    any: Vec<(usize, FaultId)>,
    counted: HashMap<(usize, FaultId), Option<Tally>>,
    /// For each group, as many of its Unsafe faults as could be needed, keyed by a seeded hash that orders them at
    /// random.
    not_safe: BTreeMap<usize, BTreeMap<u64, (FaultId, Tally)>>,
}

impl Picks {
    /// Picks `count` of the draws in `slices`, at random and about as many from each group.
    ///
    /// Picks in proportion to the draws would nearly all lie in the largest tensor, and leave the other tensors
    /// unchecked.
    pub fn new(count: u64, slices: &[Range<u64>], seed: u64, fault_of: impl Fn(usize, u64) -> FaultId) -> Self {
        let draws = slices.iter().enumerate().map(|(group, slice)| {
            let (order, fault_of) =
                (Permutation::new(slice.end - slice.start, seed, &format!("verify {group}")), &fault_of);
            (0..slice.end - slice.start)
                .map(move |position| (group, fault_of(group, slice.start + order.get(position))))
        });
        let any = in_turns(draws.collect(), count as usize);
        let counted = any.iter().map(|&pick| (pick, None)).collect();
        Self { wanted: any.len(), seed, any, counted, not_safe: BTreeMap::new() }
    }

    /// Records the tally that the campaign counted for a fault, and keeps the fault as a candidate if it is Unsafe.
    pub fn see(&mut self, group: usize, &FaultRow { fault, tally, .. }: &FaultRow) {
        self.counted.entry((group, fault)).and_modify(|counted| *counted = Some(tally));
        if tally.r#unsafe > 0 {
            let kept = self.not_safe.entry(group).or_default();
            kept.insert(BuildHasherDefault::<DefaultHasher>::new().hash_one((self.seed, fault)), (fault, tally));
            if kept.len() > self.wanted / 2 {
                kept.pop_last();
            }
        }
    }

    /// The faults to rerun, by group. Up to half are Unsafe faults: random picks would often include none, and
    /// agreement would then say little.
    fn chosen(&self) -> BTreeMap<usize, Vec<(FaultId, Option<Tally>)>> {
        let not_safe = self
            .not_safe
            .iter()
            .map(|(&group, kept)| kept.values().map(move |&(fault, tally)| ((group, fault), Some(tally))));
        let not_safe = in_turns(not_safe.collect(), self.wanted / 2);
        let taken: HashSet<_> = not_safe.iter().map(|(pick, _)| *pick).collect();
        let others = self.any.iter().filter(|pick| !taken.contains(pick)).map(|pick| (*pick, self.counted[pick]));
        let mut chosen: BTreeMap<usize, Vec<_>> = BTreeMap::new();
        for ((group, fault), counted) in not_safe.into_iter().chain(others).take(self.wanted) {
            chosen.entry(group).or_default().push((fault, counted));
        }
        chosen
    }
}

/// Up to `count` items, one from each of the `sources` in turn.
fn in_turns<I: Iterator>(mut sources: Vec<I>, count: usize) -> Vec<I::Item> {
    let mut items = Vec::new();
    while items.len() < count && !sources.is_empty() {
        sources.retain_mut(|source| source.next().map(|item| items.push(item)).is_some());
    }
    items.truncate(count);
    items
}

/// Compares `picks` with the reference engine, and notes the result in `store`. A pick whose tally on all inputs is not
/// known is first run on `engine` again.
pub fn run(
    plan: &FaultPlan,
    picks: &Picks,
    subject: &Subject,
    engine: &mut dyn Engine,
    store: &mut Store,
    monitor: &dyn Monitor,
) -> Result<()> {
    if picks.wanted == 0 {
        return Ok(());
    }
    let (mut reference, watch) = (subject.reference_engine(monitor)?, &StopOnly(monitor));
    let (mut verification, counts_objects) = (Verification::default(), store.header().counts_objects());
    for (group, picks) in picks.chosen() {
        let (faults, counted): (Vec<FaultId>, Vec<_>) = picks.into_iter().unzip();
        let whole = |counted: Option<Tally>| counted.filter(|tally| tally.trials() == subject.dataset.len() as u64);
        let counted = match counted.into_iter().map(whole).collect() {
            Some(counted) => counted,
            None => plan.groups[group].rerun(engine, &faults, watch)?.by_fault(),
        };
        let expected = plan.groups[group].rerun(reference.as_mut(), &faults, watch)?.by_fault();
        for ((fault, counted), expected) in faults.into_iter().zip(counted).zip(expected) {
            let [counted, expected] = [counted, expected].map(|tally| tally.with_objects_if(counts_objects));
            compare(&mut verification, plan.design.address(group, fault), counted, expected);
        }
    }
    verification.passed = is_close_enough(&verification);
    store.add_note(TOPIC, &verification)
}

fn compare(verification: &mut Verification, address: FaultAddress, counted: Tally, reference: Tally) {
    let counted = agreement::comparable(counted, reference);
    verification.faults += 1;
    *verification.unsafe_faults.get_or_insert(0) += u64::from(reference.r#unsafe > 0);
    verification.reference_unsafe += reference.r#unsafe;
    verification.differences += agreement::differences(counted, reference);
    if counted != reference {
        verification.disagreements.push(Disagreement { address, counted, reference });
    }
}

fn is_close_enough(verification: &Verification) -> bool {
    agreement::excess(verification.differences, verification.reference_unsafe).is_none()
}

/// The verification results of all shards in `store`, joined.
pub fn found(store: &Store) -> Result<Option<Verification>> {
    Ok(store.notes(TOPIC)?.into_iter().reduce(Verification::join))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fault::{Fault, FaultKind};

    fn flip(index: u32) -> FaultId {
        FaultId::Single(Fault { index, bit: 0, kind: FaultKind::Flip })
    }

    #[test]
    fn picks_are_spread_over_the_groups() {
        let slices = [5..1_000_000, 0..2, 0..0, 10..500];
        let pick = |count, slices| Picks::new(count, slices, 0, |_, draw| flip(draw as u32)).any;
        let picks = pick(20, &slices);
        assert_eq!([0, 1, 2, 3].map(|group| picks.iter().filter(|key| key.0 == group).count()), [9, 2, 0, 9]);
        assert!(picks.iter().all(|(group, fault)| slices[*group].contains(&fault.index().into())));
        assert_eq!(pick(u64::MAX, &slices[1..]).len(), 492);
    }

    #[test]
    fn up_to_half_of_the_picks_are_unsafe_faults() {
        for (failing, expected) in [(3, 3), (100, 5)] {
            let mut picks = Picks::new(10, &[0..1_000_000, 0..0], 0, |_, draw| flip(draw as u32));
            let tally = Tally { r#unsafe: 1, ..Tally::default() };
            (0..failing).for_each(|index| {
                picks.see(0, &FaultRow { fault: flip(index), tally, values: None, list_position: 0 })
            });
            let chosen = &picks.chosen()[&0];
            assert_eq!((chosen.len(), chosen.iter().filter(|(_, counted)| counted.is_some()).count()), (10, expected));
        }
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
