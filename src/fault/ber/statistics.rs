//! Statistical checks for both generators of flips, `Pass::flips` and `PerRead`. Their seeds are fixed, so the checks
//! never fail by chance.

/// Fails when `count` of `tries` is as unlikely for a binomial as 4.5 standard deviations are for a normal variable.
/// This is the likelihood-ratio test, which unlike the normal approximation also holds for means far below one.
pub fn assert_binomial(count: u64, tries: f64, chance: f64, what: &str) {
    let (hits, mean) = (count as f64, tries * chance);
    let term = |seen: f64, excess: f64| if seen > 0.0 { seen * (excess / (seen - excess)).ln_1p() } else { 0.0 };
    let deviance = 2.0 * (term(hits, hits - mean) + term(tries - hits, mean - hits));
    assert!(deviance <= 4.5 * 4.5, "{what} at {chance}: {count}, but {mean} expected");
}

/// Asserts that `masks` look like independent flips at the rate `ber`. They are the non-zero masks of `words` words, in
/// rising order of word.
pub fn assert_independent_flips(masks: &[(u32, u32)], words: u32, exposed: u32, ber: f64) {
    assert!(masks.is_sorted_by(|a, b| a.0 < b.0));
    assert!(masks.iter().all(|&(word, mask)| word < words && mask != 0 && mask & !exposed == 0));
    let (total, width) = (f64::from(words), exposed.count_ones());
    let count = |keep: &dyn Fn(u32, u32) -> bool| masks.iter().filter(|&&(word, mask)| keep(word, mask)).count() as u64;

    let flips = masks.iter().map(|(_, mask)| u64::from(mask.count_ones())).sum();
    assert_binomial(flips, total * f64::from(width), ber, "all flips");
    let bits: Vec<u32> = (0..32).map(|bit| 1 << bit).filter(|bit| exposed & bit != 0).collect();
    for &bit in &bits {
        assert_binomial(count(&|_, mask| mask & bit != 0), total, ber, "flips of one bit");
    }
    let hit = -(f64::from(width) * (-ber).ln_1p()).exp_m1();
    for eighth in 0..8 {
        assert_binomial(count(&|word, _| word / (words / 8) == eighth), f64::from(words / 8), hit, "hits in an eighth");
    }

    for pair in bits.windows(2).map(|pair| pair[0] | pair[1]).chain([bits[0] | bits[bits.len() - 1]]) {
        assert_binomial(count(&|_, mask| mask & pair == pair), total, ber * ber, "flips of two bits together");
    }
    let lone = f64::from(width) * ber * (1.0 - ber).powi(width as i32 - 1);
    assert_binomial(count(&|_, mask| mask.is_power_of_two()), total, lone, "words with one flip");
    let neighbours = masks.windows(2).filter(|pair| pair[0].0 % 2 == 0 && pair[0].0 + 1 == pair[1].0);
    let both = neighbours.filter(|pair| pair[0].1 & bits[bits.len() - 1] != 0 && pair[1].1 & bits[0] != 0);
    assert_binomial(both.count() as u64, total / 2.0, ber * ber, "flips on both sides of a word's end");
}
