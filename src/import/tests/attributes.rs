//! Tests that no attribute is accepted and then ignored.

use super::protos::{file, floats, graph, ints};
use super::*;

fn read(node: &str) -> Result<Network> {
    let tensors =
        vec![floats("k", &[2, 1, 2, 2]), floats("row", &[4]), floats("one", &[]), ints("sizes", &[1, 2, 8, 8])];
    let tensors = [tensors, vec![floats("w", &[1, 3, 4]), floats("r", &[1, 3, 3]), ints("steps", &[8, 1, 4])]].concat();
    let graph = graph(&[1, 2, 4, 4], &["s = Reshape x steps", node], tensors);
    network(Path::new("net.onnx"), &file(graph), &LoadOptions::default())
}

#[test]
fn an_attribute_that_would_be_ignored_refuses_its_node() {
    let cases = [
        ("y = Softmax x axis:1", "axis:2", "\"axis\" is given twice"),
        ("y = Constant value_ints:1,2", "value_int:1", "\"value_int\" is given twice, or is not supported in this use"),
        ("y = ConvTranspose x k", "kernel_shape:3,3", "kernel_shape does not match"),
        ("y z = Split x axis:2", "num_outputs:4", "num_outputs is 4, but it has 2"),
        ("y = RNN s w r", "hidden_size:5", "hidden_size is 5, but it has 3"),
        ("y = Attention x x x", "q_num_heads:1", "q_num_heads is 1, but it has 2"),
        ("y = Attention x x x", "softmax_precision:10", "softmax_precision Float16 is not supported"),
        ("y = LayerNormalization x row", "stash_type:16", "stash_type Bfloat16 is not supported"),
        ("y = QuantizeLinear x one", "precision:10", "precision Float16 is not supported"),
        ("y = Resize x   sizes", "antialias:1", "antialias is supported only"),
    ];
    for (node, attribute, words) in cases {
        let message = read(&format!("{node} {attribute}")).unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn attributes_that_agree_with_the_node_or_cannot_change_it_are_taken() {
    let nodes = [
        "y = ConvTranspose x k kernel_shape:2,2",
        "y z = Split x axis:2 num_outputs:2",
        "y = RNN s w r hidden_size:3",
        "y = Attention x x x q_num_heads:2 kv_num_heads:2 softmax_precision:1",
        "y = LayerNormalization x row stash_type:1",
        "y = QuantizeLinear x one precision:1 saturate:0",
        "y = Resize x   sizes antialias:0 exclude_outside:1",
        "y = ReduceSum x axes:1, noop_with_empty_axes:1",
        "y = MaxPool x kernel_shape:2,2 storage_order:1",
        "y = Dropout x seed:3",
        "y = Cast x to:1 saturate:0",
    ];
    nodes.into_iter().for_each(|node| assert!(read(node).is_ok(), "{node}: {:?}", read(node).err()));
}
