//! A protection scheme, which is one item of `--protect`.

use std::fmt;
use std::mem::discriminant;
use std::str::FromStr;

use serde::{Serialize, Serializer};

use super::code::Code;
use super::secded::Secded;
use crate::fault::target::Bits;

/// A protection scheme: the measures that apply together, as in `secded+clip`. The scheme `none` is the empty list.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Scheme(Vec<Measure>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Measure {
    /// Triple modular redundancy of these bits, or of whole words if none are given.
    Tmr(Option<Bits>),
    Secded(Secded),
    Parity,
    /// Parity in each word's own lowest bit. A word that fails it is read as 0.
    InlineParity,
    Clip,
    RangeCheck,
}

impl Scheme {
    /// Triple modular redundancy of `bits`, with a measure for each run of them, so that its name holds no comma.
    pub fn tmr(bits: Bits) -> Self {
        let bits = Vec::from_iter(bits.iter());
        let measure = |run: &[u8]| Measure::Tmr(Some(Bits(run.iter().map(|bit| 1 << bit).sum())));
        Self(bits.chunk_by(|a, b| a + 1 == *b).map(measure).collect())
    }

    /// This scheme with those measures of `other` that it lacks.
    pub fn with(mut self, other: &Self) -> Self {
        for measure in &other.0 {
            self.0.extend((!self.0.contains(measure)).then_some(measure));
        }
        self
    }

    /// The scheme's measures for stored tensors, without its guards.
    pub fn for_memory(&self) -> Self {
        Self(self.0.iter().copied().filter(|it| !matches!(it, Measure::Clip | Measure::RangeCheck)).collect())
    }

    /// The scheme's guards, which are its measures for activations.
    pub fn for_activations(&self) -> Self {
        Self(self.0.iter().copied().filter(|it| matches!(it, Measure::Clip | Measure::RangeCheck)).collect())
    }

    pub fn is_none(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has_inline_parity(&self) -> bool {
        self.0.contains(&Measure::InlineParity)
    }

    /// The bits of a word of `width` that the scheme keeps three copies of.
    pub fn copied_bits(&self, width: u8) -> Bits {
        if let Some(Code::Tmr(bits)) = self.codes(width).first() { *bits } else { Bits(0) }
    }

    /// The check bits and copies that the scheme adds to `elements` words of `width`.
    pub fn extra_bits(&self, elements: u64, width: u8) -> u64 {
        let of_code = |code: Code| {
            code.code_words(elements as usize, width) as u64 * u64::from(code.checks_per_word() * code.check_width())
        };
        self.codes(width).into_iter().map(of_code).sum()
    }

    pub fn clips(&self) -> bool {
        self.0.contains(&Measure::Clip)
    }

    pub fn checks_ranges(&self) -> bool {
        self.0.contains(&Measure::RangeCheck)
    }

    /// Whether the scheme needs bounds for activations.
    pub fn has_guards(&self) -> bool {
        self.clips() || self.checks_ranges()
    }

    /// Whether the scheme can correct an output, rather than only raise an alarm.
    pub fn changes_outputs(&self) -> bool {
        self.0.iter().any(|measure| !matches!(measure, Measure::Parity | Measure::RangeCheck))
    }

    pub fn has_codes(&self) -> bool {
        !self.for_memory().is_none()
    }

    /// The bits that the scheme's `tmr:BITS` measures name.
    pub fn bits(&self) -> Bits {
        let named = self.0.iter().map(|measure| if let Measure::Tmr(Some(bits)) = measure { bits.0 } else { 0 });
        Bits(named.fold(0, |all, bits| all | bits))
    }

    /// The scheme's codes that have check bits, on words of `width`, in the order of decoding: codes that correct come
    /// before codes that only detect.
    pub(super) fn codes(&self, width: u8) -> Vec<Code> {
        let (whole, mut copied, mut codes) = (Bits::lowest(width), 0, Vec::new());
        for measure in &self.0 {
            match measure {
                Measure::Tmr(bits) => copied |= bits.unwrap_or(whole).0 & whole.0,
                Measure::Secded(code) => codes.insert(0, Code::Secded(*code)),
                Measure::Parity => codes.push(Code::Parity),
                Measure::InlineParity | Measure::Clip | Measure::RangeCheck => {}
            }
        }
        (copied != 0).then_some(Code::Tmr(Bits(copied))).into_iter().chain(codes).collect()
    }
}

impl FromStr for Measure {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once(':').map_or((text, None), |(name, argument)| (name, Some(argument))) {
            ("parity", None) => Ok(Self::Parity),
            ("inline-parity", None) => Ok(Self::InlineParity),
            ("clip", None) => Ok(Self::Clip),
            ("range-check", None) => Ok(Self::RangeCheck),
            ("tmr", bits) => bits.map(str::parse).transpose().map(Self::Tmr).map_err(|_| {
                format!("{text} names bits outside a word; give a bit or a range in 0-31, as in tmr:30 or tmr:23-31")
            }),
            ("secded", None | Some("64")) => Ok(Self::Secded(Secded { data_bits: 64 })),
            ("secded", Some("32")) => Ok(Self::Secded(Secded { data_bits: 32 })),
            _ => Err(format!(
                "there is no scheme {text:?}; the schemes are none, parity, inline-parity, secded, secded:32, tmr, \
                 tmr:BITS, clip and range-check. a+b applies both, as in tmr:7+tmr:30, and a,b compares them"
            )),
        }
    }
}

impl FromStr for Scheme {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (text, mut measures) = (text.to_lowercase().replace(' ', "").replace('_', "-"), Vec::new());
        for word in text.split('+').filter(|word| *word != "none") {
            let measure = word.parse()?;
            let is_like = |other: &Measure| match measure {
                Measure::Tmr(_) => *other == measure,
                _ => discriminant(other) == discriminant(&measure),
            };
            if let Some(other) = measures.iter().find(|other| is_like(other)) {
                return Err(format!("{word} cannot be applied on top of {other}; to compare them, write a comma"));
            }
            measures.push(measure);
        }
        Ok(Self(measures))
    }
}

impl fmt::Display for Measure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tmr(None) => out.write_str("tmr"),
            Self::Tmr(Some(bits)) => write!(out, "tmr:{bits}"),
            Self::Secded(Secded { data_bits: 64 }) => out.write_str("secded"),
            Self::Secded(Secded { data_bits }) => write!(out, "secded:{data_bits}"),
            Self::Parity => out.write_str("parity"),
            Self::InlineParity => out.write_str("inline-parity"),
            Self::Clip => out.write_str("clip"),
            Self::RangeCheck => out.write_str("range-check"),
        }
    }
}

impl fmt::Display for Scheme {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let measures: Vec<String> = self.0.iter().map(Measure::to_string).collect();
        if measures.is_empty() { out.write_str("none") } else { out.write_str(&measures.join("+")) }
    }
}

impl Serialize for Scheme {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scheme_is_read_however_it_is_spelt() {
        let shown = |text: &str| text.parse::<Scheme>().map(|scheme| scheme.to_string());
        assert_eq!(shown(" SECDED:64 + Range_Check").unwrap(), "secded+range-check");
        assert_eq!(shown("None").unwrap(), "none");
        for text in ["", "ecc", "secded:16", "tmr:32", "tmr:", "parity:2", "clip+", "secded+secded:32"] {
            assert!(shown(text).is_err(), "{text}");
        }
    }

    #[test]
    fn copies_are_voted_on_before_parity_is_checked() {
        let scheme: Scheme = "parity+tmr:7+tmr:23-31".parse().unwrap();
        assert_eq!(scheme.codes(8), [Code::Tmr(Bits(0x80)), Code::Parity]);
        assert_eq!(scheme.codes(4), [Code::Parity]);
    }
}
