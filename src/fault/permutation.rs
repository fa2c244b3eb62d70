//! A keyed shuffle that computes its k-th number in constant time and takes no memory.
//!
//! A seed must give the same faults in every release, so nothing here may ever change.

use sha2::{Digest, Sha256};

const ROUNDS: usize = 8;
/// The fewest bits of the Feistel network. With fewer it has too few states to shuffle evenly.
const LEAST_BITS: u32 = 10;

/// A permutation of `0..size`: a Feistel network on the next power of two, applied until it lands below `size`.
#[derive(Clone, Debug)]
pub struct Permutation {
    size: u64,
    low_bits: u32,
    high_bits: u32,
    keys: [u32; ROUNDS],
}

impl Permutation {
    /// A permutation of `0..size`. Permutations that differ in `seed` or `label` are unrelated.
    pub fn new(size: u64, seed: u64, label: &str) -> Self {
        let bits = (u64::BITS - size.saturating_sub(1).leading_zeros()).max(LEAST_BITS);
        let hash = Sha256::new().chain_update(seed.to_le_bytes()).chain_update(label).finalize();
        let keys = std::array::from_fn(|round| u32::from_le_bytes(hash.as_chunks().0[round]));
        Self { size, low_bits: bits / 2, high_bits: bits - bits / 2, keys }
    }

    /// The number at `position`, which must be below the size.
    pub fn get(&self, position: u64) -> u64 {
        let mut number = self.scramble(position);
        while number >= self.size {
            number = self.scramble(number);
        }
        number
    }

    fn scramble(&self, number: u64) -> u64 {
        let (mut high, mut low) = (number >> self.low_bits, number & ((1 << self.low_bits) - 1));
        for [first, second] in self.keys.as_chunks().0 {
            high ^= mix(low, *first) >> (64 - self.high_bits);
            low ^= mix(high, *second) >> (64 - self.low_bits);
        }
        high << self.low_bits | low
    }
}

/// A sequence of seeded, independent random numbers, any of which can be computed directly from its position.
#[derive(Clone, Debug)]
pub struct Dice(Permutation);

impl Dice {
    pub fn new(seed: u64, label: &str) -> Self {
        Self(Permutation::new(1 << 62, seed, &format!("dice\0{label}")))
    }

    /// Random number `roll` of the sequence, uniform in `0..sides`.
    pub fn roll(&self, roll: u64, sides: u64) -> u64 {
        ((u128::from(self.0.get(roll)) * u128::from(sides)) >> 62) as u64
    }
}

/// A hash whose high bits depend on every bit of `half` and `key`. The constants are SplitMix64's.
fn mix(half: u64, key: u32) -> u64 {
    let product = (half | u64::from(key) << 32).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    (product ^ product >> 29).wrapping_mul(0x94d0_49bb_1331_11eb)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_gives_every_number_once() {
        for size in [1, 2, 3, 1023, 1024, 1025, 40_000] {
            let permutation = Permutation::new(size, 7, "w");
            let mut numbers: Vec<u64> = (0..size).map(|position| permutation.get(position)).collect();
            numbers.sort_unstable();
            assert!(numbers.into_iter().eq(0..size));
        }
    }

    #[test]
    fn it_never_changes() {
        let first = |size, seed, label| [0, 1, 2].map(|position| Permutation::new(size, seed, label).get(position));
        assert_eq!(first(10, 0, "b"), [6, 5, 0]);
        assert_eq!(first(153_600, 0, "0.weight"), [8_525, 133_962, 21_493]);
        assert_eq!(first(153_600, 1, "0.weight"), [52_219, 22_363, 105_677]);
        assert_eq!(first(205_520_896, 0, "4.weight"), [109_943_805, 115_659_692, 198_637_988]);
        assert_eq!(first(68_719_476_736, u64::MAX, ""), [27_506_461_196, 56_787_617_011, 37_450_191_652]);
    }

    /// Pearson's statistic against equal counts, in standard deviations from its mean.
    fn unevenness(cells: usize, samples: impl Iterator<Item = u64>) -> f64 {
        let mut counts = vec![0.0; cells];
        samples.for_each(|cell| counts[cell as usize] += 1.0);
        let expected = counts.iter().sum::<f64>() / cells as f64;
        let statistic: f64 = counts.iter().map(|count| (count - expected).powi(2) / expected).sum();
        (statistic - (cells - 1) as f64) / (2.0 * (cells - 1) as f64).sqrt()
    }

    #[test]
    fn draws_are_uniform_and_neighbours_unrelated() {
        let size = 205_520_896;
        let permutation = Permutation::new(size, 0, "4.weight");
        let draws: Vec<u64> = (0..100_000).map(|position| permutation.get(position)).collect();
        assert!(unevenness(1024, draws.iter().map(|draw| draw * 1024 / size)).abs() < 4.0);
        assert!(unevenness(1024, draws.iter().map(|draw| draw % 1024)).abs() < 4.0);
        assert!(unevenness(1024, draws.chunks(2).map(|pair| pair[0] % 32 * 32 + pair[1] % 32)).abs() < 4.0);
        let pairs = (0..20_000).map(|seed| Permutation::new(12, seed, "b")).map(|small| {
            let (first, second) = (small.get(0), small.get(1));
            first * 11 + second - u64::from(second > first)
        });
        assert!(unevenness(132, pairs).abs() < 4.0);
    }
}
