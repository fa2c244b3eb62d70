//! The number formats and their names.

use std::fmt;
use std::str::FromStr;

use super::fp8::Fp8;
use crate::error::Error;

/// A way to store one number in at most 32 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    F32,
    F16,
    Bf16,
    /// The upper 32 bits of an f64: its sign, its exponent and the first 20 bits of its fraction.
    F64High,
    /// An 8-bit float, times one scale for the tensor.
    Fp8(Fp8),
    /// Two's complement of `width` bits, `fraction` of them after the point.
    Fixed {
        width: u8,
        fraction: u8,
    },
    /// Two's complement, times one scale for the tensor or for each output channel.
    Int {
        width: u8,
        per_channel: bool,
    },
    /// Two's complement, times one scale for each `size` weights along the summed axis.
    Grouped {
        width: u8,
        size: u16,
    },
    /// An unsigned integer, rounded down.
    Uint {
        width: u8,
    },
    /// An integer that the model's file stores itself, perhaps with scales and zero points of its own.
    Levels {
        width: u8,
        signed: bool,
    },
    /// One bit that stands for -1 or 1, as in a binarised network.
    Bipolar,
}

impl Format {
    /// The number of bits in a stored word.
    pub fn bits(self) -> u8 {
        match self {
            Self::F32 | Self::F64High => 32,
            Self::F16 | Self::Bf16 => 16,
            Self::Fp8(_) => 8,
            Self::Bipolar => 1,
            Self::Fixed { width, .. }
            | Self::Int { width, .. }
            | Self::Grouped { width, .. }
            | Self::Uint { width }
            | Self::Levels { width, .. } => width,
        }
    }

    /// Whether a word's value depends on a scale that comes from the tensor's range.
    pub fn has_steps(self) -> bool {
        matches!(self, Self::Int { .. } | Self::Grouped { .. } | Self::Fp8(_))
    }

    pub fn is_float(self) -> bool {
        self.is_wide_float() || matches!(self, Self::Fp8(_))
    }

    /// Whether the format is a float of 16 bits or more, which needs no scale.
    pub fn is_wide_float(self) -> bool {
        matches!(self, Self::F32 | Self::F16 | Self::Bf16 | Self::F64High)
    }

    /// Whether the format is f16 or bf16.
    pub fn is_half(self) -> bool {
        matches!(self, Self::F16 | Self::Bf16)
    }

    /// Whether no two output channels share a scale.
    pub fn is_per_channel(self) -> bool {
        matches!(self, Self::Int { per_channel: true, .. } | Self::Grouped { .. })
    }

    /// The least and the greatest integer that a word of an integer format holds.
    pub fn levels(self) -> [i64; 2] {
        let count = 1_i64 << self.bits();
        match self {
            Self::Uint { .. } | Self::Levels { signed: false, .. } => [0, count - 1],
            Self::Bipolar => [-1, 1],
            _ => [-count / 2, count / 2 - 1],
        }
    }

    /// The integer that `word` holds in an integer format.
    pub fn level(self, word: u32) -> i64 {
        let unused = 32 - self.bits();
        match self {
            Self::Bipolar => 2 * i64::from(word) - 1,
            _ if self.levels()[0] == 0 => word.into(),
            _ => ((word << unused) as i32 >> unused).into(),
        }
    }

    fn named(name: &str) -> Option<Self> {
        let width = |digits: &str, least, most| digits.parse().ok().filter(|width| (least..=most).contains(width));
        Some(match name {
            "f32" | "fp32" | "float32" => Self::F32,
            "f16" | "fp16" | "float16" => Self::F16,
            "bf16" | "bfloat16" => Self::Bf16,
            "fp8-e4m3" => Self::Fp8(Fp8::E4M3),
            "fp8-e5m2" => Self::Fp8(Fp8::E5M2),
            _ if let Some(digits) = name.strip_prefix("uint") => Self::Uint { width: width(digits, 1, 32)? },
            _ if let Some((digits, size)) = name.strip_prefix("int").and_then(|rest| rest.split_once("-group")) => {
                Self::Grouped { width: width(digits, 2, 16)?, size: size.parse().ok().filter(|&size| size > 0)? }
            }
            _ if let Some(rest) = name.strip_prefix("int") => {
                let digits = rest.strip_suffix("-channel");
                Self::Int { width: width(digits.unwrap_or(rest), 2, 16)?, per_channel: digits.is_some() }
            }
            _ => {
                let (all, after) = name.strip_prefix("fixed")?.split_once('.')?;
                let all = width(all, 2, 32)?;
                Self::Fixed { width: all, fraction: width(after, 0, all - 1)? }
            }
        })
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::F32 => f.pad("f32"),
            Self::F16 => f.pad("f16"),
            Self::Bf16 => f.pad("bf16"),
            Self::F64High => f.pad("f64-high"),
            Self::Bipolar => f.pad("bipolar"),
            Self::Fp8(Fp8::E4M3) => f.pad("fp8-e4m3"),
            Self::Fp8(Fp8::E5M2) => f.pad("fp8-e5m2"),
            Self::Fixed { width, fraction } => f.pad(&format!("fixed{width}.{fraction}")),
            Self::Grouped { width, size } => f.pad(&format!("int{width}-group{size}")),
            Self::Int { width, per_channel: true } => f.pad(&format!("int{width}-channel")),
            Self::Int { width, .. } | Self::Levels { width, signed: true } => f.pad(&format!("int{width}")),
            Self::Uint { width } | Self::Levels { width, .. } => f.pad(&format!("uint{width}")),
        }
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let name = text.trim().to_ascii_lowercase();
        Self::named(&name).ok_or_else(|| {
            let is_fixed = name.starts_with("fixed") && name.contains('.');
            let hint = if is_fixed { " (W counts every bit, the sign too, so Q8.8 is fixed16.8)" } else { "" };
            Error::Usage(format!(
                "there is no number format {text:?}{hint}; the formats are f32, f16, bf16, int8, int8-channel, fixedW.F \
                 (W from 2 to 32 bits in all, F from 0 to W - 1 after the point), intN, intN-channel and \
                 intN-groupG (N from 2 to 16, G from 1 to 65535), fp8-e4m3, fp8-e5m2 and, for forests, uintN (N from 1 to 32)"
            ))
        })
    }
}
