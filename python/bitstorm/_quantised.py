"""Modules that `torch.ao.quantization` has converted. They keep their integers packed, out of `parameters()`."""

from typing import Any

import numpy as np

from ._calls import require
from ._derived import Recipe, initializer
from ._native import Error

#: What a quantised tensor has beside its integers. Each is a tensor of its own, with this added to the name.
PARTS = ("scale", "zero_point")


def is_quantised(layer: Any) -> bool:
    """Whether `layer` is one of PyTorch's quantised layers, or a subclass of one."""
    # A float module that is ready to be quantised has these layers, which come from the same package.
    if type(layer).__name__ in ("FloatFunctional", "FXFloatFunctional"):
        return False
    packages = (kind.__module__.split(".") for kind in type(layer).__mro__)
    return any(it[:3] == ["torch", "ao", "nn"] and "quantized" in it and "reference" not in it for it in packages)


def packed(layer: Any) -> dict[str, Any]:
    """The weights and biases that `layer` has packed, as PyTorch gives them."""
    if not is_quantised(layer) or not hasattr(layer, "set_weight_bias"):
        return {}
    if hasattr(layer, "_all_weight_values"):
        return dict(layer.get_weight() | layer.get_bias())
    return {"weight": layer.weight(), "bias": layer.bias()} if callable(getattr(layer, "weight", None)) else {}


def tensors(layer: Any) -> dict[str, Any]:
    """Copies of the numbers that `layer` has packed, as plain tensors."""
    torch, plain = require("torch", "torch"), {}
    for name, tensor in packed(layer).items():
        if tensor is None:
            continue
        if not tensor.is_quantized:
            # With `dtype=torch.float16` a layer stores halves, but gives floats.
            plain[name] = tensor.detach().to(torch.float16 if name.startswith("weight") else tensor.dtype, copy=True)
            continue
        if tensor.qscheme() == torch.per_tensor_affine:
            scale, zero_point = torch.tensor(tensor.q_scale()), torch.tensor(tensor.q_zero_point())
        else:
            scale, zero_point = tensor.q_per_channel_scales(), tensor.q_per_channel_zero_points()
        levels = tensor.int_repr().contiguous()
        plain |= {name: levels, f"{name}.scale": scale.float(), f"{name}.zero_point": zero_point.to(levels.dtype)}
    return plain


def store(layer: Any, plain: dict[str, Any]) -> None:
    """Packs the `plain` tensors, which `tensors` has given, into `layer` again."""
    torch, new = require("torch", "torch"), packed(layer)
    for name, old in new.items():
        if old is None or not old.is_quantized:
            new[name] = None if old is None else plain[name].to(old.dtype)
            continue
        scale, zero_point = (plain[f"{name}.{part}"] for part in PARTS)
        if scale.dim() == 0:
            new[name] = torch._make_per_tensor_quantized_tensor(plain[name], scale.item(), zero_point.item())
        else:
            axis = old.q_per_channel_axis()
            new[name] = torch._make_per_channel_quantized_tensor(plain[name], scale.double(), zero_point.long(), axis)
    if hasattr(layer, "_all_weight_values"):
        layer.set_weight_bias(new)
    elif new:
        layer.set_weight_bias(new["weight"], new["bias"])


def recipe(prefix: str, name: str, plain: dict[str, Any]) -> Recipe:
    """How the real values of the tensor `name` follow from a layer's `plain` tensors. `prefix` starts their names."""
    if f"{name}.scale" not in plain:
        return Recipe("Cast", {prefix + name: plain[name]}, {"to": 1})
    names = [name, *(f"{name}.{part}" for part in PARTS)]
    return Recipe("DequantizeLinear", {prefix + it: plain[it] for it in names}, {"axis": 0})


def name_tensors(model: Any, module: Any) -> None:
    """Gives the ONNX `model`, which PyTorch's older exporter has made of `module`, the tensors that the module stores.

    That exporter leaves the integers without their names, and rounds each bias to an int32.
    """
    to_array, graph = require("onnx.numpy_helper", "torch").to_array, model.graph
    arrays = {tensor.name: to_array(tensor) for tensor in graph.initializer}
    readers: dict[str, Any] = {}
    for node in graph.node:
        readers |= dict.fromkeys(node.input, node)
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            arrays[node.output[0]] = to_array(node.attribute[0].t)
        elif node.op_type in ("Identity", "Cast") and node.input[0] in arrays:
            arrays[node.output[0]] = arrays[node.input[0]]
    for path, layer in module.named_modules():
        prefix, plain = f"{path}." if path else "", tensors(layer)
        if "weight.scale" not in plain:
            continue
        own, levels = recipe(prefix, "weight", plain).tensors, plain["weight"].numpy()
        for node in graph.node:
            if node.op_type != "DequantizeLinear" or not np.array_equal(arrays.get(node.input[0], ()), levels):
                continue
            node.input[:] = list(own)
            while (node := readers[node.output[0]]).op_type == "Transpose":
                pass
            if "bias" in plain and node.op_type == "MatMul":
                add = readers[node.output[0]]
                add.input[:] = [node.output[0], f"{prefix}bias"]
            elif "bias" in plain:
                node.input[2] = f"{prefix}bias"
        graph.initializer.extend(initializer(prefix + name, tensor) for name, tensor in plain.items())
    weights = (arrays.get(node.input[0]) for node in graph.node if node.op_type == "DequantizeLinear")
    if any(array is not None and array.ndim > 1 for array in weights):
        raise Error("the module has quantised weights that belong to none of its layers, so faults could not name them")
