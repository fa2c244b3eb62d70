use super::random::{Maker, case, faults, places};
use super::{Case, assert_agree};
use crate::dataset::Dataset;
use crate::engine::gpu::Profile;
use crate::engine::{Engine, Request, Sighting};
use crate::fault::ber::{Exposure, Pass, Redraw};
use crate::fault::{Corruption, Place};
use crate::number::{Codec, Format};
use crate::outcome::Task;

fn formats() -> impl Iterator<Item = Format> {
    [
        "f16",
        "bf16",
        "int8",
        "int3",
        "int16",
        "fp8-e4m3",
        "fp8-e5m2",
        "fixed32.16",
        "fixed32.31",
        "fixed25.0",
        "fixed10.8",
        "fixed2.0",
        "uint8",
        "uint32",
    ]
    .into_iter()
    .map(|name| name.parse().unwrap())
}

#[test]
fn the_device_stores_and_corrupts_each_format_bit_for_bit() {
    // Every exponent from far below f16's least to beyond 2^32, with mantissas on and beside each format's ties.
    let ties = (0..23).flat_map(|bit| [1_u32 << bit, 3 << bit, (1 << bit) + 1, (1 << bit) - 1, u32::MAX << bit]);
    let sizes = ties.flat_map(|mantissa| (85..165).map(move |exponent| exponent << 23 | mantissa & 0x7f_ffff));
    let halves = (0..260).map(|units| (units as f32 * 0.5 * (3.0 / 127.0)).to_bits());
    let values: Vec<f32> = sizes.chain(halves).map(f32::from_bits).flat_map(|size| [size, -size]).collect();

    for format in formats() {
        let codec = Codec::spanning(format, 3.0);
        let mut maker = Maker::new(0, &[1, values.len()]);
        let output = maker.builder.unary(crate::model::op::Unary::Tanh, maker.builder.input()).unwrap();
        let mut network = maker.builder.finish(&[output]).unwrap();
        network.store_activations([(network.input, codec.clone())]);
        let stored = network.fed_input();
        let dataset = Dataset { width: values.len(), values: values.clone(), positions: vec![0], labels: None };

        let bits = u32::MAX >> (32 - format.bits());
        let exposure =
            Exposure { place: Place::Value(stored), elements: values.len() as u32, bits, redraw: Redraw::Read };
        let copy = Corruption::Pass(Pass::flipping(vec![exposure], 0.2, 1, 0));
        let golden: Vec<f32> = values.iter().map(|&value| codec.decode(0, codec.encode(0, value))).collect();
        let mut faulty = golden.clone();
        for (index, mask) in copy.masks(exposure.place, 0) {
            faulty[index as usize] = codec.decode(0, mask.apply(codec.encode(0, golden[index as usize])));
        }

        let mut checked = false;
        let mut sink = |sighting: Sighting<'_>| {
            for (got, wanted) in [(sighting.golden, &golden), (sighting.faulty, &faulty)] {
                for ((got, wanted), value) in got.iter().zip(wanted).zip(&values) {
                    let same = got.to_bits() == wanted.to_bits() || (got.is_nan() && wanted.is_nan());
                    assert!(same, "{format}: {value:e} gave {got:e}, not {wanted:e}");
                }
            }
            checked = true;
        };
        let mut gpu = Case::new(network, dataset, Task::Values).gpu(Profile::SOFTWARE);
        gpu.run(Request::copies(&[copy]).observing(&[stored], Some(&mut sink)), &()).unwrap();
        assert!(checked);
    }
}

#[test]
fn faults_in_stored_weights_and_activations_agree_with_the_reference() {
    for (seed, format) in [(5, "f16"), (14, "bf16"), (11, "fixed18.12"), (2, "int8-channel")] {
        let (case, format) = (case(seed), format.parse().unwrap());
        let mut network = (*case.network).clone();
        network.store_weights(format);
        network.store_activations(
            network.storable_values().into_iter().map(|value| (value, Codec::spanning(format, 8.0))),
        );
        let case = Case::new(network, (*case.dataset).clone(), case.rule.task);
        let (mut gpu, mut reference) = (case.gpu(Profile::SOFTWARE), case.reference());
        let [got, expected] = [&mut gpu as &mut dyn Engine, &mut reference].map(|engine| {
            let run = |(place, elements, bits)| {
                engine.run(Request::faults(place, &faults(seed, elements, bits)), &()).unwrap()
            };
            places(&case.network).into_iter().map(run).flat_map(|tallies| tallies.by_fault()).collect::<Vec<_>>()
        });
        assert_agree(&got, &expected, &format.to_string());
    }
}
