//! Truncated and corrupted copies of a file, for the tests of every reader.

use rand::rngs::ChaCha8Rng;
use rand::{Rng, SeedableRng};

/// `count` seeded copies of `file`, each damaged in up to three places. Half of the damage is near the start, where
/// headers are.
pub fn damaged_copies(file: &[u8], count: u64) -> impl Iterator<Item = Vec<u8>> {
    (0..count).map(move |seed| {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let mut below = |end: usize| random.next_u32() as usize % end.max(1);
        let mut copy = file.to_vec();
        for _ in 0..=below(3) {
            let reach = [copy.len(), copy.len().min(128)][below(2)];
            let at = below(reach);
            let end = copy.len().min(at + 1 + below(8));
            match below(7) {
                0 => copy.truncate(at),
                1 => copy[at..end].fill([0x00, 0x7f, 0xff, b'9'][below(4)]),
                2 => drop(copy.drain(at..end)),
                3 => copy.insert(at, b"\",;\t\n\r#([{-.e9"[below(14)]),
                4 => copy[at..end].fill_with(|| below(256) as u8),
                _ => copy[at..end].iter_mut().take(1).for_each(|byte| *byte ^= 1 << below(8)),
            }
        }
        copy
    })
}
