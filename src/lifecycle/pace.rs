//! How large the next block should be.

/// How long a block should take: little to lose in a crash.
const BLOCK_SECONDS: f64 = 3.0;
/// A short block's time says little, so the next is at most this many times as large.
const MOST_GROWTH: u64 = 16;
/// How many times as large a block is that tries whether size pays.
const TRIAL_GROWTH: u64 = 4;
/// Size has paid if a unit took this many times as long before.
const WORTHWHILE: f64 = 1.5;

/// Sizes the blocks of one group by the clock, but lets them take longer for as long as that makes them much faster.
///
/// An engine has costs for each block whatever its size: half-empty tiles, or golden tensors that it must make again.
/// By the clock alone, blocks on a slow device would shrink until they did nothing else.
#[derive(Debug, Default)]
pub struct Pace {
    /// The seconds that a unit took in the last block.
    unit_seconds: Option<f64>,
    /// The last size that paid.
    floor: u64,
    has_settled: bool,
}

impl Pace {
    /// The size to follow a block of `size` units that took `seconds`.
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
