//! Readies a file's bytes for `rten_onnx`, which trusts every length that it reads, recurses without limit, and takes
//! repeated numbers only one to a field.

use std::borrow::Cow;

use crate::limits;
use crate::model::Built;

/// What a field with a length holds, as far as it matters here.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Model,
    Graph,
    Node,
    Attribute,
    Tensor,
    ValueInfo,
    Type,
    TensorType,
    SequenceType,
    Shape,
    /// A message with no other inside.
    Flat,
    Varints,
    Floats,
    Bytes,
}

impl Kind {
    /// What this message's field `number` holds, after onnx.proto.
    fn field(self, number: u64) -> Self {
        match (self, number) {
            (Self::Model, 7) | (Self::Attribute, 6) => Self::Graph,
            (Self::Model, 8 | 14) | (Self::Tensor, 13) | (Self::Shape, 1) => Self::Flat,
            (Self::Graph, 1) => Self::Node,
            (Self::Graph, 5) | (Self::Attribute, 5) => Self::Tensor,
            (Self::Graph, 11..=13) => Self::ValueInfo,
            (Self::Node, 5) => Self::Attribute,
            (Self::Attribute, 7) => Self::Floats,
            (Self::Attribute, 8) | (Self::Tensor, 1) => Self::Varints,
            (Self::ValueInfo, 2) | (Self::SequenceType, 1) => Self::Type,
            (Self::Type, 1) => Self::TensorType,
            (Self::Type, 4) => Self::SequenceType,
            (Self::TensorType, 2) => Self::Shape,
            _ => Self::Bytes,
        }
    }
}

const VARINT: u64 = 0;
const EIGHT_BYTES: u64 = 1;
const WITH_LENGTH: u64 = 2;
const FOUR_BYTES: u64 = 5;

/// Checks that every field lies within its message, and unpacks packed lists of numbers.
pub fn checked(file: &[u8]) -> Built<Cow<'_, [u8]>> {
    message(file, Kind::Model, 0)
}

fn message(bytes: &[u8], kind: Kind, depth: usize) -> Built<Cow<'_, [u8]>> {
    if depth > limits::NESTING {
        return Err(format!("its parts lie in each other more than {} deep", limits::NESTING));
    }
    let mut rest = bytes;
    let (mut rewritten, mut copied) = (Vec::new(), 0);
    while !rest.is_empty() {
        let start = bytes.len() - rest.len();
        let tag = varint(&mut rest)?;
        let length = match tag & 7 {
            VARINT => varint(&mut rest).map(|_| 0)?,
            EIGHT_BYTES => 8,
            WITH_LENGTH => varint(&mut rest)?,
            FOUR_BYTES => 4,
            _ => return Err("a field is of no known type".into()),
        };
        let body = take(&mut rest, length)?;
        if tag & 7 == WITH_LENGTH
            && let Some(field) = replacement(tag >> 3, body, kind.field(tag >> 3), depth)?
        {
            rewritten.extend_from_slice(&bytes[copied..start]);
            rewritten.extend(field);
            copied = bytes.len() - rest.len();
        }
    }
    if copied == 0 {
        return Ok(Cow::Borrowed(bytes));
    }
    rewritten.extend_from_slice(&bytes[copied..]);
    Ok(Cow::Owned(rewritten))
}

/// What stands for field `number`, unless it can stay as it is.
fn replacement(number: u64, mut body: &[u8], kind: Kind, depth: usize) -> Built<Option<Vec<u8>>> {
    let mut field = Vec::new();
    match kind {
        Kind::Bytes => return Ok(None),
        Kind::Varints => {
            while !body.is_empty() {
                put_varint(&mut field, number << 3 | VARINT);
                put_varint(&mut field, varint(&mut body)?);
            }
        }
        Kind::Floats => {
            while !body.is_empty() {
                put_varint(&mut field, number << 3 | FOUR_BYTES);
                field.extend(take(&mut body, 4)?);
            }
        }
        _ => {
            let Cow::Owned(body) = message(body, kind, depth + 1)? else { return Ok(None) };
            put_varint(&mut field, number << 3 | WITH_LENGTH);
            put_varint(&mut field, body.len() as u64);
            field.extend(body);
        }
    }
    Ok(Some(field))
}

fn take<'a>(rest: &mut &'a [u8], length: u64) -> Built<&'a [u8]> {
    let left = rest.len();
    rest.split_off(..length as usize).ok_or_else(|| format!("a field claims {length} bytes where {left} are left"))
}

fn varint(rest: &mut &[u8]) -> Built<u64> {
    let last = rest.iter().take(10).position(|byte| byte & 0x80 == 0).ok_or("a number has no end")?;
    Ok(take(rest, last as u64 + 1)?.iter().rev().fold(0, |value, byte| value << 7 | u64::from(byte & 0x7f)))
}

fn put_varint(bytes: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packed_dimensions_are_unpacked() {
        let packed = [0x3a, 7, 0x2a, 5, 0x0a, 3, 2, 0xac, 0x02];
        assert_eq!(*checked(&packed).unwrap(), [0x3a, 7, 0x2a, 5, 0x08, 2, 0x08, 0xac, 0x02]);
    }

    #[test]
    fn a_length_beyond_its_message_is_refused() {
        let name_of_a_terabyte = [0x3a, 9, 0x0a, 7, 0x1a, 0x80, 0x80, 0x80, 0x80, 0x80, 0x20];
        assert_eq!(checked(&name_of_a_terabyte).unwrap_err(), "a field claims 1099511627776 bytes where 0 are left");
    }

    #[test]
    fn graphs_nested_without_end_are_refused() {
        let wrap = |inner: Vec<u8>, tag: u8| {
            let mut outer = vec![tag];
            put_varint(&mut outer, inner.len() as u64);
            [outer, inner].concat()
        };
        let graph = [0x32, 0x2a, 0x0a].repeat(100).into_iter().fold(Vec::new(), wrap);
        assert!(checked(&wrap(graph, 0x3a)).unwrap_err().contains("more than 32 deep"));
    }
}
