//! NumPy's `.npy` format.

use std::borrow::Cow;

use npyz::{DType, Endianness, NpyHeader, Order, TypeChar};

use super::array::{DataArray, Element};

pub const MAGIC: &[u8] = b"\x93NUMPY";
const DAMAGED: &str = "the .npy header is truncated, damaged or from Python 2; save the array again with NumPy";

pub fn read(file: Cow<'_, [u8]>) -> Result<DataArray<'_>, String> {
    check_limits(&file)?;
    let mut rest = &file[..];
    let header = NpyHeader::from_reader(&mut rest).or(Err(DAMAGED))?;
    let start = file.len() - rest.len();
    let DType::Plain(dtype) = header.dtype() else { return Err(DAMAGED.into()) };
    let (kind, bytes) = (dtype.type_char(), dtype.num_bytes().unwrap_or_default());
    match kind {
        TypeChar::Bool | TypeChar::Int | TypeChar::Uint | TypeChar::ByteStr | TypeChar::UnicodeStr => {}
        TypeChar::Float if bytes <= 8 => {}
        TypeChar::Object => {
            return Err("the array holds pickled Python objects; save it after .astype(float) or .astype(str)".into());
        }
        _ => return Err(format!("dtype \"{dtype}\" is not supported; save the array after .astype(float)")),
    }
    let element = Element { kind, bytes, big_endian: dtype.endianness() == Endianness::Big };
    let shape = header.shape().iter().map(|&size| size as usize).collect();
    DataArray::new(file, start, shape, element, header.order() == Order::Fortran)
}

/// Refuses a header that is too long or too deeply nested. `npyz` allocates whatever length a header claims, and its
/// time doubles with each nested bracket.
fn check_limits(file: &[u8]) -> Result<(), &'static str> {
    let header = match file.strip_prefix(MAGIC) {
        Some([1, _, a, b, rest @ ..]) => rest.get(..u16::from_le_bytes([*a, *b]).into()),
        Some([_, _, a, b, 0, 0, rest @ ..]) => rest.get(..u16::from_le_bytes([*a, *b]).into()),
        _ => None,
    };
    match header.ok_or(DAMAGED)?.iter().filter(|byte| b"([{".contains(byte)).count() {
        0..=2 => Ok(()),
        _ => Err("the array has named fields, or its header is damaged; save a plain array of numbers"),
    }
}
