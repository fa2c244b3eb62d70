//! An executable's code and memory map, read from ELF.

use std::ops::Range;

use object::elf::{SHF_ALLOC, SHF_EXECINSTR};
use object::{Architecture, Object, ObjectKind, ObjectSection, ObjectSegment, SectionFlags};

use super::adapter::{Adapter, Instruction, sparc, x86};
use super::section::{Section, offset_in};
use super::symbols::Symbols;
use crate::limits::CODE_BYTES;

/// Whole pages that the program can read.
struct Mapping {
    addresses: Range<u64>,
    writable: bool,
}

pub struct Program {
    pub adapter: Box<dyn Adapter>,
    /// The width of an address, which Benso et al. call MD.
    pub address_bits: u32,
    /// The bytes of all code sections. Benso et al. call their number CD.
    pub code: Vec<u8>,
    /// The size of the loaded data, which Benso et al. call DS.
    pub data_bytes: u64,
    /// Whether the loader chooses where the program lies, so that no absolute address is known to be mapped.
    pub position_independent: bool,
    /// Whether the file has no section headers, so that whole segments stand in for its code.
    pub by_segments: bool,
    pub symbols: Symbols,
    /// The code's address ranges in rising order, with adjacent ranges joined.
    regions: Vec<Section>,
    mappings: Vec<Mapping>,
}

/// A section's or segment's name, address and bytes.
type Piece<'a> = (String, u64, &'a [u8]);

impl Program {
    /// Reads an ELF file's bytes, or says what is wrong with them.
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        if !bytes.starts_with(b"\x7fELF") {
            return Err(format!(
                "not an ELF file{}; give a linked ELF executable or shared library",
                looks_like(bytes)
            ));
        }
        let file = object::File::parse(bytes).map_err(damaged)?;
        let adapter = adapter_for(file.architecture()).ok_or_else(|| {
            let machine = file.architecture();
            format!("the processor ({machine:?}) is not supported; the choices are IA-32, x86-64 and SPARC")
        })?;
        match file.kind() {
            ObjectKind::Executable | ObjectKind::Dynamic => {}
            ObjectKind::Relocatable => {
                return Err(
                    "an object file's code has no addresses yet; link it into an executable or a shared library".into(),
                );
            }
            _ => return Err("neither an executable nor a shared library; give the program itself".into()),
        }
        let by_segments = file.sections().next().is_none();
        let (pieces, data_bytes) =
            if by_segments { read_segments(&file) } else { read_sections(&file) }.map_err(damaged)?;
        let (code, sections) = join(pieces)?;
        Ok(Self {
            mappings: read_mappings(&file, adapter.page()).map_err(damaged)?,
            adapter,
            address_bits: if file.is_64() { 64 } else { 32 },
            code,
            data_bytes,
            position_independent: file.kind() == ObjectKind::Dynamic,
            by_segments,
            symbols: Symbols::read(&file, &sections),
            regions: regions(sections),
        })
    }

    /// The offset of the code at `address`, if there is any.
    pub fn offset(&self, address: u64) -> Option<usize> {
        offset_in(&self.regions, address)
    }

    /// The address of `offset`, and the offsets from there on up to the next gap in the code.
    pub fn locate(&self, offset: usize) -> (u64, Range<usize>) {
        let region = &self.regions[self.regions.partition_point(|region| region.offsets.end <= offset)];
        (region.address + (offset - region.offsets.start) as u64, offset..region.offsets.end)
    }

    /// The unflipped instruction at `offset`. `None` if the code ends before it does.
    pub fn decode(&self, offset: usize) -> Option<Instruction> {
        let (address, rest) = self.locate(offset);
        self.adapter.decode(&self.code[rest], address)
    }

    pub fn is_mapped(&self, address: u64, bytes: u64, writes: bool) -> bool {
        let allowed =
            |address| self.mappings.iter().any(|map| map.addresses.contains(&address) && (map.writable || !writes));
        allowed(address) && allowed(address.wrapping_add(bytes - 1))
    }

    /// The probability that a random address falls in a region of `bytes` bytes.
    pub fn share_of_memory(&self, bytes: u64) -> f64 {
        (bytes as f64 / 2_f64.powi(self.address_bits as i32)).min(1.0)
    }
}

fn adapter_for(machine: Architecture) -> Option<Box<dyn Adapter>> {
    Some(match machine {
        Architecture::I386 => Box::new(x86::X86 { bitness: 32 }),
        Architecture::X86_64 | Architecture::X86_64_X32 => Box::new(x86::X86 { bitness: 64 }),
        Architecture::Sparc => Box::new(sparc::Sparc::V8),
        Architecture::Sparc32Plus => Box::new(sparc::Sparc::V8Plus),
        Architecture::Sparc64 => Box::new(sparc::Sparc::V9),
        _ => return None,
    })
}

fn damaged(cause: object::Error) -> String {
    format!("the ELF file is truncated or damaged ({cause}); copy or build it again")
}

fn looks_like(bytes: &[u8]) -> &'static str {
    match bytes {
        [] => " (it is empty)",
        [b'M', b'Z', ..] => " (it looks like a Windows program)",
        [0xce | 0xcf, 0xfa, 0xed, 0xfe, ..] => " (it looks like a macOS program)",
        [b'#', b'!', ..] => " (it looks like a script)",
        [b'!', b'<', b'a', b'r', b'c', b'h', ..] => " (it looks like a static library)",
        _ => "",
    }
}

/// The file's code sections, and the total size of its data sections.
fn read_sections<'a>(file: &object::File<'a>) -> object::Result<(Vec<Piece<'a>>, u64)> {
    let (mut pieces, mut data_bytes) = (Vec::new(), 0_u64);
    for section in file.sections() {
        match section.flags() {
            SectionFlags::Elf { sh_flags, .. } if sh_flags.contains(SHF_ALLOC | SHF_EXECINSTR) => {
                pieces.push((
                    String::from_utf8_lossy(section.name_bytes()?).into(),
                    section.address(),
                    section.data()?,
                ));
            }
            SectionFlags::Elf { sh_flags, .. } if sh_flags.contains(SHF_ALLOC) => {
                data_bytes = data_bytes.saturating_add(section.size());
            }
            _ => {}
        }
    }
    Ok((pieces, data_bytes))
}

fn read_segments<'a>(file: &object::File<'a>) -> object::Result<(Vec<Piece<'a>>, u64)> {
    let (mut pieces, mut data_bytes) = (Vec::new(), 0_u64);
    for (number, segment) in file.segments().enumerate() {
        if segment.permissions().executable() {
            pieces.push((format!("segment {number}"), segment.address(), segment.data()?));
        } else {
            data_bytes = data_bytes.saturating_add(segment.size());
        }
    }
    Ok((pieces, data_bytes))
}

fn read_mappings(file: &object::File<'_>, page: u64) -> object::Result<Vec<Mapping>> {
    let mapping = |segment: object::Segment<'_, '_>| {
        // Reading the data fails if the file ends before the segment does.
        segment.data()?;
        let end = segment.address().saturating_add(segment.size()).checked_next_multiple_of(page).unwrap_or(u64::MAX);
        Ok(Mapping { addresses: segment.address() / page * page..end, writable: segment.permissions().writable() })
    };
    file.segments().map(mapping).collect()
}

fn join(mut pieces: Vec<Piece<'_>>) -> Result<(Vec<u8>, Vec<Section>), String> {
    pieces.retain(|(_, _, bytes)| !bytes.is_empty());
    pieces.sort_by_key(|&(_, address, _)| address);
    let (mut code, mut sections) = (Vec::new(), Vec::<Section>::new());
    for (name, address, bytes) in pieces {
        if address.checked_add(bytes.len() as u64).is_none() {
            return Err(format!("the ELF file is damaged: {name:?} runs past the last address"));
        }
        if let Some(last) = sections.last().filter(|last| last.end_address() > address) {
            return Err(format!("the code of {:?} and {name:?} overlaps; overlays are not supported", last.name));
        }
        if code.len() + bytes.len() > CODE_BYTES {
            return Err(format!("it has more code than the limit of {} MiB", CODE_BYTES >> 20));
        }
        sections.push(Section { name, address, offsets: code.len()..code.len() + bytes.len() });
        code.extend_from_slice(bytes);
    }
    if code.is_empty() {
        return Err(
            "it has no code: nothing executable is in it. If it holds debug information, give the program instead"
                .into(),
        );
    }
    Ok((code, sections))
}

fn regions(mut sections: Vec<Section>) -> Vec<Section> {
    sections.dedup_by(|next, region| {
        let touches = region.end_address() == next.address;
        if touches {
            region.offsets.end = next.offsets.end;
        }
        touches
    });
    sections
}
