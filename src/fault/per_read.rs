//! Flips drawn afresh at every read of a forest's words. `shaders/forest/per_read.wgsl` and
//! `engine/native/forest/streams.rs` give the same bits.
//!
//! There are too many flips to upload, so each mask is a function of the pass and of the read's address. That function
//! decides a seed's results, and must never change.

use super::Place;
use super::ber::Pass;
use crate::model::forest::Forest;

/// Which word of a tree node is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    Threshold = 0,
    FeatureIndex = 1,
    FeatureValue = 2,
    ChildIndex = 3,
    Leaf = 4,
}

impl Field {
    pub fn of(place: Place) -> Self {
        match place {
            Place::Value(_) => Self::FeatureValue,
            Place::Stored(Forest::THRESHOLDS) => Self::Threshold,
            Place::Stored(Forest::FEATURE_INDICES) => Self::FeatureIndex,
            Place::Stored(Forest::LEAVES) => Self::Leaf,
            Place::Stored(_) => Self::ChildIndex,
            Place::Array(_) => unreachable!("a forest runs on no array"),
        }
    }
}

/// The address of the reads of one field during one input's walk down one tree.
#[derive(Clone, Copy, Debug)]
pub struct Reads {
    pub input: u32,
    pub tree: u32,
    pub field: Field,
    /// For a leaf, the position of the value within the leaf. It is zero for other fields.
    pub part: u32,
    /// How many reads there usually are: the tree's depth, or one for a leaf. At most 1,024.
    pub steps: u32,
}

/// An endless sequence of bits that flip independently. Each step of a tree walk uses the next 32.
#[derive(Clone, Copy, Debug)]
pub struct Stream {
    seed: [u32; 2],
    rate: u64,
    /// How many leading bits do not flip, and whether the bit after them is sure to flip.
    quiet: u32,
    then_flips: bool,
}

/// The generator of one pass's masks.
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

    /// The stream of flips for `reads`. Where flips are sparse, one draw shows that most walks have none, so those need
    /// not be walked at all.
    ///
    /// That draw covers a span of n bits. With probability n x rate it proposes one of them as the first to flip, and
    /// the proposal stands if a plain draw flips none before it. So bit j is the first with probability rate x (1 -
    /// rate)^j, as it must be, and otherwise the span has no flip.
    pub fn stream(&self, reads: Reads) -> Stream {
        let name = reads.part * 8 + reads.field as u32;
        let draw = |number: u32| threefry([self.key[0], self.key[1] ^ reads.tree], [reads.input, name * 2 + number]);
        let plain = Stream { seed: draw(0), rate: self.rate, quiet: 0, then_flips: false };
        let span = 32 * reads.steps.next_power_of_two();
        let Some(bound) = self.rate.checked_mul(span.into()) else { return plain };
        let [high, low] = draw(1);
        let proposed = low % span;
        let clear = |step: u32| plain.mask(step, lowest_bits(proposed - 32 * step)) == 0;
        let stands = (u64::from(high) << 32 | u64::from(low)) < bound && (0..proposed.div_ceil(32)).all(clear);
        Stream { quiet: if stands { proposed } else { span }, then_flips: stands, ..plain }
    }
}

impl Stream {
    /// The flips among the `exposed` bits of the word that is read at `step`.
    ///
    /// Each bit gets a random number, and flips if that is below the rate. All 32 numbers are made together, one
    /// binary digit at a time, and only until each has differed from the rate: about seven digits.
    pub fn mask(&self, step: u32, exposed: u32) -> u32 {
        let sure = if self.then_flips && self.quiet / 32 == step { 1 << (self.quiet % 32) } else { 0 };
        let (mut flips, mut undecided) = (sure & exposed, exposed & !lowest_bits(self.quiet.saturating_sub(32 * step)));
        for position in 0..60 {
            if undecided == 0 {
                break;
            }
            let random = self.word(64 * step + position);
            let digit = if self.rate >> (63 - position) & 1 == 1 { u32::MAX } else { 0 };
            flips |= undecided & digit & !random;
            undecided &= !(digit ^ random);
        }
        flips
    }

    /// The stream's random word `number`: a Weyl sequence through a hash of two multiplications, with the constants of
    /// Wellons's hash-prospector.
    fn word(&self, number: u32) -> u32 {
        let word = self.seed[0].wrapping_add(number.wrapping_mul(0x9e37_79b9));
        let word = (word ^ word >> 16).wrapping_mul(0x21f0_aaad);
        let word = (word ^ word >> 15).wrapping_add(self.seed[1]).wrapping_mul(0x735a_2d97);
        word ^ word >> 15
    }
}

fn lowest_bits(count: u32) -> u32 {
    !u32::MAX.unbounded_shl(count)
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
        PerRead::new(&Pass::flipping(Vec::new(), ber, seed, repeat))
    }

    /// The non-zero masks of 20 steps of each of many walks. A depth of 10 makes a span of 16 steps, so the last four
    /// lie beyond it.
    fn masks(flips: PerRead, words: u32, exposed: u32) -> Vec<(u32, u32)> {
        let walk = |walk: u32| {
            let stream = flips.stream(Reads { input: walk / 10, tree: walk % 10, ..READS });
            (0..20).map(move |step| (20 * walk + step, stream.mask(step, exposed)))
        };
        (0..words / 20).flat_map(walk).filter(|&(_, mask)| mask != 0).collect()
    }

    const READS: Reads = Reads { input: 0, tree: 0, field: Field::Threshold, part: 0, steps: 10 };

    #[test]
    fn threefry_gives_the_published_answers() {
        assert_eq!(threefry([0; 2], [0; 2]), [0x9d1c_5ec6, 0x8bd5_0731]);
        assert_eq!(threefry([u32::MAX; 2], [u32::MAX; 2]), [0xfd36_d048, 0x2d17_272c]);
        assert_eq!(threefry([0x1319_8a2e, 0x0370_7344], [0x243f_6a88, 0x85a3_08d3]), [0xba3e_4725, 0xf27d_669e]);
    }

    #[test]
    fn flips_have_the_rate_at_every_position_and_are_independent() {
        let dense = [(0.9, 100_000), (0.5, 100_000), (0.03, 400_000), (1.0 / 512.0, 2_000_000)];
        for (ber, words) in dense.into_iter().chain([(0.0019, 2_000_000), (1e-4, 4_000_000)]) {
            for exposed in [u32::MAX, 0x0003_ff00] {
                let masks = masks(flips(ber, 1, 0), words, exposed);
                assert_independent_flips(&masks, words, exposed, ber);
                for step in 0..20 {
                    let at_step = masks.iter().filter(|(word, _)| word % 20 == step);
                    let count = at_step.map(|(_, mask)| u64::from(mask.count_ones())).sum();
                    assert_binomial(count, f64::from(words / 20 * exposed.count_ones()), ber, "flips at one step");
                }
            }
        }
    }

    #[test]
    fn a_rate_of_one_in_a_billion_is_kept() {
        let (flips, walks) = (flips(1e-9, 2, 0), 10_000_000);
        let hit = (0..walks).filter(|&input| flips.stream(Reads { input, steps: 1024, ..READS }).then_flips);
        assert_binomial(hit.count() as u64, f64::from(walks) * 32_768.0, 1e-9, "flips");
    }

    #[test]
    fn rate_zero_flips_nothing_and_rate_one_everything() {
        assert_eq!(masks(flips(0.0, 0, 0), 1000, u32::MAX), []);
        assert_eq!(masks(flips(1.0, 0, 0), 1000, 0x7ff), (0..1000).map(|word| (word, 0x7ff)).collect::<Vec<_>>());
    }

    #[test]
    fn every_part_of_the_address_matters() {
        let pass = flips(0.5, 0, 0);
        let passes = [pass, flips(0.5, 1, 0), flips(0.5, 0, 1), flips(0.5_f64.next_up(), 0, 0)];
        let (input, tree, part, field) = (1, 1, 1, Field::Leaf);
        let reads =
            [Reads { input, ..READS }, Reads { tree, ..READS }, Reads { part, ..READS }, Reads { field, ..READS }];
        let streams = [passes.map(|pass| pass.stream(READS)), reads.map(|reads| pass.stream(reads))].concat();
        let masks = streams.iter().flat_map(|stream| [0, 1].map(|step| stream.mask(step, u32::MAX)));
        assert_eq!(masks.collect::<std::collections::HashSet<_>>().len(), 16);
    }
}
