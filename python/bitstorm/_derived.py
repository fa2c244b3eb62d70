"""Tensors that a module computes from those that it stores: by pruning, by weight norm, or from doubles.

PyTorch's exporter would hide the stored tensors or fail. So the module is exported with plain tensors, and each is then
replaced in the graph by the node that computes it.
"""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ._calls import require
from ._data import is_a
from ._libraries import plain
from ._native import Error

#: The domain of the operators that only bitstorm runs.
DOMAIN = "bitstorm"
#: For each class of parametrisation, the operator that computes it and the tensors that it stores.
PARAMETRISATIONS = {
    "_WeightNorm": ("WeightNorm", ["original1", "original0"]),
    "FakeSparsity": ("Masked", ["original", "0.mask"]),
}


@dataclass
class Recipe:
    """An operator, the stored tensors that it reads by their names, and its attributes."""

    operator: str
    tensors: dict[str, Any]
    attributes: dict[str, Any] = field(default_factory=dict)


def copy_of(module: Any) -> Any:
    """A deep copy. PyTorch alone refuses to copy the tensors that pruning and weight norm have computed."""
    attributes = (value for layer in module.modules() for value in vars(layer).values())
    computed = {id(it): it.detach().clone() for it in attributes if is_a(it, "torch", "Tensor") and not it.is_leaf}
    try:
        return copy.deepcopy(module, computed)
    except Exception as cause:
        raise Error(f"the module cannot be copied, so export it to ONNX yourself: {plain(cause)}") from cause


def hooks_of(layer: Any) -> list[Any]:
    """The hooks by which `layer` is pruned or weight-normed."""
    hooks = layer._forward_pre_hooks.values()
    return [hook for hook in hooks if is_a(hook, "torch", "BasePruningMethod") or is_a(hook, "torch", "WeightNorm")]


def make_plain(module: Any) -> dict[str, Recipe]:
    """Turns each pruned or weight-normed tensor of `module` into a parameter, and returns how each was computed."""
    torch, recipes = require("torch", "torch"), {}
    for path, layer in list(module.named_modules()):
        prefix = f"{path}." if path else ""

        def stored(*names: str, prefix: str = prefix, layer: Any = layer) -> dict[str, Any]:
            tensors = dict(layer.named_parameters()) | dict(layer.named_buffers())
            return {prefix + name: tensors[name].detach().clone() for name in names}

        for hook in hooks_of(layer):
            if is_a(hook, "torch", "WeightNorm"):
                tensors = stored(f"{hook.name}_v", f"{hook.name}_g")
                recipes[prefix + hook.name] = Recipe("WeightNorm", tensors)
                torch.nn.utils.remove_weight_norm(layer, hook.name)
            else:
                name = hook._tensor_name
                recipes[prefix + name] = Recipe("Masked", stored(f"{name}_orig", f"{name}_mask"))
                require("torch.nn.utils.prune", "torch").remove(layer, name)
        steps = getattr(layer, "parametrizations", {})
        kinds = {name: "+".join(type(step).__name__ for step in own) for name, own in steps.items()}
        if steps and PARAMETRISATIONS.keys() >= set(kinds.values()):
            values = {name: torch.nn.Parameter(getattr(layer, name).detach()) for name in steps}
            for name, kind in kinds.items():
                operator, parts = PARAMETRISATIONS[kind]
                recipes[prefix + name] = Recipe(operator, stored(*(f"parametrizations.{name}.{it}" for it in parts)))
            # `remove_parametrizations` would change the layer's class, which the user's own module shares.
            layer.__class__ = type(layer).__bases__[0]
            del layer.parametrizations
            for name, value in values.items():
                layer.register_parameter(name, value)
    return recipes


def restore(model: Any, recipes: dict[str, Recipe], doubles: dict[str, Any]) -> None:
    """Makes the ONNX `model` compute the tensors that have `recipes`, and read the upper halves of the `doubles`."""
    for name, recipe in recipes.items():
        replace(model, name, recipe)
        doubles |= {name: it for name, it in recipe.tensors.items() if it.element_size() == 8}
    torch = require("torch", "torch")
    for name, tensor in doubles.items():
        halves = np.asarray(tensor.detach().numpy().view(np.uint64) >> np.uint64(32)).astype(np.uint32).view(np.int32)
        replace(model, name, Recipe("UpperHalves", {name: torch.from_numpy(halves)}))


def replace(model: Any, name: str, recipe: Recipe) -> None:
    """Lets a node compute what was the initializer `name`, if the graph has one."""
    onnx, graph = require("onnx", "torch"), model.graph
    if not any(tensor.name == name for tensor in graph.initializer):
        return
    for entries in (graph.initializer, graph.value_info):
        for position in reversed([at for at, entry in enumerate(entries) if entry.name == name]):
            del entries[position]
    result = f"{name}/{recipe.operator}"
    for node in all_nodes(graph):
        node.input[:] = [result if read == name else read for read in node.input]
    domain = "" if onnx.defs.has(recipe.operator) else DOMAIN
    node = onnx.helper.make_node(recipe.operator, list(recipe.tensors), [result], domain=domain, **recipe.attributes)
    graph.node.insert(0, node)
    graph.initializer.extend(initializer(*entry) for entry in recipe.tensors.items())
    if domain and all(opset.domain != domain for opset in model.opset_import):
        model.opset_import.add(domain=domain, version=1)


def all_nodes(graph: Any) -> Iterator[Any]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g) if attribute.HasField("g") else ()


def initializer(name: str, tensor: Any) -> Any:
    onnx, torch = require("onnx", "torch"), require("torch", "torch")
    kind = {"float32": "FLOAT", "float64": "DOUBLE"}.get(kind := str(tensor.dtype).removeprefix("torch."), kind.upper())
    data = tensor.detach().contiguous().reshape(-1).view(torch.uint8).numpy().tobytes()
    return onnx.TensorProto(name=name, dims=tensor.shape, data_type=getattr(onnx.TensorProto, kind), raw_data=data)
