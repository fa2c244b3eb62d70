//! Arithmetic on integers wraps and divides as the file's types do, on every engine.

use super::engines::Files;
use super::protos::{graph, reals, taking, whole};
use crate::import::onnx::proto::DataType;
use crate::model::RuleNumber;

/// The model that applies `node` to the input `x` and the constant `c`, both of `kind`.
fn files(node: &str, kind: DataType, x: &[i32], c: &[i32]) -> Files {
    let graph = graph(&[1, x.len() as i64], &[node], vec![whole("c", kind, &[c.len() as i64], c)]);
    Files::new(taking(kind, graph), &[floats(x.iter().copied())])
}

fn floats(numbers: impl IntoIterator<Item = i32>) -> Vec<f32> {
    numbers.into_iter().map(|number| number as f32).collect()
}

#[test]
fn narrow_integers_wrap() {
    let cases = [
        ("y = Add x c", DataType::Uint8, [5, 6, 255], 250, [255, 0, 249]),
        ("y = Sub x c", DataType::Uint8, [0, 7, 9], 7, [249, 0, 2]),
        ("y = Mul x c", DataType::Int8, [42, 43, -43], 3, [126, -127, 127]),
        ("y = Neg x", DataType::Int8, [-128, 127, 1], 0, [-128, -127, -1]),
        ("y = Abs x", DataType::Int8, [-128, -127, 1], 0, [-128, 127, 1]),
        ("y = Div x c", DataType::Int8, [-128, 127, 1], -1, [-128, -127, -1]),
        ("y = Mul x c", DataType::Uint16, [65_535, 40_001, 1], 65_533, [3, 11_069, 65_533]),
        ("y = Mul x c", DataType::Int16, [32_767, -32_767, 2], -32_765, [-3, 3, 6]),
        ("y = Mul x c", DataType::Int32, [1, 2, 5], 1 << 30, [1 << 30, i32::MIN, 1 << 30]),
    ];
    for (node, kind, x, c, expected) in cases {
        let files = files(node, kind, &x, &[c]);
        assert_eq!(files.outputs(), floats(expected), "{node} in {kind:?}");
        assert_eq!(files.rule_number(), RuleNumber::CHANGED_IN_0_2);
    }
}

#[test]
fn constants_wrap_at_load() {
    let tensors = vec![whole("c", DataType::Uint8, &[2], &[100, 200])];
    let graph = graph(&[1, 2], &["d = Add c c", "e = Cast d to:1", "y = Mul x e"], tensors);
    assert_eq!(Files::new(graph, &[[1.0, 1.0]]).outputs(), [200.0, 144.0]);
}

#[test]
fn a_cast_to_a_narrow_integer_drops_the_fraction_and_wraps() {
    let cast = |node| Files::new(graph(&[1, 3], &[node], Vec::new()), &[[300.7, -1.5, 127.9]]).outputs();
    assert_eq!([cast("y = Cast x to:2"), cast("y = Cast x to:3")], [[44.0, 255.0, 127.0], [44.0, -1.0, 127.0]]);
}

#[test]
fn quotients_and_remainders_of_integers_are_exact() {
    let divisors = [3, 7, 41, -41, 47, 4097, -5_592_405];
    let around = |by: i32| [by, 2 * by - 1, -2 * by, 16_777_215 / by * by, 16_777_215 / by * by - 1, 1];
    let (x, c): (Vec<i32>, Vec<i32>) = divisors.iter().flat_map(|&by| around(by).map(|x| (x, by))).unzip();
    type Exact = fn(i32, i32) -> i32;
    let cases: [(&str, Exact); 3] =
        [("y = Div x c", |a, b| a / b), ("y = Mod x c fmod:1", |a, b| a % b), ("y = Mod x c", |a, b| (a % b + b) % b)];
    for (node, exact) in cases {
        let expected = floats(x.iter().zip(&c).map(|(&a, &b)| exact(a, b)));
        assert_eq!(files(node, DataType::Int32, &x, &c).outputs(), expected, "{node}");
    }
}

#[test]
fn the_remainder_of_floats_is_exact_however_far_apart_they_are() {
    let (x, c) = ([1e10, -3e38, 82.0, 0.3, 5.5, -1e-20], [3.0, 7e-20, 41.0, 0.1, f32::INFINITY, 2.0]);
    let graph = graph(&[1, 6], &["y = Mod x c fmod:1"], vec![reals("c", &[6], &c)]);
    assert_eq!(Files::new(graph, &[x]).outputs(), Vec::from_iter(x.iter().zip(c).map(|(a, b)| a % b)));
}
