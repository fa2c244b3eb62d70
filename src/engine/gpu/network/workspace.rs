//! The buffers behind a program's slots, and the submission of one batch.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::arrays::Array;
use super::lower::{BatchShape, Call, Program, Slot};
use super::patches::Patches;
use crate::engine::executor::GoldenSet;
use crate::engine::gpu::device::Pending;
use crate::engine::gpu::{Buffer, Device, Dispatch, Profile};
use crate::error::Result;
use crate::plan::Graph;

/// What the host sends for one batch.
#[derive(Default)]
pub struct Load {
    pub hits: Vec<[u32; 4]>,
    pub payloads: Vec<[f32; 4]>,
    pub patches: Patches,
    pub lanes: Vec<[u32; 4]>,
    /// A packed batch's own golden answers, which replace those of the chunk.
    pub expected: Option<Vec<u32>>,
}

/// What a batch reads of its chunk of inputs.
pub struct Chunk {
    pub inputs: Range<usize>,
    pub golden: GoldenSet<Buffer>,
    pub expected: Buffer,
}

pub struct Workspace {
    pub device: Arc<Device>,
    pub graph: Arc<Graph>,
    pub profile: Profile,
    arrays: HashMap<Array, Buffer>,
    /// The scratch buffers of each stage.
    scratch: HashMap<usize, Vec<Buffer>>,
}

impl Workspace {
    pub fn new(device: Arc<Device>, graph: Arc<Graph>, profile: Profile) -> Self {
        Self { device, graph, profile, arrays: HashMap::new(), scratch: HashMap::new() }
    }

    /// Gives the slots of `program` their buffers for a batch.
    pub fn bind(
        &mut self,
        program: &Program,
        batch: BatchShape,
        chunk: &Chunk,
        load: &Load,
        carried: &[Buffer],
    ) -> Result<Bound> {
        self.provide(program, batch)?;
        let (device, scratch) = (&self.device, &self.scratch[&program.stage]);
        let (hits, payloads, lanes) =
            (device.upload(&load.hits)?, device.upload(&load.payloads)?, device.upload(&load.lanes)?);
        let expected = load.expected.as_ref().map_or(Ok(chunk.expected.clone()), |words| device.upload(words))?;
        let tables = program.tables.iter().map(|table| device.upload(table)).collect::<Result<Vec<_>>>()?;
        let buffer = |slot| match slot {
            Slot::Hits | Slot::Patches(_) => hits.clone(),
            Slot::Unused => hits.first(0),
            Slot::Payloads => payloads.clone(),
            Slot::Lanes => lanes.clone(),
            Slot::Carried(index) => carried[index].clone(),
            Slot::Table(index) => tables[index].clone(),
            Slot::Expected => expected.clone(),
            Slot::Golden(value) => chunk.golden[&value].clone(),
            Slot::Array(array) => self.arrays[&array].clone(),
            Slot::Scratch(index) => scratch[index].first(program.scratch[index].words(batch)),
        };
        let mut dispatches = Vec::new();
        for call in &program.calls {
            let Some(patches) = patches_of(call, load) else {
                dispatches.push(call.dispatch(batch).bind(buffer));
                continue;
            };
            for piece in patches.chunks(self.profile.limits.binding / 4) {
                let uploaded = self.device.upload(piece)?;
                let dispatch = call.dispatch(BatchShape { copies: piece.len(), ..batch });
                dispatches.push(dispatch.bind(|slot| match slot {
                    Slot::Patches(_) => uploaded.clone(),
                    _ => buffer(slot),
                }));
            }
        }
        let results = program.results.iter().map(|(slot, size)| (buffer(*slot), size.words(batch))).collect();
        Ok(Bound { dispatches, results, carried: program.carried.iter().copied().map(buffer).collect() })
    }

    pub fn free_scratch(&mut self) {
        self.scratch.clear();
    }

    /// Makes whatever arrays and scratch buffers `program` still lacks.
    fn provide(&mut self, program: &Program, batch: BatchShape) -> Result<()> {
        for slot in program.calls.iter().flat_map(|call| &call.reads) {
            if let Slot::Array(array) = slot
                && !self.arrays.contains_key(array)
            {
                self.arrays.insert(*array, self.device.upload(&array.build(&self.graph, &self.profile))?);
            }
        }
        let needed: Vec<usize> = program.scratch.iter().map(|size| size.words(batch)).collect();
        let scratch = self.scratch.entry(program.stage).or_default();
        let kept =
            scratch.iter().enumerate().map(|(index, buffer)| buffer.words().max(*needed.get(index).unwrap_or(&0)));
        // Buffers only grow, so after many programs they can add up to far more than any one needs.
        if kept.sum::<usize>() > 2 * program.room(&self.profile).max(needed.iter().sum()) {
            scratch.clear();
        }
        for (index, words) in needed.into_iter().enumerate() {
            match scratch.get_mut(index) {
                Some(buffer) if buffer.words() >= words => {}
                Some(buffer) => *buffer = self.device.buffer(words)?,
                None => scratch.push(self.device.buffer(words)?),
            }
        }
        Ok(())
    }
}

/// A batch that is ready for the device.
pub struct Bound {
    pub dispatches: Vec<Dispatch<Buffer>>,
    /// The buffers that the next stage reads.
    pub carried: Vec<Buffer>,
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
