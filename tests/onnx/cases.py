"""The operators of convolutional networks, in each of their variants."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from graphs import IMAGE, Case, Graph, Operand, single
from onnx import TensorProto, numpy_helper

END = np.iinfo(np.int64).max


def turned_products(g: Graph) -> str:
    column = g("Gemm", g.weights(5, 4), "x", g.weights(4, 1), transA=1, transB=1)
    return g("Gemm", column, g.weights(4, 3), g.weights(3), transA=1)


def layers() -> Iterator[Case]:
    windows: list[dict[str, Any]] = [
        {},
        {"pads": [1, 0, 2, 3], "strides": [2, 3]},
        {"dilations": [2, 3], "pads": [2, 2, 1, 1], "kernel_shape": [3, 2]},
        {"pads": [4, 4, 4, 4]},
        *({"auto_pad": mode, "strides": [2, 1]} for mode in ("SAME_UPPER", "SAME_LOWER", "VALID")),
    ]
    for window in windows:
        yield single("Conv", IMAGE, weights=[[5, 4, 3, 2], [5]], **window)
    yield single("Conv", IMAGE, weights=[[6, 2, 3, 3]], group=2)
    yield single("Conv", IMAGE, weights=[[8, 1, 3, 3], [8]], group=4, pads=[1] * 4)
    yield single("Conv", [4, 1, 1], weights=[[6, 2, 1, 1], [6]], group=2)
    yield single("Conv", [3, 11], weights=[[2, 3, 4], [2]], strides=[2], dilations=[2], pads=[1, 2])
    yield single("Conv", [3, 11], weights=[[2, 3, 4]], auto_pad="SAME_LOWER")
    for addend, (alpha, beta) in product([[3], [1, 3], [1], []], [(1.0, 1.0), (0.5, -2.0), (2.0, 0.0)]):
        yield single("Gemm", [5], weights=[[5, 3], addend], alpha=alpha, beta=beta)
    yield single("Gemm", [5], weights=[[3, 5]], transB=1, since=11)
    yield single("Gemm", [5], weights=[[3, 5], [3]], transB=1, alpha=0.5)
    yield Case("Gemm of a residual", [5], lambda g: g("Gemm", "x", g.weights(5, 5), "x"))
    yield Case("transposed Gemm", [5], turned_products, fixed_batch=False)
    for shape, kernel in [([5], [5, 3]), ([4, 5], [5, 3]), (IMAGE, [6, 2]), ([4, 5], [5]), ([4, 5], [1, 5, 3])]:
        yield single("MatMul", shape, weights=[kernel])
    yield Case("kernel first", [4, 5], lambda g: g("MatMul", g.weights(3, 4), "x"))
    yield Case("vector first", [4, 5], lambda g: g("MatMul", g.weights(4), "x"))
    for shape in ([4], [4, 5], IMAGE):
        yield single("BatchNormalization", shape, [0.5, 1.0, 2.0, 1e-3], weights=[[4]] * 3, epsilon=0.01)


def arithmetic() -> Iterator[Case]:
    for operator in ("Add", "Sub", "Mul", "Div", "PRelu"):
        for shape in ([], [6], [4, 1, 1], [1, 4, 7, 1]):
            yield single(operator, IMAGE, weights=[shape])
    for operator in ("Sub", "Div"):
        yield Case(f"constant {operator}", [1, 6], partial(lambda name, g: g(name, g.weights(3, 1), "x"), operator))
    for operator in ("Relu", "LeakyRelu", "Sigmoid", "Tanh", "HardSigmoid", "Exp", "Neg", "Abs", "Reciprocal", "Clip"):
        yield single(operator, IMAGE)
    yield single("LeakyRelu", IMAGE, alpha=0.3)
    yield single("HardSigmoid", IMAGE, alpha=0.4, beta=0.3)
    yield single("HardSwish", IMAGE, since=14)
    yield single("Swish", IMAGE, alpha=1.5, since=24)
    yield single("Clip", IMAGE, min=-0.5, max=0.7)
    yield single("Clip", IMAGE, max=0.7)
    yield single("Pow", IMAGE, 2.0)
    yield Case("Min and Max", IMAGE, lambda g: g("Min", 0.5, g("Max", "x", -0.25)))
    yield Case("Log and roots", IMAGE, lambda g: g("Log", g("Sqrt", g("Pow", g("Abs", "x"), 0.5))))
    yield Case("Sum", IMAGE, lambda g: g("Sum", "x", g("Relu", "x"), g.weights(6)))
    yield Case("squeeze and excite", IMAGE, lambda g: g("Mul", g("Sigmoid", g("GlobalAveragePool", "x")), "x"))


def pools() -> Iterator[Case]:
    windows: list[dict[str, Any]] = [
        {},
        {"pads": [1, 0, 2, 1], "strides": [2, 3]},
        {"strides": [3, 3], "pads": [1, 1, 1, 1], "ceil_mode": 1, "since": 10},
        {"strides": [3, 3], "ceil_mode": 1, "since": 10},
        {"dilations": [2, 2], "pads": [1, 1, 1, 1], "since": 19},
        *({"auto_pad": mode, "strides": [2, 1]} for mode in ("SAME_UPPER", "SAME_LOWER", "VALID")),
    ]
    for window in windows:
        yield single("MaxPool", IMAGE, kernel_shape=[3, 2], **window)
        for counted in (0, 1):
            yield single("AveragePool", IMAGE, kernel_shape=[3, 2], count_include_pad=counted, **window)
    for operator in ("MaxPool", "AveragePool"):
        yield single(operator, [3, 11], kernel_shape=[3], strides=[2], pads=[1, 1])
    for operator, shape in product(("GlobalMaxPool", "GlobalAveragePool"), (IMAGE, [3, 11])):
        yield single(operator, shape)
    for operator, axes, keep in product(("ReduceMean", "ReduceSum", "ReduceMax"), ([2, 3], [3, 1], [-2]), (0, 1)):
        yield single(operator, IMAGE, axes=axes, keepdims=keep)
    yield single("ReduceMean", IMAGE, noop_with_empty_axes=1, since=18)
    for operator in ("Softmax", "LogSoftmax"):
        yield single(operator, [9])
        yield single(operator, IMAGE)
        yield single(operator, IMAGE, axis=2)


def moves() -> Iterator[Case]:
    yield single("Identity", IMAGE)
    yield single("Dropout", IMAGE, ratio=0.3)
    yield single("Reshape", IMAGE, [0, -1, 0, 2])
    yield single("Flatten", IMAGE, axis=2)
    yield single("Flatten", IMAGE, axis=-3, since=11)
    yield single("Squeeze", [1, 5, 1], axes=[1, 3])
    yield single("Unsqueeze", [5], axes=[3, 1])
    yield single("Transpose", IMAGE, perm=[0, 2, 3, 1])
    yield single("Slice", IMAGE, starts=[0, 1, -4], ends=[END, 3, 100], axes=[0, 1, 3])
    yield single("Slice", IMAGE, [1, -1, 100], [END, -END, 0], [1, -2, 3], [2, -3, -1], since=11)
    yield single("Gather", IMAGE, np.array([[2, 0], [-1, 2]]), axis=2, since=11)
    yield single("Gather", IMAGE, 1, axis=1)
    yield single("Expand", [1, 6], [1, 3, 1])
    yield single("Tile", IMAGE, [1, 2, 1, 3])
    yield single("SpaceToDepth", [3, 4, 6], blocksize=2)
    yield single("DepthToSpace", [8, 3, 2], blocksize=2)
    yield single("DepthToSpace", [8, 3, 2], blocksize=2, mode="CRD", since=11)
    for mode, since in (("constant", 8), ("reflect", 8), ("edge", 8), ("wrap", 19)):
        yield single("Pad", IMAGE, pads=[0, 1, 2, 0, 0, 0, 3, 2], mode=mode, since=since)
    yield single("Pad", IMAGE, pads=[0, 0, -2, 1, 0, -1, 1, 0], value=1.5, until=10)
    yield single("Pad", IMAGE, [1, -2, 0, 3], 1.5, [-1, 2], since=18)
    yield Case("Concat", IMAGE, lambda g: g("Concat", "x", g("Relu", "x"), "x", axis=2))
    yield Case("Split", IMAGE, lambda g: g.several("Split", 3, "x", axis=2, split=[1, 4, 2])[::-1])
    yield Case("even Split", IMAGE, lambda g: g.several("Split", 2, "x", axis=1)[::-1], until=17)
    yield Case("counted Split", IMAGE, lambda g: g.several("Split", 3, "x", axis=2, num_outputs=3)[::-1], since=18)
    splits: list[tuple[Operand, int]] = [(3, 1), ([2, 5], 1), (None, 0), (None, 1)]
    for split, keep in splits:
        yield Case(f"sequence of {split}, keepdims {keep}", IMAGE, partial(ends_of_sequence, split, keep), since=11)


def ends_of_sequence(split: Operand, keep: int, g: Graph) -> list[str]:
    parts = g("SplitToSequence", "x", split, axis=2, keepdims=keep)
    return [g("Softmax", g("SequenceAt", parts, at), axis=2) for at in (-1, 0)]


def resizes() -> Iterator[Case]:
    empty = np.zeros(0, np.float32)
    scales = [1.0, 1.0, 2.5, 0.6]
    for mode in ("nearest", "linear"):
        yield single("Upsample", IMAGE, scales=[1.0, 1.0, 2.0, 1.5], mode=mode, until=9)
        yield single("Resize", IMAGE, scales, mode=mode, since=10, until=10)
        for mapping in ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", "half_pixel_symmetric"):
            since = 19 if mapping == "half_pixel_symmetric" else 11
            yield single("Resize", IMAGE, empty, scales, mode=mode, coordinate_transformation_mode=mapping, since=since)
        for policy in ("stretch", "not_larger", "not_smaller"):
            options: dict[str, Any] = {"axes": [3, 2], "keep_aspect_ratio_policy": policy, "since": 18}
            yield single("Resize", IMAGE, None, None, [11, 5], mode=mode, **options)
    for rounding, mapping in product(
        ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"), ("asymmetric", "tf_half_pixel_for_nn")
    ):
        options = {"nearest_mode": rounding, "coordinate_transformation_mode": mapping, "since": 11, "until": 12}
        yield single("Resize", IMAGE, empty, [1.0, 1.0, 2.0, 0.5], **options)
    for (before, now), rounding, mapping in product(
        [(14, 17), (26, 11), (22, 13)], ("round_prefer_floor", "round_prefer_ceil"), ("asymmetric", "half_pixel")
    ):
        # In f32, some of the positions that this resize samples lie just beside a tie.
        options = {"nearest_mode": rounding, "coordinate_transformation_mode": mapping, "axes": [2], "since": 19}
        yield single("Resize", [1, before], None, None, [now + now % 2 * (mapping == "asymmetric")], **options)
    yield single("Resize", [3, 5], empty, [1.0, 1.0, 2.0], since=11)
    yield Case(
        "Resize to sizes", IMAGE, lambda g: g("Resize", "x", empty, empty, [g.batch, 4, 1, 9], mode="linear"), 11
    )


def shape_arithmetic(g: Graph) -> str:
    shape = g("Shape", "x")
    batch = g("Unsqueeze", g("Gather", shape, 0), axes=[0])
    area = g("ReduceProd", g("Slice", shape, starts=[2], ends=[4]))
    half = g("Cast", g("Floor", g("Mul", g("Cast", area, to=TensorProto.FLOAT), 0.51)), to=TensorProto.INT64)
    rest = g("Div", g("Add", g("Mod", area, 5), 15), 2)
    wanted = g("Where", g("Not", g("Equal", half, 0)), g("Max", half, 1), [-1])
    rows = g("Reshape", "x", g("Concat", batch, wanted, rest, axis=0))
    ramp = g("CastLike", g("Range", 0, g("Div", g("Size", g("Shape", "x", start=-2)), 1), 1), "x")
    twos = g("ConstantOfShape", g("Shape", rows), value=numpy_helper.from_array(np.array([2.0], np.float32)))
    return g("Add", g("Mul", rows, twos), g("Tile", ramp, [4]))


def comparisons(g: Graph) -> str:
    values = g("Constant", value_floats=[0.2, 1.5, -3.0])
    low, high = g("Less", values, g("Constant", value_float=0.0)), g("Greater", values, 1.0)
    return g("Mul", "x", g("Where", low, g("Ceil", values), g("Cast", high, to=TensorProto.FLOAT)))


def kernels_on_detours(g: Graph) -> str:
    constant = g("Constant", value=numpy_helper.from_array(g.weights(3, 2, 4, 5)))
    kernel = g("Identity", g("Transpose", g("Reshape", constant, [2, 3, 4, 5]), perm=[3, 2, 0, 1]))
    return g("Add", g("Conv", "x", kernel), g.weights(5, 1, 1))


def half_precision_kernel(g: Graph) -> str:
    return g("MatMul", "x", g("Cast", g.weights(5, 3).astype(np.float16), to=TensorProto.FLOAT))


def tied_kernels(g: Graph) -> str:
    kernel = g.name(g.weights(5, 3))
    return g("MatMul", g("Tanh", g("MatMul", "x", kernel)), g("Transpose", kernel))


def unsorted(g: Graph) -> str:
    result = g("Tanh", g("Relu", "x"))
    g.nodes.reverse()
    return result


def exporters() -> Iterator[Case]:
    yield Case("shape arithmetic", IMAGE, shape_arithmetic, since=15)
    yield Case("comparisons", [3], comparisons, since=12)
    yield Case("kernels on detours", IMAGE, kernels_on_detours)
    yield Case("half-precision kernel", [5], half_precision_kernel)
    yield Case("tied kernels", [5], tied_kernels)
    yield Case("unsorted nodes", [5], unsorted)
    yield Case("batch in a constant", IMAGE, lambda g: g("Reshape", "x", [g.batch, -1]))
    yield Case("rows in the batch", IMAGE, lambda g: g("MatMul", g("Reshape", "x", [-1, 6]), g.weights(6, 2)))
    yield Case("token", [4, 5], lambda g: g("Concat", g("Expand", g.weights(1, 1, 5), [g.batch, 1, 5]), "x", axis=1))


def all_cases() -> list[Case]:
    return [case for family in (layers, arithmetic, pools, moves, resizes, exporters) for case in family()]
