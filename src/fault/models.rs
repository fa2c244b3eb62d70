//! Fault models: the values of `--fault`, which say what kinds of fault a campaign draws.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::kind::FaultKind;
use super::replacement::Replacement;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum FaultModel {
    /// Two faults for each bit: stuck at 0, and stuck at 1.
    #[default]
    StuckAt,
    Flip,
    StuckAt0,
    StuckAt1,
    /// One fault for each element, which replaces its whole word.
    Replace(Replacement),
    /// The replaced words of a fault list, whatever they are replaced by. No campaign draws these.
    ListedWords,
}

impl FaultModel {
    /// The models whose faults lie in one bit.
    pub const OF_BITS: [Self; 4] = [Self::StuckAt, Self::Flip, Self::StuckAt0, Self::StuckAt1];
    const LISTED_WORDS: &str = "whole-word";

    /// The model that a summary names for a listed fault of this `kind`.
    pub fn of_listed(kind: FaultKind) -> Self {
        match kind {
            FaultKind::StuckAt0 | FaultKind::StuckAt1 => Self::StuckAt,
            FaultKind::Flip | FaultKind::Flips(_) => Self::Flip,
            FaultKind::Word { .. } | FaultKind::Set { .. } => Self::ListedWords,
        }
    }

    /// The faults that one bit can have, which make up the population. Their order decides what a seed draws.
    pub fn kinds(self) -> &'static [FaultKind] {
        match self {
            Self::StuckAt => &[FaultKind::StuckAt0, FaultKind::StuckAt1],
            Self::Flip => &[FaultKind::Flip],
            Self::StuckAt0 => &[FaultKind::StuckAt0],
            Self::StuckAt1 => &[FaultKind::StuckAt1],
            Self::Replace(_) | Self::ListedWords => &[],
        }
    }

    pub fn replaces_words(self) -> bool {
        self.kinds().is_empty()
    }

    /// The number of faults that one bit can have, or one word under a model that replaces words.
    pub fn faults_per_place(self) -> u64 {
        self.kinds().len().max(1) as u64
    }

    /// Reads the name of a model whose faults lie in one bit.
    pub fn of_bits(text: &str) -> Result<Self, String> {
        let known = Self::OF_BITS.into_iter().find(|model| text.eq_ignore_ascii_case(&model.to_string()));
        known.ok_or_else(|| format!("expected one of {}", Self::OF_BITS.map(|model| model.to_string()).join(", ")))
    }
}

impl fmt::Display for FaultModel {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::StuckAt => out.write_str("stuck-at"),
            Self::Flip | Self::StuckAt0 | Self::StuckAt1 => out.write_str(&self.kinds()[0].name()),
            Self::Replace(replacement) => replacement.fmt(out),
            Self::ListedWords => out.write_str(Self::LISTED_WORDS),
        }
    }
}

impl FromStr for FaultModel {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match Replacement::parse(text) {
            Some(replacement) => replacement.map(Self::Replace),
            None => Self::of_bits(text).map_err(|expected| expected + ", zero, set:VALUE, word:BITS, random"),
        }
    }
}

impl Serialize for FaultModel {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for FaultModel {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let name = String::deserialize(from)?;
        if name == Self::LISTED_WORDS { Ok(Self::ListedWords) } else { name.parse().map_err(serde::de::Error::custom) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_model_is_read_back_from_its_name() {
        for name in ["stuck-at", "flip", "sa0", "sa1", "zero", "set:-2.5", "word:0x7f", "random", "whole-word"] {
            let model: FaultModel = serde_json::from_value(name.into()).unwrap();
            assert_eq!(serde_json::to_value(model).unwrap(), name);
            assert_eq!(name.to_uppercase().parse().ok(), Some(model).filter(|&it| it != FaultModel::ListedWords));
        }
    }
}
