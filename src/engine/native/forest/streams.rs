//! The generator of `fault/per_read.rs` for sixteen walks at once. It must give the same bits.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, mask32x16, u32x16};

use super::lanes::{LANES, Words, load, store, vectors};
use crate::fault::per_read::{Field, PerRead};

/// The reads of one field in one tree, as in [`crate::fault::per_read::Reads`].
#[derive(Clone, Copy)]
pub struct TreeReads {
    pub level: Level,
    pub flips: PerRead,
    pub tree: u32,
    pub field: Field,
    pub part: u32,
    pub steps: u32,
    /// The bits of each word that can flip.
    pub exposed: u32,
}

/// The streams of up to [`LANES`] walks.
pub struct Streams {
    reads: TreeReads,
    seeds: [Words; 2],
    /// How many of each stream's leading bits do not flip. `then_flips` is all ones where the next bit is sure to flip.
    quiet: Words,
    then_flips: Words,
}

impl TreeReads {
    /// A bit for each of `inputs` whose walk may meet a flip in its usual number of steps. The other inputs meet none.
    pub fn disturbed(&self, inputs: &Words, live: u64) -> u64 {
        let Some(bound) = self.bound() else { return live };
        dispatch!(self.level, simd => {
            let mut disturbed = 0;
            for at in vectors(live) {
                let [high, low] = self.draw(load(simd, inputs, at), 1);
                let early = (low & (self.span() - 1)).simd_lt(32 * self.steps);
                disturbed |= (high.simd_le((bound >> 32) as u32) & early).to_bitmask() << at;
            }
            disturbed & live
        })
    }

    /// The streams of the `live` ones among `inputs`.
    pub fn open(&self, inputs: &Words, live: u64) -> Streams {
        let mut streams = Streams { reads: *self, seeds: [[0; LANES]; 2], quiet: [0; LANES], then_flips: [0; LANES] };
        dispatch!(self.level, simd => for at in vectors(live) {
            let inputs = load(simd, inputs, at);
            let seed = self.draw(inputs, 0);
            store(seed[0], &mut streams.seeds[0], at);
            store(seed[1], &mut streams.seeds[1], at);
            let Some(bound) = self.bound() else { continue };
            let ([high, low], limit) = (self.draw(inputs, 1), (bound >> 32) as u32);
            let (proposed, zero) = (low & (self.span() - 1), u32x16::splat(simd, 0));
            let mut stands = high.simd_lt(limit) | (high.simd_eq(limit) & low.simd_lt(bound as u32));
            stands &= mask32x16::from_bitmask(simd, live >> at);
            for step in 0..stands.select(proposed, zero).reduce_max().div_ceil(32) {
                stands &= flips(seed, self.flips.rate, step, stands.select(before(proposed, step), zero)).simd_eq(0);
            }
            store(stands.select(proposed, zero + self.span()), &mut streams.quiet, at);
            store(stands.select(!zero, zero), &mut streams.then_flips, at);
        });
        streams
    }

    fn span(&self) -> u32 {
        32 * self.steps.next_power_of_two()
    }

    /// The probability that a first flip is proposed, in units of 2^-64, where flips are sparse enough for that.
    fn bound(&self) -> Option<u64> {
        self.flips.rate.checked_mul(self.span().into())
    }

    /// Draws random words with Threefry-2x32 with 13 rounds.
    #[inline(always)]
    fn draw<S: Simd>(&self, inputs: u32x16<S>, number: u32) -> [u32x16<S>; 2] {
        let key = [self.flips.key[0], self.flips.key[1] ^ self.tree];
        let keys = [key[0], key[1], key[0] ^ key[1] ^ 0x1bd1_1bda];
        let counter = (self.part * 8 + self.field as u32) * 2 + number;
        let mut words = [inputs + keys[0], u32x16::splat(inputs.simd, counter.wrapping_add(keys[1]))];
        for turn in 1..4 {
            let [a, b] = match turn {
                2 => round(round(round(round(words, 17), 29), 16), 24),
                _ => round(round(round(round(words, 13), 15), 26), 6),
            };
            words = [a + keys[turn % 3], b + keys[(turn + 1) % 3].wrapping_add(turn as u32)];
        }
        round(words, 17)
    }
}

impl Streams {
    /// Writes the masks that the `live` walks meet at `step`, and returns the number of their flips.
    pub fn masks(&self, step: u32, live: u64, masks: &mut Words) -> u64 {
        dispatch!(self.reads.level, simd => {
            let zero = u32x16::splat(simd, 0);
            let mut count = zero;
            for at in vectors(live) {
                let exposed = mask32x16::from_bitmask(simd, live >> at).select(zero + self.reads.exposed, zero);
                let quiet = load(simd, &self.quiet, at);
                let open = exposed & !before(quiet, step);
                let sure = open & before(quiet + 1, step) & load(simd, &self.then_flips, at);
                let seed = [load(simd, &self.seeds[0], at), load(simd, &self.seeds[1], at)];
                let mask = sure | flips(seed, self.reads.flips.rate, step, open);
                store(mask, masks, at);
                count += mask.count_ones();
            }
            count.reduce_sum().into()
        })
    }
}

#[inline(always)]
fn round<S: Simd>([a, b]: [u32x16<S>; 2], rotation: u32) -> [u32x16<S>; 2] {
    [a + b, (b << rotation | b >> (32 - rotation)) ^ (a + b)]
}

/// The bits of the word at `step` that come before bit `position` of the stream.
#[inline(always)]
fn before<S: Simd>(position: u32x16<S>, step: u32) -> u32x16<S> {
    let (own_step, zero) = (position >> 5, u32x16::splat(position.simd, 0));
    own_step.simd_eq(step).select(!(!zero << (position & 31)), own_step.simd_gt(step).select(!zero, zero))
}

/// The `undecided` bits whose random numbers at `step` are below `rate`, found one binary digit at a time.
#[inline(always)]
fn flips<S: Simd>(seed: [u32x16<S>; 2], rate: u64, step: u32, mut undecided: u32x16<S>) -> u32x16<S> {
    let mut flips = u32x16::splat(undecided.simd, 0);
    // Only a one among the rate's digits can flip a bit, so those after its last need not be drawn.
    for position in 0..(64 - rate.trailing_zeros()).min(60) {
        if undecided.simd_eq(0).all_true() {
            break;
        }
        let word = seed[0] + (64 * step + position).wrapping_mul(0x9e37_79b9);
        let word = (word ^ word >> 16) * 0x21f0_aaad;
        let word = ((word ^ word >> 15) + seed[1]) * 0x735a_2d97;
        let random = word ^ word >> 15;
        if rate >> (63 - position) & 1 == 1 {
            flips |= undecided & !random;
            undecided &= random;
        } else {
            undecided &= !random;
        }
    }
    flips
}
