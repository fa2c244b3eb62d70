"""Every quantised operator. Inputs lie on a grid and scales are powers of two, so ties are common and every level
must be the same as onnxruntime's. The inputs also reach beyond every range."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from graphs import IMAGE, Case, Graph
from numpy.typing import NDArray
from onnx import TensorProto, helper

KINDS = {name: helper.tensor_dtype_to_np_dtype(getattr(TensorProto, name.upper())) for name in ("int4", "uint4")}
KINDS |= {name: np.dtype(name) for name in ("int8", "uint8", "int16", "uint16", "int32")}
KINDS |= {"e4m3": helper.tensor_dtype_to_np_dtype(TensorProto.FLOAT8E4M3FN)}
KINDS |= {"e5m2": helper.tensor_dtype_to_np_dtype(TensorProto.FLOAT8E5M2)}


def levels(g: Graph, kind: str, *shape: int) -> NDArray[Any]:
    """Random integers. Those of int8 keep to 7 bits, beyond which onnxruntime saturates on some CPUs."""
    low, high = {"int4": (-8, 8), "uint4": (0, 16), "int8": (-64, 64), "uint8": (64, 192)}.get(kind, (0, 300))
    return np.asarray(g.random.integers(low, high, shape)).astype(KINDS[kind])


def scales(g: Graph, *shape: int) -> NDArray[np.float32]:
    return np.asarray(2.0 ** g.random.integers(-6, -3, shape), np.float32)


def zero(kind: str, value: int = 0) -> NDArray[Any]:
    return np.array(value + {"uint8": 120, "uint16": 999, "uint4": 4}.get(kind, 0)).astype(KINDS[kind])


def quantised(g: Graph, kind: str, x: str = "x", step: float = 0.125) -> list[Any]:
    """`x` as integers, then their scale and zero point."""
    return [g("QuantizeLinear", x, step, zero(kind, 3)), step, zero(kind, 3)]


def round_trip(kind: str, shape: list[int], options: dict[str, Any], g: Graph) -> str:
    shape = [g.batch, *shape[1:]] if "block_size" in options else shape
    scale = np.broadcast_to(scales(g, *shape[-3:]), shape) * (1 / 256 if "16" in kind else 8)
    point = np.zeros(shape, KINDS[kind]) if kind[0] == "e" else np.broadcast_to(levels(g, kind, *shape[-3:]), shape)
    return g("DequantizeLinear", g("QuantizeLinear", "x", scale, point, **options), scale, point, **options)


def stored_kernel(kind: str, shape: list[int], options: dict[str, Any], rounded: bool, g: Graph) -> str:
    """A product with a dequantised kernel, on an input that is also rounded to int8 if `rounded` is set."""
    point = None if kind[0] == "e" else levels(g, kind, *shape)
    kernel = g("DequantizeLinear", levels(g, kind, 6, 5), scales(g, *shape), point, **options)
    return g("MatMul", g("DequantizeLinear", *quantised(g, "int8")) if rounded else "x", kernel)


def qdq_conv(trained: bool, g: Graph) -> str:
    scale, point = scales(g, 5), levels(g, "int8", 5)
    kernel = (
        g("QuantizeLinear", g.weights(5, 4, 3, 2), scale, point, axis=0) if trained else levels(g, "int8", 5, 4, 3, 2)
    )
    kernel = g("DequantizeLinear", kernel, scale, point, axis=0)
    bias = g("DequantizeLinear", levels(g, "int32", 5), scale / 8, axis=0)
    x = g("Transpose", g("DequantizeLinear", *quantised(g, "uint8")), perm=[0, 1, 3, 2])
    return quantised(g, "int8", g("Conv", x, kernel, bias, pads=[1, 0, 2, 1]), 0.5)[0]


def qdq() -> Iterator[Case]:
    spreads: list[tuple[list[int], dict[str, Any]]] = [([], {}), ([7], {"axis": -2})]
    spreads += [([1, 4, 3, 6], {"axis": 2, "block_size": 3})]
    for kind, (shape, options) in product([kind for kind in KINDS if kind != "int32"], spreads):
        if kind[0] != "e" or not options:
            yield Case(f"QDQ {kind} {options}", IMAGE, partial(round_trip, kind, shape, options), 21, 21)
    spreads = [([], {}), ([5], {"axis": 1}), ([6], {"axis": 0}), ([3, 5], {"axis": 0, "block_size": 2})]
    for kind, (shape, options) in product(("int4", "uint4", "int8", "uint8", "int16", "e4m3"), spreads):
        if kind[0] != "e" or "block_size" not in options:
            build = partial(stored_kernel, kind, shape, options, kind[0] != "u")
            yield Case(f"kernel of {kind} {options}", IMAGE, build, 21, 21)
    for trained in (False, True):
        yield Case(f"QDQ Conv, quantised by the graph: {trained}", IMAGE, partial(qdq_conv, trained), since=13)

    def of_onnxruntime(g: Graph) -> str:
        wide = g("com.microsoft.QuantizeLinear", "x", 2.0**-11, zero("int16", 5))
        return g("com.microsoft.DequantizeLinear", wide, 0.5, zero("int16", 5))

    yield Case("onnxruntime's QDQ", IMAGE, of_onnxruntime, 17, 17)


def qlinear_conv(kind: str, count: list[int], bias: NDArray[np.int32] | None, g: Graph) -> str:
    kernel = [levels(g, kind, 6, 2, 3, 2), scales(g, *count), np.broadcast_to(zero(kind, kind == "uint8"), count)]
    y = g("QLinearConv", *quantised(g, kind), *kernel, 0.5, zero(kind, -5), bias, group=2, pads=[1, 0, 2, 1])
    return g("Flatten", g("MaxPool", y, kernel_shape=[2, 2]))


def qlinear_products(kind: str, g: Graph) -> list[str]:
    x, output = quantised(g, kind), [0.5, zero(kind, -5)]
    rows = [g("Reshape", x[0], [-1, 6]), *x[1:]]
    turned = [g("Transpose", x[0], perm=[0, 1, 3, 2]), *x[1:]]
    kernel = [levels(g, kind, 5, 6), scales(g, 5), np.broadcast_to(zero(kind), [5]), levels(g, "int32", 5)]
    return [
        g("QLinearMatMul", *x, levels(g, kind, 6, 5), scales(g, 5), np.broadcast_to(zero(kind), [5]), *output),
        g("QLinearMatMul", *x, *turned, 4.0, zero(kind)),
        g("com.microsoft.QGemm", *rows, *kernel, *output, transB=1, alpha=0.5),
        g("com.microsoft.QGemm", *rows, *kernel, transB=1),
    ]


def without_kernel(operator: str, options: dict[str, Any], kind: str, g: Graph) -> str:
    x, other = quantised(g, kind), quantised(g, kind, g("Neg", g("Abs", "x")), 0.0625)
    output = (
        [1 / 256, zero(kind, -120 if kind == "uint8" else -128)] if "QLinearS" in operator else [0.25, zero(kind, 6)]
    )
    operands = {
        "Add": [*x, *other, *output],
        "Mul": [*x, *other, *output],
        "Concat": [*output, *x, *other],
        "Where": [g("Greater", "x", 1.0), *x, *other, *output],
    }
    return g(operator, *operands.get(operator.split("QLinear")[1], [*x, *output]), **options)


def to_odd_zero_point(operator: str, options: dict[str, Any], step: float, g: Graph) -> str:
    """A QLinear operator with an odd zero point, which shows whether halves are rounded before or after it is added."""
    x = quantised(g, "uint8")
    inputs = [*x, *quantised(g, "uint8", g("Abs", "x"))] if operator in ("Add", "Mul") else x
    return g(f"com.microsoft.QLinear{operator}", *inputs, step, np.array(1, np.uint8), **options)


def qdq_transposed(groups: int, g: Graph) -> str:
    scale = scales(g, 3)
    kernel = g("DequantizeLinear", levels(g, "int8", 4, 3, 3, 2), scale, axis=1)
    bias = g("DequantizeLinear", levels(g, "int32", 3 * groups), np.tile(scale, groups) / 8, axis=0)
    x = g("DequantizeLinear", *quantised(g, "uint8"))
    return g("ConvTranspose", x, kernel, bias, strides=[2, 1], group=groups)


def roundings() -> Iterator[Case]:
    window = {"kernel_shape": [2, 4], "strides": [2, 3]}
    variants: list[tuple[str, dict[str, Any], float]] = [
        ("Add", {}, 0.25),
        ("Mul", {}, 0.25),
        ("Softmax", {"opset": 11}, 1 / 255),
        ("Softmax", {"opset": 11, "axis": 2}, 0.015),
        ("GlobalAveragePool", {}, 0.125),
        ("AveragePool", {"kernel_shape": IMAGE[1:]}, 0.125),
        ("AveragePool", {**window, "channels_last": 1}, 0.125),
        ("AveragePool", {**window, "ceil_mode": 1}, 0.125),
        ("AveragePool", {**window, "ceil_mode": 1, "count_include_pad": 1}, 0.125),
        ("AveragePool", {**window, "pads": [1, 1, 0, 1], "count_include_pad": 1}, 0.125),
    ]
    for operator, options, step in variants:
        yield Case(f"QLinear{operator} {options}", IMAGE, partial(to_odd_zero_point, operator, options, step), 17, 17)
    for groups in (1, 2):
        yield Case(f"QDQ ConvTranspose in {groups}", IMAGE, partial(qdq_transposed, groups), 21, 21)


def dynamic(layer: Callable[[Graph, str, str], str], g: Graph) -> str:
    x, scale, point = g.several("DynamicQuantizeLinear", 3, "x")
    return g("Mul", g("Cast", layer(g, x, point), to=TensorProto.FLOAT), g("Mul", scale, scales(g)))


def qoperator() -> Iterator[Case]:
    wrapping = np.array([2**31 - 5, -(2**31) + 7, 2**31 - 300, 2**24 + 1, -40, 999], np.int32)
    for kind, (count, bias) in product(("uint8", "int8"), [([], None), ([6], wrapping)]):
        yield Case(f"QLinearConv {kind} {count}", IMAGE, partial(qlinear_conv, kind, count, bias), 13, 13)
    others: dict[str, dict[str, Any]] = {
        "com.microsoft.QLinearAdd": {},
        "com.microsoft.QLinearMul": {},
        "com.microsoft.QLinearWhere": {},
        "com.microsoft.QLinearConcat": {"axis": 1},
        "com.microsoft.QLinearSigmoid": {},
        "com.microsoft.QLinearLeakyRelu": {"alpha": 0.25},
        "com.microsoft.QLinearSoftmax": {"axis": -1, "opset": 13},
        "com.microsoft.QLinearAveragePool": {"kernel_shape": [2, 2], "strides": [2, 1]},
        "com.microsoft.QLinearGlobalAveragePool": {"channels_last": 1},
    }
    for kind in ("uint8", "int8"):
        yield Case(f"products of {kind}", IMAGE, partial(qlinear_products, kind), 21, 21)
        for operator, options in others.items():
            yield Case(f"{operator} {kind}", IMAGE, partial(without_kernel, operator, options, kind), 17, 17)
    layers: dict[str, Callable[[Graph, str, str], str]] = {
        "MatMulInteger": lambda g, x, point: g(
            "MatMulInteger", x, levels(g, "int8", 6, 5), point, levels(g, "int8", 5)
        ),
        "ConvInteger": lambda g, x, point: g(
            "ConvInteger", x, levels(g, "uint8", 3, 4, 2, 2), point, zero("uint8"), pads=[1] * 4
        ),
        "MatMulInteger of two": lambda g, x, point: g(
            "MatMulInteger", x, g("Transpose", x, perm=[0, 1, 3, 2]), point, point
        ),
    }
    for name, layer in layers.items():
        yield Case(f"dynamic {name}", IMAGE, partial(dynamic, layer), 11, 11, fixed_batch=False)


def quantised_cases() -> list[Case]:
    return [case.on_a_grid() for family in (qdq, qoperator, roundings) for case in family()]
