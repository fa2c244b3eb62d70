//! The values of `--target` and `--bits`.

use std::fmt;
use std::str::FromStr;

use serde::{Serialize, Serializer};

/// A kind of tensor that faults can hit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Target {
    Weight,
    Bias,
    Norm,
    Scale,
    /// A network's stored numbers that belong to no other target.
    Other,
    Activation,
    /// The keys and the values that a language model keeps of earlier positions.
    KvCache,
    Input,
    /// The computed tensors that an accelerator writes to memory. Some are activations or inputs too.
    Buffer,
    /// The registers of a systolic array.
    Array,
    Threshold,
    FeatureValue,
    FeatureIndex,
    ChildIndex,
    Leaf,
}

impl Target {
    pub const ALL: [Self; 15] = [
        Self::Weight,
        Self::Bias,
        Self::Norm,
        Self::Scale,
        Self::Other,
        Self::Activation,
        Self::KvCache,
        Self::Input,
        Self::Buffer,
        Self::Array,
        Self::Threshold,
        Self::FeatureValue,
        Self::FeatureIndex,
        Self::ChildIndex,
        Self::Leaf,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Weight => "weight",
            Self::Bias => "bias",
            Self::Norm => "norm",
            Self::Scale => "scale",
            Self::Other => "other",
            Self::Activation => "activation",
            Self::KvCache => "kv-cache",
            Self::Input => "input",
            Self::Buffer => "buffer",
            Self::Array => "array",
            Self::Threshold => "threshold",
            Self::FeatureValue => "feature-value",
            Self::FeatureIndex => "feature-index",
            Self::ChildIndex => "child-index",
            Self::Leaf => "leaf",
        }
    }

    pub fn is_for_forests(self) -> bool {
        self >= Self::Threshold
    }

    /// Whether the model stores this kind of tensor, rather than computing it for each input.
    pub fn is_stored(self) -> bool {
        !matches!(
            self,
            Self::Activation | Self::KvCache | Self::Input | Self::Buffer | Self::Array | Self::FeatureValue
        )
    }
}

/// What to add to the refusal of a tensor or a target called `name`, in a model that runs on no systolic array.
pub fn missing_array(name: &str) -> &'static str {
    let is_of_array = name.split(['.', '+']).any(|part| part == Target::Array.name());
    if is_of_array { "; faults in an array need its size, as in --systolic 16x16" } else { "" }
}

/// Targets that are hit together, as in `weight+bias`. The value is displayed as the user wrote it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Targets {
    text: String,
    kinds: Vec<Target>,
    /// Whether the text names `stored`, which means every stored kind that the model has.
    all_stored: bool,
}

impl Targets {
    pub fn contains(&self, target: Target) -> bool {
        self.kinds.contains(&target) || self.all_stored && target.is_stored()
    }

    /// The kinds that are named explicitly, without those that `stored` adds.
    pub fn iter(&self) -> impl Iterator<Item = Target> {
        self.kinds.iter().copied()
    }

    /// The kernels and the biases.
    pub fn weight_and_bias() -> Self {
        Self { text: "weight+bias".into(), kinds: vec![Target::Weight, Target::Bias], all_stored: false }
    }

    /// Every stored number that an inference reads.
    pub fn stored() -> Self {
        Self { text: "stored".into(), kinds: Vec::new(), all_stored: true }
    }

    /// Whether `self` and `other` select the same kinds, however they are written.
    pub fn is_like(&self, other: &Self) -> bool {
        Target::ALL.into_iter().all(|target| self.contains(target) == other.contains(target))
    }

    /// All of `several` together; `None` if there are none.
    pub fn union(several: &[Self]) -> Option<Self> {
        several.iter().map(|targets| targets.text.as_str()).collect::<Vec<_>>().join("+").parse().ok()
    }
}

impl From<Target> for Targets {
    fn from(target: Target) -> Self {
        Self { text: target.name().to_owned(), kinds: vec![target], all_stored: false }
    }
}

impl FromStr for Targets {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.to_lowercase().replace(' ', "");
        let (mut kinds, mut all_stored) = (Vec::new(), false);
        for word in text.split('+') {
            match Target::ALL.into_iter().find(|target| target.name() == word) {
                Some(target) => kinds.push(target),
                None if word == "stored" => all_stored = true,
                None if word == "parameters" => {
                    kinds.extend([Target::Weight, Target::Bias, Target::Norm, Target::Scale])
                }
                None => {
                    return Err("a network has weight, bias, norm, scale, parameters, other, activation, input, \
                                buffer and array, and a language model kv-cache; a forest has threshold, \
                                feature-value, feature-index, child-index and leaf; all have stored; join them with +");
                }
            }
        }
        kinds.sort_unstable();
        kinds.dedup();
        Ok(Self { text, kinds, all_stored })
    }
}

impl fmt::Display for Targets {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.text)
    }
}

impl Serialize for Targets {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

/// A set of bit positions in a word, as a mask. It is written as numbers and ranges: `0,23-30`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bits(pub u32);

impl Bits {
    /// All bits of a word of `width`.
    pub fn lowest(width: u8) -> Self {
        Self(((1_u64 << width) - 1) as u32)
    }

    pub fn count(self) -> u32 {
        self.0.count_ones()
    }

    pub fn contains(self, bit: u8) -> bool {
        bit < 32 && self.0 >> bit & 1 == 1
    }

    /// The bit positions, from the least significant up.
    pub fn iter(self) -> impl Iterator<Item = u8> {
        (0..32).filter(move |&bit| self.contains(bit))
    }
}

impl FromStr for Bits {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let bit = |text: &str| text.trim().parse::<u8>().ok().filter(|&bit| bit < 32);
        let masks = text.split(',').map(|range| {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let (first, last) = (bit(first)?, bit(last)?);
            Some(Self::lowest(first.max(last) + 1).0 & !Self::lowest(first.min(last)).0)
        });
        let mask = masks.collect::<Option<Vec<u32>>>().and_then(|masks| masks.into_iter().reduce(|a, b| a | b));
        mask.map(Self).ok_or("expected bits in 0-31, as numbers and ranges such as 23-30,31")
    }
}

impl fmt::Display for Bits {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bits: Vec<u8> = self.iter().collect();
        let ranges = bits.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        });
        out.write_str(&ranges.collect::<Vec<_>>().join(","))
    }
}

impl Serialize for Bits {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bits_read_as_numbers_and_ranges() {
        assert_eq!("31, 0,30-23".parse(), Ok(Bits(0xff80_0001)));
        assert_eq!(Bits(0xff80_0001).to_string(), "0,23-31");
        for text in ["", "32", "3-", "-3", "1-2-3", "x", "0-255"] {
            assert!(text.parse::<Bits>().is_err(), "{text}");
        }
    }
}
