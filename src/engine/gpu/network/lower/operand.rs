//! Where a step finds what it reads.

use super::Slot;
use super::params::SourceParams;
use crate::plan::TempId;

/// The bounds that clip nothing.
pub const UNCLIPPED: [f32; 2] = [f32::NEG_INFINITY, f32::INFINITY];

/// Which elements of a tensor a buffer holds, and for which trials.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Coverage {
    /// All elements, for each quad of inputs. The tensor equals golden.
    Golden,
    /// Only the fault's channel, out of `channels`, for each quad.
    OneChannel { channels: usize },
    /// All elements, for each quad.
    Full,
    /// All elements, once for all trials.
    Shared,
    /// All elements, for each faulty copy.
    Copied,
    /// The one element for the fault's channel, for each copy.
    Payload,
}

/// A tensor or array in a buffer. Elements are vec4s.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Held {
    pub slot: Slot,
    pub coverage: Coverage,
    /// The number of elements in the whole tensor.
    pub elements: usize,
    /// The bounds that a reader must clip the buffer's elements to.
    pub clip: [f32; 2],
}

impl Held {
    pub const UNUSED: Self = Self::new(Slot::Unused, Coverage::Shared, 0);
    pub const PAYLOAD: Self = Self::new(Slot::Payloads, Coverage::Payload, 0);

    pub const fn new(slot: Slot, coverage: Coverage, elements: usize) -> Self {
        Self { slot, coverage, elements, clip: UNCLIPPED }
    }

    pub fn is_one_channel(&self) -> bool {
        matches!(self.coverage, Coverage::OneChannel { .. })
    }

    /// The number of elements that the buffer holds for one quad.
    pub fn count(&self) -> usize {
        match self.coverage {
            Coverage::OneChannel { channels } => self.elements / channels,
            _ => self.elements,
        }
    }

    /// What each part of a quad's position adds to an element's address.
    pub fn strides(&self) -> [u32; 4] {
        let count = self.count() as u32;
        match self.coverage {
            Coverage::Golden => [0, count, 0, 0],
            Coverage::OneChannel { .. } => [count, 0, 0, count.wrapping_neg()],
            Coverage::Full => [count, 0, 0, 0],
            Coverage::Shared => [0; 4],
            Coverage::Copied => [0, 0, count, 0],
            Coverage::Payload => [0, 0, 1, 1_u32.wrapping_neg()],
        }
    }

    pub fn source(&self) -> SourceParams {
        SourceParams { strides: self.strides(), low: self.clip[0], high: self.clip[1], _padding: [0; 2] }
    }
}

/// What one call of `overlay.wgsl` makes a tensor from.
pub(super) struct Overlay {
    pub golden: Option<Held>,
    pub dirty: Option<TempId>,
    pub is_change: bool,
    pub fill: f32,
}
