//! Writes small ONNX models.

use rten_onnx::onnx::*;

pub fn floats(name: &str, dims: &[i64]) -> TensorProto {
    let float_data = (0..dims.iter().product()).map(|n| (n % 5 + 1) as f32 / 4.0).collect();
    TensorProto { data_type: Some(DataType::FLOAT), float_data, ..named(name, dims) }
}

pub fn ints(name: &str, values: &[i64]) -> TensorProto {
    TensorProto { data_type: Some(DataType::INT64), int64_data: values.to_vec(), ..named(name, &[values.len() as i64]) }
}

pub fn named(name: &str, dims: &[i64]) -> TensorProto {
    TensorProto { name: Some(name.into()), dims: dims.to_vec(), ..TensorProto::default() }
}

/// A node from text such as `y = Conv x w strides:2,2 group:1 auto_pad:VALID`. A list of one ends in a comma.
pub fn node(text: &str) -> NodeProto {
    let (outputs, rest) = text.split_once(" = ").unwrap();
    let (attributes, mut words): (Vec<&str>, Vec<&str>) = rest.split(' ').partition(|word| word.contains(':'));
    NodeProto {
        op_type: Some(words.remove(0).into()),
        input: words.into_iter().map(Into::into).collect(),
        output: outputs.split(' ').map(Into::into).collect(),
        attribute: attributes.into_iter().map(attribute).collect(),
        ..NodeProto::default()
    }
}

fn attribute(text: &str) -> AttributeProto {
    let (name, value) = text.split_once(':').unwrap();
    let of_type = |kind| AttributeProto { name: Some(name.into()), r#type: Some(kind), ..AttributeProto::default() };
    match value.parse() {
        Ok(number) => AttributeProto { i: Some(number), ..of_type(AttributeType::INT) },
        Err(_) if value.contains(',') => {
            let ints = value.split_terminator(',').map(|number| number.parse().unwrap()).collect();
            AttributeProto { ints, ..of_type(AttributeType::INTS) }
        }
        Err(_) => AttributeProto { s: Some(value.into()), ..of_type(AttributeType::STRING) },
    }
}

/// A graph from the input `x` of `shape` to the last node's first output.
pub fn graph(shape: &[i64], nodes: &[&str], initializer: Vec<TensorProto>) -> GraphProto {
    let dim = shape.iter().map(|&length| Dimension { dim_value: Some(length), dim_param: None }).collect();
    let tensor = TypeProtoTensor { elem_type: Some(DataType::FLOAT), shape: Some(TensorShapeProto { dim }) };
    let input = ValueInfoProto {
        name: Some("x".into()),
        r#type: Some(TypeProto { tensor_type: Some(tensor), sequence: None }),
    };
    let node: Vec<NodeProto> = nodes.iter().map(|text| node(text)).collect();
    let output = ValueInfoProto { name: Some(node[node.len() - 1].output[0].clone()), r#type: None };
    GraphProto { node, initializer, input: vec![input], output: vec![output], value_info: Vec::new() }
}

pub fn file(graph: GraphProto) -> Vec<u8> {
    let opset_import = vec![OperatorSetIdProto { domain: None, version: Some(18) }];
    ModelProto { ir_version: Some(8), graph: Some(graph), opset_import, ..ModelProto::default() }.write_buf().unwrap()
}
