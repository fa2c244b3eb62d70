//! Which inputs of a file are used.

use std::collections::BTreeSet;

use rand::rngs::ChaCha8Rng;
use rand::{Rng, SeedableRng};

use super::DataOptions;

/// The positions of the chosen inputs among `count`, in rising order. A seed gives the same inputs in every release.
pub fn choose(count: usize, options: &DataOptions, warnings: &mut Vec<String>) -> Result<Vec<usize>, String> {
    if options.skip >= count {
        return Err(format!("--skip {} leaves none of its {count} inputs", options.skip));
    }
    let mut available = count - options.skip;
    let mut at_most = |flag: &str, wanted: Option<usize>| {
        if let Some(wanted) = wanted.filter(|&wanted| wanted > available) {
            warnings.push(format!("{flag} asks for {wanted} inputs, but there are only {available}"));
        }
        available = available.min(wanted.unwrap_or(usize::MAX));
        available
    };
    let range = at_most("--limit", options.limit);
    let size = at_most("--sample", options.sample);
    if size == range {
        return Ok((options.skip..options.skip + range).collect());
    }

    let mut seed = *b"........ bitstorm input samples.";
    seed[..8].copy_from_slice(&options.seed.to_le_bytes());
    let mut random = ChaCha8Rng::from_seed(seed);
    // Floyd's algorithm samples without replacement. The bias of scaling a 64-bit word is below range / 2^64.
    let mut chosen = BTreeSet::new();
    for last in range - size..range {
        let draw = ((u128::from(random.next_u64()) * (last as u128 + 1)) >> 64) as usize;
        if !chosen.insert(draw) {
            chosen.insert(last);
        }
    }
    Ok(chosen.into_iter().map(|position| options.skip + position).collect())
}
