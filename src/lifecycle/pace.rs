//! How large the next block should be.

/// How long a block should take. It is short so that a crash loses little work.
const BLOCK_SECONDS: f64 = 3.0;
/// A block is at most this many times as large as the one before, since a short block's time is a poor guide.
const MOST_GROWTH: u64 = 16;
/// The factor by which a block grows to test whether larger blocks are faster per unit.
const TRIAL_GROWTH: u64 = 4;
/// A larger block is worthwhile if it makes each unit at least this many times as fast.
const WORTHWHILE: f64 = 1.5;

/// Sizes the blocks of one group to take a set time, but lets them grow beyond that while larger blocks are much faster
/// per unit.
///
/// An engine has a fixed cost for each block: half-empty tiles, or golden tensors that it must recompute. If only the
/// time counted, blocks on a slow device would shrink until that fixed cost was all that they did.
#[derive(Debug, Default)]
pub struct Pace {
    /// The seconds that a unit took in the last block.
    unit_seconds: Option<f64>,
    /// The last size at which growing was worthwhile. Once the size has settled, no block is smaller.
    floor: u64,
    has_settled: bool,
}

impl Pace {
    /// The size of the next block, after a block of `size` units took `seconds`.
    pub fn next(&mut self, size: u64, seconds: f64) -> u64 {
        let unit_seconds = seconds / size as f64;
        match self.unit_seconds.replace(unit_seconds) {
            Some(before) if !self.has_settled && before > WORTHWHILE * unit_seconds => self.floor = size,
            Some(_) => self.has_settled = true,
            None => {}
        }
        let by_clock = ((BLOCK_SECONDS / unit_seconds) as u64).min(size.saturating_mul(MOST_GROWTH));
        by_clock.max(if self.has_settled { self.floor } else { size.saturating_mul(TRIAL_GROWTH) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The size that blocks settle at, if each takes `fixed` seconds and a millisecond for each unit.
    fn settled(first: u64, fixed: f64) -> u64 {
        let mut pace = Pace::default();
        (0..20).fold(first, |size, _| pace.next(size, fixed + size as f64 / 1000.0).max(1))
    }

    #[test]
    fn blocks_settle_at_three_seconds_from_either_side() {
        for first in [1, 500, 100_000] {
            assert!((2999..=3000).contains(&settled(first, 0.0)));
        }
    }

    #[test]
    fn blocks_outgrow_a_fixed_cost_that_is_above_three_seconds() {
        for first in [1, 500] {
            assert!((10_000..100_000).contains(&settled(first, 10.0)));
        }
    }
}
