"""Small ONNX graphs, written as one-line calls."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

# A name in the graph, a constant, or an omitted input. Python's integers become int64 and its floats float32.
Operand = str | NDArray[Any] | int | float | Sequence[int] | Sequence[float] | None
Attribute: TypeAlias = Operand | Sequence[str] | onnx.TensorProto | onnx.GraphProto

IMAGE = [4, 7, 6]


@dataclass
class Graph:
    """A builder of an ONNX graph. Its input is called `x`, and `batch` is the length of that input's first axis."""

    opset: int
    batch: int
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    stored: list[onnx.TensorProto] = field(default_factory=list)
    random: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def weights(self, *shape: int) -> NDArray[np.float32]:
        return np.asarray(self.random.normal(size=shape), np.float32)

    def name(self, operand: Operand) -> str:
        if operand is None or isinstance(operand, str):
            return operand or ""
        array = np.asarray(operand)
        if not isinstance(operand, np.ndarray):
            array = array.astype(np.int64 if array.dtype.kind == "i" else np.float32)
        self.stored.append(numpy_helper.from_array(array, f"stored{len(self.stored)}"))
        return str(self.stored[-1].name)

    def several(self, operator: str, count: int, *operands: Operand, **attributes: Attribute) -> list[str]:
        """Adds a node with `count` outputs. An operand that this opset takes as an attribute is passed as one."""
        domain, _, operator = operator.rpartition(".")
        inputs: list[Any] = list(operands)
        for position, formal in enumerate([] if domain else onnx.defs.get_schema(operator, self.opset).inputs):
            if formal.name in attributes:
                inputs += [None] * (position + 1 - len(inputs))
                inputs[position] = attributes.pop(formal.name)
        outputs = [f"{operator}{len(self.nodes)}_{output}" for output in range(count)]
        self.nodes.append(helper.make_node(operator, [self.name(each) for each in inputs], outputs, domain=domain))
        self.nodes[-1].attribute.extend(helper.make_attribute(name, value) for name, value in attributes.items())
        return outputs

    def __call__(self, operator: str, *operands: Operand, **attributes: Attribute) -> str:
        return self.several(operator, 1, *operands, **attributes)[0]


@dataclass(frozen=True)
class Case:
    """A graph on one input of `shape`, which leaves out the batch. It is valid from opset `since` to `until`."""

    name: str
    shape: Sequence[int]
    build: Callable[[Graph], str | list[str]]
    since: int = 8
    until: int = 1000
    # False for a graph that moves the batch axis, which only a batch of one may do.
    fixed_batch: bool = True
    # Whether the inputs are multiples of 1/16 with a wide range, which makes ties and saturation common.
    on_grid: bool = False

    def on_a_grid(self) -> "Case":
        return replace(self, on_grid=True)

    def model(self, opset: int, batch: int | None) -> onnx.ModelProto:
        """The model for a fixed batch size, or an open one."""
        graph = Graph(opset, batch or 1)
        results = self.build(graph)
        names = [results] if isinstance(results, str) else results
        fed = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [batch or "batch", *self.shape])
        outputs = [helper.make_empty_tensor_value_info(name) for name in names]
        opsets = [helper.make_opsetid("", opset)]
        proto = helper.make_graph(graph.nodes, "case", [fed], outputs, graph.stored)
        version = max(4, helper.find_min_ir_version_for(opsets))
        opsets += [helper.make_opsetid(domain, 1) for domain in {node.domain for node in graph.nodes} - {""}]
        return helper.make_model(proto, opset_imports=opsets, ir_version=version)


def single(
    operator: str,
    shape: Sequence[int],
    *operands: Operand,
    weights: Sequence[Sequence[int]] = (),
    since: int = 8,
    until: int = 1000,
    on_grid: bool = False,
    **attributes: Attribute,
) -> Case:
    """One node, on the input, then random tensors of the shapes in `weights`, then `operands`."""

    def build(graph: Graph) -> str:
        return graph(operator, "x", *(graph.weights(*each) for each in weights), *operands, **attributes)

    name = f"{operator} {shape} {weights or ''} {operands or ''} {attributes or ''}"
    return Case(name, shape, build, since, until, on_grid=on_grid)
