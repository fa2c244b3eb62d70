//! Faults that replace a whole word: `zero`, `set:VALUE`, `word:BITS` and `random`.

use std::fmt;

use super::kind::FaultKind;
use super::permutation::Dice;
use crate::number::Meaning;
use crate::text::excerpt;

/// What a word is replaced by, before it is known which tensor the word is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Replacement {
    /// The word that is nearest to a real number, of which these are the bits as an f32.
    Value(u32),
    Word(u32),
    Random,
}

impl Replacement {
    /// Reads `text`. The result is `None` if it does not start like the name of a replacement.
    pub fn parse(text: &str) -> Option<Result<Self, String>> {
        let lower = text.to_ascii_lowercase();
        let (name, argument) = lower.split_once(':').map_or((&*lower, None), |(name, rest)| (name, Some(rest.trim())));
        let (replacement, form) = match (name.trim(), argument) {
            ("zero", None) => return Some(Ok(Self::Value(0))),
            ("random", None) => return Some(Ok(Self::Random)),
            ("set", _) => (argument.and_then(value), "a number within the range of f32, as in set:1000 or set:-0.5"),
            ("word", _) => (argument.and_then(word), "a word of at most 32 bits, as in word:0x7f or word:127"),
            _ => return None,
        };
        Some(replacement.ok_or_else(|| format!("fault {} needs {form}", excerpt(text))))
    }
}

fn value(text: &str) -> Option<Replacement> {
    let value: f32 = text.parse().ok()?;
    let has_overflowed = value.is_infinite() && !text.contains("inf");
    (!has_overflowed).then(|| Replacement::Value(if value.is_nan() { f32::NAN } else { value }.to_bits()))
}

fn word(text: &str) -> Option<Replacement> {
    let prefixed = |prefix: &str, radix: u32| Some((text.strip_prefix(prefix)?, radix));
    let (digits, radix) = prefixed("0x", 16).or_else(|| prefixed("0b", 2)).unwrap_or((text, 10));
    u32::from_str_radix(digits, radix).ok().map(Replacement::Word)
}

impl fmt::Display for Replacement {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&match *self {
            Self::Value(value) => FaultKind::Set { word: 0, width: 32, value }.name(),
            Self::Word(word) => FaultKind::Word { word, width: 32 }.name(),
            Self::Random => "random".into(),
        })
    }
}

/// Makes the faults that replace the words of one tensor.
#[derive(Clone, Debug)]
pub struct Replacer {
    name: String,
    width: u8,
    meaning: Meaning,
    dice: Dice,
}

impl Replacer {
    /// The replacer for the tensor `name`, whose words have `width` bits. `seed` decides its random words.
    pub fn new(name: &str, width: u8, meaning: &Meaning, seed: u64) -> Self {
        Self { name: name.into(), width, meaning: meaning.clone(), dice: Dice::new(seed, &format!("word\0{name}")) }
    }

    /// The kind of fault that makes `replacement` in element `index`. Each `repeat` gives that element another random
    /// word.
    pub fn kind(&self, replacement: Replacement, index: u32, repeat: u32) -> Result<FaultKind, String> {
        let (width, words) = (self.width, 1 << self.width);
        let kind = match replacement {
            Replacement::Value(value) => {
                let word = self.meaning.word(index as usize, f32::from_bits(value));
                word.map(|word| FaultKind::Set { word, width, value })
            }
            Replacement::Word(word) if u64::from(word) < words => Ok(FaultKind::Word { word, width }),
            Replacement::Word(_) => Err(format!("its words have {width} bits, so the largest is {:#x}", words - 1)),
            Replacement::Random => {
                let roll = u64::from(repeat % (1 << 30)) << 32 | u64::from(index);
                Ok(FaultKind::Word { word: self.dice.roll(roll, words) as u32, width })
            }
        };
        kind.map_err(|cause| self.refusal(replacement, &cause))
    }

    /// Checks that each of the tensor's `elements` can have `replacement`.
    pub fn check(&self, replacement: Replacement, elements: usize) -> Result<(), String> {
        let Replacement::Value(value) = replacement else { return self.kind(replacement, 0, 0).map(drop) };
        self.meaning.check(elements, f32::from_bits(value)).map_err(|cause| self.refusal(replacement, &cause))
    }

    fn refusal(&self, replacement: Replacement, cause: &str) -> String {
        format!("{} cannot have the fault {replacement}: {cause}", self.name)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn a_replacement_is_written_one_way_however_it_was_given() {
        let name = |text: &str| Replacement::parse(text).unwrap().map(|replacement| replacement.to_string());
        for (given, written) in [
            ("ZERO", "zero"),
            ("set:0.0", "zero"),
            ("set:-0", "set:-0"),
            ("set: 1e+3", "set:1000"),
            ("set:3e38", "set:3e38"),
            ("set:-inf", "set:-inf"),
            ("set:nan", "set:NaN"),
            ("word:127", "word:0x7f"),
            ("word:0b11", "word:0x3"),
        ] {
            assert_eq!((name(given).unwrap(), name(written).unwrap()), (written.into(), written.into()));
        }
        for wrong in ["set", "set:", "set:1,5", "set:1e39", "word:-1", "word:0x100000000", "word:1.5"] {
            assert!(name(wrong).unwrap_err().contains("as in"), "{wrong}");
        }
        assert!(Replacement::parse("flip").is_none());
    }

    #[test]
    fn random_words_fill_their_width_and_never_change() {
        let word = |width, seed, index, repeat| {
            let kind = Replacer::new("w", width, &Meaning::Unknown, seed).kind(Replacement::Random, index, repeat);
            kind.unwrap().mask(0).apply(0)
        };
        assert_eq!(HashSet::<u32>::from_iter((0..200).map(|index| word(4, 0, index, 0))), (0..16).collect());
        assert_eq!(
            [word(32, 0, 7, 0), word(32, 1, 7, 0), word(32, 0, 7, 1)],
            [2_815_028_685, 889_723_539, 3_650_885_458]
        );
    }
}
