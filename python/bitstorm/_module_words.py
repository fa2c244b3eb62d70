"""Puts faults into the words that a copy of a `torch.nn.Module` stores. It needs no export, so any module will do."""

import json
from collections.abc import Iterator, Mapping
from math import prod
from typing import Any

import numpy as np

from . import _native, _quantised
from ._calls import flags, require
from ._derived import copy_of, hooks_of

#: The name of each type's words. Faults strike the upper half of a double.
FORMATS = {"float32": "f32", "float16": "f16", "bfloat16": "bf16", "float64": "f64-high", "int8": "int8"}


def corrupt(module: Any, settings: Mapping[str, object]) -> Any:
    module = copy_of(module)
    layers = {path: (layer, stored(layer)) for path, layer in module.named_modules(remove_duplicate=False)}
    owners = {f"{path}.{name}".lstrip("."): (path, name) for path, (_, tensors) in layers.items() for name in tensors}
    for tensor, masks in _native.masks(json.dumps(list(descriptions(layers))), flags(settings)):
        path, name = owners[tensor]
        layer, tensors = layers[path]
        apply(tensors[name], np.array(masks, np.uint32).reshape(-1, 4))
        _quantised.store(layer, tensors)
        # Pruning and weight norm compute their tensor only before a call, so `layer.weight` would still be golden.
        for hook in hooks_of(layer):
            hook(layer, ())
    return module


def stored(layer: Any) -> dict[str, Any]:
    """The tensors of `layer` itself that faults can hit."""
    tensors = dict(layer.named_parameters(recurse=False)) | dict(layer.named_buffers(recurse=False))
    tensors |= _quantised.tensors(layer)
    return {name: tensor for name, tensor in tensors.items() if type_of(tensor) in FORMATS and tensor.numel() > 0}


def type_of(tensor: Any) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def descriptions(layers: Mapping[str, tuple[Any, dict[str, Any]]]) -> Iterator[dict[str, Any]]:
    """Each tensor as the native code takes it."""
    seen = set()
    for path, (layer, tensors) in layers.items():
        for name, tensor in tensors.items():
            scales, zero_points = (tensors.get(f"{name}.{part}") for part in _quantised.PARTS)
            yield {
                "name": f"{path}.{name}".lstrip("."),
                "layer": path.partition(".parametrizations.")[0] or name,
                # A tensor that several layers share meets a bit error rate once, under its first name.
                "target": "" if id(tensor) in seen else target(layer, name, tensor),
                "shape": list(tensor.shape),
                "format": FORMATS[type_of(tensor)],
                "scales": [] if scales is None else scales.reshape(-1).tolist(),
                "zero_points": [] if zero_points is None else zero_points.reshape(-1).tolist(),
                "run": max(prod(tensor.shape[1:]), 1),
            }
            seen.add(id(tensor))


def target(layer: Any, name: str, tensor: Any) -> str:
    is_mask = name.endswith("_mask") or type(layer).__name__ == "FakeSparsity"
    if is_mask or name.endswith(("_g", "original0", *(f".{part}" for part in _quantised.PARTS))):
        return "scale"
    if "Norm" in type(layer).__name__:
        return "norm"
    if "bias" in name:
        return "bias"
    return "weight" if tensor.dim() > 1 and ("weight" in name or name in ("original", "original1")) else "other"


def apply(tensor: Any, masks: Any) -> None:
    """Applies `masks`, each a row of element, AND, OR and XOR, to the words of `tensor`."""
    torch = require("torch", "torch")
    values, size = tensor.detach().cpu().clone(memory_format=torch.contiguous_format), tensor.element_size()
    words = values.reshape(-1).view(torch.uint8).numpy().view(f"u{min(size, 4)}")
    index, (kept, ones, flipped) = masks[:, 0], masks[:, 1:].astype(words.dtype).T
    if size == 8:
        # A fault that replaces the upper half of a double clears its lower half, so that `zero` gives exactly zero.
        words[::2][index[(kept & ~ones) == 0]] = 0
        words = words[1::2]
    words[index] = (words[index] & kept | ones) ^ flipped
    tensor.data.copy_(values)
