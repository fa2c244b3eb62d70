//! The faults of one tensor, and the array that holds their predictions.

use std::ops::Range;

use crate::engine::native::prediction::Readers;
use crate::fault::site::Site;
use crate::fault::{Fault, FaultKind};

/// An unsigned integer that can count the inputs.
pub trait Count: bytemuck::Pod + npyz::AutoSerialize + Into<u32> + TryFrom<u32> + Send + Sync {}

impl Count for u8 {}
impl Count for u16 {}
impl Count for u32 {}

/// One tensor's part of a map. Each of its faults has a *slot* in an array of predictions.
pub struct Part<'a> {
    pub site: &'a Site,
    pub readers: Readers,
    /// The tensor's faults in a fault list, one for each slot. Without a list, each bit of each element has a slot.
    pub listed: Option<Vec<Fault>>,
}

impl Part<'_> {
    pub fn slots(&self) -> usize {
        self.listed.as_ref().map_or(self.site.elements() as usize * usize::from(self.site.width), Vec::len)
    }

    pub fn faults(&self) -> u64 {
        self.listed.as_ref().map_or(self.site.open_bits(), |listed| listed.len() as u64)
    }

    /// Hands `visit` each of `slots` that has a fault, with that fault. The slots of bits that `--bits` leaves out have
    /// none. The range must hold whole elements.
    #[inline]
    pub fn each_fault(&self, slots: Range<usize>, mut visit: impl FnMut(usize, Fault)) {
        if let Some(listed) = &self.listed {
            return slots.for_each(|slot| visit(slot, listed[slot]));
        }
        let (width, bits) = (usize::from(self.site.width), Vec::from_iter(self.site.bits.iter()));
        for element in slots.start / width..slots.end / width {
            for &bit in &bits {
                visit(element * width + usize::from(bit), Fault { index: element as u32, bit, kind: FaultKind::Flip });
            }
        }
    }
}
