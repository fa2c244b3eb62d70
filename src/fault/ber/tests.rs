use super::statistics::{assert_binomial, assert_independent_flips};
use super::*;
use crate::model::tensor::TensorId;

fn exposure(elements: u32, bits: u32, redraw: Redraw) -> Exposure {
    Exposure { place: Place::Stored(TensorId(0)), elements, bits, redraw }
}

fn pass(ber: f64, repeat: u32) -> Pass {
    Pass::flipping(Vec::new(), ber, 7, repeat)
}

#[test]
fn flips_have_the_rate_at_every_position_and_are_independent() {
    for ber in [1e-9_f64, 1e-8, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 0.1, 0.5] {
        for bits in [u32::MAX, 0x7f80_0000] {
            let elements = (5000.0 / ber).min(4e9) as u32;
            let flips = pass(ber, 0).flips(&exposure(elements, bits, Redraw::Repeat), 0);
            assert_independent_flips(&flips, elements, bits, ber);
        }
    }
}

#[test]
fn a_rate_of_one_in_a_billion_holds_over_many_repeats() {
    let exposure = exposure(10_000_000, u32::MAX, Redraw::Repeat);
    let counts: Vec<usize> = (0..50_000).map(|repeat| pass(1e-9, repeat).flips(&exposure, 0).len()).collect();
    assert_binomial(counts.iter().sum::<usize>() as u64, 50_000.0 * 3.2e8, 1e-9, "flips");
    let clean = counts.iter().filter(|&&count| count == 0).count();
    assert_binomial(clean as u64, 50_000.0, (-0.32_f64).exp(), "repeats without a flip");
}

#[test]
fn rate_zero_changes_nothing_and_rate_one_flips_all() {
    let exposure = exposure(100, 0xf0f0, Redraw::Repeat);
    assert_eq!(pass(0.0, 0).flips(&exposure, 0), []);
    assert_eq!(pass(1.0, 0).flips(&exposure, 0), (0..100).map(|element| (element, 0xf0f0)).collect::<Vec<_>>());
}

#[test]
fn inputs_share_their_flips_only_when_drawn_per_repeat() {
    let flips = |redraw, repeat, input| pass(0.1, repeat).flips(&exposure(100, u32::MAX, redraw), input);
    assert_eq!(flips(Redraw::Repeat, 0, 0), flips(Redraw::Repeat, 0, 1));
    assert_ne!(flips(Redraw::Repeat, 0, 0), flips(Redraw::Repeat, 1, 0));
    assert_ne!(flips(Redraw::Read, 0, 0), flips(Redraw::Read, 0, 1));
}

#[test]
fn stuck_bits_lie_where_the_flips_would_and_half_of_them_are_ones() {
    let exposure =
        Exposure { place: Place::Value(Default::default()), elements: 500, bits: 0xff, redraw: Redraw::Read };
    let words = |fault, word: u32| {
        let masks = Pass { fault, ..pass(0.5, 0) }.masks(&exposure, 3);
        Vec::from_iter(masks.into_iter().map(|(element, mask)| (element, mask.apply(word) ^ word)))
    };
    let changed = |fault, word| words(fault, word).iter().map(|(_, bits)| bits.count_ones()).sum::<u32>();
    let flips = pass(0.5, 0).flips(&exposure, 3);
    assert_eq!([words(FaultModel::StuckAt1, 0), words(FaultModel::StuckAt0, 0xff)], [flips.clone(), flips]);
    assert_eq!([changed(FaultModel::StuckAt0, 0), changed(FaultModel::StuckAt1, 0xff)], [0, 0]);
    let [ones, zeros] = [0, 0xff].map(|word| changed(FaultModel::StuckAt, word));
    assert!(ones + zeros == changed(FaultModel::Flip, 0) && ones.abs_diff(zeros) < 180, "{ones} and {zeros}");
}
