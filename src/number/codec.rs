//! Encodes and decodes the elements of one tensor.

use super::format::Format;

/// The largest magnitude among `values`, ignoring NaN. It is zero if there are none.
pub fn largest_magnitude(values: &[f32]) -> f32 {
    values.iter().fold(0.0, |largest, value| value.abs().max(largest))
}

/// A number format together with the *steps* (quantisation scales) and zero points that one tensor needs in it.
///
/// Element `i` uses entry `i / run % len` of each list.
#[derive(Clone, Debug, PartialEq)]
pub struct Codec {
    pub format: Format,
    /// The quantisation scales, each the value of one integer unit. An empty list means 1. A pruned tensor of floats
    /// has its mask here, which applies when a word is decoded.
    pub steps: Vec<f32>,
    /// The integers that mean zero, for [`Format::Levels`]. An empty list means 0.
    pub zero_points: Vec<i32>,
    /// How many consecutive elements share a scale and a zero point.
    pub run: usize,
    /// Which elements share a scale, in place of `run`, in a format with groups.
    pub groups: Option<Groups>,
    /// The narrower float that each decoded value is rounded to, where the graph casts a stored tensor.
    pub cast_to: Option<Format>,
}

/// Groups of `size` elements along one axis of a tensor. The last group along the axis may be shorter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Groups {
    /// The length of the axis, and how far apart neighbours along it are.
    pub length: usize,
    pub stride: usize,
    pub size: usize,
}

impl Groups {
    /// The number of the group that the element `index` is in.
    fn of(self, index: usize) -> usize {
        // Indices have 32 bits, which divide faster.
        let [index, length, stride, size] = [index, self.length, self.stride, self.size].map(|number| number as u32);
        let (row, within) = (index / stride, index % stride);
        ((row / length * length.div_ceil(size) + row % length / size) * stride + within) as usize
    }
}

impl Codec {
    /// The codec of a format that needs no scales.
    pub const fn plain(format: Format) -> Self {
        Self { format, steps: Vec::new(), zero_points: Vec::new(), run: 1, groups: None, cast_to: None }
    }

    /// The codec of `format` with one scale for a whole tensor, whose largest magnitude is `largest`.
    pub fn spanning(format: Format, largest: f32) -> Self {
        Self::spanning_each(format, [largest], 1)
    }

    /// The codec of `format` with a scale for each of the `largest` magnitudes, which `run` consecutive elements share.
    pub fn spanning_each(format: Format, largest: impl IntoIterator<Item = f32>, run: usize) -> Self {
        let top = if let Format::Fp8(float) = format { float.largest() } else { format.levels()[1] as f32 };
        let steps = largest.into_iter().filter(|_| format.has_steps()).map(|largest| largest / top).collect();
        Self { steps, run, ..Self::plain(format) }
    }

    /// The codec of `format` with a scale for each of the `groups` of `values`.
    pub fn in_groups(format: Format, values: &[f32], groups: Groups) -> Self {
        let mut largest = vec![0.0_f32; groups.of(values.len() - 1) + 1];
        for (index, value) in values.iter().enumerate() {
            let own = &mut largest[groups.of(index)];
            *own = own.max(value.abs());
        }
        Self { groups: Some(groups), ..Self::spanning_each(format, largest, 1) }
    }

    fn entry<T: Copy>(&self, list: &[T], index: usize, otherwise: T) -> T {
        match self.groups {
            _ if list.is_empty() => otherwise,
            Some(groups) => list[groups.of(index)],
            None => list[index / self.run % list.len()],
        }
    }

    /// The lowest and the highest value of an element, if every element is a whole number with the same zero point.
    pub fn whole_numbers(&self) -> Option<[i64; 2]> {
        let is_plain = self.steps.is_empty() && self.zero_points.len() <= 1 && self.cast_to.is_none();
        let is_whole = is_plain && matches!(self.format, Format::Levels { .. });
        is_whole.then(|| self.format.levels().map(|level| level - self.zero_point(0)))
    }

    /// The quantisation scale of element `index`.
    pub fn step(&self, index: usize) -> f32 {
        self.entry(&self.steps, index, 1.0)
    }

    /// The integer that means zero in element `index`.
    pub fn zero_point(&self, index: usize) -> i64 {
        self.entry(&self.zero_points, index, 0).into()
    }

    /// The integer that `value` rounds to in an integer format, before saturation. NaN gives the integer that means
    /// zero.
    fn unbounded_level(&self, index: usize, value: f32) -> i64 {
        match self.format {
            Format::Fixed { fraction, .. } => (f64::from(value) * (1_u64 << fraction) as f64).round() as i64,
            Format::Uint { .. } => value.floor() as i64,
            _ => ((value / self.step(index)).round_ties_even() as i64).saturating_add(self.zero_point(index)),
        }
    }

    /// Whether `value` is finite, but rounds to something beyond the format's range.
    pub fn saturates(&self, index: usize, value: f32) -> bool {
        let [low, high] = self.format.levels();
        value.is_finite()
            && match self.format {
                format if format.is_wide_float() => self.decode(index, self.encode(index, value)).is_infinite(),
                // In both 8-bit float formats, a value up to 1/32 above the largest still rounds to the largest, and so
                // does not count as saturated.
                Format::Fp8(float) => (value / self.step(index)).abs() > float.largest() * (1.0 + 1.0 / 32.0),
                _ => !(low..=high).contains(&self.unbounded_level(index, value)),
            }
    }

    /// The word that stores `value` as element `index`. Integer formats saturate, and store NaN as zero.
    pub fn encode(&self, index: usize, value: f32) -> u32 {
        match self.format {
            Format::F32 => value.to_bits(),
            Format::F16 => half::f16::from_f32(value).to_bits().into(),
            Format::Bf16 => half::bf16::from_f32(value).to_bits().into(),
            Format::F64High => (f64::from(value).to_bits().saturating_add(1 << 31) >> 32) as u32,
            Format::Bipolar => u32::from(value >= 0.0),
            // A tensor of zeros has a scale of zero, and dividing by it would give NaN.
            Format::Fp8(float) => float.encode(if value == 0.0 { value } else { value / self.step(index) }),
            _ => {
                let [low, high] = self.format.levels();
                self.unbounded_level(index, value).clamp(low, high) as u32 & u32::MAX >> (32 - self.format.bits())
            }
        }
    }

    /// The value that `word` stands for as element `index`.
    #[inline(always)]
    pub fn decode(&self, index: usize, word: u32) -> f32 {
        match (self.format, self.cast_to) {
            (Format::F32, None) if self.steps.is_empty() => f32::from_bits(word),
            (Format::Bf16, None) if self.steps.is_empty() => half::bf16::from_bits(word as u16).to_f32(),
            (_, None) => self.decode_any(index, word),
            (_, Some(narrower)) => Self::plain(narrower).round(index, self.decode_any(index, word)),
        }
    }

    /// What `value` becomes when it is stored as element `index` and read again.
    pub fn round(&self, index: usize, value: f32) -> f32 {
        self.decode_any(index, self.encode(index, value))
    }

    fn decode_any(&self, index: usize, word: u32) -> f32 {
        let masked = |value: f32| if self.steps.is_empty() { value } else { value * self.step(index) };
        match self.format {
            Format::F32 => masked(f32::from_bits(word)),
            Format::F16 => masked(half::f16::from_bits(word as u16).to_f32()),
            Format::Bf16 => masked(half::bf16::from_bits(word as u16).to_f32()),
            Format::F64High => narrowed(f64::from_bits(u64::from(word) << 32) * f64::from(self.step(index))),
            Format::Fp8(float) => float.decode(word) * self.step(index),
            Format::Fixed { fraction, .. } => self.format.level(word) as f32 / (1_u64 << fraction) as f32,
            _ => (self.format.level(word) - self.zero_point(index)) as f32 * self.step(index),
        }
    }
}

/// The f32 that stands in for a double. A finite double beyond the range of f32 stays huge and finite, since an infinity
/// would make NaN of each zero that it is multiplied by. It lies as far below the largest f32 as the double does below
/// the largest double, so that sums overflow alike, but no further than 2^32.
fn narrowed(value: f64) -> f32 {
    if value.abs() <= f32::MAX.into() || !value.is_finite() {
        return value as f32;
    }
    let scaled = value.abs() * 2_f64.powi(f32::MAX_EXP - f64::MAX_EXP);
    scaled.max(2_f64.powi(f32::MAX_EXP - 32)).copysign(value) as f32
}
