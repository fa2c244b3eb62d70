//! The screen: which trials are taken to be harmless from the size of their first change, and which are audited.

use crate::engine::Screen;
use crate::fault::{Fault, Place};
use crate::plan::Hit;

/// The screen's thresholds and audit, for the copies of one run.
#[derive(Clone, Copy)]
pub struct ActiveScreen<'a> {
    pub screen: Screen,
    pub place: Place,
    /// For each input, the sum of squared changes below which a trial is screened.
    pub limits: &'a [f32],
    /// How far apart the limits of neighbouring channels lie. It is zero if all channels have the same.
    pub channel_stride: usize,
    pub hits: &'a [Hit],
    /// Each copy's fault.
    pub faults: &'a [Fault],
}

impl ActiveScreen<'_> {
    /// Whether the screen stops a trial with this sum of squared changes. It never does if the sum is not finite.
    pub fn passes(&self, copy: u32, input: u32, reading: f32) -> bool {
        reading < self.limits[self.hits[copy as usize].channel as usize * self.channel_stride + input as usize]
    }

    /// Whether a screened trial is audited. That depends on the seed, the fault and the input alone, so batches, shards
    /// and resumes cannot change it.
    pub fn audits(&self, copy: u32, input: u32) -> bool {
        is_audited(self.audit_key(copy), input, self.audit_bound())
    }

    /// The part of the audit's hash that all trials of a copy share.
    pub fn audit_key(&self, copy: u32) -> u64 {
        let Fault { index, bit, kind } = self.faults[copy as usize];
        let [kind, pattern, ..] = kind.numbers().map(u64::from);
        let fault = (u64::from(index) << 32 | u64::from(bit) << 8 | kind) ^ pattern << 16;
        mix(key(self.screen.seed, self.place), fault)
    }

    /// The number that the top 53 bits of an audited trial's hash are below.
    pub fn audit_bound(&self) -> u64 {
        (self.screen.audit * (1_u64 << 53) as f64).ceil() as u64
    }
}

/// Whether the trial of the copy with `key` on `input` is audited. `filter.wgsl` has a twin of this function.
pub fn is_audited(key: u64, input: u32, bound: u64) -> bool {
    mix(key, input.into()) >> 11 < bound
}

/// The key for the random choices in one place.
pub fn key(seed: u64, place: Place) -> u64 {
    let place = match place {
        Place::Stored(tensor) => 2 * tensor.0,
        Place::Value(value) => 2 * value.0 + 1,
        Place::Array(_) => unreachable!("faults in an array are not screened"),
    };
    mix(mix(0, seed), place as u64)
}

/// One round of SplitMix64 (Steele, Lea and Flood, 2014).
pub fn mix(state: u64, word: u64) -> u64 {
    let x = (state ^ word).wrapping_add(0x9e37_79b9_7f4a_7c15);
    let x = (x ^ x >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let x = (x ^ x >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ x >> 31
}
