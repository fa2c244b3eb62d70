//! The golden tensors, kept on the device for as many inputs as there is room for.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::sync::Arc;

use super::lower::{Finish, Program};
use super::workspace::{Chunk, GoldenSet, Load, Workspace};
use crate::dataset::Dataset;
use crate::engine::gpu::Profile;
use crate::error::Result;
use crate::model::network::ValueId;
use crate::plan::{Graph, Origin, Plan};

/// The most quads in a chunk: a copy's counters have 16 bits, and one invocation loops over them all.
const MOST_QUADS: usize = 4096;

pub struct Golden {
    dataset: Arc<Dataset>,
    pass: Program,
    /// The words of all the values of one quad.
    quad_words: usize,
    kept: HashMap<Range<usize>, GoldenSet>,
    kept_words: usize,
    /// The values that the program in hand reads.
    needed: BTreeSet<ValueId>,
    /// Whether there is room for all values of all inputs.
    keep_all: bool,
}

impl Golden {
    pub fn new(graph: &Graph, profile: &Profile, dataset: Arc<Dataset>) -> Self {
        let plan =
            Plan::new(graph, Origin::Golden { known: &[graph.network.input].into() }, &Vec::from_iter(graph.roots()));
        let pass = Program::new(graph, profile, &plan, Finish::Golden);
        let quad_words = graph.roots().map(|value| 4 * graph.elements(value)).sum();
        Self {
            dataset,
            pass,
            quad_words,
            kept: HashMap::new(),
            kept_words: 0,
            needed: BTreeSet::new(),
            keep_all: false,
        }
    }

    /// How many inputs a chunk may have: a multiple of four that cuts them into nearly equal chunks.
    pub fn chunk_inputs(&self, graph: &Graph, profile: &Profile) -> usize {
        let limits = &profile.limits;
        // A quad of inputs has 32 counters.
        let largest = graph.roots().map(|value| 4 * graph.elements(value)).fold(32, usize::max);
        let by_work = limits.chunk_work / (4 * graph.work().max(1));
        let by_memory = (limits.binding / largest).min(limits.golden / 4 / self.quad_words);
        let most = by_memory.min(by_work.min(MOST_QUADS as u64) as usize).max(1);
        let quads = self.dataset.len().div_ceil(4).max(1);
        4 * quads.div_ceil(quads.div_ceil(most))
    }

    /// Gets ready for `program` on chunks of `chunk_inputs`. Where room is short, only the values that it reads stay.
    pub fn prepare_for(&mut self, program: &Program, chunk_inputs: usize, profile: &Profile) {
        let inputs = self.dataset.len();
        self.needed = program.golden_values();
        self.keep_all = inputs.div_ceil(chunk_inputs.min(4)) * self.quad_words <= profile.limits.golden;
        self.kept.retain(|chunk, set| {
            set.retain(|value, _| self.keep_all || self.needed.contains(value));
            let is_chunk = chunk.start % chunk_inputs == 0 && chunk.end == inputs.min(chunk.start + chunk_inputs);
            is_chunk && self.needed.iter().all(|value| set.contains_key(value))
        });
        self.kept_words = self.kept.values().map(words).sum();
    }

    pub fn forget(&mut self) {
        (self.kept_words, self.keep_all) = (0, false);
        self.kept.clear();
    }

    pub fn kept(&self, inputs: &Range<usize>) -> Option<GoldenSet> {
        self.kept.get(inputs).cloned()
    }

    /// Runs the golden pass on `inputs`, and keeps the needed values if there is room.
    pub fn compute(&mut self, workspace: &mut Workspace, inputs: &Range<usize>) -> Result<GoldenSet> {
        let (device, graph) = (workspace.device.clone(), workspace.graph.clone());
        let quads = inputs.len().div_ceil(4);
        let allocate = |value| Ok((value, device.buffer(4 * quads * graph.elements(value))?));
        let golden = graph.roots().map(allocate).collect::<Result<GoldenSet>>()?;
        device.write(&golden[&graph.network.input], &self.interleave(inputs))?;
        let chunk = Chunk { inputs: inputs.len(), golden, expected: device.buffer(0)? };
        device.wait(workspace.bind(&self.pass, &chunk, &Load { copies: 1, ..Load::default() })?.submit(&device)?)?;

        let mut set = chunk.golden;
        set.retain(|value, _| self.keep_all || self.needed.contains(value));
        if self.keep_all || self.kept_words + words(&set) <= workspace.profile.limits.golden {
            self.kept_words += words(&set);
            self.kept.insert(inputs.clone(), set.clone());
        }
        Ok(set)
    }

    /// The inputs as quads. The last input also fills the last quad.
    fn interleave(&self, inputs: &Range<usize>) -> Vec<[f32; 4]> {
        let quad = |first: usize| {
            let four = [0, 1, 2, 3].map(|lane| self.dataset.input((first + lane).min(inputs.end - 1)));
            (0..self.dataset.width).map(move |element| four.map(|input| input[element]))
        };
        inputs.clone().step_by(4).flat_map(quad).collect()
    }
}

fn words(set: &GoldenSet) -> usize {
    set.values().map(|buffer| buffer.words()).sum()
}

/// One trial's tensor, out of quads of `elements` each.
pub fn trial_of(quads: &[u32], elements: usize, trial: usize) -> Vec<f32> {
    quads[trial / 4 * 4 * elements..][..4 * elements].chunks(4).map(|four| f32::from_bits(four[trial % 4])).collect()
}
