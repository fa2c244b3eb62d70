//! The GPU engine and the native one against the reference, on seeded random forests.

use super::*;
use crate::engine::gpu::{Dispatch, erring_devices, test_device};
use crate::engine::samples::forests::{Ensemble, Random, Shape, places};
use crate::engine::{LostWalks, native, reference};
use crate::fault::ber::{Exposure, Pass, Redraw};
use crate::fault::{Fault, FaultKind};
use crate::model::forest::End;
use crate::model::tensor::TensorId;
use crate::number::PackedWords;

const SHAPES: [Shape; 6] =
    [Shape::Bushy(12), Shape::Leaf, Shape::Bushy(1), Shape::Chain(300), Shape::Bushy(40), Shape::Bushy(5)];

struct Engines {
    gpu: ForestEngine,
    native: native::ForestEngine,
    reference: reference::ForestEngine,
}

impl Engines {
    fn new(forest: Forest, data: Dataset, budget: usize, textures: bool) -> Self {
        let rule = Rule { task: forest.task(None).unwrap(), safe_within: 0.05, all_boxes: false };
        let (forest, data) = (Arc::new(forest), Arc::new(data));
        let reference = reference::ForestEngine::new(forest.clone(), data.clone(), rule, &()).unwrap();
        let pool = native::thread_pool(Some(2)).unwrap();
        let native = native::ForestEngine::new(pool, forest.clone(), data.clone(), rule, &()).unwrap();
        let gpu = ForestEngine::with_budget(test_device(), textures, forest, data, rule, budget, &()).unwrap();
        assert_eq!(gpu.golden(), reference.golden());
        assert_eq!(native.golden(), reference.golden());
        Self { gpu, native, reference }
    }

    /// Each place, with its number of elements and its bits.
    fn places(&self) -> Vec<(Place, u32, u8)> {
        places(&self.gpu.resident.forest)
            .into_iter()
            .map(|(place, elements, bits)| (place, elements as u32, bits))
            .collect()
    }

    /// Sweep passes at rates on both sides of the generator's two methods, in the places that `hit` picks.
    fn passes(&self, seed: u64, redraw: Redraw, hit: impl Fn(Place) -> bool) -> Vec<Corruption> {
        let exposure =
            |(place, elements, width): (_, _, u8)| Exposure { place, elements, bits: u32::MAX >> (32 - width), redraw };
        let exposures: Vec<_> = self.places().into_iter().filter(|&(place, ..)| hit(place)).map(exposure).collect();
        let pass = |(repeat, ber)| Corruption::Pass(Pass::flipping(exposures.clone(), ber, seed, repeat));
        (0..).zip([0.0, 1e-9, 2e-5, 5e-4, 3e-3, 0.02, 0.5, 1.0]).map(pass).collect()
    }

    fn assert_same_counts(&mut self, copies: &[Corruption]) -> CopyTally {
        let counted = self.gpu.run(Request::copies(copies), &()).unwrap().by_copy();
        assert_eq!(counted, self.reference.run(Request::copies(copies), &()).unwrap().by_copy());
        assert_eq!(counted, self.native.run(Request::copies(copies), &()).unwrap().by_copy(), "native");
        let mut total = CopyTally::default();
        counted.into_iter().for_each(|copy| total += copy);
        total
    }

    fn assert_same_ends(&self, copy: &Corruption) {
        let (resident @ Resident { forest, data, .. }, slabs) = (&self.gpu.resident, &self.gpu.slabs);
        let (jobs, _) = &copies::upload(std::slice::from_ref(copy), resident).unwrap();
        let faulty = reference::FaultyCopy::new(forest, copy);
        for slab in slabs {
            let (ends, _) = JobBatch { resident, slab, jobs, trials: &[] }.trace().unwrap();
            for (tree, slot) in resident.tables.slots.iter().enumerate() {
                for (&end, input) in ends[slot * slab.inputs.len()..].iter().zip(slab.inputs.clone()) {
                    let end = match end {
                        tables::NO_SUCH_NODE => End::OutOfRange,
                        u32::MAX => End::Endless,
                        leaf => End::Leaf(leaf as usize),
                    };
                    assert_eq!(
                        end,
                        faulty.inference(input, data.input(input)).walk(tree),
                        "{input} in {tree}: {copy:?}"
                    );
                }
            }
        }
    }

    /// Compares the engines on faults in every bit of up to 24 elements of each place.
    fn assert_same_faults(&mut self) -> Tally {
        let kinds = [FaultKind::Flip, FaultKind::StuckAt0, FaultKind::StuckAt1];
        let mut total = Tally::default();
        for (place, elements, width) in self.places() {
            let indices =
                (0..elements).rev().step_by(elements.div_ceil(24).max(1) as usize).chain((elements > 0).then_some(0));
            let fault =
                |index: u32, bit: u8| Fault { index, bit, kind: kinds[(index as usize + usize::from(bit)) % 3] };
            let faults: Vec<_> = indices.flat_map(|index| (0..width).map(move |bit| fault(index, bit))).collect();
            let counted = self.gpu.run(Request::faults(place, &faults), &()).unwrap();
            assert_eq!(counted, self.reference.run(Request::faults(place, &faults), &()).unwrap(), "{place:?}");
            assert_eq!(counted, self.native.run(Request::faults(place, &faults), &()).unwrap(), "native, {place:?}");
            total += counted.by_fault().into_iter().sum();
        }
        total
    }
}

#[test]
fn subnormal_and_scaled_sums_count_alike_in_a_build_that_flushes_and_fuses() {
    let flips = (0..24).flat_map(|index| [0, 2, 22, 23, 26, 31].map(|bit| Fault { index, bit, kind: FaultKind::Flip }));
    let faults = Vec::from_iter(flips);
    for (ensemble, device) in [Ensemble::RANDOM_FOREST, Ensemble::REGRESSOR].into_iter().zip(erring_devices()) {
        let mut random = Random::new(1);
        let (mut forest, data) = (random.forest(ensemble, &[Shape::Bushy(1), Shape::Leaf]), random.data(20, false));
        // With all leaves zero, a flip in a significand makes a sum subnormal.
        let leaves = forest.tensors.iter().position(|tensor| tensor.name == "leaf").unwrap();
        let (format, count) = (forest.tensors[leaves].codec.format, forest.tensors[leaves].words.len());
        forest.tensors[leaves].words = PackedWords::new(format, vec![0; count]);
        forest.start.fill(0.0);
        let faults = Vec::from_iter(faults.iter().copied().filter(|fault| (fault.index as usize) < count));
        let rule = Rule { task: forest.task(None).unwrap(), safe_within: 0.05, all_boxes: false };
        let (forest, data, place) = (Arc::new(forest), Arc::new(data), Place::Stored(TensorId(leaves)));
        let mut reference = reference::ForestEngine::new(forest.clone(), data.clone(), rule, &()).unwrap();
        let mut gpu = ForestEngine::with_budget(device, false, forest, data, rule, 1 << 20, &()).unwrap();
        let expected = reference.run(Request::faults(place, &faults), &()).unwrap();
        assert!(expected.of_fault(1).masked < 20 || expected.of_fault(6 * ensemble.leaf_width + 1).masked < 20);
        assert_eq!(gpu.run(Request::faults(place, &faults), &()).unwrap(), expected);
    }
}

/// Dispatches of every forest kernel, for the test that checks all shaders.
pub fn sample_dispatches(profile: &Profile) -> Vec<Dispatch<()>> {
    let mut random = Random::new(0);
    let engines =
        Engines::new(random.forest(Ensemble::BOOSTED, &SHAPES), random.data(70, true), 1 << 14, profile.textures);
    let ForestEngine { resident, slabs, .. } = &engines.gpu;
    let (plain, any) = (JobKind::default(), &resident.nodes);
    let kinds = [
        JobKind { listed: true, single: true, one_tree: true, ..plain },
        JobKind { listed: true, value_masks: true, ..plain },
        JobKind { reads: [true; 5], value_masks: true, ..plain },
        JobKind { reads: [true, true, true, true, false], follows_golden: true, ..plain },
    ];
    let dispatches = |kind| {
        let jobs = &batch::Jobs { kind, count: 1, records: any.clone(), nodes: any.clone(), words: any.clone() };
        let batch = JobBatch { resident, slab: &slabs[0], jobs, trials: &[] };
        batch.dispatches(any, any).into_iter().map(|dispatch| dispatch.bind(drop)).collect::<Vec<_>>()
    };
    kinds.into_iter().flat_map(dispatches).collect()
}

#[test]
fn all_engines_take_the_same_paths_under_flips() {
    let mut lost_walks = LostWalks::default();
    for seed in 0..12 {
        let mut random = Random::new(seed);
        let mut engines =
            Engines::new(random.forest(Ensemble::BOOSTED, &SHAPES), random.data(70, true), 1 << 14, seed % 2 == 0);
        let nodes = |place| place != Place::Stored(Forest::LEAVES);
        let copies = [engines.passes(seed, Redraw::Read, nodes), engines.passes(seed, Redraw::Repeat, nodes)].concat();
        copies.iter().for_each(|copy| engines.assert_same_ends(copy));
        lost_walks += engines.assert_same_counts(&copies).lost_walks;
    }
    assert!(lost_walks.out_of_range > 0 && lost_walks.endless > 0, "{lost_walks:?}");
}

#[test]
fn each_target_can_be_hit_alone() {
    let mut random = Random::new(20);
    let mut engines = Engines::new(random.forest(Ensemble::BOOSTED, &SHAPES), random.data(70, true), 1 << 14, true);
    for (alone, ..) in engines.places() {
        for redraw in [Redraw::Read, Redraw::Repeat] {
            let copies = engines.passes(0, redraw, |place| place == alone);
            assert!(engines.assert_same_counts(&copies).flips > 0, "{alone:?}");
        }
    }
}

#[test]
fn every_kind_of_forest_counts_alike_however_the_work_is_cut() {
    let kinds = [Ensemble::RANDOM_FOREST, Ensemble::BINARY_FOREST];
    let others =
        [Ensemble::BOOSTED, Ensemble::BINARY_BOOSTED, Ensemble::REGRESSOR, Ensemble::COUNTS, Ensemble::QUANTILES];
    let cases = kinds.into_iter().chain(others).map(|kind| (kind, false)).chain(kinds.map(|kind| (kind, true)));
    for (seed, (kind, majority)) in (0..).zip(cases) {
        let mut random = Random::new(seed);
        let (mut forest, data) =
            (random.forest(kind, &[SHAPES[0], SHAPES[1], SHAPES[2], SHAPES[4]]), random.data(75, true));
        if majority {
            forest.count_votes().unwrap();
        }
        let mut engines = Engines::new(forest, data, [2000, 1 << 14][seed as usize % 2], seed % 3 == 0);
        let splits = engines.passes(seed, Redraw::Read, |place| place != Place::Stored(Forest::LEAVES));
        let copies = [splits, engines.passes(seed, Redraw::Read, |_| true)].concat();
        for tally in [engines.assert_same_counts(&copies).tally, engines.assert_same_faults()] {
            assert!(tally.masked > 0 && tally.r#unsafe > 0, "{kind:?}: {tally:?}");
        }
    }
}

#[test]
fn every_format_is_decoded_alike() {
    let formats = ["uint8", "f16", "fixed12.4", "bf16", "int8", "uint32"].map(|name| name.parse::<Format>().unwrap());
    for (seed, formats) in (0..).zip(formats.chunks(2)) {
        let mut random = Random::new(seed);
        let (mut forest, data) = (random.forest(Ensemble::BOOSTED, &SHAPES), random.data(70, false));
        forest.store_thresholds(formats[0]).unwrap();
        forest.store_features(formats[1], &data.values).unwrap();
        let mut engines = Engines::new(forest, data, 1 << 14, false);
        let numbers = |place| matches!(place, Place::Value(_) | Place::Stored(Forest::THRESHOLDS));
        let copies = engines.passes(seed, Redraw::Read, numbers);
        copies.iter().for_each(|copy| engines.assert_same_ends(copy));
        assert_eq!(
            engines.native.run(Request::copies(&copies), &()).unwrap().by_copy(),
            engines.reference.run(Request::copies(&copies), &()).unwrap().by_copy()
        );
    }
}

#[test]
fn the_deepest_tree_and_more_trees_than_one_loop_can_add_are_run_whole() {
    let mut shapes = vec![Shape::Leaf; 12_000];
    shapes[0] = Shape::Chain(crate::limits::TREE_DEPTH);
    shapes[11_000] = Shape::Bushy(3);
    let mut random = Random::new(0);
    let mut engines =
        Engines::new(random.forest(Ensemble::BINARY_FOREST, &shapes), random.data(8, false), 1 << 18, true);
    let copies = engines.passes(0, Redraw::Read, |_| true);
    engines.assert_same_counts(&copies[2..6]);
    let faults = [1, 11_000, 12_003].map(|index| Fault { index, bit: 30, kind: FaultKind::Flip });
    let leaves = Place::Stored(Forest::LEAVES);
    let expected = engines.reference.run(Request::faults(leaves, &faults), &()).unwrap();
    assert_eq!(engines.gpu.run(Request::faults(leaves, &faults), &()).unwrap(), expected);
    assert_eq!(engines.native.run(Request::faults(leaves, &faults), &()).unwrap(), expected);
}

#[test]
fn a_fault_is_run_only_on_the_inputs_that_read_its_word() {
    let mut random = Random::new(0);
    let mut engines =
        Engines::new(random.forest(Ensemble::REGRESSOR, &[Shape::Bushy(40)]), random.data(50, true), 1 << 14, false);
    let elements = engines.gpu.resident.forest.tensor(Forest::LEAVES).words.len() as u32;
    let faults: Vec<_> = (0..elements).map(|index| Fault { index, bit: 30, kind: FaultKind::Flip }).collect();
    for engine in [&mut engines.gpu as &mut dyn Engine, &mut engines.native] {
        engine.run(Request::faults(Place::Stored(Forest::LEAVES), &faults), &()).unwrap();
        assert_eq!(engine.usage().shortcuts[1], ("walked", 2 * 50), "each input reads the two values of one leaf");
    }
}

#[test]
fn any_range_of_inputs_is_counted_as_on_the_reference_engine() {
    let mut random = Random::new(4);
    let mut engines = Engines::new(random.forest(Ensemble::BOOSTED, &SHAPES), random.data(150, true), 1 << 13, false);
    assert!(engines.gpu.slabs.len() > 2);
    let (places, splits) = (engines.places(), |place| place != Place::Stored(Forest::LEAVES));
    let top_bit = |(place, elements, bits): (Place, u32, u8), number: u32, kind| {
        (place, Fault { index: 7 * number % elements, bit: bits.max(2) - 2, kind })
    };
    let strike = |number: u32| {
        let kind = [FaultKind::Flip, FaultKind::StuckAt0, FaultKind::StuckAt1][number as usize % 3];
        let hit = places.iter().filter(|(_, elements, bits)| *elements > 0 && *bits > 1).skip(number as usize % 4);
        Corruption::together(&Vec::from_iter(hit.map(|&place| top_bit(place, number, kind))))
    };
    let copies = [(0..12).map(strike).collect(), engines.passes(0, Redraw::Read, splits)].concat();
    let thresholds = places.iter().find(|(place, ..)| *place == Place::Stored(Forest::THRESHOLDS)).unwrap();
    let faults = Vec::from_iter((0..40).map(|number| top_bit(*thresholds, number, FaultKind::Flip).1));
    for inputs in [0..150, 31..118, 149..150] {
        let Engines { gpu, native, reference } = &mut engines;
        let [gpu, native, reference] = [gpu as &mut dyn Engine, native, reference].map(|engine| {
            [Request::copies(&copies).by_input(), Request::copies(&copies), Request::faults(thresholds.0, &faults)]
                .map(|request| engine.run(request.on(inputs.clone()), &()).unwrap())
        });
        assert!(gpu == reference && native == reference, "{inputs:?}");
        assert!(
            reference[0].by_input.len() == inputs.len() && reference[0].tallies().take(12).any(|it| it.r#unsafe > 0)
        );
    }
}
