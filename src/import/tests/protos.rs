//! Writes small ONNX models.

use prost::Message;

use crate::import::onnx::proto::*;
use crate::number::Codec;

pub fn floats(name: &str, dims: &[i64]) -> TensorProto {
    let float_data = (0..dims.iter().product()).map(|n| (n % 5 + 1) as f32 / 4.0).collect();
    TensorProto { data_type: DataType::Float.into(), float_data, ..named(name, dims) }
}

pub fn ints(name: &str, values: &[i64]) -> TensorProto {
    TensorProto {
        data_type: DataType::Int64.into(),
        int64_data: values.to_vec(),
        ..named(name, &[values.len() as i64])
    }
}

pub fn whole(name: &str, kind: DataType, dims: &[i64], values: &[i32]) -> TensorProto {
    TensorProto { data_type: kind.into(), int32_data: values.to_vec(), ..named(name, dims) }
}

pub fn reals(name: &str, dims: &[i64], values: &[f32]) -> TensorProto {
    TensorProto { float_data: values.to_vec(), ..floats(name, dims) }
}

/// A tensor of f16 or bf16.
pub fn halves(name: &str, kind: DataType, dims: &[i64], values: &[f32]) -> TensorProto {
    let codec = Codec::plain(kind.half().unwrap());
    whole(name, kind, dims, &Vec::from_iter(values.iter().map(|&value| codec.encode(0, value) as i32)))
}

pub fn named(name: &str, dims: &[i64]) -> TensorProto {
    TensorProto { name: name.into(), dims: dims.to_vec(), ..TensorProto::default() }
}

/// A node from text such as `y = Conv x w strides:2,2 group:1 auto_pad:VALID`. A list of one ends in a comma.
pub fn node(text: &str) -> NodeProto {
    let (outputs, rest) = text.split_once(" = ").unwrap();
    let (attributes, mut words): (Vec<&str>, Vec<&str>) = rest.split(' ').partition(|word| word.contains(':'));
    let operator = words.remove(0);
    let (domain, operator) = operator.rsplit_once('.').unwrap_or(("", operator));
    NodeProto {
        op_type: operator.into(),
        domain: domain.into(),
        input: words.into_iter().map(Into::into).collect(),
        output: outputs.split(' ').map(Into::into).collect(),
        attribute: attributes.into_iter().map(attribute).collect(),
        ..NodeProto::default()
    }
}

fn attribute(text: &str) -> AttributeProto {
    let (name, value) = text.split_once(':').unwrap();
    let of_type =
        |kind: AttributeType| AttributeProto { name: name.into(), kind: kind.into(), ..AttributeProto::default() };
    match value.parse() {
        Ok(number) => AttributeProto { i: number, ..of_type(AttributeType::Int) },
        Err(_) if value.contains(',') => {
            let ints = value.split_terminator(',').map(|number| number.parse().unwrap()).collect();
            AttributeProto { ints, ..of_type(AttributeType::Ints) }
        }
        Err(_) => AttributeProto { s: value.into(), ..of_type(AttributeType::String) },
    }
}

/// A graph from the input `x` of `shape` to the last node's first output.
pub fn graph(shape: &[i64], nodes: &[&str], initializer: Vec<TensorProto>) -> GraphProto {
    let dim = shape.iter().map(|&dim_value| Dimension { dim_value, ..Dimension::default() }).collect();
    let tensor = TensorTypeProto { elem_type: DataType::Float.into(), shape: Some(TensorShapeProto { dim }) };
    let input = ValueInfoProto { name: "x".into(), kind: Some(TypeProto { tensor_type: Some(tensor) }) };
    let node: Vec<NodeProto> = nodes.iter().map(|text| node(text)).collect();
    let output = ValueInfoProto { name: node[node.len() - 1].output[0].clone(), kind: None };
    GraphProto { node, initializer, input: vec![input], output: vec![output] }
}

/// `graph` with an input of another type.
pub fn taking(kind: DataType, mut graph: GraphProto) -> GraphProto {
    graph.input[0].kind.as_mut().unwrap().tensor_type.as_mut().unwrap().elem_type = kind.into();
    graph
}

pub fn file(graph: GraphProto) -> Vec<u8> {
    let opset_import = vec![OperatorSetIdProto { domain: String::new(), version: 18 }];
    ModelProto { ir_version: 8, graph: Some(graph), opset_import, functions: Vec::new() }.encode_to_vec()
}
