//! The tally of each faulty copy in a run. Millions of cheap faults have few different tallies, so equal ones are shared,
//! and the host's work for each fault stays in the cache.

use crate::engine::Counts;
use crate::outcome::Tally;

/// The number of finished tallies that are remembered for sharing.
const REMEMBERED: usize = 256;

pub struct ByCopy {
    /// For each copy, its position in `tallies`. The first tally stays empty, for the copies with no trial yet.
    entries: Vec<u32>,
    tallies: Vec<Tally>,
    /// The positions of some finished tallies, by their hashes.
    finished: [u32; REMEMBERED],
    /// The number of trials with which a copy is finished.
    trials: u64,
}

impl ByCopy {
    pub fn new(copies: usize, trials: u64) -> Self {
        Self { entries: vec![0; copies], tallies: vec![Tally::default()], finished: [0; REMEMBERED], trials }
    }

    #[inline(always)]
    pub fn add(&mut self, copy: usize, tally: Tally) {
        if self.entries[copy] != 0 {
            self.tallies[self.entries[copy] as usize] += tally;
        } else if tally.trials() == self.trials {
            let hash = tally.masked.wrapping_mul(61).wrapping_add(tally.r#unsafe) as usize % REMEMBERED;
            if self.tallies[self.finished[hash] as usize] != tally {
                self.finished[hash] = self.push(tally);
            }
            self.entries[copy] = self.finished[hash];
        } else {
            self.entries[copy] = self.push(tally);
        }
    }

    fn push(&mut self, tally: Tally) -> u32 {
        self.tallies.push(tally);
        self.tallies.len() as u32 - 1
    }

    pub fn tallies(&self) -> impl Iterator<Item = Tally> {
        self.entries.iter().map(|&entry| self.tallies[entry as usize])
    }

    /// The counts of this many `faults`, of which the copies are those at the positions `running`. Every trial of the
    /// other faults is Masked.
    pub fn into_counts(mut self, faults: usize, running: &[usize], by_input: Vec<Tally>) -> Counts {
        let mut entries = vec![self.push(Tally::all_masked(self.trials)); faults];
        running.iter().zip(&self.entries).for_each(|(&position, &entry)| entries[position] = entry);
        Counts::indexed(entries, self.tallies, by_input)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_finished_copies_share_a_tally() {
        let (mut by_copy, safe) = (ByCopy::new(5, 3), |safe| Tally { safe, ..Tally::default() });
        let changed = Tally { top1_changed: 1, ..safe(3) };
        for (copy, tally) in [(0, safe(3)), (1, safe(1)), (2, safe(3)), (3, safe(1)), (1, safe(2)), (4, changed)] {
            by_copy.add(copy, tally);
        }
        assert_eq!(by_copy.entries[0], by_copy.entries[2]);
        let by_fault = by_copy.into_counts(6, &[5, 4, 3, 1, 0], Vec::new()).by_fault();
        assert_eq!(by_fault, [changed, safe(1), Tally::all_masked(3), safe(3), safe(3), safe(3)]);
    }
}
