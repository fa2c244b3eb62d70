//! NumPy's `.npy` format, versions 1 to 3.
//!
//! The header is read here, not by `npyz`, which allocates whatever length a header claims, multiplies sizes
//! unchecked and parses nested brackets without a bound.

use std::borrow::Cow;

use super::array::{Array, Element, Kind};
use crate::text::excerpt;

pub const MAGIC: &[u8] = b"\x93NUMPY";

pub fn read(file: Cow<'_, [u8]>) -> Result<Array<'_>, String> {
    const DAMAGED: &str = "the .npy header is truncated or damaged";
    let (header_start, length) = match *file.strip_prefix(MAGIC).ok_or(DAMAGED)? {
        [1, 0, a, b, ..] => (10, usize::from(u16::from_le_bytes([a, b]))),
        [2 | 3, 0, a, b, c, d, ..] => (12, u32::from_le_bytes([a, b, c, d]) as usize),
        _ => return Err(DAMAGED.into()),
    };
    let header = file[header_start..].get(..length).ok_or(DAMAGED)?;
    let header = String::from_utf8_lossy(header).replace('"', "'").replace(char::is_whitespace, "");
    let value = |key: &str| header.split_once(&format!("'{key}':")).map(|(_, rest)| rest).ok_or(DAMAGED);

    let descr = value("descr")?;
    if descr.starts_with('[') {
        return Err("the array has named fields; save a plain array of numbers".into());
    }
    let element = element(between(descr, '\'', '\'').ok_or(DAMAGED)?)?;
    let column_major = match value("fortran_order")? {
        rest if rest.starts_with("True") => true,
        rest if rest.starts_with("False") => false,
        _ => return Err(DAMAGED.into()),
    };
    let sizes = between(value("shape")?, '(', ')').ok_or(DAMAGED)?.split_terminator(',');
    // Python 2 wrote an L after long integers.
    let shape = sizes.map(|size| size.trim_end_matches('L').parse().map_err(|_| DAMAGED)).collect::<Result<_, _>>()?;
    Array::new(file, header_start + length, shape, element, column_major)
}

fn between(text: &str, open: char, close: char) -> Option<&str> {
    Some(text.strip_prefix(open)?.split_once(close)?.0)
}

/// Reads a type such as `<f4`.
fn element(descr: &str) -> Result<Element, String> {
    let code = descr.trim_start_matches(['<', '>', '|', '=']);
    let (kind, bytes) = match code.split_at_checked(1).map(|(letter, size)| (letter, size.parse::<u16>())) {
        Some(("b", Ok(1))) => (Kind::Bool, 1),
        Some(("i", Ok(size @ (1 | 2 | 4 | 8)))) => (Kind::Signed, size.into()),
        Some(("u", Ok(size @ (1 | 2 | 4 | 8)))) => (Kind::Unsigned, size.into()),
        Some(("f", Ok(size @ (2 | 4 | 8)))) => (Kind::Float, size.into()),
        Some(("S", Ok(size))) => (Kind::Bytes, size.into()),
        Some(("U", Ok(size))) => (Kind::Unicode, 4 * usize::from(size)),
        Some(("O", _)) => {
            return Err("the array holds pickled Python objects; save it after .astype(float) or .astype(str)".into());
        }
        _ => return Err(format!("dtype {} is not supported; save the array after .astype(float)", excerpt(descr))),
    };
    Ok(Element { kind, bytes, big_endian: descr.starts_with('>') })
}
