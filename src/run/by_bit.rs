//! Tells the failures of a mix of faults apart by bit position and by input.

use std::collections::BTreeMap;

use super::record::{Failure, FailuresByInput};
use crate::engine::Counts;
use crate::error::Result;
use crate::fault::Fault;
use crate::outcome::Tally;

/// The failures of each bit of some `faults`, input by input. Engines count an input's trials over all faults together.
/// So faults that fail on only some inputs are run again, bit by bit, except in the bit that has the most of them,
/// which gets the remainder. `rerun` is given such faults, and their positions in `faults`.
pub fn failures(
    (faults, counts): (&[Fault], &Counts),
    has_alarms: bool,
    mut rerun: impl FnMut(&[usize], &[Fault]) -> Result<Counts>,
) -> Result<Vec<(u8, FailuresByInput)>> {
    let inputs = counts.by_input.len();
    let failures = |tally: &Tally| Failure::count_both(tally, has_alarms);
    // For each bit: the counts of its faults that fail on every input, and the positions of its other failing
    // faults.
    let mut bits: BTreeMap<u8, ([u64; 2], Vec<usize>)> = BTreeMap::new();
    for (position, counts) in counts.tallies().map(failures).enumerate().filter(|(_, counts)| counts[0] > 0) {
        let (everywhere, others) = bits.entry(faults[position].bit).or_default();
        match counts.iter().all(|count| count % inputs as u64 == 0) {
            true => *everywhere = [0, 1].map(|at| everywhere[at] + counts[at] / inputs as u64),
            false => others.push(position),
        }
    }
    let Some(largest) = bits.iter().max_by_key(|(_, (_, others))| others.len()).map(|(&bit, _)| bit) else {
        return Ok(Vec::new());
    };
    let (mut by_bit, mut rest) = (Vec::new(), counts.by_input.iter().map(failures).collect::<FailuresByInput>());
    for (bit, (everywhere, others)) in bits.into_iter().filter(|(bit, _)| *bit != largest) {
        let mut counts = vec![everywhere; inputs];
        if !others.is_empty() {
            let again: Vec<Fault> = others.iter().map(|&position| faults[position]).collect();
            let found = rerun(&others, &again)?.by_input;
            let found = found.iter().flat_map(failures);
            counts.as_flattened_mut().iter_mut().zip(found).for_each(|(sum, own)| *sum += own);
        }
        let pairs = rest.as_flattened_mut().iter_mut().zip(counts.as_flattened());
        pairs.for_each(|(rest, own)| *rest = rest.saturating_sub(*own));
        by_bit.push((bit, counts));
    }
    by_bit.push((largest, rest));
    Ok(by_bit)
}
