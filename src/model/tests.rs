use super::builder::Builder;
use super::network::{Ending, Network, ValueId};
use super::op::{Binary, Op, Unary};
use super::tensor::Role;
use crate::number::{Codec, Format};

/// A product with a `[2, 3]` kernel on `rows` rows, an added bias, and then `end`.
fn layer(rows: usize, end: fn(&mut Builder, ValueId) -> ValueId) -> Network {
    let mut builder = Builder::new("x", &[1, rows, 2]).unwrap();
    let bias = builder.tensor("bias", &[3], &[0.1, 0.2, 0.3]);
    let kernel = builder.tensor("kernel", &[2, 3], &[1.27, -0.5, 0.0, 0.1, 12.7, 0.0]);
    builder.tensor("unused", &[1], &[0.0]);
    builder.unary(Unary::Exp, builder.input()).unwrap();
    let product = builder.matmul(builder.input(), &kernel, None).unwrap();
    let sum = builder.binary(Binary::Add, bias, product).unwrap();
    builder.name(sum, "sum");
    let output = end(&mut builder, sum);
    builder.finish_at_scores(&[output]).unwrap()
}

fn layer_outputs(network: &Network) -> Vec<&str> {
    network.values.iter().filter(|value| value.layer_output).map(|value| value.name.as_str()).collect()
}

#[test]
fn an_added_vector_is_the_layers_bias_and_dead_ends_are_dropped() {
    for rows in [1, 4] {
        let network = layer(rows, |builder, sum| builder.with_scalar(Binary::Add, sum, 1.0).unwrap());
        let roles: Vec<_> = network.tensors.iter().map(|tensor| (tensor.name.as_str(), tensor.role)).collect();
        assert_eq!(roles, [("kernel", Role::Weight), ("bias", Role::Bias), ("", Role::Constant)]);
        assert_eq!(layer_outputs(&network), ["sum"]);
        assert!(network.nodes.iter().all(|node| node.op != Op::Unary(Unary::Exp)));
    }
}

#[test]
fn only_a_softmax_over_the_whole_output_is_left_out() {
    let end = |builder: &mut Builder, sum| builder.softmax(sum, &[2]).and_then(|y| builder.flatten(y)).unwrap();
    let (whole, by_row) = (layer(1, end), layer(4, end));
    assert!(whole.ending == Ending::Softmax && by_row.ending == Ending::AsInFile);
    assert_eq!(whole.value(whole.outputs[0]).name, "sum");
}

#[test]
fn int8_channel_has_a_step_for_each_output_even_where_outputs_are_the_files_columns() {
    let mut network = layer(1, |_, sum| sum);
    assert_eq!(network.store_weights("int8-channel".parse().unwrap()), 0);
    let kernel = &network.tensors[0];
    assert_eq!((&kernel.codec.steps[..], kernel.codec.run), (&[1.27 / 127.0, 12.7 / 127.0, 0.0][..], 1));
    assert_eq!(kernel.words.to_vec(), [127, 0xfb, 0, 10, 127, 0]);
}

#[test]
fn a_format_stores_the_kernels_alone_and_counts_what_saturates() {
    let mut network = layer(1, |_, sum| sum);
    assert_eq!(network.store_weights(Format::Fixed { width: 6, fraction: 4 }), 1);
    assert_eq!(network.tensors[0].values(), [1.25, -0.5, 0.0, 0.125, 1.9375, 0.0]);
    assert_eq!(network.tensors[1].codec.format, Format::F32);
}

#[test]
fn a_stored_activation_takes_over_the_name_and_the_readers() {
    let mut network = layer(1, |_, sum| sum);
    let codecs: Vec<_> =
        network.storable_values().into_iter().map(|value| (value, Codec::plain(Format::F16))).collect();
    network.store_activations(codecs);
    assert_eq!(layer_outputs(&network), ["sum"]);
    for (value, name) in [(network.fed_input(), "x"), (network.outputs[0], "sum")] {
        assert_eq!((network.value(value).name.as_str(), network.codec(value).format), (name, Format::F16));
    }
    assert!(network.nodes[1].inputs().eq([network.fed_input()]));
}
