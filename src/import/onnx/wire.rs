//! Edits protobuf messages field by field, so that the fields which we do not know stay as they are.

use bytes::{Buf, Bytes};
use prost::encoding::{decode_varint, encode_varint};

use crate::error::Built;

/// How a field is encoded, with protobuf's numbers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wire {
    Varint = 0,
    Fixed64 = 1,
    Bytes = 2,
    Fixed32 = 5,
}

#[derive(Clone)]
struct Field {
    tag: u64,
    wire: Wire,
    /// The encoded value, without any length.
    value: Bytes,
}

#[derive(Clone, Default)]
pub struct RawMessage(Vec<Field>);

const DAMAGED: &str = "the ONNX file has a field that cannot be read";

impl Wire {
    /// Takes one encoded value off the front of `bytes`.
    fn take(self, bytes: &mut Bytes) -> Built<Bytes> {
        let length = match self {
            Self::Varint => bytes.iter().position(|&byte| byte < 0x80).ok_or(DAMAGED)? + 1,
            Self::Fixed64 => 8,
            Self::Bytes => decode_varint(bytes).map_err(|_| DAMAGED)? as usize,
            Self::Fixed32 => 4,
        };
        if length <= bytes.len() { Ok(bytes.split_to(length)) } else { Err(DAMAGED.into()) }
    }

    fn number(self, mut value: Bytes) -> Built<u64> {
        match self {
            Self::Varint => decode_varint(&mut value).map_err(|_| DAMAGED.into()),
            _ => Ok(value.get_uint_le(value.len())),
        }
    }

    fn encode(self, number: u64, bytes: &mut Vec<u8>) {
        match self {
            Self::Varint => encode_varint(number, bytes),
            Self::Fixed32 => bytes.extend((number as u32).to_le_bytes()),
            _ => bytes.extend(number.to_le_bytes()),
        }
    }
}

impl RawMessage {
    pub fn parse(mut bytes: Bytes) -> Built<Self> {
        let mut fields = Vec::new();
        while !bytes.is_empty() {
            let key = decode_varint(&mut bytes).map_err(|_| DAMAGED)?;
            let wires = [Wire::Varint, Wire::Fixed64, Wire::Bytes, Wire::Fixed32];
            let wire = wires.into_iter().find(|&wire| wire as u64 == key & 7).ok_or(DAMAGED)?;
            fields.push(Field { tag: key >> 3, wire, value: wire.take(&mut bytes)? });
        }
        Ok(Self(fields))
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.0.iter().map(|field| field.value.len() + 8).sum());
        for Field { tag, wire, value } in &self.0 {
            encode_varint(tag << 3 | *wire as u64, &mut bytes);
            if *wire == Wire::Bytes {
                encode_varint(value.len() as u64, &mut bytes);
            }
            bytes.extend_from_slice(value);
        }
        bytes
    }

    /// The first value of the field `tag`, which holds bytes or a text. It is empty if the field is missing.
    pub fn bytes(&self, tag: u64) -> Bytes {
        self.0.iter().find(|field| field.tag == tag).map(|field| field.value.clone()).unwrap_or_default()
    }

    pub fn text(&self, tag: u64) -> String {
        String::from_utf8_lossy(&self.bytes(tag)).into()
    }

    /// Gives the field `tag` these `values`, in the place of its old ones.
    fn replace(&mut self, tag: u64, wire: Wire, values: impl IntoIterator<Item = Vec<u8>>) {
        let first = self.0.iter().position(|field| field.tag == tag).unwrap_or(self.0.len());
        self.0.retain(|field| field.tag != tag);
        self.0.splice(first..first, values.into_iter().map(|value| Field { tag, wire, value: value.into() }));
    }

    /// Gives the field `tag`, which holds bytes, texts or messages, these `values`.
    pub fn set_bytes(&mut self, tag: u64, values: impl IntoIterator<Item = Vec<u8>>) {
        self.replace(tag, Wire::Bytes, values);
    }

    /// Calls `edit` on each message in the field `tag`.
    pub fn edit(&mut self, tag: u64, mut edit: impl FnMut(&mut Self) -> Built<()>) -> Built<()> {
        for field in self.0.iter_mut().filter(|field| field.tag == tag && field.wire == Wire::Bytes) {
            let mut inner = Self::parse(field.value.clone())?;
            edit(&mut inner)?;
            field.value = inner.encode().into();
        }
        Ok(())
    }

    /// Calls `edit` on the numbers in the field `tag`, each of which is encoded as `wire`. A packed list stays packed.
    pub fn edit_numbers(&mut self, tag: u64, wire: Wire, edit: impl FnOnce(&mut Vec<u64>) -> Built<()>) -> Built<()> {
        let (mut numbers, mut is_packed) = (Vec::new(), false);
        for field in self.0.iter().filter(|field| field.tag == tag) {
            is_packed |= field.wire == Wire::Bytes;
            let mut values = field.value.clone();
            while !values.is_empty() {
                numbers.push(wire.number(wire.take(&mut values)?)?);
            }
        }
        edit(&mut numbers)?;
        let encoded = numbers.chunks(if is_packed { numbers.len().max(1) } else { 1 }).map(|some| {
            let mut bytes = Vec::new();
            some.iter().for_each(|&number| wire.encode(number, &mut bytes));
            bytes
        });
        self.replace(tag, if is_packed { Wire::Bytes } else { wire }, encoded);
        Ok(())
    }
}

/// The numbers of the fields in onnx.proto that are edited or looked at.
pub mod tag {
    pub const GRAPH: u64 = 7;
    pub const FUNCTIONS: u64 = 25;
    pub const FUNCTION_NODES: u64 = 7;
    pub const NODES: u64 = 1;
    pub const INITIALIZERS: u64 = 5;
    pub const NODE_OUTPUTS: u64 = 2;
    pub const OPERATOR: u64 = 4;
    pub const ATTRIBUTES: u64 = 5;
    pub const ATTRIBUTE_NAME: u64 = 1;
    pub const ATTRIBUTE_TENSOR: u64 = 5;
    pub const ATTRIBUTE_GRAPH: u64 = 6;
    pub const ATTRIBUTE_FLOATS: u64 = 7;
    pub const ATTRIBUTE_INTS: u64 = 8;
    pub const FLOAT_DATA: u64 = 4;
    pub const INT32_DATA: u64 = 5;
    pub const TENSOR_NAME: u64 = 8;
    pub const RAW_DATA: u64 = 9;
    pub const DOUBLE_DATA: u64 = 10;
    pub const EXTERNAL_DATA: u64 = 13;
}

/// Calls `edit` on the numbers in the field `tag`, as bytes with `width` of them for each number. A number that changes
/// gets its sign back if it `is_signed`.
pub fn edit_as_bytes(
    message: &mut RawMessage,
    (tag, wire): (u64, Wire),
    (width, is_signed): (usize, bool),
    edit: impl FnOnce(&mut [u8]) -> Built<()>,
) -> Built<()> {
    message.edit_numbers(tag, wire, |numbers| {
        let mut bytes = Vec::from_iter(numbers.iter().flat_map(|number| number.to_le_bytes().into_iter().take(width)));
        edit(&mut bytes)?;
        for (number, mut new) in numbers.iter_mut().zip(bytes.chunks(width)) {
            if *new != number.to_le_bytes()[..width] {
                *number = if is_signed { new.get_int_le(width) as u64 } else { new.get_uint_le(width) };
            }
        }
        Ok(())
    })
}
