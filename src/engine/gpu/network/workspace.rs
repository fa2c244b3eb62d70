//! The buffers behind a program's slots, and the submission of one batch.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::arrays::Array;
use super::lower::{Batch, Call, Program, Slot};
use super::patches::Patches;
use crate::engine::gpu::device::Pending;
use crate::engine::gpu::{Buffer, Device, Dispatch, Profile};
use crate::error::Result;
use crate::model::network::ValueId;
use crate::plan::Graph;

/// The golden values of one chunk of inputs.
pub type GoldenSet = BTreeMap<ValueId, Buffer>;

/// What the host sends for one batch.
#[derive(Default)]
pub struct Load {
    pub copies: usize,
    pub hits: Vec<[u32; 4]>,
    pub payloads: Vec<[f32; 4]>,
    pub patches: Patches,
}

/// What a batch reads of its chunk of inputs.
pub struct Chunk {
    pub inputs: usize,
    pub golden: GoldenSet,
    pub expected: Buffer,
}

pub struct Workspace {
    pub device: Arc<Device>,
    pub graph: Arc<Graph>,
    pub profile: Profile,
    arrays: HashMap<Array, Buffer>,
    scratch: Vec<Buffer>,
}

impl Workspace {
    pub fn new(device: Arc<Device>, graph: Arc<Graph>, profile: Profile) -> Self {
        Self { device, graph, profile, arrays: HashMap::new(), scratch: Vec::new() }
    }

    /// Gives the slots of `program` their buffers for a batch.
    pub fn bind(&mut self, program: &Program, chunk: &Chunk, load: &Load) -> Result<Bound> {
        let batch = Batch { copies: load.copies, inputs: chunk.inputs };
        self.provide(program, batch)?;
        let (hits, payloads) = (self.device.upload(&load.hits)?, self.device.upload(&load.payloads)?);
        let buffer = |slot| match slot {
            Slot::Hits | Slot::Unused | Slot::Patches(_) => hits.clone(),
            Slot::Payloads => payloads.clone(),
            Slot::Expected => chunk.expected.clone(),
            Slot::Golden(value) => chunk.golden[&value].clone(),
            Slot::Array(array) => self.arrays[&array].clone(),
            Slot::Scratch(index) => self.scratch[index].first(program.scratch[index].words(batch)),
        };
        let mut dispatches = Vec::new();
        for call in &program.calls {
            let Some(patches) = patches_of(call, load) else {
                dispatches.push(call.dispatch(batch).bind(buffer));
                continue;
            };
            for piece in patches.chunks(self.profile.limits.binding / 4) {
                let uploaded = self.device.upload(piece)?;
                let dispatch = call.dispatch(Batch { copies: piece.len(), ..batch });
                dispatches.push(dispatch.bind(|slot| match slot {
                    Slot::Patches(_) => uploaded.clone(),
                    _ => buffer(slot),
                }));
            }
        }
        let results = program.results.iter().map(|(slot, size)| (buffer(*slot), size.words(batch))).collect();
        Ok(Bound { dispatches, results })
    }

    pub fn free_scratch(&mut self) {
        self.scratch.clear();
    }

    /// Makes whatever arrays and scratch buffers `program` still lacks.
    fn provide(&mut self, program: &Program, batch: Batch) -> Result<()> {
        for slot in program.calls.iter().flat_map(|call| &call.reads) {
            if let Slot::Array(array) = slot
                && !self.arrays.contains_key(array)
            {
                self.arrays.insert(*array, self.device.upload(&array.build(&self.graph, &self.profile))?);
            }
        }
        let needed: Vec<usize> = program.scratch.iter().map(|size| size.words(batch)).collect();
        let kept =
            self.scratch.iter().enumerate().map(|(index, buffer)| buffer.words().max(*needed.get(index).unwrap_or(&0)));
        // Buffers only grow, so after many plans they can add up to far more than any one needs.
        if kept.sum::<usize>() > 2 * self.profile.limits.scratch.max(needed.iter().sum()) {
            self.free_scratch();
        }
        for (index, words) in needed.into_iter().enumerate() {
            match self.scratch.get_mut(index) {
                Some(buffer) if buffer.words() >= words => {}
                Some(buffer) => *buffer = self.device.buffer(words)?,
                None => self.scratch.push(self.device.buffer(words)?),
            }
        }
        Ok(())
    }
}

/// A batch that is ready for the device.
pub struct Bound {
    pub dispatches: Vec<Dispatch<Buffer>>,
    /// The buffers to fetch afterwards, with the words in each.
    results: Vec<(Buffer, usize)>,
}

impl Bound {
    pub fn submit(&self, device: &Device) -> Result<Pending> {
        let dispatches: Vec<_> = self.dispatches.iter().map(Dispatch::borrowed).collect();
        let results: Vec<_> = self.results.iter().map(|(buffer, words)| (buffer, *words)).collect();
        device.submit(&dispatches, &results)
    }
}

/// The patches that `call` applies, if that is its job.
fn patches_of<'a>(call: &Call, load: &'a Load) -> Option<&'a [[u32; 4]]> {
    call.reads.iter().find_map(|slot| match slot {
        Slot::Patches(target) => Some(load.patches.get(target).map_or(&[][..], Vec::as_slice)),
        _ => None,
    })
}
