//! Number formats: how a value becomes a stored word, and back.

use std::fmt;
use std::str::FromStr;

use crate::error::Error;

/// A way to store one number in at most 32 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    F32,
    F16,
    Bf16,
    /// Two's complement of `width` bits, `fraction` of them after the point.
    Fixed {
        width: u8,
        fraction: u8,
    },
    /// Two's complement with one step for the tensor.
    Int8,
    /// Two's complement with one step for each output channel.
    Int8Channel,
    /// An unsigned integer, rounded down.
    Uint {
        width: u8,
    },
}

impl Format {
    /// The number of bits in a stored word.
    pub fn bits(self) -> u8 {
        match self {
            Self::F32 => 32,
            Self::F16 | Self::Bf16 => 16,
            Self::Int8 | Self::Int8Channel => 8,
            Self::Fixed { width, .. } | Self::Uint { width } => width,
        }
    }

    /// Whether a word's value depends on steps that come from the tensor's range.
    pub fn has_steps(self) -> bool {
        matches!(self, Self::Int8 | Self::Int8Channel)
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::F32 => f.pad("f32"),
            Self::F16 => f.pad("f16"),
            Self::Bf16 => f.pad("bf16"),
            Self::Fixed { width, fraction } => f.pad(&format!("fixed{width}.{fraction}")),
            Self::Int8 => f.pad("int8"),
            Self::Int8Channel => f.pad("int8-channel"),
            Self::Uint { width } => f.pad(&format!("uint{width}")),
        }
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let name = text.trim().to_ascii_lowercase();
        let named = [Self::F32, Self::F16, Self::Bf16, Self::Int8, Self::Int8Channel];
        if let Some(format) = named.into_iter().find(|format| format.to_string() == name) {
            return Ok(format);
        }
        let fixed = |name: &str| {
            let (width, fraction) = name.strip_prefix("fixed")?.split_once('.')?;
            Some((width.parse::<u8>().ok()?, fraction.parse::<u8>().ok()?))
        };
        let hint = match (fixed(&name), name.strip_prefix("uint").map(str::parse)) {
            (Some((width @ 2..=32, fraction)), _) if fraction < width => return Ok(Self::Fixed { width, fraction }),
            (_, Some(Ok(width @ 1..=32))) => return Ok(Self::Uint { width }),
            (Some((2..=32, _)), _) => " (W counts every bit, the sign too, so Q8.8 is fixed16.8)",
            _ => "",
        };
        Err(Error::Usage(format!(
            "there is no number format {text:?}{hint}; the formats are f32, f16, bf16, int8, int8-channel, fixedW.F \
             (W from 2 to 32 bits in all, F from 0 to W - 1 after the point) and, for forests, uintN (N from 1 to 32)"
        )))
    }
}

/// The largest magnitude among `values`, passing over NaN. Zero if there are none.
pub fn largest_magnitude(values: &[f32]) -> f32 {
    values.iter().fold(0.0, |largest, value| value.abs().max(largest))
}

/// A format together with the steps that one tensor needs in it.
#[derive(Clone, Debug, PartialEq)]
pub struct Codec {
    pub format: Format,
    /// For the int8 formats, the value of one unit: element `i` uses `steps[i / run % steps.len()]`. Else empty.
    pub steps: Vec<f32>,
    /// How many consecutive elements share a step.
    pub run: usize,
}

impl Codec {
    /// The codec of a format that needs no steps.
    pub const fn plain(format: Format) -> Self {
        Self { format, steps: Vec::new(), run: 1 }
    }

    /// The codec of `format` with one step for a whole tensor, whose largest magnitude is `largest`.
    pub fn spanning(format: Format, largest: f32) -> Self {
        let steps = if format.has_steps() { vec![largest / 127.0] } else { Vec::new() };
        Self { format, steps, run: 1 }
    }

    /// Whether `value` is finite, but rounds to something beyond the format's range.
    pub fn saturates(&self, index: usize, value: f32) -> bool {
        let beyond = |units: f64, limit: f64| units < -limit || units >= limit;
        value.is_finite()
            && match self.format {
                Format::F32 | Format::F16 | Format::Bf16 => self.decode(index, self.encode(index, value)).is_infinite(),
                Format::Fixed { width, fraction } => {
                    beyond((f64::from(value) * (1_u64 << fraction) as f64).round(), (1_u64 << (width - 1)) as f64)
                }
                Format::Int8 | Format::Int8Channel => {
                    beyond((value / self.step(index)).round_ties_even().into(), 128.0)
                }
                Format::Uint { width } => value < 0.0 || f64::from(value) >= (1_u64 << width) as f64,
            }
    }

    fn step(&self, index: usize) -> f32 {
        self.steps[index / self.run % self.steps.len()]
    }

    /// The word that stores `value` as element `index`. Integer formats saturate, and store NaN as zero.
    pub fn encode(&self, index: usize, value: f32) -> u32 {
        let low_bits = u32::MAX >> (32 - self.format.bits());
        match self.format {
            Format::F32 => value.to_bits(),
            Format::F16 => half::f16::from_f32(value).to_bits().into(),
            Format::Bf16 => half::bf16::from_f32(value).to_bits().into(),
            Format::Fixed { width, fraction } => {
                let limit = (1_u64 << (width - 1)) as f64;
                let units = (f64::from(value) * (1_u64 << fraction) as f64).round();
                units.clamp(-limit, limit - 1.0) as i32 as u32 & low_bits
            }
            Format::Int8 | Format::Int8Channel => (value / self.step(index)).round_ties_even() as i8 as u32 & low_bits,
            Format::Uint { .. } => (value as u32).min(low_bits),
        }
    }

    /// The value that `word` stands for as element `index`.
    pub fn decode(&self, index: usize, word: u32) -> f32 {
        match self.format {
            Format::F32 => f32::from_bits(word),
            Format::F16 => half::f16::from_bits(word as u16).to_f32(),
            Format::Bf16 => half::bf16::from_bits(word as u16).to_f32(),
            Format::Fixed { width, fraction } => {
                let units = (word << (32 - width)) as i32 >> (32 - width);
                units as f32 / (1_u64 << fraction) as f32
            }
            Format::Int8 | Format::Int8Channel => f32::from(word as u8 as i8) * self.step(index),
            Format::Uint { .. } => word as f32,
        }
    }
}

#[cfg(test)]
mod tests;
