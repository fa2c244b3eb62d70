//! Single faults, each run only on the inputs whose golden path reads the word that it changes.

use std::ops::Range;

use super::batch::{JobBatch, Jobs, Resident, Slab};
use super::kernels::JobKind;
use super::tables::{TableWord, keep_and_flip};
use crate::engine::{OutputSink, Walked, Watch};
use crate::error::Result;
use crate::fault::{Fault, Place};
use crate::outcome::Tally;
use crate::plan::{FaultGroup, Readers};

/// Progress is reported once for this many faults.
const FAULTS_PER_REPORT: usize = 256;

/// The faults of one call on one slab.
struct FaultQueue<'a> {
    resident: &'a Resident,
    slab: &'a Slab,
    /// The inputs of the slab that are run.
    inputs: Range<usize>,
    place: Place,
    faults: &'a [Fault],
    sink: Option<OutputSink<'a>>,
    watch: &'a dyn Watch,
    by_fault: &'a mut [Tally],
    /// Each input's tally, starting at the first of `inputs`.
    by_input: &'a mut [Tally],
    /// The batch that is filling: each job's position in `faults`, its record, and the trials.
    positions: Vec<usize>,
    jobs: Vec<[u32; 4]>,
    trials: Vec<[u32; 2]>,
}

/// Runs single faults, and counts only the trials that the device ran.
pub fn run(
    resident: &Resident,
    slabs: &[Slab],
    place: Place,
    faults: &[Fault],
    inputs: &Range<usize>,
    sink: Option<OutputSink<'_>>,
    watch: &dyn Watch,
) -> Result<Walked> {
    let mut walked = Walked::new(faults.len(), inputs.len());
    let groups = resident.tables.owners.groups(place, faults);
    for (slab, own) in Slab::holding(slabs, inputs) {
        let (positions, jobs, trials) = Default::default();
        let (by_fault, by_input) = (&mut walked.by_fault[..], &mut walked.by_input[own.start - inputs.start..]);
        let mut queue = FaultQueue {
            resident,
            slab,
            inputs: own,
            place,
            faults,
            sink,
            watch,
            by_fault,
            by_input,
            positions,
            jobs,
            trials,
        };
        groups.iter().try_for_each(|group| queue.add_group(group))?;
        queue.flush()?;
    }
    Ok(walked)
}

impl FaultQueue<'_> {
    fn add_group(&mut self, group: &FaultGroup) -> Result<()> {
        let (Resident { forest, data, tables, .. }, inputs) = (self.resident, self.inputs.clone());
        let first = self.slab.inputs.start as u32;
        let readers = Readers::new(forest, &tables.owners, data, group, inputs.clone());
        let slot = group.within.map_or(0, |(_, tree)| tables.slots[tree]);
        for some in group.positions.chunks(FAULTS_PER_REPORT) {
            for &position in some {
                let reached = readers.of(self.faults[position]).into_iter();
                self.add(position, slot, reached.map(|input| input - first))?;
            }
            self.watch.advance((some.len() * inputs.len()) as u64)?;
        }
        Ok(())
    }

    fn kind(&self) -> JobKind {
        JobKind { listed: true, single: true, one_tree: matches!(self.place, Place::Stored(_)), ..JobKind::default() }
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
        let counted = JobBatch { resident, slab: self.slab, jobs, trials: &self.trials }
            .count(self.sink, |job| self.positions[job])?;
        let (by_job, by_input) = counted.split_at(self.jobs.len());
        for (position, counted) in self.positions.drain(..).zip(by_job) {
            self.by_fault[position] += counted.tally;
        }
        let by_input = &by_input[self.inputs.start - self.slab.inputs.start..][..self.inputs.len()];
        for (total, counted) in self.by_input.iter_mut().zip(by_input) {
            *total += counted.tally;
        }
        self.jobs.clear();
        self.trials.clear();
        self.watch.advance(0)
    }
}
