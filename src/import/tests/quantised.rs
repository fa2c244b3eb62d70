//! What faults hit in a quantised model, and what they do there.

use super::protos::{file, floats, graph, named};
use super::*;
use crate::engine::Sighting;
use crate::fault::{Corruption, Fault, FaultKind, Place};
use crate::import::onnx::proto::{DataType, TensorProto};
use crate::model::tensor::{Role, TensorId};

fn whole(name: &str, kind: DataType, dims: &[i64], values: &[i32]) -> TensorProto {
    TensorProto { data_type: kind.into(), int32_data: values.to_vec(), ..named(name, dims) }
}

fn reals(name: &str, dims: &[i64], values: &[f32]) -> TensorProto {
    TensorProto { float_data: values.to_vec(), ..floats(name, dims) }
}

/// A kernel of `[[3, -1], [5, 7]]` with zero points 1 and 2 and scales 0.5 and 0.25 by column, and a bias of 10 and 20.
fn tensors() -> Vec<TensorProto> {
    vec![
        whole("w", DataType::Int8, &[2, 2], &[3, -1, 5, 7]),
        whole("w_zero", DataType::Int8, &[2], &[1, 2]),
        reals("w_scale", &[2], &[0.5, 0.25]),
        whole("b", DataType::Int32, &[2], &[10, 20]),
        reals("b_scale", &[2], &[0.5, 0.25]),
        reals("one", &[], &[1.0]),
        whole("zero", DataType::Int8, &[], &[-3]),
        reals("trained", &[2, 2], &[1.0, -0.75, 2.0, 1.25]),
    ]
}

const QDQ: [&str; 7] = [
    "xq = QuantizeLinear x one zero",
    "xr = DequantizeLinear xq one zero",
    "wr = DequantizeLinear w w_scale w_zero axis:1",
    "br = DequantizeLinear b b_scale axis:0",
    "sum = Gemm xr wr br",
    "yq = QuantizeLinear sum one zero",
    "y = DequantizeLinear yq one zero",
];

const QOPERATOR: [&str; 3] = [
    "xq = QuantizeLinear x one zero",
    "yq = com.microsoft.QGemm xq one zero w w_scale w_zero b one zero",
    "y = DequantizeLinear yq one zero",
];

fn read(nodes: &[&str], tensors: Vec<TensorProto>) -> Result<Network> {
    network(Path::new("net.onnx"), &file(graph(&[1, 2], nodes, tensors)), &LoadOptions::default())
}

/// The outputs for `input` with one bit flipped in the tensor called `name`.
fn flipped(network: &Network, input: [f32; 2], name: &str, index: u32, bit: u8) -> Vec<f32> {
    let id = network.tensors.iter().position(|tensor| tensor.name == name && tensor.role != Role::Constant).unwrap();
    let copy = Corruption::Fault(Place::Stored(TensorId(id)), Fault { index, bit, kind: FaultKind::Flip });
    let dataset = Dataset { width: 2, values: input.to_vec(), positions: vec![0], labels: None };
    let rule = Rule { task: crate::outcome::Task::Values, safe_within: 0.05, all_boxes: false };
    let mut engine = NetworkEngine::new(Arc::new(network.clone()), Arc::new(dataset), rule, &()).unwrap();
    let mut outputs = Vec::new();
    let mut sink = |seen: Sighting<'_>| outputs = seen.faulty.to_vec();
    engine.observe(&[copy], &network.outputs, Some(&mut sink), &()).unwrap();
    outputs
}

fn targets(network: &Network) -> Vec<String> {
    let stored = network.tensors.iter().filter(|tensor| tensor.role != Role::Constant);
    let mut all: Vec<_> = stored.map(|it| format!("{} {:?} {}", it.name, it.role, it.codec.format)).collect();
    for (id, value) in network.values.iter().enumerate().filter(|(_, value)| value.is_input || value.layer_output) {
        let format = network.codec(crate::model::network::ValueId(id)).format;
        all.push(format!("{} {} {format}", value.name, if value.is_input { "Input" } else { "Activation" }));
    }
    all.sort();
    all
}

#[test]
fn both_forms_expose_what_a_device_stores() {
    for nodes in [&QDQ[..], &QOPERATOR] {
        let network = read(nodes, tensors()).unwrap();
        let expected = [
            "b Bias int32",
            "w Weight int8",
            "w_scale Scale f32",
            "w_zero Scale int8",
            "xq Input int8",
            "yq Activation int8",
        ];
        assert_eq!(targets(&network), expected);
        // The sums of levels are 2 x 6 and 2 x 2.
        assert_eq!(answer(network, 2.0).unwrap(), Prediction::Outputs(vec![11.0, 6.0]));
    }
}

#[test]
fn faults_in_kernels_scales_and_zero_points_follow_the_formulas() {
    let [qdq, qoperator] = [&QDQ[..], &QOPERATOR].map(|nodes| read(nodes, tensors()).unwrap());
    for network in [&qdq, &qoperator] {
        assert_eq!(flipped(network, [2.0, 2.0], "w", 0, 7), [-117.0, 6.0]);
        assert_eq!(flipped(network, [2.0, 2.0], "w_zero", 1, 1), [11.0, 8.0]);
    }
    // The scale becomes 1. A QDQ bias has a scale of its own, and a QOperator bias is scaled with the sum.
    assert_eq!(flipped(&qdq, [2.0, 2.0], "w_scale", 0, 23), [17.0, 6.0]);
    assert_eq!(flipped(&qoperator, [2.0, 2.0], "w_scale", 0, 23), [22.0, 6.0]);
}

#[test]
fn only_a_qoperator_bias_wraps_and_it_does_so_at_the_exact_sum() {
    let [qdq, qoperator] = [&QDQ[..], &QOPERATOR].map(|nodes| read(nodes, tensors()).unwrap());
    // With its sign flipped the bias is 10 above the least int32, and these inputs add -10 and -12.
    let first = |network, x| flipped(network, [x, 0.0], "b", 0, 31)[0];
    assert_eq!([first(&qoperator, -5.0), first(&qoperator, -6.0), first(&qdq, -6.0)], [-125.0, 130.0, -125.0]);
}

#[test]
fn a_kernel_that_the_graph_quantises_is_stored_as_integers_under_its_own_name() {
    let nodes =
        ["q = QuantizeLinear trained w_scale w_zero", "r = DequantizeLinear q w_scale w_zero", "y = MatMul x r"];
    let network = read(&nodes, tensors()).unwrap();
    assert_eq!((network.tensors[0].name.as_str(), &network.tensors[0].words[..]), ("trained", &[3, 0xff, 5, 7][..]));
    assert_eq!(flipped(&network, [1.0, 0.0], "trained", 0, 2), [3.0, -0.75]);
}

#[test]
fn a_kernel_with_two_readings_is_one_tensor_for_faults() {
    let nodes = [&QDQ[..5], &["y = MatMul sum wr"]].concat();
    let network = read(&nodes, tensors()).unwrap();
    assert_eq!(targets(&network).iter().filter(|target| target.starts_with("w ")).count(), 1);
    // The first weight becomes 3, so the first layer gives [8, 4.25].
    assert_eq!(flipped(&network, [1.0, 0.0], "w", 0, 2), [32.5, -0.6875]);
}

#[test]
fn a_bad_scale_zero_point_or_axis_is_refused_with_its_node() {
    let with = |tensor: TensorProto| {
        let all = tensors().into_iter().map(|own| if own.name == tensor.name { tensor.clone() } else { own });
        [&QDQ[..], &QOPERATOR].map(|nodes| read(nodes, all.clone().collect()).unwrap_err().to_string())
    };
    let cases = [
        (reals("w_scale", &[2], &[0.5, 0.0]), "scale of 0"),
        (reals("w_scale", &[2], &[f32::NAN, 1.0]), "scale of NaN"),
        (whole("w_zero", DataType::Uint8, &[2], &[1, 2]), "zero point is of type Uint8"),
        (whole("w_zero", DataType::Int8, &[3], &[1, 2, 3]), "[3]"),
    ];
    for (tensor, words) in cases {
        for (message, node) in with(tensor).into_iter().zip(["node \"wr\"", "node \"yq\""]) {
            assert!(message.contains(node) && message.contains(words), "{message}");
        }
    }
    let message =
        read(&["r = DequantizeLinear w w_scale axis:2", "y = MatMul x r"], tensors()).unwrap_err().to_string();
    assert!(message.contains("node \"r\": DequantizeLinear: axis 2 is out of range"), "{message}");
}
