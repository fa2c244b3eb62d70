//! Single faults, each run only on the inputs whose golden path reads the word that it changes.

use super::batch::{JobBatch, Jobs, Resident, Slab};
use super::kernels::JobKind;
use super::readers::{NodeReaders, feature_readers};
use super::tables::{TableWord, keep_and_flip};
use crate::engine::{FaultTallies, Watch};
use crate::error::Result;
use crate::fault::{Fault, Place};
use crate::model::tensor::TensorId;
use crate::outcome::Tally;

/// The faults of one call on one slab.
struct FaultQueue<'a> {
    resident: &'a Resident,
    slab: &'a Slab,
    place: Place,
    faults: &'a [Fault],
    watch: &'a dyn Watch,
    /// These count only the trials that the device ran.
    tallies: &'a mut FaultTallies,
    /// The batch that is filling: each job's position in `faults`, its record, and the trials.
    positions: Vec<usize>,
    jobs: Vec<[u32; 4]>,
    trials: Vec<[u32; 2]>,
}

/// The tallies, and how many of their trials the device ran.
pub fn run(
    resident: &Resident,
    slabs: &[Slab],
    place: Place,
    faults: &[Fault],
    watch: &dyn Watch,
) -> Result<(FaultTallies, u64)> {
    let inputs = resident.data.len();
    let mut tallies =
        FaultTallies { by_fault: vec![Tally::default(); faults.len()], by_input: vec![Tally::default(); inputs] };
    let mut order: Vec<usize> = (0..faults.len()).collect();
    order.sort_unstable_by_key(|&position| faults[position].index);
    for slab in slabs {
        let (positions, jobs, trials) = Default::default();
        let mut queue =
            FaultQueue { resident, slab, place, faults, watch, tallies: &mut tallies, positions, jobs, trials };
        match place {
            Place::Stored(tensor) => queue.add_stored(tensor, &order)?,
            Place::Value(_) => queue.add_values(&order)?,
        }
        queue.flush()?;
    }
    let run: u64 = tallies.by_fault.iter().map(Tally::trials).sum();
    for (tallies, trials) in [(&mut tallies.by_fault, inputs), (&mut tallies.by_input, faults.len())] {
        for tally in tallies {
            *tally += Tally::all_masked(trials as u64 - tally.trials());
        }
    }
    Ok((tallies, run))
}

impl FaultQueue<'_> {
    fn add_stored(&mut self, tensor: TensorId, order: &[usize]) -> Result<()> {
        let Resident { forest, data, tables, .. } = self.resident;
        let faults = self.faults;
        let owner = |position: usize| tables.owner(tensor, faults[position].index);
        for in_tree in order.chunk_by(|&a, &b| owner(a).tree == owner(b).tree) {
            let tree = owner(in_tree[0]).tree;
            let readers = NodeReaders::new(forest, &forest.trees[tree], data, self.slab.inputs.clone());
            for &position in in_tree {
                let word = forest.tensor(tensor).words[faults[position].index as usize];
                if faults[position].mask().apply(word) != word {
                    self.add(position, tables.slots[tree], readers.of(tensor, owner(position)))?;
                }
            }
            self.watch.advance((in_tree.len() * self.slab.inputs.len()) as u64)?;
        }
        Ok(())
    }

    fn add_values(&mut self, order: &[usize]) -> Result<()> {
        let Resident { forest, data, .. } = self.resident;
        let inputs = &self.slab.inputs;
        let readers = feature_readers(forest, data, inputs.clone());
        for &position in order {
            let (feature, mask) = (self.faults[position].index as usize, self.faults[position].mask());
            let changes = |&input: &u32| {
                let word = forest.feature_codec.encode(0, data.input(inputs.start + input as usize)[feature]);
                mask.apply(word) != word
            };
            self.add(position, 0, readers[feature].iter().copied().filter(changes))?;
            self.watch.advance(inputs.len() as u64)?;
        }
        Ok(())
    }

    fn kind(&self) -> JobKind {
        JobKind { listed: true, one_tree: matches!(self.place, Place::Stored(_)), ..JobKind::default() }
    }

    fn add(&mut self, position: usize, slot: usize, inputs: impl Iterator<Item = u32>) -> Result<()> {
        let (fault, room) = (self.faults[position], self.resident.trials_at_once(self.kind()));
        let (hits, at) = match self.resident.tables.address(self.place, fault.index) {
            TableWord::Node { at, word } => (word, at),
            TableWord::Leaf(at) => (4, at),
            TableWord::Feature(at) => (5, at),
        };
        let [keep, flip] = keep_and_flip(fault.mask());
        for input in inputs {
            if self.trials.len() >= room {
                self.flush()?;
            }
            if self.positions.last() != Some(&position) {
                self.positions.push(position);
                self.jobs.push([(slot << 8 | hits) as u32, at as u32, keep, flip]);
            }
            self.trials.push([self.jobs.len() as u32 - 1, input]);
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        if self.trials.is_empty() {
            return Ok(());
        }
        let (resident, records) = (self.resident, self.resident.device.upload(&self.jobs)?);
        let (nodes, words) = (resident.nodes.clone(), resident.words.clone());
        let jobs = &Jobs { kind: self.kind(), count: self.jobs.len(), records, nodes, words };
        let counted = JobBatch { resident, slab: self.slab, jobs, trials: &self.trials }.count()?;
        let (by_job, by_input) = counted.split_at(self.jobs.len());
        for (position, counted) in self.positions.drain(..).zip(by_job) {
            self.tallies.by_fault[position] += counted.tally;
        }
        for (input, counted) in self.slab.inputs.clone().zip(by_input) {
            self.tallies.by_input[input] += counted.tally;
        }
        self.jobs.clear();
        self.trials.clear();
        self.watch.advance(0)
    }
}
