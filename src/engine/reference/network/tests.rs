use super::*;
use crate::fault::ber::{Exposure, Pass};
use crate::fault::{Fault, FaultKind};
use crate::model::builder::{Builder, Slide};
use crate::model::op::{Fold, Unary};
use crate::model::tensor::TensorId;
use crate::outcome::Task;

const KERNEL: Place = Place::Stored(TensorId(0));

fn engine(network: Network, values: Vec<f32>, task: Task) -> Result<NetworkEngine> {
    let width = network.value(network.input).elements();
    let inputs = values.len() / width;
    let dataset = Dataset { width, values, positions: (0..inputs).collect(), labels: Some(vec![0; inputs]) };
    NetworkEngine::new(network.into(), dataset.into(), Rule { task, safe_within: 0.05, all_boxes: false }, &())
}

/// A small network whose scores are `[1.5 a + 2 b, 0.5 b]` for an input `[a, b]`, through a ReLU and a max-pool.
fn small(inputs: &[[f32; 2]]) -> Result<NetworkEngine> {
    let mut builder = Builder::new("x", &[1, 2]).unwrap();
    let kernel = builder.tensor("kernel", &[2, 2], &[1.5, 0.0, 2.0, 0.5]);
    let y = builder.matmul(builder.input(), &kernel, None).unwrap();
    let y = builder.unary(Unary::RELU, y).unwrap();
    let y = builder.reshape(y, &[1, 2, 1]).unwrap();
    let y = builder.pool(y, Fold::Max, [1, 2], Slide { pad: [0, 0, 0, 1], ..Slide::default() }).unwrap();
    engine(builder.finish(&[y]).unwrap(), inputs.concat(), Task::Classification)
}

fn flip(index: u32, bit: u8) -> Fault {
    Fault { index, bit, kind: FaultKind::Flip }
}

#[test]
fn a_fault_hits_the_files_index_and_nan_passes_relu_and_max_pool() {
    let mut engine = small(&[[1.0, 0.0], [0.0, 1.0]]).unwrap();
    assert_eq!(engine.golden(), [vec![1.5, 0.0], vec![2.0, 0.5]].map(Prediction::Outputs));
    let tallies = engine.run(Request::faults(KERNEL, &[flip(0, 30), flip(2, 31), flip(2, 0)]), &()).unwrap();
    let expected = [
        Tally { r#unsafe: 2, non_finite: 2, ..Tally::default() },
        Tally { masked: 1, r#unsafe: 1, top1_changed: 1, ..Tally::default() },
        Tally { masked: 1, safe: 1, ..Tally::default() },
    ];
    assert_eq!(tallies.by_fault(), expected);
    assert_eq!(tallies.by_input[0], Tally { masked: 2, r#unsafe: 1, non_finite: 1, ..Tally::default() });
}

#[test]
fn a_golden_run_that_is_not_finite_is_refused() {
    let error = small(&[[1.0, 0.0], [3e38, 3e38]]).err().unwrap().to_string();
    assert!(error.contains("input 1 are not finite"), "{error}");
}

#[test]
fn flips_count_once_for_a_repeat_and_for_each_input_at_every_read() {
    let signs = |redraw| {
        let exposures = vec![Exposure { place: KERNEL, elements: 4, bits: 1 << 31, redraw }];
        Corruption::Pass(Pass::flipping(exposures, 1.0, 0, 0))
    };
    let copies = [Corruption::None, signs(Redraw::Repeat), signs(Redraw::Read)];
    let tallies =
        small(&[[1.0, 0.0], [2.0, -1.0], [0.0, 1.0]]).unwrap().run(Request::copies(&copies), &()).unwrap().by_copy();
    assert_eq!(Vec::from_iter(tallies.iter().map(|copy| (copy.correct, copy.flips))), [(3, 0), (2, 4), (2, 12)]);
}

#[test]
fn observers_see_each_value_once_for_every_copy_and_input() {
    let copies = [Corruption::None, Corruption::Fault(Place::Value(ValueId(0)), flip(1, 31))];
    let mut seen = Vec::new();
    let mut sink = |sighting: Sighting<'_>| seen.push((sighting.copy, sighting.input, sighting.faulty.to_vec()));
    let totals = small(&[[1.0, 0.0], [0.0, 1.0]])
        .unwrap()
        .run(Request::copies(&copies).observing(&[ValueId(1)], Some(&mut sink)), &())
        .unwrap()
        .comparisons;
    let products = [(0, 0, [1.5, 0.0]), (0, 1, [2.0, 0.5]), (1, 0, [1.5, 0.0]), (1, 1, [-2.0, -0.5])];
    assert_eq!(seen, products.map(|(copy, input, values)| (copy, input, values.to_vec())));
    assert_eq!((totals[0].equal, totals[0].error.sum_abs, totals[0].faulty.min), (6, 5.0, -2.0));
}

#[test]
fn an_inputs_answer_does_not_depend_on_its_batch() {
    let noise = |count: usize| Vec::from_iter((0..count).map(|n| (n as f32 * 0.7).sin()));
    let mut builder = Builder::new("x", &[1, 700]).unwrap();
    let kernel = builder.tensor("kernel", &[37, 700], &noise(37 * 700));
    let y = builder.dense(builder.input(), &kernel, None).unwrap();
    let network = builder.finish(&[y]).unwrap();
    let [alone, among_many] = [1, 41].map(|inputs| engine(network.clone(), noise(inputs * 700), Task::Values).unwrap());
    assert_eq!(alone.golden()[0], among_many.golden()[0]);
}
