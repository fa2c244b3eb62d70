//! Finds the word that stands for a real number in a tensor, which a quantised tensor's own codec may not tell.

use std::sync::Arc;

use super::codec::Codec;
use super::format::Format;

/// What is known of the real numbers that a tensor's words stand for.
#[derive(Clone, Debug, PartialEq)]
pub enum Meaning {
    /// The codec gives the real numbers.
    Known(Arc<Codec>),
    /// The codec has the zero points, but the scale is not one fixed number for each element.
    OnlyZero(Arc<Codec>),
    /// Not even the word that means zero is fixed, as in dynamic quantisation or in check bits.
    Unknown,
}

impl From<Codec> for Meaning {
    fn from(codec: Codec) -> Self {
        Self::Known(codec.into())
    }
}

impl Meaning {
    fn codec_for(&self, value: f32) -> Result<&Codec, String> {
        match self {
            Self::Known(codec) => Ok(codec),
            Self::OnlyZero(codec) if value == 0.0 => Ok(codec),
            Self::OnlyZero(_) => Err("its words have no fixed scale; give the word's bits, as in word:0x7f".into()),
            Self::Unknown => {
                Err("its words have no fixed scale or zero point; give the word's bits, as in word:0x7f".into())
            }
        }
    }

    /// The word that is nearest to `value` as element `index`. The error says why no word stands for that value.
    pub fn word(&self, index: usize, value: f32) -> Result<u32, String> {
        let codec = self.codec_for(value)?;
        // Unsigned integers are rounded down when a model is stored in them.
        let nearest = if matches!(codec.format, Format::Uint { .. }) { value.round_ties_even() } else { value };
        let word = codec.encode(index, nearest);
        let stored = codec.decode(index, word);
        let is_kept = value.is_finite() || stored == value || stored.is_nan() && value.is_nan();
        if is_kept && !codec.saturates(index, nearest) {
            return Ok(word);
        }
        let [low, high] = range(codec, index);
        let element = if entries(codec) > 1 { format!(" in element {index}") } else { String::new() };
        Err(format!("its {} words hold {} to {}{element}", codec.format, short(low), short(high)))
    }

    /// Checks that each of a tensor's `elements` has a word for `value`.
    pub fn check(&self, elements: usize, value: f32) -> Result<(), String> {
        let codec = self.codec_for(value)?;
        let count = if codec.groups.is_some() { elements } else { entries(codec) };
        let mut unlike = (0..elements).step_by(codec.run.max(1)).take(count);
        unlike.try_for_each(|index| self.word(index, value).map(drop))
    }
}

/// How many different scales or zero points `codec` may have.
fn entries(codec: &Codec) -> usize {
    codec.steps.len().max(codec.zero_points.len()).max(1)
}

/// The least and the greatest finite value of element `index`.
fn range(codec: &Codec, index: usize) -> [f32; 2] {
    let largest = match codec.format {
        Format::F32 | Format::F64High => f32::MAX,
        Format::F16 => half::f16::MAX.into(),
        Format::Bf16 => half::bf16::MAX.into(),
        Format::Fp8(float) => float.largest() * codec.step(index),
        _ => return [f32::MIN, f32::MAX].map(|extreme| codec.round(index, extreme)),
    };
    [-largest, largest]
}

fn short(value: f32) -> String {
    if value.abs() < 1e10 { value.to_string() } else { format!("{value:e}") }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::number::Fp8;

    #[test]
    fn a_value_becomes_its_nearest_word_unless_it_is_out_of_range() {
        let word = |format, value| Meaning::from(Codec::plain(format)).word(0, value);
        assert_eq!(word(Format::F16, 1000.2), Ok(0x63d0));
        assert_eq!(word(Format::Bf16, f32::NEG_INFINITY), Ok(0xff80));
        assert_eq!(word(Format::Uint { width: 4 }, 2.7), Ok(3));
        assert_eq!(word(Format::Fixed { width: 8, fraction: 4 }, -1.0), Ok(0xf0));
        assert_eq!(word(Format::F16, 1e5), Err("its f16 words hold -65504 to 65504".into()));
        assert_eq!(word(Format::Uint { width: 4 }, f32::NAN), Err("its uint4 words hold 0 to 15".into()));
        assert!(word(Format::Fp8(Fp8::E4M3), f32::INFINITY).is_err());
    }

    #[test]
    fn each_channel_has_its_own_scale_and_zero_point() {
        let format = Format::Levels { width: 8, signed: false };
        let codec = Codec { steps: vec![0.5, 0.25], zero_points: vec![128, 200], run: 3, ..Codec::plain(format) };
        let (known, only_zero) = (Meaning::from(codec.clone()), Meaning::OnlyZero(codec.into()));
        assert_eq!([known.word(2, 1.0), known.word(3, 1.0), only_zero.word(3, 0.0)], [Ok(130), Ok(204), Ok(200)]);
        assert_eq!(known.check(6, 20.0), Err("its uint8 words hold -50 to 13.75 in element 3".into()));
        assert!(only_zero.check(6, 1.0).is_err() && Meaning::Unknown.check(6, 0.0).is_err());
    }
}
