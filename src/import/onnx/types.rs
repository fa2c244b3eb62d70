//! ONNX's element types. The engines compute in f32, and `casts.rs` brings their results into the range of a type.

use super::proto::DataType;
use crate::model::input::Element;
use crate::number::{Format, Fp8};

/// The types whose words faults can hit.
const FORMATS: [(DataType, Format); 12] = [
    (DataType::Float, Format::F32),
    (DataType::Float16, Format::F16),
    (DataType::Bfloat16, Format::Bf16),
    (DataType::Float8E4M3Fn, Format::Fp8(Fp8::E4M3)),
    (DataType::Float8E5M2, Format::Fp8(Fp8::E5M2)),
    (DataType::Int4, Format::Levels { width: 4, signed: true }),
    (DataType::Uint4, Format::Levels { width: 4, signed: false }),
    (DataType::Int8, Format::Levels { width: 8, signed: true }),
    (DataType::Uint8, Format::Levels { width: 8, signed: false }),
    (DataType::Int16, Format::Levels { width: 16, signed: true }),
    (DataType::Uint16, Format::Levels { width: 16, signed: false }),
    (DataType::Int32, Format::Levels { width: 32, signed: true }),
];

/// Up to this value an f32 holds every integer.
const EXACT: i64 = 1 << 24;

impl DataType {
    /// The type that an attribute such as `to` names.
    pub fn numbered(number: i64) -> Self {
        i32::try_from(number).ok().and_then(|number| Self::try_from(number).ok()).unwrap_or_default()
    }

    pub fn format(self) -> Option<Format> {
        FORMATS.iter().find(|(kind, _)| *kind == self).map(|&(_, format)| format)
    }

    pub fn of_format(format: Format) -> Self {
        FORMATS.iter().find(|(_, own)| *own == format).map_or(Self::Float, |&(kind, _)| kind)
    }

    /// The type's format, if it is a float of 16 bits.
    pub fn half(self) -> Option<Format> {
        self.format().filter(|format| format.is_half())
    }

    /// The least value of an integer type that can overflow, and how many values it has. `None` for int64, whose limits
    /// no model reaches.
    pub fn span(self) -> Option<[f64; 2]> {
        match (self, self.format()) {
            (Self::Uint32, _) => Some([0.0, 2_f64.powi(32)]),
            (Self::Uint64, _) => Some([0.0, 2_f64.powi(64)]),
            (_, Some(format @ Format::Levels { width, .. })) => {
                Some([format.levels()[0] as f64, 2_f64.powi(width.into())])
            }
            _ => None,
        }
    }

    /// Whether the type is an integer or a Boolean.
    pub fn is_whole(self) -> bool {
        matches!(self, Self::Bool | Self::Int64 | Self::Uint32 | Self::Uint64)
            || matches!(self.format(), Some(Format::Levels { .. }))
    }

    /// Whether the type is a float that we compute with as an f32.
    pub fn is_float(self) -> bool {
        matches!(self, Self::Float | Self::Float16 | Self::Bfloat16 | Self::Double)
    }

    /// The values that a model input of this type may hold, or `None` if such an input is not supported.
    pub fn element(self) -> Option<Element> {
        let [low, high] = match self {
            Self::Bool => return Some(Element::Bool),
            Self::Uint32 | Self::Uint64 => [0, EXACT],
            Self::Int32 | Self::Int64 => [-EXACT, EXACT],
            _ if self.is_whole() => self.format()?.levels(),
            _ => return self.is_float().then_some(Element::Float),
        };
        Some(Element::Integer { low, high })
    }
}
