//! NumPy's `.npy` format.

use std::borrow::Cow;

use npyz::{DType, Endianness, NpyHeader, Order, TypeChar};

use super::array::{DataArray, Element};

pub const MAGIC: &[u8] = b"\x93NUMPY";
const DAMAGED: &str = "the .npy header is truncated or damaged";

pub fn read(file: Cow<'_, [u8]>) -> Result<DataArray<'_>, String> {
    let (header, start) = header(&file)?;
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

/// The header, and where the elements start. `npyz` trusts a header's length, nesting and sizes, so we check those.
fn header(file: &[u8]) -> Result<(NpyHeader, usize), &'static str> {
    let (start, length) = match *file.strip_prefix(MAGIC).ok_or(DAMAGED)? {
        [1, 0, a, b, ..] => (10, usize::from(u16::from_le_bytes([a, b]))),
        [2 | 3, 0, a, b, c, d, ..] => (12, u32::from_le_bytes([a, b, c, d]) as usize),
        _ => return Err(DAMAGED),
    };
    // Python 2 wrote an L after long integers, and `npyz` does not know = for the machine's byte order.
    let text = String::from_utf8_lossy(file[start..].get(..length).ok_or(DAMAGED)?).replace('L', "").replace('=', "<");
    if text.matches(['(', '[', '{']).count() > 2 {
        return Err("the array has named fields, or its header is damaged; save a plain array of numbers");
    }
    let mut numbers = text.split(|letter: char| !letter.is_ascii_digit()).flat_map(str::parse::<u64>);
    numbers.try_fold(1_u64, |product, number| product.checked_mul(number.max(1))).ok_or(DAMAGED)?;
    let length_field = u16::try_from(text.trim().len()).or(Err(DAMAGED))?.to_le_bytes();
    let checked = [MAGIC, &[1, 0], &length_field, text.trim().as_bytes()].concat();
    Ok((NpyHeader::from_reader(&checked[..]).or(Err(DAMAGED))?, start + length))
}
