//! Flips drawn afresh at every read of a forest's words. `shaders/forest/per_read.wgsl` gives the same bits.
//!
//! There are too many to upload, so each mask is a function of the pass and of the read's address. That function
//! decides a seed's results, and can never change.

use super::ber::Pass;

/// What is read of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    Threshold = 0,
    FeatureIndex = 1,
    FeatureValue = 2,
    ChildIndex = 3,
    Leaf = 4,
}

/// One read in one pass.
#[derive(Clone, Copy, Debug)]
pub struct Read {
    pub input: u32,
    pub tree: u32,
    /// The splits passed so far; for a leaf, the position of the value in it. Below 65,536.
    pub step: u32,
    pub field: Field,
}

/// The masks of one pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PerRead {
    pub key: [u32; 2],
    /// The bit error rate in units of 2^-64.
    pub rate: u64,
}

impl PerRead {
    pub fn new(pass: &Pass) -> Self {
        let halves = |word: u64| [word as u32, (word >> 32) as u32];
        let key = threefry(threefry(halves(pass.seed), halves(pass.ber.to_bits())), [pass.repeat, 0]);
        Self { key, rate: (pass.ber * 2_f64.powi(64)) as u64 }
    }

    /// The flips among the `exposed` bits of a word, each independent and of exactly the rate.
    ///
    /// Below a rate of 1/32, one draw settles most reads: with probability 32 x rate it proposes one of the 32 bits as
    /// the lowest to flip. The other bits are then drawn as usual, and the proposal is dropped if a lower one flips.
    /// So bit j is the lowest with probability rate x (1 - rate)^j, as it must be.
    pub fn mask(&self, read: Read, exposed: u32) -> u32 {
        let key = [self.key[0], self.key[1] ^ read.tree];
        let draw = |number: u32| threefry(key, [read.input, read.step << 16 | (read.field as u32) << 8 | number]);
        if self.rate >> 59 != 0 {
            return self.compare(exposed, draw);
        }
        let [high, low] = draw(0);
        let lowest = 1 << (low % 32);
        if (u64::from(high) << 32 | u64::from(low)) >> 5 >= self.rate || exposed & lowest == 0 {
            return 0;
        }
        let others = self.compare(exposed & !lowest, draw);
        if others & (lowest - 1) == 0 { others | lowest } else { 0 }
    }

    /// Gives each bit a random number, and flips it if that is below the rate. All 32 numbers are made together, one
    /// binary digit at a time, and only until each has differed from the rate: about seven digits.
    fn compare(&self, mut undecided: u32, draw: impl Fn(u32) -> [u32; 2]) -> u32 {
        let (mut flips, mut digits) = (0, self.rate);
        for number in 1..=32 {
            for random in draw(number) {
                let digit = if digits >> 63 == 1 { u32::MAX } else { 0 };
                flips |= undecided & digit & !random;
                undecided &= !(digit ^ random);
                digits <<= 1;
            }
            if undecided == 0 {
                break;
            }
        }
        flips
    }
}

/// Threefry-2x32 with 13 rounds (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3", 2011). Unlike Philox it
/// needs no wide multiplication, which WGSL lacks.
fn threefry(key: [u32; 2], counter: [u32; 2]) -> [u32; 2] {
    const ROTATIONS: [u32; 8] = [13, 15, 26, 6, 17, 29, 16, 24];
    let keys = [key[0], key[1], key[0] ^ key[1] ^ 0x1bd1_1bda];
    let (mut a, mut b) = (counter[0].wrapping_add(keys[0]), counter[1].wrapping_add(keys[1]));
    for round in 0..13 {
        a = a.wrapping_add(b);
        b = b.rotate_left(ROTATIONS[round % 8]) ^ a;
        if round % 4 == 3 {
            let turn = round / 4 + 1;
            a = a.wrapping_add(keys[turn % 3]);
            b = b.wrapping_add(keys[(turn + 1) % 3]).wrapping_add(turn as u32);
        }
    }
    [a, b]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fault::ber::statistics::{assert_binomial, assert_independent_flips};

    fn flips(ber: f64, seed: u64, repeat: u32) -> PerRead {
        PerRead::new(&Pass { exposures: Vec::new(), ber, seed, repeat })
    }

    fn read(number: u32) -> Read {
        Read { input: number / 100, tree: number / 10 % 10, step: number % 10, field: Field::Threshold }
    }

    #[test]
    fn threefry_gives_the_published_answers() {
        assert_eq!(threefry([0; 2], [0; 2]), [0x9d1c_5ec6, 0x8bd5_0731]);
        assert_eq!(threefry([u32::MAX; 2], [u32::MAX; 2]), [0xfd36_d048, 0x2d17_272c]);
        assert_eq!(threefry([0x1319_8a2e, 0x0370_7344], [0x243f_6a88, 0x85a3_08d3]), [0xba3e_4725, 0xf27d_669e]);
    }

    #[test]
    fn flips_have_the_rate_at_every_position_and_are_independent() {
        for (ber, reads) in [(0.9, 50_000), (0.5, 50_000), (1.0 / 32.0, 200_000), (0.031, 200_000), (1e-3, 2_000_000)] {
            for exposed in [u32::MAX, 0x0003_ff00] {
                let flips = flips(ber, 1, 0);
                let masks = (0..reads).map(|number| (number, flips.mask(read(number), exposed)));
                let masks: Vec<_> = masks.filter(|&(_, mask)| mask != 0).collect();
                assert_independent_flips(&masks, reads, exposed, ber);
            }
        }
    }

    #[test]
    fn tiny_rates_are_kept() {
        assert!((flips(1e-9, 0, 0).rate as f64 / 2_f64.powi(64) / 1e-9 - 1.0).abs() < 1e-9);
        let (ber, reads) = (1e-6, 10_000_000);
        let flips = flips(ber, 2, 0);
        let count: u32 = (0..reads).map(|number| flips.mask(read(number), u32::MAX).count_ones()).sum();
        assert_binomial(count.into(), f64::from(reads) * 32.0, ber, "flips");
    }

    #[test]
    fn rate_zero_flips_nothing_and_rate_one_everything() {
        for number in 0..1000 {
            assert_eq!(flips(0.0, 0, 0).mask(read(number), u32::MAX), 0);
            assert_eq!(flips(1.0, 0, 0).mask(read(number), 0x7ff), 0x7ff);
        }
    }

    #[test]
    fn every_part_of_the_address_matters() {
        let (pass, at) = (flips(0.5, 0, 0), read(0));
        let passes = [pass, flips(0.5, 1, 0), flips(0.5, 0, 1), flips(0.5_f64.next_up(), 0, 0)];
        let reads = [read(1), read(10), read(100), Read { field: Field::Leaf, ..at }];
        let masks =
            passes.map(|pass| pass.mask(at, u32::MAX)).into_iter().chain(reads.map(|at| pass.mask(at, u32::MAX)));
        assert_eq!(masks.collect::<std::collections::HashSet<_>>().len(), 8);
    }
}
