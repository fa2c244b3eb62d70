//! How a tensor's codes decode every single upset, and every pair of upsets that pile up before a scrub.
//!
//! The codes are linear, so the results do not depend on the stored values. They repeat from one run of words to the
//! next, so only one such run is decoded.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::code::{Code, Flips};
use super::scheme::Scheme;
use crate::fault::target::Bits;

/// All upsets of one burst size, in a tensor's data or in the check bits of one of its codes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Upsets {
    /// Which array the upsets are in: 0 for the data, and from 1 for the check bits of each code.
    pub array: usize,
    /// The bits of each word at which an upset can start.
    pub bits: Bits,
    pub size: u8,
    /// How often each of these upsets happens, as a multiple of the rate of upsets for each bit.
    pub rate: f64,
}

/// The result of decoding: the flips that are left, and whether an alarm was raised.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Outcome {
    pub left: Flips,
    pub alarm: bool,
}

/// The outcomes of *pile-ups* in one run of words: pairs of upsets that decode differently together than apart.
#[derive(Clone, Debug, Default)]
pub struct PileUps {
    /// Each outcome with its weight: the product of the two upsets' rates, summed over its pairs in both orders.
    pub outcomes: Vec<(Outcome, f64)>,
}

/// `repeats` runs of `length` words, one after the other from word `first`. Each holds whole code words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Runs {
    pub first: u64,
    pub length: u64,
    pub repeats: u64,
}

/// The error-correcting codes that protect a tensor whose words have one width.
#[derive(Clone, Debug, PartialEq)]
pub struct Decoders {
    width: u8,
    codes: Vec<Code>,
    has_inline_parity: bool,
}

/// One upset within a run of words.
struct Upset {
    array: usize,
    flips: (u64, u64),
    rate: f64,
    /// The data bits that the upset can affect, numbered from the start of the run and widened to whole code words.
    span: RangeInclusive<u64>,
}

impl Decoders {
    pub fn new(scheme: &Scheme, width: u8) -> Self {
        Self { width, codes: scheme.codes(width), has_inline_parity: scheme.has_inline_parity() }
    }

    /// What each code is called in the name of its check tensor, in the order of decoding.
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.codes.iter().map(|code| code.name())
    }

    /// The data bits of the longest code word that spans stored words, if there is one.
    pub fn spanning_word(&self) -> Option<u64> {
        self.codes
            .iter()
            .find_map(|code| if let Code::Secded(code) = code { Some(code.data_bits.into()) } else { None })
    }

    /// Divides a tensor of `elements` words into equal runs of whole code words, and a remainder.
    pub fn runs(&self, elements: u64) -> impl Iterator<Item = Runs> + use<> {
        let width = u64::from(self.width);
        let length = self.spanning_word().and_then(|bits| (1..=bits).find(|words| words * width % bits == 0));
        let (length, repeats) = (length.unwrap_or(1), elements / length.unwrap_or(1));
        let rest = Runs { first: length * repeats, length: elements % length, repeats: 1 };
        [Runs { first: 0, length, repeats }, rest].into_iter().filter(|runs| runs.length * runs.repeats > 0)
    }

    /// The share of `upsets` that leave a flip in a tensor of `elements` words, and the share that do so with no alarm.
    pub fn shares_left(&self, elements: u64, upsets: Upsets) -> [f64; 2] {
        let [mut all, mut left, mut silent] = [0; 3];
        for Runs { length, repeats, .. } in self.runs(elements) {
            for outcome in self.each(length, upsets).map(|upset| self.decode(length, &[&upset])) {
                all += repeats;
                left += repeats * u64::from(!outcome.left.is_empty());
                silent += repeats * u64::from(!outcome.left.is_empty() && !outcome.alarm);
            }
        }
        [left, silent].map(|count| count as f64 / all.max(1) as f64)
    }

    /// The pile-ups in a run of `length` words. An alarm reloads the memory, so the first upset of a pair must raise
    /// none.
    pub fn pile_ups(&self, length: u64, kinds: &[Upsets]) -> PileUps {
        let upsets = kinds.iter().flat_map(|&kind| self.each(length, kind));
        let alone: Vec<(Outcome, Upset)> = upsets.map(|upset| (self.decode(length, &[&upset]), upset)).collect();
        let mut outcomes: BTreeMap<Outcome, f64> = BTreeMap::new();
        for (of_first, first) in alone.iter().filter(|(outcome, _)| !outcome.alarm) {
            let meets =
                |other: &Upset| first.span.start() <= other.span.end() && other.span.start() <= first.span.end();
            for (of_second, second) in alone.iter().filter(|(_, second)| meets(second)) {
                let together = self.decode(length, &[first, second]);
                let apart = Outcome { left: joined(of_first.left.iter().chain(&of_second.left)), ..*of_second };
                if together != apart && together != Outcome::default() {
                    *outcomes.entry(together).or_default() += first.rate * second.rate;
                }
            }
        }
        PileUps { outcomes: outcomes.into_iter().collect() }
    }

    fn each(&self, length: u64, kind: Upsets) -> impl Iterator<Item = Upset> {
        let width = u64::from(self.width);
        // A check word guards the data bits of its code word.
        let (words, per_code_word, data_bits) = match kind.array.checked_sub(1).map(|at| self.codes[at]) {
            Some(code) => {
                let per_code_word = u64::from(code.checks_per_word());
                let code_words = code.code_words(length as usize, self.width) as u64;
                (code_words * per_code_word, per_code_word, code.data_bits(self.width).into())
            }
            None => (length, 1, width),
        };
        let whole = self.spanning_word().unwrap_or(width);
        (0..words).flat_map(move |index| {
            let start = index / per_code_word * data_bits;
            let span = start / whole * whole..=(start + data_bits).div_ceil(whole) * whole - 1;
            kind.bits.iter().map(move |bit| {
                let flips = (index, u64::from(Bits::lowest(kind.size).0) << bit);
                Upset { array: kind.array, flips, rate: kind.rate, span: span.clone() }
            })
        })
    }

    fn decode(&self, length: u64, upsets: &[&Upset]) -> Outcome {
        let flips_in = |array| joined(upsets.iter().filter(|upset| upset.array == array).map(|upset| &upset.flips));
        let mut outcome = Outcome { left: flips_in(0), alarm: false };
        for (position, code) in self.codes.iter().enumerate() {
            let decoded = code.decode(length as usize, self.width, outcome.left, flips_in(position + 1));
            outcome = Outcome { left: decoded.left, alarm: outcome.alarm || decoded.alarm };
        }
        // A word that fails its inline parity is read as 0. What that changes depends on the word, so its flips stay.
        outcome.alarm |= self.has_inline_parity && outcome.left.iter().any(|(_, xor)| xor.count_ones() % 2 == 1);
        outcome
    }
}

/// Joins flips into one sorted list, in which two flips of the same bit cancel.
fn joined<'a>(flips: impl Iterator<Item = &'a (u64, u64)>) -> Flips {
    let mut joined: Flips = flips.copied().collect();
    joined.sort_unstable();
    joined.dedup_by(|later, earlier| (later.0 == earlier.0).then(|| earlier.1 ^= later.1).is_some());
    joined.retain(|(_, xor)| *xor != 0);
    joined
}

impl PileUps {
    /// The number of pairs of upsets, and of those that leave a flip with no alarm, each counted by its rate.
    pub fn pairs(&self) -> [f64; 2] {
        let silent = self.outcomes.iter().filter(|(outcome, _)| !outcome.alarm);
        [self.outcomes.iter().map(|(_, rate)| rate / 2.0).sum(), silent.map(|(_, rate)| rate / 2.0).sum()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Upsets of `size` wherever they fit, in words of `width` and in their check words.
    fn everywhere(scheme: &str, width: u8, size: u8) -> (Decoders, Vec<Upsets>) {
        let decoders = Decoders::new(&scheme.parse().unwrap(), width);
        let widths = [width].into_iter().chain(decoders.codes.iter().map(|code| code.check_width()));
        let kind = |(array, width): (usize, u8)| Upsets {
            array,
            bits: Bits::lowest((width + 1).saturating_sub(size)),
            size,
            rate: 1.0,
        };
        let kinds = widths.enumerate().map(kind).collect();
        (decoders, kinds)
    }

    fn pairs(scheme: &str, width: u8, elements: u64) -> [f64; 2] {
        let (decoders, kinds) = everywhere(scheme, width, 1);
        let of_runs = |runs: Runs| decoders.pile_ups(runs.length, &kinds).pairs().map(|it| it * runs.repeats as f64);
        decoders.runs(elements).map(of_runs).fold([0.0; 2], |sum, own| [sum[0] + own[0], sum[1] + own[1]])
    }

    #[test]
    fn pairs_are_counted_as_by_hand() {
        assert_eq!(pairs("tmr", 32, 10), [960.0; 2], "three pairs among the copies of each bit");
        assert_eq!(pairs("tmr:30", 32, 10), [30.0; 2]);
        assert_eq!(pairs("tmr:30+parity", 32, 10), [30.0, 0.0]);
        assert_eq!(pairs("parity", 32, 10), [0.0; 2]);
        assert_eq!(pairs("tmr+secded", 8, 8), [28.0, 0.0], "only two flips in the check bits reach the second decoder");
        // A whole code word has 72 x 71 / 2 pairs, and one with 32 data bits has 40 x 39 / 2.
        assert_eq!(pairs("secded", 32, 5), [2.0 * 2556.0 + 780.0, 0.0]);
        assert_eq!(pairs("secded", 10, 32), [5.0 * 2556.0, 0.0]);
    }

    #[test]
    fn a_burst_on_top_of_a_corrected_flip_can_get_past_secded() {
        let (decoders, mut kinds) = everywhere("secded", 32, 1);
        kinds.extend(everywhere("secded", 32, 2).1);
        assert!(decoders.pile_ups(2, &kinds).pairs()[1] > 0.0);
    }

    #[test]
    fn single_upsets_are_corrected_flagged_or_left() {
        let shares = |scheme, size| {
            let (decoders, kinds) = everywhere(scheme, 32, size);
            decoders.shares_left(7, kinds[0])
        };
        assert_eq!([shares("secded", 1), shares("secded", 2)], [[0.0, 0.0], [1.0, 0.0]]);
        assert_eq!([shares("parity", 1), shares("parity", 2)], [[1.0, 0.0], [1.0, 1.0]]);
        assert_eq!(shares("tmr:30", 1), [31.0 / 32.0; 2]);
    }
}
