//! Tests that are particular to the native forest engine. `gpu/forest/tests.rs` compares all engines on every kind of
//! forest.

use fearless_simd::Level;

use super::lanes::{LANES, ones};
use super::streams::TreeReads;
use super::*;
use crate::engine::samples::forests::{Ensemble, Random, Shape};
use crate::engine::{native, reference};
use crate::fault::ber::{Exposure, Pass, Redraw};
use crate::fault::per_read::{Field, PerRead, Reads};
use crate::fault::{Fault, FaultKind};

#[test]
fn vectors_draw_the_bits_of_the_scalar_generator() {
    let inputs = std::array::from_fn(|lane| 1000 * lane as u32);
    let (mut flipped, mut undisturbed) = (0, 0);
    for (seed, ber) in (0..).zip([0.0, 1e-5, 1e-4, 1e-3, 1.0 / 512.0, 0.004, 0.03, 0.3, 0.5, 1.0].repeat(3)) {
        let flips = PerRead::new(&Pass::flipping(Vec::new(), ber, seed, 1));
        let (exposed, live) =
            [(u32::MAX, u64::MAX), (0x7ff, 0xf0f0_0000_ffff_0001), (1 << 31, 0x1ffff)][seed as usize % 3];
        for (level, steps) in
            [Level::new(), Level::baseline()].into_iter().flat_map(|it| [(it, 1), (it, 10), (it, 300)])
        {
            let (tree, field, part) = (7, Field::Leaf, 3);
            let reads = TreeReads { level, flips, tree, field, part, steps, exposed };
            let (streams, disturbed) = (reads.open(&inputs, live), reads.disturbed(&inputs, live));
            let scalar = inputs.map(|input| flips.stream(Reads { input, tree, field, part, steps }));
            for step in 0..2 * steps + 2 {
                let mut masks = [0; LANES];
                let count = streams.masks(step, live, &mut masks);
                assert!(ones(live).all(|lane| masks[lane] == scalar[lane].mask(step, exposed)), "{ber}, {steps}");
                assert_eq!(count, ones(live).map(|lane| u64::from(masks[lane].count_ones())).sum::<u64>());
                assert!(step >= steps || ones(live & !disturbed).all(|lane| masks[lane] == 0));
                flipped += count;
            }
            undisturbed += (live & !disturbed).count_ones();
        }
    }
    assert!(flipped > 0 && undisturbed > 0);
}

#[test]
fn counts_do_not_depend_on_threads_tiles_or_slabs() {
    let mut random = Random::new(3);
    let forest = Arc::new(random.forest(Ensemble::BOOSTED, &[Shape::Bushy(12), Shape::Bushy(3), Shape::Bushy(12)]));
    let data = Arc::new(random.data(17_000, true));
    let rule = Rule { task: forest.task(None).unwrap(), safe_within: 0.05, all_boxes: false };
    let places = [Place::Stored(Forest::THRESHOLDS), Place::Value(Forest::FEATURE_VALUES)];
    let exposures = places.map(|place| Exposure { place, elements: 5, bits: u32::MAX, redraw: Redraw::Read });
    let pass = |ber| Corruption::Pass(Pass::flipping(exposures.to_vec(), ber, 0, 0));
    let faults: Vec<_> = [4, 0, 1, 0].map(|index| Fault { index, bit: 30, kind: FaultKind::Flip }).into();
    let counts = |engine: &mut dyn Engine| {
        let single = places.map(|place| engine.run(Request::faults(place, &faults), &()).unwrap());
        (
            engine.golden().to_vec(),
            single,
            engine.run(Request::copies(&[pass(1e-4), pass(0.01)]), &()).unwrap().by_copy(),
        )
    };
    let expected = counts(&mut reference::ForestEngine::new(forest.clone(), data.clone(), rule, &()).unwrap());
    for threads in [1, 3] {
        let pool = native::thread_pool(Some(threads)).unwrap();
        let mut engine = ForestEngine::new(pool, forest.clone(), data.clone(), rule, &()).unwrap();
        assert!(counts(&mut engine) == expected, "{threads} threads");
        for (place, whole) in places.into_iter().zip(&expected.1) {
            let part = engine.run(Request::faults(place, &faults).on(301..700), &()).unwrap();
            assert_eq!(part.by_input, whole.by_input[301..700]);
            assert_eq!(part.by_fault().into_iter().sum::<Tally>(), part.by_input.into_iter().sum());
        }
    }
}
