//! Number formats: how a value becomes a stored word, and back.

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
