//! The IDX format of MNIST: two zero bytes, a type, a rank, the sizes and the elements, all big-endian.

use std::borrow::Cow;

use npyz::TypeChar;

use super::array::{DataArray, Element};

pub fn is_idx(file: &[u8]) -> bool {
    matches!(file, [0, 0, 0x08..=0x0e, ..])
}

pub fn read(file: Cow<'_, [u8]>) -> Result<DataArray<'_>, String> {
    const CUT_SHORT: &str = "the IDX header is truncated";
    let &[_, _, code, rank, ..] = &file[..] else { return Err(CUT_SHORT.into()) };
    let (kind, bytes) = match code {
        0x08 => (TypeChar::Uint, 1),
        0x09 => (TypeChar::Int, 1),
        0x0b => (TypeChar::Int, 2),
        0x0c => (TypeChar::Int, 4),
        0x0d => (TypeChar::Float, 4),
        0x0e => (TypeChar::Float, 8),
        _ => return Err(format!("IDX has no element type {code:#04x}")),
    };
    let start = 4 + 4 * usize::from(rank);
    let sizes = file.get(4..start).ok_or(CUT_SHORT)?.as_chunks().0;
    let shape = sizes.iter().map(|&size| u32::from_be_bytes(size) as usize).collect();
    DataArray::new(file, start, shape, Element { kind, bytes, big_endian: true }, false)
}
