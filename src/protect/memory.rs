//! A model's stored tensors with their error-correcting codes: where the check bits are, and what is read after an
//! upset.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use super::code::{Code, Flips};
use super::scheme::Scheme;
use crate::fault::ber::{Exposure, Pass};
use crate::fault::site::Site;
use crate::fault::{Corruption, Fault, FaultKind, Mask, Masks, Place, masks_of};
use crate::model::tensor::{Tensor, TensorId};
use crate::number::{Codec, PackedWords};

/// The tensors that have codes. If there are none, every corruption reaches the model unchanged.
#[derive(Debug, Default)]
pub struct Memory {
    coded: BTreeMap<Place, Coded>,
    /// For each tensor of check bits, the data tensor that it protects. The model does not hold check bits, so their
    /// ids come after the model's own.
    guarded: BTreeMap<Place, Place>,
}

#[derive(Debug)]
struct Coded {
    words: PackedWords,
    width: u8,
    /// The tensor's codes in the order of decoding, each with its tensor of check bits.
    codes: Vec<(Code, Site)>,
    /// With `inline-parity`, which is checked last: the codec that gives the word for 0.
    inline_parity: Option<Codec>,
}

impl Coded {
    /// Checks the inline parity of the words with these `flips`, and turns each word that fails into 0. Returns how
    /// many failed.
    fn zero_failing_words(&self, flips: &mut Flips) -> u64 {
        let Some(codec) = &self.inline_parity else { return 0 };
        let mut failed = 0;
        for (index, xor) in flips.iter_mut().filter(|(_, xor)| xor.count_ones() % 2 == 1) {
            *xor = (self.words.get(*index as usize) ^ codec.encode(*index as usize, 0.0)).into();
            failed += 1;
        }
        flips.retain(|(_, xor)| *xor != 0);
        failed
    }
}

/// The result of decoding one faulty copy's tensors with their error-correcting codes.
#[derive(Debug)]
pub struct Reading {
    /// The corruption that is left after decoding, which the model computes with.
    pub left: Corruption,
    pub alarm: bool,
    pub words: Words,
    /// The number of faulty bits that went into the decoders, and the number of flips that came out.
    pub flips: [u64; 2],
}

/// Counts of the code words that had flips in them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Words {
    /// Code words that were corrected, with no alarm.
    pub corrected_words: u64,
    /// Code words that stayed wrong or raised an alarm.
    pub uncorrectable_words: u64,
}

impl AddAssign for Words {
    fn add_assign(&mut self, other: Self) {
        self.corrected_words += other.corrected_words;
        self.uncorrectable_words += other.uncorrectable_words;
    }
}

impl Memory {
    /// Applies to each of `sites` that is among a model's stored `tensors` the codes of its scheme. A tensor with
    /// `inline-parity` must hold its parity bits already.
    pub fn new(sites: &[(&Site, &Scheme)], tensors: &[Tensor]) -> Self {
        let mut memory = Self::default();
        let mut names: BTreeSet<String> = tensors.iter().map(|tensor| tensor.name.clone()).collect();
        names.extend(sites.iter().map(|(site, _)| site.name.clone()));
        for (site, scheme) in sites {
            let (Place::Stored(id), codes) = (site.place, scheme.codes(site.width)) else { continue };
            let with_check = |(position, code): (usize, Code)| {
                // A check tensor's id seeds its flips in a sweep, so it must not depend on which other check tensors
                // there are.
                let place = Place::Stored(TensorId((position + 1) * tensors.len() + id.0));
                memory.guarded.insert(place, site.place);
                let kind = if position == 0 { String::new() } else { format!(".{}", code.name()) };
                let length =
                    code.code_words(tensors[id.0].words.len(), site.width) * usize::from(code.checks_per_word());
                let mut name = format!("{}{kind}.check", site.name);
                // Make the check tensor's name unique, since one of the model's own tensors may have it.
                while !names.insert(name.clone()) {
                    name += "-bits";
                }
                let check = Site::new(&name, place, site.target, &[length], code.check_width());
                (code, Site { guards: Some(site.place), layer: site.layer.clone(), ..check })
            };
            let codes: Vec<_> = codes.into_iter().enumerate().map(with_check).collect();
            let inline_parity = scheme.has_inline_parity().then(|| tensors[id.0].codec.clone());
            if !codes.is_empty() || inline_parity.is_some() {
                let words = tensors[id.0].words.clone();
                memory.coded.insert(site.place, Coded { words, width: site.width, codes, inline_parity });
            }
        }
        memory
    }

    /// The check tensors of the tensor at `place`.
    pub fn checks(&self, place: Place) -> impl Iterator<Item = &Site> {
        self.coded.get(&place).into_iter().flat_map(|coded| &coded.codes).map(|(_, check)| check)
    }

    /// How many code words guard the tensor at `place`.
    pub fn code_words(&self, place: Place) -> u64 {
        let Some(Coded { words, width, codes, inline_parity }) = self.coded.get(&place) else { return 0 };
        let of_codes = codes.iter().map(|(code, _)| code.code_words(words.len(), *width));
        of_codes.chain(inline_parity.iter().map(|_| words.len())).sum::<usize>() as u64
    }

    /// Turns into 0 the words of the tensor at `place` whose inline parity fails under these `flips`, which are what
    /// its other codes have left.
    pub fn check_inline_parity(&self, place: Place, flips: &mut Flips) {
        if let Some(coded) = self.coded.get(&place) {
            coded.zero_failing_words(flips);
        }
    }

    /// Whether flips in the tensor at `place` go through a decoder.
    pub fn covers(&self, place: Place) -> bool {
        self.coded.contains_key(&place) || self.guarded.contains_key(&place)
    }

    /// The intact word at `index` of a coded tensor or of a check tensor.
    pub fn word(&self, place: Place, index: u32) -> Option<u32> {
        let Some(data) = self.guarded.get(&place) else {
            return self.coded.get(&place).map(|coded| coded.words.get(index as usize));
        };
        let Coded { words, width, codes, .. } = &self.coded[data];
        codes.iter().find(|(_, check)| check.place == place).map(|(code, _)| code.check_word(words, *width, index))
    }

    /// Decodes `corruption`.
    pub fn read(&self, corruption: &Corruption) -> Reading {
        let mut masks = match corruption {
            Corruption::Fault(place, fault) if self.covers(*place) => return self.read_fault(*place, *fault),
            Corruption::Several(masks, _) => masks.clone(),
            Corruption::Pass(pass) if pass.exposures.iter().any(|exposure| self.covers(exposure.place)) => Masks::new(),
            _ => return Reading { left: corruption.clone(), alarm: false, words: Words::default(), flips: [0; 2] },
        };
        let uncoded = corruption.pass().map(|pass| {
            let (coded, others): (Vec<Exposure>, _) = pass.exposures.iter().partition(|it| self.covers(it.place));
            masks.extend(coded.iter().map(|exposure| (exposure.place, corruption.masks(exposure.place, 0))));
            Pass { exposures: others, ..*pass }
        });
        self.read_masks(masks, uncoded)
    }

    fn read_fault(&self, place: Place, fault: Fault) -> Reading {
        // A shortcut for a single flip in data, of which campaigns have millions: its result is known without running a
        // decoder.
        let has_inline_parity = self.coded.get(&place).is_some_and(|coded| coded.inline_parity.is_some());
        if let (Some(coded), FaultKind::Flip, false) = (self.coded.get(&place), fault.kind, has_inline_parity) {
            let is_corrected = coded.codes.iter().any(|(code, _)| code.corrects(fault.bit));
            let alarm = !is_corrected && coded.codes.iter().any(|(code, _)| *code == Code::Parity);
            let left = if is_corrected { Corruption::None } else { Corruption::Fault(place, fault) };
            let words = Words { corrected_words: is_corrected.into(), uncorrectable_words: (!is_corrected).into() };
            return Reading { left, alarm, words, flips: [1, (!is_corrected).into()] };
        }
        let mut reading = self.read_masks(masks_of(&[(place, fault)]), None);
        // If the flips that are left lie in one word, pass them on as a single fault, which keeps the engines'
        // shortcuts.
        if let Corruption::Several(masks, _) = &reading.left
            && let (1, Some(&[(index, mask)])) = (masks.len(), masks.get(&place).map(Vec::as_slice))
        {
            // A code with check bits either corrects a one-bit fault or leaves it exactly as it is.
            let is_kept = FaultKind::OF_ONE_BIT.contains(&fault.kind) && !has_inline_parity;
            reading.left = Corruption::Fault(place, if is_kept { fault } else { Fault::flipping(index, mask.xor) });
        }
        reading
    }

    fn read_masks(&self, mut masks: Masks, pass: Option<Pass>) -> Reading {
        let mut reading = Reading { left: Corruption::None, alarm: false, words: Words::default(), flips: [0; 2] };
        let hit: BTreeSet<Place> = masks.keys().map(|place| *self.guarded.get(place).unwrap_or(place)).collect();
        for (place, coded) in hit.into_iter().filter_map(|place| Some((place, self.coded.get(&place)?))) {
            let mut take = |place: Place| {
                let own = masks.remove(&place).unwrap_or_default();
                reading.flips[0] += own.iter().map(|(_, mask)| u64::from(mask.faulty_bits())).sum::<u64>();
                self.flips(place, own)
            };
            let mut left = take(place);
            for (code, check) in &coded.codes {
                let decoded = code.decode(coded.words.len(), coded.width, left, take(check.place));
                reading.alarm |= decoded.alarm;
                reading.words +=
                    Words { corrected_words: decoded.corrected, uncorrectable_words: decoded.uncorrectable };
                left = decoded.left;
            }
            if coded.inline_parity.is_some() {
                reading.words.uncorrectable_words += left.iter().filter(|(_, xor)| *xor != 0).count() as u64;
            }
            reading.alarm |= coded.zero_failing_words(&mut left) > 0;
            reading.flips[1] += count(&left);
            masks.insert(place, left.into_iter().map(|(index, xor)| (index as u32, Mask::flips(xor as u32))).collect());
        }
        masks.retain(|_, masks| !masks.is_empty());
        let pass = pass.filter(|pass| !pass.exposures.is_empty());
        if !masks.is_empty() || pass.is_some() {
            reading.left = Corruption::Several(masks, pass);
        }
        reading
    }

    /// The bits that `masks` change. A stuck bit changes nothing where it matches the stored one.
    fn flips(&self, place: Place, masks: Vec<(u32, Mask)>) -> Flips {
        let changed = |(index, mask): (u32, Mask)| {
            let word = if mask == Mask::flips(mask.xor) { 0 } else { self.word(place, index).unwrap_or(0) };
            (index.into(), (word ^ mask.apply(word)).into())
        };
        masks.into_iter().map(changed).collect()
    }
}

fn count(flips: &Flips) -> u64 {
    flips.iter().map(|(_, xor)| u64::from(xor.count_ones())).sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fault::target::Target;
    use crate::model::builder::Builder;

    #[test]
    fn check_bits_get_another_name_where_the_model_has_a_tensor_of_theirs() {
        let mut builder = Builder::new("x", &[1, 2]).unwrap();
        let mut value = builder.input();
        for name in ["w.check", "w", "w.check-bits"] {
            let kernel = builder.tensor(name, &[2, 2], &[1.0; 4]);
            value = builder.dense(value, &kernel, None).unwrap();
        }
        let tensors = builder.finish(&[value]).unwrap().tensors;
        let site = |(id, tensor): (usize, &Tensor)| {
            Site::new(&tensor.name, Place::Stored(TensorId(id)), Some(Target::Weight), &tensor.shape, 32)
        };
        let sites = Vec::from_iter(tensors.iter().enumerate().map(site));
        let memory = Memory::new(&Vec::from_iter(sites.iter().zip([&"secded".parse().unwrap(); 3])), &tensors);
        let checks = Vec::from_iter(sites.iter().flat_map(|site| memory.checks(site.place)));
        let names = Vec::from_iter(checks.iter().map(|check| check.name.as_str()));
        assert_eq!(names, ["w.check.check", "w.check-bits-bits", "w.check-bits.check"]);
        assert!(checks.iter().zip(&sites).all(|(check, site)| check.guards == Some(site.place)));
    }
}
