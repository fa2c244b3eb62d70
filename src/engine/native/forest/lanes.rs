//! The walks that go down a tree side by side: a word for each in an array, and a bit for each in a `u64`.

use fearless_simd::prelude::*;
use fearless_simd::u32x16;

pub const LANES: usize = 64;
const VECTOR: usize = 16;

pub type Words = [u32; LANES];

/// Puts up to [`LANES`] inputs into lanes, and returns them with a bit mask of the lanes that are used.
pub fn in_lanes(inputs: &[u32]) -> (Words, u64) {
    let (mut lanes, count) = ([0; LANES], inputs.len().min(LANES));
    lanes[..count].copy_from_slice(&inputs[..count]);
    (lanes, !u64::MAX.unbounded_shl(count as u32))
}

/// The lanes that have a one in `bits`.
#[inline(always)]
pub fn ones(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(
        #[inline(always)]
        move || {
            let lowest = (bits != 0).then_some(bits.trailing_zeros() as usize % LANES)?;
            bits &= bits - 1;
            Some(lowest)
        },
    )
}

/// The first lane of each vector that has a `live` one.
#[inline(always)]
pub fn vectors(live: u64) -> impl Iterator<Item = usize> {
    let firsts = (0..LANES / VECTOR).map(|vector| u64::from((live >> (vector * VECTOR)) as u16 != 0) << vector);
    ones(firsts.sum()).map(|vector| vector * VECTOR % LANES)
}

#[inline(always)]
pub fn load<S: Simd>(simd: S, words: &Words, at: usize) -> u32x16<S> {
    u32x16::from_slice(simd, &words[at..][..VECTOR])
}

#[inline(always)]
pub fn store<S: Simd>(vector: u32x16<S>, words: &mut Words, at: usize) {
    vector.store_slice(&mut words[at..][..VECTOR]);
}
