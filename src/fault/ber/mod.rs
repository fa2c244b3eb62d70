//! Independent flips, or stuck bits, at a bit error rate.

use rand::rngs::ChaCha8Rng;
use rand::{Rng, SeedableRng};

use super::{FaultModel, Mask, Place};

/// When a sweep's flips are drawn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::VariantArray, strum::EnumMessage, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Redraw {
    /// Afresh at every read: for each input of a network, at each node visit of a forest
    Read,
    /// Once for each repeat, so that every input sees the same flips
    Repeat,
}

/// The bits of one tensor that can flip at a bit error rate, and when their flips are drawn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exposure {
    pub place: Place,
    pub elements: u32,
    /// The bits of each word that can flip, as a mask.
    pub bits: u32,
    pub redraw: Redraw,
}

/// One run over all inputs at one bit error rate. `repeat` tells the passes at that rate apart.
#[derive(Clone, Debug, PartialEq)]
pub struct Pass {
    pub exposures: Vec<Exposure>,
    pub ber: f64,
    pub seed: u64,
    pub repeat: u32,
    /// What happens to the bits that are drawn. It does not change which bits those are.
    pub fault: FaultModel,
}

impl Pass {
    /// A pass whose faulty bits flip.
    pub fn flipping(exposures: Vec<Exposure>, ber: f64, seed: u64, repeat: u32) -> Self {
        Self { exposures, ber, seed, repeat, fault: FaultModel::Flip }
    }

    /// The masks in `exposure`'s tensor for `input`, with their elements, in rising order of element.
    pub fn masks(&self, exposure: &Exposure, input: usize) -> Vec<(u32, Mask)> {
        let mut coins = None;
        let mask = |(element, bits): (u32, u32)| {
            let ones = match self.fault {
                FaultModel::StuckAt0 => 0,
                FaultModel::StuckAt1 => bits,
                FaultModel::StuckAt => bits & coins.get_or_insert_with(|| self.coins(exposure, input)).next_u32(),
                _ => return (element, Mask::flips(bits)),
            };
            (element, Mask { and: !bits | ones, or: ones, xor: 0 })
        };
        self.flips(exposure, input).into_iter().map(mask).collect()
    }

    /// The generator that decides whether a stuck bit is 0 or 1.
    fn coins(&self, exposure: &Exposure, input: usize) -> ChaCha8Rng {
        let mut coins = self.generator(exposure, input);
        coins.set_stream(1);
        coins
    }

    /// The mean number of flips during the inference of one input.
    pub fn expected_flips(&self) -> f64 {
        self.exposures.iter().map(|it| f64::from(it.elements) * f64::from(it.bits.count_ones()) * self.ber).sum()
    }

    /// The flips in `exposure`'s tensor for `input`, as (element, xor) in rising order of element.
    ///
    /// The gaps between flips are drawn, so the time is proportional to the number of flips and not of bits.
    pub fn flips(&self, exposure: &Exposure, input: usize) -> Vec<(u32, u32)> {
        let exposed: Vec<u32> = (0..32).map(|bit| 1 << bit).filter(|bit| exposure.bits & bit != 0).collect();
        let width = exposed.len() as u64;
        let total = u64::from(exposure.elements) * width;
        let mut flips: Vec<(u32, u32)> = Vec::new();
        if self.ber <= 0.0 {
            return flips;
        }
        let mut random = self.generator(exposure, input);
        let log_of_miss = (-self.ber).ln_1p();
        let mut position = 0_u64;
        loop {
            let above_zero = ((random.next_u64() >> 11) + 1) as f64 / (1_u64 << 53) as f64;
            position = position.saturating_add((above_zero.ln() / log_of_miss) as u64);
            if position >= total {
                return flips;
            }
            let (element, bit) = ((position / width) as u32, exposed[(position % width) as usize]);
            match flips.last_mut() {
                Some((last, xor)) if *last == element => *xor |= bit,
                _ => flips.push((element, bit)),
            }
            position += 1;
        }
    }

    fn generator(&self, exposure: &Exposure, input: usize) -> ChaCha8Rng {
        let place = match exposure.place {
            Place::Stored(tensor) => tensor.0 as u64 * 2,
            Place::Value(value) => value.0 as u64 * 2 + 1,
            Place::Array(_) => unreachable!("an array has no bit error rate"),
        };
        let read = match exposure.redraw {
            Redraw::Read => input as u64 + 1,
            Redraw::Repeat => 0,
        };
        let key = [self.seed, self.ber.to_bits(), u64::from(self.repeat) << 32 | place, read];
        ChaCha8Rng::from_seed(bytemuck::cast(key.map(u64::to_le_bytes)))
    }
}

#[cfg(test)]
pub mod statistics;
#[cfg(test)]
mod tests;
