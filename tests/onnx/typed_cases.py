"""Operators on narrow integers and on floats of 16 bits, whose results wrap and round."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from graphs import IMAGE, Case, Graph
from onnx import TensorProto, helper

FLOAT = TensorProto.FLOAT


def as_integers(g: Graph, kind: str, times: float) -> str:
    """The input multiplied by `times`, and wrapped into the type `kind`."""
    wide = g("Cast", g("Mul", "x", times), to=TensorProto.INT64)
    return g("Cast", wide, to=helper.np_dtype_to_tensor_dtype(np.dtype(kind)))


def wrapping(operator: str, kind: str, g: Graph) -> str:
    other = g.random.integers(1, np.iinfo(kind).max, IMAGE[-1]).astype(kind)
    return g("Cast", g(operator, as_integers(g, kind, 3001.0), other), to=FLOAT)


def reduced(operator: str, g: Graph) -> str:
    return g("Cast", g(operator, as_integers(g, "int32", 3.0), [-1]), to=FLOAT)


def resized(kind: str, scales: list[float], options: dict[str, Any], g: Graph) -> str:
    return g("Cast", g("Resize", as_integers(g, kind, 3.0), None, scales, mode="linear", **options), to=FLOAT)


def through(kind: int, g: Graph) -> list[str]:
    """The input and a kernel, each cast to `kind` and back."""
    x, kernel = (g("Cast", g("Cast", each, to=kind), to=FLOAT) for each in (g("Mul", "x", 1.1), g.weights(6, 3)))
    return [x, g("MatMul", "x", kernel)]


def integers() -> Iterator[Case]:
    for operator, kind in product(("Add", "Sub", "Mul", "Div", "Mod"), ("uint8", "int8", "uint16", "int16")):
        yield Case(f"{operator} of {kind}", IMAGE, partial(wrapping, operator, kind), 21, 21)
    for operator in ("ReduceMean", "ReduceL2"):
        yield Case(f"{operator} of int32", IMAGE, partial(reduced, operator), 18, 18)
    layouts = [[1.0, 1.0, 2.0, 4.0], [1.0, 1.0, 1.7, 0.6], [1.0, 1.0, 1.0, 2.3], [1.0, 2.3, 1.7, 1.0]]
    for kind, scales, mapping in product(("uint8", "int8", "int32"), layouts, ("half_pixel", "align_corners")):
        options = {"coordinate_transformation_mode": mapping}
        yield Case(f"Resize of {kind} {scales} {mapping}", IMAGE, partial(resized, kind, scales, options), 19, 19)


def floats() -> Iterator[Case]:
    for kind in (TensorProto.FLOAT16, TensorProto.BFLOAT16):
        yield Case(f"Cast to {TensorProto.DataType.Name(kind)}", IMAGE, partial(through, kind), 21, 21)
    yield Case("Mod of floats", IMAGE, lambda g: g("Mod", g("Mul", "x", 2.0**30), g.weights(6), fmod=1), 13, 13)


def typed_cases() -> list[Case]:
    return [case.on_a_grid() for family in (integers, floats) for case in family()]
