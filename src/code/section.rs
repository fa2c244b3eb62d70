//! The stretches of a file that hold code.

use std::ops::Range;

/// A range of code in the file. All such ranges are concatenated, and a byte is identified by its offset in the result.
#[derive(Clone, Debug)]
pub struct Section {
    pub name: String,
    pub address: u64,
    pub offsets: Range<usize>,
}

impl Section {
    pub fn end_address(&self) -> u64 {
        self.address + self.offsets.len() as u64
    }
}

pub fn offset_in(sections: &[Section], address: u64) -> Option<usize> {
    let section = sections.get(sections.partition_point(|section| section.end_address() <= address))?;
    Some(section.offsets.start + address.checked_sub(section.address)? as usize)
}
