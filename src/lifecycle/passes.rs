//! Cuts a job into *passes*: visits to all its groups that each end at a checkpoint, where the units so far are a sample.
//!
//! A group's block has a set-up cost, so a pass skips checkpoints while they are quick to reach. No result depends on
//! where the passes end.

use super::journal::Block;

/// A pass may always take this long, in seconds.
const SHORT_PASS: f64 = 1.0;
/// Early passes each take this many times all the time before them, until they take `LONG_PASS` seconds.
const EARLY_GROWTH: f64 = 2.0;
const LONG_PASS: f64 = 20.0;
/// The last pass may take this many times as long as another would, to spare a short one after it.
const LAST_PASS: f64 = 2.0;

/// The parts of the `missing` blocks that lie before their groups' numbers in `ends`.
pub fn before(missing: &[Block], ends: &[u64]) -> Vec<Block> {
    let cut =
        |block: &Block| Block { group: block.group, units: block.units.start..block.units.end.min(ends[block.group]) };
    missing.iter().map(cut).filter(|block| !block.units.is_empty()).collect()
}

/// Which of the checkpoints that lie ahead the next pass ends at. `seconds_to` has the time that it would take to reach
/// each, and `elapsed` seconds have been spent on earlier passes.
pub fn next_end(seconds_to: &[f64], elapsed: f64) -> usize {
    let allowed = (EARLY_GROWTH * elapsed).clamp(SHORT_PASS, LONG_PASS);
    match seconds_to.last() {
        Some(&all) if all <= LAST_PASS * allowed => seconds_to.len() - 1,
        _ => seconds_to.iter().rposition(|&seconds| seconds <= allowed).unwrap_or(0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The times at which the passes of a job of `seconds` end, if its checkpoints lie a factor of 1.41 apart.
    fn ends(seconds: f64) -> Vec<f64> {
        let checkpoints = Vec::from_iter((0..40).rev().map(|steps| seconds / 2_f64.sqrt().powi(steps)));
        let (mut ends, mut next) = (vec![checkpoints[0]], 1);
        while next < checkpoints.len() {
            let now = checkpoints[next - 1];
            next += 1 + next_end(&Vec::from_iter(checkpoints[next..].iter().map(|end| end - now)), now);
            ends.push(checkpoints[next - 1]);
        }
        ends
    }

    #[test]
    fn a_short_job_takes_few_passes_and_a_long_one_stops_at_every_late_checkpoint() {
        assert_eq!([ends(2.0).len(), ends(3.0).len()], [2, 3]);
        let long = ends(36_000.0);
        assert!(long.len() < 32 && long.windows(2).all(|pair| pair[0] < 30.0 || pair[1] < 1.42 * pair[0]), "{long:?}");
    }
}
