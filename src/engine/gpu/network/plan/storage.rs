//! Steps that meet stored words: number formats, faults in activations, and each copy's masks.

use super::operand::{Held, Reach};
use super::params::{CodecParams, PatchParams, ReplicateParams, StoreParams};
use super::planner::{Origin, Planner};
use super::step::Extent;
use super::{Size, Slot, Step};
use crate::engine::gpu::Kernel;
use crate::engine::gpu::network::arrays::Array;
use crate::engine::gpu::network::injection::Entry;
use crate::engine::gpu::network::patches::Target;
use crate::model::network::ValueId;
use crate::number::{Codec, Format};

/// A value's number format, as `formats.wgsl` wants it.
struct Storage {
    format: u32,
    codec: CodecParams,
    steps: Slot,
}

impl Storage {
    fn new(codec: &Codec, steps: Slot) -> Self {
        let (format, fraction) = match codec.format {
            Format::F32 => (0, 0),
            Format::F16 => (1, 0),
            Format::Bf16 => (2, 0),
            Format::Fixed { fraction, .. } => (3, fraction),
            Format::Int8 | Format::Int8Channel => (4, 0),
            Format::Uint { .. } => (5, 0),
        };
        let steps = if codec.steps.is_empty() { Slot::Unused } else { steps };
        let (width, run, step_count) = (codec.format.bits().into(), codec.run as u32, codec.steps.len() as u32);
        Self { format, codec: CodecParams { width, fraction: fraction.into(), run, step_count }, steps }
    }
}

impl Planner<'_> {
    /// One of the arrays that hold the stored operands of `node`, as this plan's copies see it.
    pub fn stored(&mut self, node: usize, array: Array) -> Held {
        if self.faulted_operand(node).is_some() {
            return Held::PAYLOAD;
        }
        let arrays = Array::of_node(self.network, node, self.profile);
        let words = arrays.iter().find(|(other, _)| *other == array).expect("the array is the node's").1;
        let elements = words / 4;
        if !self.has_masks(node) {
            return Held::new(Slot::Array(array), Reach::Shared, elements);
        }
        let copies = Held::new(self.scratch(Size { per_copy: words, ..Size::default() }), Reach::Copied, elements);
        let kernel = self.kernel("replicate", "network/replicate.wgsl", false);
        let step = Step::new(kernel, Extent::PerCopy(elements.div_ceil(self.profile.span)));
        let step = step.params(ReplicateParams { count: elements as u32 });
        self.push(step.buffers([Slot::Array(array)], [copies.slot]).costing(0, elements));
        self.patch(Target::Array(array), Storage::new(&Codec::plain(Format::F32), Slot::Unused), copies);
        copies
    }

    /// Rounds a node's input to the format of its output.
    pub fn store(&mut self, index: usize) {
        let (from, to) = self.ends(index);
        let input = self.held(from);
        self.through_storage(input, to, input.is_narrow(), false);
    }

    /// Injects this plan's faults or masks into `value`, if that is where they are.
    pub fn corrupt(&mut self, value: ValueId) {
        match self.origin {
            Origin::Single(injection) if injection.entry == Entry::Value(value) => {
                self.through_storage(self.golden(value), value, true, true);
            }
            _ if self.is_masked(value) => {
                // Other values may be reshapes of the same buffer, so the masks go on a copy.
                let (intact, copy) = (self.held(value), self.output(value, false));
                self.place(intact, copy, [copy.elements, 0, 0]);
                self.patch(Target::Value(value), self.storage(value), copy);
            }
            _ => {}
        }
    }

    fn through_storage(&mut self, input: Held, value: ValueId, narrow: bool, strike: bool) {
        let (storage, output) = (self.storage(value), self.output(value, narrow));
        let kernel = self.format_kernel("store", "network/store.wgsl", &storage, narrow).with("STRIKE", strike.into());
        let params = StoreParams { input: input.source(), codec: storage.codec, count: output.count() as u32 };
        self.push(self.over(kernel, output.count()).params(params).buffers([storage.steps, input.slot], [output.slot]));
    }

    /// The runner dispatches this step with the number of patches in the place of the number of copies.
    fn patch(&mut self, target: Target, storage: Storage, patched: Held) {
        let step = Step::new(self.format_kernel("patch", "network/patch.wgsl", &storage, false), Extent::PerCopy(1));
        let step = step.params(PatchParams { codec: storage.codec, elements: patched.elements as u32 });
        self.push(step.buffers([storage.steps, Slot::Patches(target)], [patched.slot]));
    }

    fn storage(&self, value: ValueId) -> Storage {
        Storage::new(self.network.codec(value), Slot::Array(Array::Steps(value)))
    }

    fn format_kernel(&self, name: &'static str, file: &'static str, storage: &Storage, narrow: bool) -> Kernel {
        self.kernel(name, file, narrow).with("FORMAT", storage.format)
    }
}
