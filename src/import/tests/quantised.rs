//! What faults hit in a quantised model, and what they do there.

use super::engines::{DEVICES, Files};
use super::protos::{file, graph, ints, reals, whole};
use super::*;
use crate::engine::Request;
use crate::engine::Sighting;
use crate::fault::{Corruption, Fault, FaultKind, Place};
use crate::import::onnx::proto::{DataType, TensorProto};
use crate::model::RuleNumber;
use crate::model::tensor::{Role, TensorId};
use crate::plan::Injection;

/// The test tensors: a kernel of `[[3, -1], [5, 7]]` with zero points 1 and 2 and scales 0.5 and 0.25 by column, and a
/// bias of 10 and 20.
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
    engine.run(Request::copies(&[copy]).observing(&network.outputs, Some(&mut sink)), &()).unwrap();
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
        // The scale becomes 1, and the bias is scaled with the sum.
        assert_eq!(flipped(network, [2.0, 2.0], "w_scale", 0, 23), [22.0, 6.0]);
    }
}

/// Each way to write the layer of [`QDQ`], with its nodes from the input `xr` to `sum`.
const LAYERS: [&[&str]; 5] = [
    &["sum = Gemm xr wr br"],
    &["p = MatMul xr wr", "sum = Add p br"],
    &["t = Reshape xr row", "u = Gather t twice axis:1", "p = MatMul u wr", "sum = Add br p"],
    &["t = Reshape xr pixel", "k = Transpose wr", "l = Reshape k taps", "sum = Conv t l br"],
    &["t = Reshape xr pixel", "l = Reshape wr taps", "sum = ConvTranspose t l br"],
];

#[test]
fn an_int32_bias_wraps_at_the_exact_sum_in_every_form_and_on_every_engine() {
    let on_integers = ["xq = QuantizeLinear x one zero", "p = MatMulInteger xq w zero w_zero", "s = Add p b"];
    let on_integers = [&on_integers[..], &["f = Cast s to:1", "sum = Mul f w_scale"], &QDQ[5..]].concat();
    let qdq = LAYERS.map(|layer| [&QDQ[..4], layer, &QDQ[5..]].concat());
    for nodes in qdq.into_iter().chain([QOPERATOR.to_vec(), on_integers]) {
        let shapes = [ints("row", &[1, 1, 2]), ints("pixel", &[1, 2, 1, 1]), ints("taps", &[2, 2, 1, 1])];
        let tensors = [tensors(), shapes.to_vec(), vec![ints("twice", &[0, 0])]].concat();
        // With its sign flipped the bias is 10 above the least int32, and these inputs add -10 and -12.
        let mut network = read(&nodes, tensors.clone()).unwrap();
        assert_eq!([-5.0, -6.0].map(|x| flipped(&network, [x, 0.0], "b", 0, 31)[0]), [-125.0, 130.0], "{nodes:?}");
        network.transpose_tokens();
        let bias = network.tensors.iter().position(|tensor| tensor.role == Role::Bias).unwrap();
        assert!(Injection::find(&network, Place::Stored(TensorId(bias))).is_some(), "{nodes:?} has no shortcut");

        // A wrapped sum makes the first output the largest, and so the top class. Otherwise it is the least.
        let inputs = Vec::from_iter((-9..0).map(|x| [x as f32, 0.0]));
        let files = Files::new(graph(&[1, 2], &[&nodes[..], &["z = Flatten y"]].concat(), tensors), &inputs);
        let list = files.0.path().join("list.csv");
        std::fs::write(&list, "tensor,index,bit,fault\nb,0,31,flip\n").unwrap();
        for device in DEVICES {
            let settings = files.settings(device).set("task", "classification").set("fault-list", &list);
            assert_eq!(crate::run(&settings).unwrap().total.top1_changed, 4, "{nodes:?} on {device}");
        }
        let rule = if nodes == QOPERATOR { RuleNumber::UNCHANGED } else { RuleNumber::CHANGED_IN_0_2 };
        assert_eq!(files.rule_number(), rule, "{nodes:?}");
    }
}

#[test]
fn a_layer_on_16_bit_integers_does_not_wrap() {
    let mut tensors = tensors();
    tensors[6] = whole("zero", DataType::Int16, &[], &[-3]);
    assert_eq!(flipped(&read(&QDQ, tensors).unwrap(), [-6.0, 0.0], "b", 0, 31)[0], -32_765.0);
}

#[test]
fn a_bias_at_a_scale_of_its_own_is_added_as_a_float() {
    let mut tensors = tensors();
    tensors[4] = reals("b_scale", &[2], &[1.0, 0.25]);
    let network = read(&QDQ, tensors).unwrap();
    assert_eq!(flipped(&network, [-6.0, 0.0], "b", 0, 31)[0], -125.0);
    assert_eq!(answer(network, 2.0).unwrap(), Prediction::Outputs(vec![16.0, 6.0]));
}

/// The levels that `node` makes of `x` as uint8 with a step of 1. Its output has the scale `step` and the zero point
/// `zero`.
fn levels_after(node: &str, shape: &[i64], x: &[f32], step: f32, zero: i32) -> Vec<f32> {
    let zeros = [("none", 0), ("zero", zero)].map(|(name, level)| whole(name, DataType::Uint8, &[], &[level]));
    let tensors = [&zeros[..], &[reals("one", &[], &[1.0]), reals("step", &[], &[step]), ints("sizes", &[1, 1, 1, 5])]];
    Files::new(graph(shape, &["q = QuantizeLinear x one none", node, "y = Cast r to:1"], tensors.concat()), &[x])
        .outputs()
}

#[test]
fn a_quantised_pool_counts_its_whole_window_and_rounds_with_its_zero_point() {
    let pool = "r = com.microsoft.QLinearAveragePool q one none step zero";
    let overhanging = format!("{pool} kernel_shape:2,2 strides:2,2 ceil_mode:1 count_include_pad:1");
    assert_eq!(levels_after(&overhanging, &[1, 1, 3, 3], &[40.0; 9], 1.0, 0), [40.0, 20.0, 20.0, 10.0]);
    let (pairs, x) = (format!("{pool} kernel_shape:1,2 strides:1,2"), [0.0, 1.0, 1.0, 2.0, 2.0, 3.0]);
    assert_eq!(levels_after(&pairs, &[1, 1, 1, 6], &x, 1.0, 1), [2.0, 2.0, 4.0]);
    // A pool over the whole plane rounds before it adds the zero point.
    assert_eq!(levels_after(&pairs, &[1, 3, 1, 2], &x, 1.0, 1), [1.0, 3.0, 3.0]);
}

#[test]
fn a_quantised_softmax_is_over_the_last_axis_and_in_whole_steps() {
    let softmax = "r = com.microsoft.QLinearSoftmax q one none step zero opset:11";
    assert_eq!(levels_after(softmax, &[1, 2, 2], &[3.0, 3.0, 9.0, 9.0], 1.0 / 256.0, 0), [128.0; 4]);
    assert_eq!(levels_after(softmax, &[1, 2], &[99.0, 0.0], 0.15, 0), [6.0, 0.0]);
}

#[test]
fn a_linear_resize_of_integers_rounds_towards_zero() {
    let resize = "r = Resize q   sizes mode:linear coordinate_transformation_mode:align_corners";
    assert_eq!(levels_after(resize, &[1, 1, 1, 2], &[4.0, 7.0], 1.0, 0), [4.0, 4.0, 5.0, 6.0, 7.0]);
}

#[test]
fn a_kernel_that_the_graph_quantises_is_stored_as_integers_under_its_own_name() {
    let nodes =
        ["q = QuantizeLinear trained w_scale w_zero", "r = DequantizeLinear q w_scale w_zero", "y = MatMul x r"];
    let network = read(&nodes, tensors()).unwrap();
    assert_eq!(
        (network.tensors[0].name.as_str(), &network.tensors[0].words.to_vec()[..]),
        ("trained", &[3, 0xff, 5, 7][..])
    );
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
