"""Exports a `torch.nn.Module`, and checks the export against it."""

import importlib
import inspect
import io
import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from . import _derived, _quantised
from ._calls import Contents, require
from ._data import Array, Inputs, to_array
from ._export import TOLERANCE, check, onnx_contents, our_outputs
from ._libraries import plain, without_their_warnings
from ._native import Error

#: How many inputs the export is checked on.
CHECKED = 2
#: How far the outputs may be from those of a module that rounds its activations, as a share of the largest. A sum in
#: another order can round to the next word, and later layers carry that step on.
ROUNDED_TOLERANCES = {"torch.float16": 0.01, "torch.bfloat16": 0.05, "quantised": 0.05}


def export(module: Any, inputs: Inputs | None, shape: Sequence[int] | None) -> Contents:
    """Exports `module` to ONNX. `shape` is the shape of one input, for data that does not show it."""
    torch = require("torch", "torch")
    require("onnx", "torch")
    require("onnxscript", "torch")
    module = _derived.copy_of(module).cpu().eval()
    kind = next((weight.dtype for weight in module.parameters() if weight.is_floating_point()), torch.float32)

    def arguments(example: Any, row: int) -> tuple[tuple[Any, ...], dict[str, Any]]:
        def tensor(array: Array) -> Any:
            values = torch.tensor(array[row : row + 1])
            return values.to(kind) if values.is_floating_point() else values

        named = {name: tensor(array) for name, array in example.items()} if isinstance(example, dict) else {}
        return () if named else (tensor(example),), named

    failures = []
    for example in examples(module, inputs, shape):
        count = len(next(iter(example.values())) if isinstance(example, dict) else example)
        try:
            with torch.no_grad():
                calls = [arguments(example, row) for row in range(count)]
                theirs = np.stack([np.concatenate(list(leaves(module(*args, **named)))) for args, named in calls])
            break
        except Exception as cause:
            failures.append(cause)
    else:
        raise Error(f"the module does not run on the data: {plain(failures[0])}") from failures[0]

    is_quantised = any(map(_quantised.is_quantised, module.modules()))
    tolerance = ROUNDED_TOLERANCES.get("quantised" if is_quantised else str(kind), TOLERANCE)
    recipes = _derived.make_plain(module)
    # The stand-ins are subclasses of PyTorch's module, so their file cannot be imported without PyTorch.
    module, of_stand_ins = importlib.import_module("._dynamic", __package__).make_plain(module)
    doubles = {}
    if kind == torch.float64:
        doubles = {name: tensor.clone() for name, tensor in module.state_dict().items() if tensor.dtype == kind}
        module, kind = module.float(), torch.float32
    proto = to_onnx(module, *arguments(example, 0))
    _derived.restore(proto, recipes | of_stand_ins, doubles)
    model = onnx_contents(proto)
    check(our_outputs(model, example), theirs, "the module", tolerance)
    return model


def to_onnx(module: Any, args: tuple[Any, ...], named: dict[str, Any]) -> Any:
    torch = require("torch", "torch")
    # The exporter logs matters that do not concern the user, such as packages that it could use.
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    try:
        logger.setLevel(logging.ERROR)
        with without_their_warnings():
            if not any(map(_quantised.is_quantised, module.modules())):
                # Optimising would fold batch norm into the weights, and rename them.
                how: dict[str, Any] = {"dynamo": True, "optimize": False, "verbose": False}
                return torch.onnx.export(module, args, kwargs=named, **how).model_proto
            # Only the older exporter takes quantised tensors.
            file, names = io.BytesIO(), [name for name in inspect.signature(module.forward).parameters if name in named]
            how = {"dynamo": False, "do_constant_folding": False, "opset_version": 17, "input_names": names or None}
            torch.onnx.export(module, args, file, kwargs=named, **how)
    except Exception as cause:
        raise Error(f"PyTorch cannot export the module to ONNX: {plain(cause)}") from cause
    finally:
        logger.setLevel(level)
    proto = require("onnx", "torch").load_from_string(file.getvalue())
    _quantised.name_tensors(proto, module)
    return proto


def leaves(output: Any) -> Iterator[Array]:
    """Each tensor in an output, flattened."""
    if isinstance(output, Mapping | list | tuple):
        for part in output.values() if isinstance(output, Mapping) else output:
            yield from leaves(part)
    elif hasattr(output, "detach"):
        yield to_array(output.reshape(-1), "the output").astype(float)


def examples(module: Any, inputs: Inputs | None, shape: Sequence[int] | None) -> Iterator[Array | dict[str, Array]]:
    """A few inputs, in each form that the module may take them. bitstorm brings the data to the same form."""
    if shape is not None or inputs is None:
        # timm's models know the size that they were trained on.
        shape = shape or getattr(module, "pretrained_cfg", {}).get("input_size")
        if shape is None:
            raise Error(
                "the data does not show the shape that the module takes; give input_shape=(channels, rows, columns)"
            )
        yield np.random.default_rng(0).random((CHECKED, *shape), np.float32)
    elif isinstance(inputs, dict):
        yield {name: array[:CHECKED] for name, array in inputs.items()}
    else:
        array = to_array(inputs.iloc[:CHECKED] if isinstance(inputs, pd.DataFrame) else inputs[:CHECKED], "data")
        if array.dtype.kind not in "biuf" or len(array) == 0:
            raise Error("the data must hold numbers, and at least one input")
        floats = array.astype(np.float32) / np.float32(255 if array.dtype.itemsize == 1 and array.dtype != bool else 1)
        if array.dtype.kind != "f" and array.dtype.itemsize > 1:
            yield array
        if array.ndim == 4 and array.shape[3] <= 4 < array.shape[1]:
            yield np.ascontiguousarray(floats.transpose(0, 3, 1, 2))
        # A convolution would take a batch of one grey image for one image without a batch axis.
        if array.ndim == 3 and any(type(layer).__name__ == "Conv2d" for layer in module.modules()):
            yield floats[:, None]
        yield floats
        yield floats.reshape(len(floats), -1)
