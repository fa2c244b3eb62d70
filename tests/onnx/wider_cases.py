"""The operators of transformers, segmentation and recurrent models, and the small ones that real files use."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from graphs import IMAGE, Case, Graph, single
from onnx import GraphProto, TensorProto, helper

TOKENS = [5, 12]
FLOAT, INT64 = TensorProto.FLOAT, TensorProto.INT64


def after(inner: str, outer: str, g: Graph) -> str:
    return g(outer, g(inner, "x"))


def of_two(operator: str, g: Graph) -> str:
    return g(operator, g("Round", "x"), g("Floor", g("Mul", "x", g.weights(6))))


def truths(g: Graph) -> list[str]:
    a, b = g("Greater", "x", 0.0), g("Less", g("Abs", "x"), 0.7)
    ratio = g("Div", g("Round", "x"), g("Relu", g("Round", "x")))
    return [g("And", a, b), g("Or", a, b), g("Xor", a, g("Not", b)), g("IsNaN", ratio), g("IsInf", ratio)]


def integers(g: Graph) -> list[str]:
    whole = g("Cast", g("Mul", "x", 150.0), to=INT64)
    narrow, truth = (g("Cast", whole, to=kind) for kind in (TensorProto.INT8, TensorProto.BOOL))
    return [g("Div", whole, 7), g("Mod", whole, -5), g("Mod", whole, 5, fmod=1), narrow, truth]


def functions() -> Iterator[Case]:
    firsts = {"Elu": 8, "Selu": 8, "Softplus": 8, "Softsign": 8, "Sin": 8, "Cos": 8, "Atan": 8, "Floor": 8, "Ceil": 8}
    firsts |= {"Erf": 9, "Sign": 9, "Sinh": 9, "Cosh": 9, "Round": 11, "Mish": 18, "Gelu": 20, "ThresholdedRelu": 10}
    for operator, since in firsts.items():
        yield single(operator, IMAGE, since=since)
    for operator in ("Tan", "Asin", "Acos"):
        yield Case(operator, IMAGE, partial(after, "Tanh", operator))
    yield single("Elu", IMAGE, alpha=0.3)
    yield single("Celu", IMAGE, alpha=2.0, since=12)
    yield single("Gelu", IMAGE, approximate="tanh", since=20)
    for exponent in (3.0, 4.0, 5.0, 0.0):
        yield single("Pow", IMAGE, exponent, since=15)
    yield Case("fractional Pow", IMAGE, lambda g: g("Pow", g("Sigmoid", "x"), -0.75))
    yield Case("Pow of two", IMAGE, lambda g: g("Pow", g("Sigmoid", "x"), "x"))
    yield Case("Pow of a negative", IMAGE, lambda g: g("Pow", -1.5, g("Round", "x")), since=11)
    for operator in ("Min", "Max", "Mean", "Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual"):
        yield Case(f"{operator} of two", IMAGE, partial(of_two, operator), since=16)
    yield Case("Booleans", IMAGE, truths, since=11)
    yield Case("integers", IMAGE, integers, since=13)
    yield Case("Where", IMAGE, lambda g: g("Where", g("Greater", "x", 0.0), g("Log", "x"), g.weights(6)), since=9)
    yield Case(
        "Clip by a value", [1], lambda g: g("Clip", "x", None, g("ReduceMax", g("Sin", "x"), keepdims=0)), 18, 18, False
    )


def reductions() -> Iterator[Case]:
    for operator in ("ReduceMin", "ReduceProd", "ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceLogSumExp"):
        yield single(operator, IMAGE, axes=[1, -2], keepdims=0, since=13)
    yield Case("ReduceLogSum", IMAGE, lambda g: g("ReduceLogSum", g("Exp", "x"), axes=[2]), since=13)
    for operator, last in product(("ArgMax", "ArgMin"), (0, 1)):
        yield single(operator, IMAGE, axis=2, select_last_index=last, keepdims=last, since=13, on_grid=True)
    for exclusive, reverse in product((0, 1), (0, 1)):
        yield single("CumSum", IMAGE, 2, exclusive=exclusive, reverse=reverse, since=14)
    for axis in (-1, 2):
        yield single(
            "LayerNormalization", IMAGE, weights=[IMAGE[axis - 1 :] if axis > 0 else [6]] * 2, axis=axis, since=17
        )
    yield single("LayerNormalization", TOKENS, weights=[[12]], epsilon=0.1, since=17)
    yield single("RMSNormalization", TOKENS, weights=[[12]], since=23)
    yield single("InstanceNormalization", IMAGE, weights=[[4], [4]], epsilon=0.01)
    yield single("GroupNormalization", IMAGE, weights=[[4], [4]], num_groups=2, since=21)
    yield single("LRN", IMAGE, size=3, alpha=0.5, beta=0.6, bias=2.0)
    for power in (1, 2):
        yield single("LpNormalization", TOKENS, p=power)


def indexing() -> Iterator[Case]:
    def ids(g: Graph) -> str:
        return g("Cast", g("Mul", "x", 2.0), to=INT64)

    def picked(g: Graph) -> str:
        return g("GatherElements", "x", np.tile([[[2, -1, 0], [1, 1, 4]]], (g.batch, 1, 1)), axis=2)

    yield Case("embedding", [7], lambda g: g("Gather", g.weights(9, 3), ids(g)), since=11)
    yield Case("position embedding", [4, 3], lambda g: g("Add", "x", g("Gather", g.weights(9, 3), [0, 1, 1, 5])))
    yield Case("GatherElements", TOKENS, picked, since=13)
    yield Case(
        "GatherND", TOKENS, lambda g: g("GatherND", "x", np.tile([[[4], [-2]]], (g.batch, 1, 1)), batch_dims=1), 13
    )
    yield Case(
        "ScatterND", TOKENS, lambda g: g("ScatterND", "x", np.array([[0, 3], [0, 1]]), g.weights(2, 12)), 18, 18, False
    )
    for upper in (0, 1):
        yield single("Trilu", TOKENS, 2, upper=upper, since=14)


def attention(options: dict[str, Any], mask: str, g: Graph) -> str:
    keys = g("Slice", g("Sin", "x"), [0], [4 * options["kv_num_heads"]], [2])
    hides = g("Unsqueeze", g("MatMul", "x", g.weights(12, 5)), [1])
    masks: dict[str, Any] = {"none": None, "added": g.weights(5, 5), "Boolean": g("Greater", hides, -3.0)}
    return g("Attention", "x", keys, g("Cos", keys), masks[mask], q_num_heads=3, **options)


def products() -> Iterator[Case]:
    yield Case("product of two", TOKENS, lambda g: g("MatMul", "x", g("Transpose", g("Sin", "x"), perm=[0, 2, 1])))
    yield Case("broadcast product", IMAGE, lambda g: g("MatMul", "x", g("Reshape", "x", [0, 1, 6, 28])), since=13)
    yield Case(
        "product of vectors", [6], lambda g: g("MatMul", g("Reshape", "x", [6]), g("Transpose", "x")), 13, 13, False
    )
    yield Case("stack of kernels", IMAGE, lambda g: g("MatMul", "x", g.weights(4, 6, 2)), fixed_batch=False)
    yield Case(
        "learned query", [5], lambda g: g("Add", "x", g("MatMul", g.weights(1, 3), g.weights(3, 5))), 13, 13, False
    )
    variants: list[tuple[dict[str, Any], str]] = [
        ({"kv_num_heads": 3}, "none"),
        ({"kv_num_heads": 1, "is_causal": 1, "scale": 0.2}, "none"),
        ({"kv_num_heads": 3}, "added"),
        ({"kv_num_heads": 3}, "Boolean"),
        ({"kv_num_heads": 3, "softcap": 1.5}, "none"),
    ]
    for options, mask in variants:
        yield Case(f"Attention {options}, mask {mask}", TOKENS, partial(attention, options, mask), since=23, until=23)
    windows: list[dict[str, Any]] = [
        {},
        {"strides": [3, 2]},
        {"strides": [2, 3], "pads": [1, 0, 2, 1], "output_padding": [1, 2]},
        {"dilations": [2, 3], "strides": [2, 1], "group": 2},
        {"strides": [2, 2], "output_shape": [14, 11]},
        *({"auto_pad": mode, "strides": [2, 1]} for mode in ("SAME_UPPER", "SAME_LOWER", "VALID")),
    ]
    for window in windows:
        yield single("ConvTranspose", IMAGE, weights=[[4, 3, 3, 2], [3 * window.get("group", 1)]], since=11, **window)
    yield single("ConvTranspose", [3, 11], weights=[[3, 2, 4]], strides=[2], pads=[1, 2])


def recurrent(operator: str, options: dict[str, Any], whole: bool, g: Graph) -> list[str]:
    """A recurrent layer on two sequences of five steps. With `whole`, it has every optional input, and one sequence
    ends early.
    """
    gates, ways = {"RNN": 1, "GRU": 3, "LSTM": 4}[operator], 1 + (options.get("direction") == "bidirectional")
    operands: list[Any] = [g.weights(ways, 3 * gates, 6) / 2, g.weights(ways, 3 * gates, 3) / 2]
    if whole:
        operands += [g.weights(ways, 6 * gates), np.array([5, 3], np.int32), g.weights(ways, 2, 3)]
        operands += [g.weights(ways, 2, 3), g.weights(ways, 9)] if operator == "LSTM" else []
    steps = g("Reshape", "x", [5, 2, 6])
    return g.several(operator, 2 + (operator == "LSTM"), steps, *operands, hidden_size=3, **options)


def recurrences() -> Iterator[Case]:
    variants: list[tuple[str, dict[str, Any]]] = [
        (operator, {"direction": way})
        for operator, way in product(("RNN", "GRU", "LSTM"), ("forward", "reverse", "bidirectional"))
    ]
    variants += [("GRU", {"linear_before_reset": 1}), ("RNN", {"activations": ["Relu"]}), ("LSTM", {"clip": 0.5})]
    for (operator, options), whole in product(variants, (False, True)):
        yield Case(f"{operator} {options} {whole}", TOKENS, partial(recurrent, operator, options, whole), 14, 14, False)


def branch(width: int, g: Graph) -> str:
    def only(operator: str) -> GraphProto:
        result = helper.make_tensor_value_info(operator, FLOAT, None)
        return helper.make_graph([helper.make_node(operator, [outer], [operator])], operator, [], [result])

    outer = g("Tanh", "x")
    return g("If", g("Equal", g("Gather", g("Shape", "x"), 1), width), then_branch=only("Exp"), else_branch=only("Neg"))


def graphs() -> Iterator[Case]:
    for width in (5, 6):
        yield Case(f"If on {width}", [5], partial(branch, width), since=21, until=21)
    yield Case(
        "constant output", [5], lambda g: [g("Relu", "x"), g("Neg", g.weights(1, 4)), g("Exp", "x")], 13, 13, False
    )


def wider_cases() -> list[Case]:
    return [case for family in (functions, reductions, indexing, products, recurrences, graphs) for case in family()]
