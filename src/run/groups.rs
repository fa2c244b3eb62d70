//! `--inputs-per-fault`: the group of inputs that each fault is run on.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::engine::Counts;
use crate::error::Result;
use crate::fault::permutation::Dice;
use crate::outcome::Tally;

/// Each fault draws its group independently, and every input is as likely as any other to be in it.
///
/// Groups are ranges of consecutive inputs, so that an engine can run all the faults of a group together.
pub struct InputGroups {
    inputs: usize,
    size: usize,
    dice: Dice,
}

impl InputGroups {
    /// The groups for the faults of the tensor `name`. `size` must be below the number of `inputs`.
    pub fn new(inputs: usize, size: usize, seed: u64, name: &str) -> Self {
        Self { inputs, size, dice: Dice::new(seed, &format!("inputs of {name}")) }
    }

    /// The group that belongs to the drawn `input`, as one or two ranges of inputs.
    ///
    /// If `size` does not divide the number of inputs, the remainder and the last whole group form a ring. In the ring,
    /// a group starts at the drawn input and may wrap round.
    fn runs(&self, input: usize) -> [Range<usize>; 2] {
        let ring = (self.inputs / self.size - 1) * self.size;
        let start =
            if input < ring || self.inputs.is_multiple_of(self.size) { input - input % self.size } else { input };
        [start..self.inputs.min(start + self.size), ring..ring + (start + self.size).saturating_sub(self.inputs)]
    }

    /// Runs a number of `faults`, each on its group of inputs. `unit` gives each fault's draw number from its position,
    /// and `run` runs the faults at some positions on a range of inputs.
    pub fn run(
        &self,
        unit: &dyn Fn(usize) -> u64,
        faults: usize,
        mut run: impl FnMut(&[usize], Range<usize>) -> Result<Counts>,
    ) -> Result<Counts> {
        let mut by_run: BTreeMap<[usize; 2], Vec<usize>> = BTreeMap::new();
        for offset in 0..faults {
            let runs = self.runs(self.dice.roll(unit(offset), self.inputs as u64) as usize);
            runs.into_iter()
                .filter(|run| !run.is_empty())
                .for_each(|run| by_run.entry([run.start, run.end]).or_default().push(offset));
        }
        let (mut by_fault, mut by_input) = (vec![Tally::default(); faults], vec![Tally::default(); self.inputs]);
        for ([start, end], offsets) in by_run {
            let part = run(&offsets, start..end)?;
            offsets.iter().zip(part.tallies()).for_each(|(&offset, &tally)| by_fault[offset] += tally);
            by_input[start..end].iter_mut().zip(part.by_input).for_each(|(total, tally)| *total += tally);
        }
        Ok(Counts::new(by_fault, by_input))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_input_is_in_as_many_groups_as_any_other() {
        for (inputs, size) in [(12, 4), (37, 4), (5, 4), (7, 1), (11, 6)] {
            let (groups, mut met) = (InputGroups::new(inputs, size, 0, ""), vec![0; inputs]);
            for runs in (0..inputs).map(|input| groups.runs(input)) {
                assert_eq!(runs.iter().map(ExactSizeIterator::len).sum::<usize>(), size);
                runs.into_iter().flatten().for_each(|input| met[input] += 1);
            }
            assert_eq!(met, vec![size; inputs]);
        }
    }
}
