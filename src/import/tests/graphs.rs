//! Tests of a graph's inputs, outputs and functions, and of the roles of its tensors.

use prost::Message;

use super::protos::{file, floats, graph, ints, node};
use super::*;
use crate::import::onnx::proto::{DataType, FunctionProto, GraphProto, TensorProto};
use crate::model::input::Element;
use crate::model::tensor::Role;

fn load_with(graph: GraphProto, shapes: &str) -> Result<Loaded> {
    let options = LoadOptions { input_shapes: shapes.parse().ok(), ..LoadOptions::default() };
    from_bytes(Path::new("net.onnx"), &file(graph), &options)
}

fn read(graph: GraphProto, shapes: &str) -> Result<Network> {
    let Model::Network(network) = load_with(graph, shapes)?.model else { panic!("a forest") };
    Ok(network)
}

fn roles(network: &Network) -> Vec<(&str, Role)> {
    network.tensors.iter().filter(|it| it.role != Role::Constant).map(|it| (it.name.as_str(), it.role)).collect()
}

#[test]
fn open_axes_take_their_lengths_from_a_shape_in_any_usual_form() {
    let shape = |given: &str| {
        read(graph(&[0, 3, 0, 0], &["y = Relu x"], Vec::new()), given).map(|it| it.inputs[0].shape.clone())
    };
    for given in ["3,5,7", "1,3,5,7", "5x7x3", "5, 7", "x=[3, 5, 7]"] {
        assert_eq!(shape(given).unwrap(), [1, 3, 5, 7], "{given}");
    }
    assert!(
        shape("").unwrap_err().to_string().contains("input \"x\" of shape [?, 3, ?, ?] has axes of no fixed length")
    );
    assert!(shape("4,5,7").unwrap_err().to_string().contains("[4, 5, 7] do not fit"));
}

#[test]
fn several_inputs_keep_their_names_and_types_and_tokens_know_their_table() {
    let mut graph = graph(&[0, 0], &["rows = Gather table x", "y = Add rows state"], vec![floats("table", &[9, 2])]);
    graph.input[0].kind.as_mut().unwrap().tensor_type.as_mut().unwrap().elem_type = DataType::Int64.into();
    graph.input.extend(super::protos::graph(&[3, 1, 2], &["y = Relu x"], Vec::new()).input);
    graph.input[1].name = "state".into();
    let network = read(graph, "x=4").unwrap();
    let inputs =
        network.inputs.iter().map(|it| (it.name.as_str(), &it.shape[..], it.element == Element::Float, it.tokens));
    assert_eq!(Vec::from_iter(inputs), [("x", &[1, 4][..], false, Some(9)), ("state", &[3, 1, 2][..], true, None)]);
    assert_eq!(roles(&network), [("table", Role::Weight)]);
}

#[test]
fn a_layer_norm_has_its_role_whether_it_is_one_node_or_spelt_out() {
    let spelt_out = [
        "mean = ReduceMean x last",
        "d = Sub x mean",
        "square = Mul d d",
        "variance = ReduceMean square last",
        "safe = Add variance epsilon",
        "deviation = Sqrt safe",
        "unit = Div d deviation",
        "scaled = Mul unit scale",
        "y = Add scaled shift",
    ];
    for nodes in [&spelt_out[..], &["y = LayerNormalization x scale shift"]] {
        let tensors = vec![floats("scale", &[3]), floats("shift", &[3]), floats("epsilon", &[]), ints("last", &[-1])];
        let network = read(graph(&[1, 2, 3], nodes, tensors), "").unwrap();
        let epsilon = (nodes.len() > 1).then_some(("epsilon", Role::Other));
        let expected = epsilon.into_iter().chain([("scale", Role::Norm), ("shift", Role::Norm)]);
        assert_eq!(roles(&network), Vec::from_iter(expected));
    }
}

#[test]
fn every_step_of_a_recurrent_layer_reads_the_one_stored_kernel() {
    let tensors = vec![floats("w", &[1, 8, 3]), floats("r", &[1, 8, 2]), floats("b", &[1, 16])];
    // The first axis counts the steps, as the shape that is given for one input says.
    let network = read(graph(&[5, 1, 3], &["y = LSTM x w r b hidden_size:2"], tensors), "5,1,3").unwrap();
    assert_eq!(roles(&network), [("w", Role::Weight), ("b", Role::Bias), ("r", Role::Weight)]);
    let views = network.nodes.iter().flat_map(|node| node.views());
    assert_eq!(views.filter(|view| network.tensor(view.tensor).name == "r").count(), 5);
}

#[test]
fn a_constant_output_is_shown_but_not_judged() {
    let mut graph = graph(&[1, 2], &["anchors = Neg a", "y = Relu x"], vec![floats("a", &[1, 2])]);
    graph.output.insert(0, crate::import::onnx::proto::ValueInfoProto { name: "anchors".into(), kind: None });
    let network = read(graph, "").unwrap();
    assert_eq!((network.output_elements(), network.shown_outputs(&[7.0, 8.0])), (2, vec![-0.25, -0.5, 7.0, 8.0]));
}

#[test]
fn local_functions_are_written_out_with_their_own_names_and_attributes() {
    let with_body = |body: &[&str]| {
        let mut nodes: Vec<_> = body.iter().map(|text| node(text)).collect();
        nodes[0].attribute.iter_mut().for_each(|attribute| attribute.ref_attr_name = "along".into());
        let (name, domain, input, output) = ("Twice".into(), "own".into(), vec!["a".into()], vec!["b".into()]);
        let calls = ["t = own.Twice x along:1", "y = own.Twice t along:0"];
        let mut model = ModelProto::parse(file(graph(&[1, 1], &calls, Vec::new()))).unwrap();
        model.functions.push(FunctionProto { name, domain, input, output, node: nodes, ..FunctionProto::default() });
        network(Path::new("net.onnx"), &model.encode_to_vec(), &LoadOptions::default())
    };
    let network = with_body(&["t = Concat a a axis:9", "b = Add t t"]).unwrap();
    assert_eq!(network.value(network.outputs[0]).shape, [2, 2]);
    assert_eq!(answer(network, 1.0).unwrap(), Prediction::Outputs(vec![4.0; 4]));
    assert!(with_body(&["b = own.Twice a"]).unwrap_err().to_string().contains("more than 32 deep"));
}

#[test]
fn a_clip_stops_infinity_at_a_bound_that_is_left_out() {
    let huge = TensorProto { float_data: vec![3e38, -3e38], ..floats("huge", &[2]) };
    let clipped = |clip| graph(&[1, 2], &["m = Mul x huge", clip], vec![huge.clone(), floats("low", &[])]);
    for (clip, low) in [("y = Clip m low", 0.25), ("y = Clip m", f32::MIN)] {
        assert_eq!(answer(read(clipped(clip), "").unwrap(), 2.0).unwrap(), Prediction::Outputs(vec![f32::MAX, low]));
    }
}

#[test]
fn a_resize_sees_a_tie_that_f32_puts_just_beside_the_middle() {
    // Position 1 of 2 lies at exactly 3.5 of 7.
    let resize = "y = Resize x   sizes coordinate_transformation_mode:asymmetric nearest_mode:round_prefer_ceil";
    let read_to = |length| load_with(graph(&[1, 7], &[resize], vec![ints("sizes", &[1, length])]), "").unwrap();
    let Loaded { model: Model::Network(network), .. } = read_to(2) else { panic!("a forest") };
    assert_eq!(network.nodes[0].op, crate::model::op::Op::Gather { sources: [0, 4].into(), fill: 0.0 });
}

#[test]
fn parameters_that_are_cut_into_gates_and_joined_again_stay_the_files_bits() {
    let nodes = [
        "top bottom = Split ih axis:1 num_outputs:2",
        "w = Concat bottom top axis:1",
        "b = Concat b_ih b_hh axis:1",
        "y = RNN x w r b hidden_size:2",
    ];
    let tensors =
        vec![floats("ih", &[1, 2, 3]), floats("r", &[1, 2, 2]), floats("b_ih", &[1, 2]), floats("b_hh", &[1, 2])];
    let network = read(graph(&[1, 1, 3], &nodes, tensors), "").unwrap();
    assert_eq!(
        roles(&network),
        [("ih", Role::Weight), ("b_ih", Role::Bias), ("r", Role::Weight), ("b_hh", Role::Bias)]
    );
    assert_eq!(
        network.nodes.iter().flat_map(|node| node.views()).next().unwrap().map(|index| index),
        [3, 4, 5, 0, 1, 2]
    );
}
