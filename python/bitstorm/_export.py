"""What the exporters of all kinds of model share."""

import copy
import io
from typing import Any

import numpy as np
import pandas as pd

from ._calls import Contents, call
from ._data import Array, Inputs, contents
from ._native import Error

#: How far our fault-free outputs may be from the model's own, as a share of the largest.
TOLERANCE = 1e-3


class DisagreementError(Error):
    """The exported model does not answer as the model does."""


def onnx_contents(model: Any) -> Contents:
    """An ONNX model without its exporter's notes, which differ from run to run and would make it count as another
    campaign.
    """
    model = copy.deepcopy(model)
    graph = model.graph
    nodes = [*graph.node, *(node for function in model.functions for node in function.node)]
    for part in [
        model,
        graph,
        *nodes,
        *model.functions,
        *graph.input,
        *graph.output,
        *graph.value_info,
        *graph.initializer,
    ]:
        for field in ["doc_string", "metadata_props", "producer_name", "producer_version"]:
            if field in part.DESCRIPTOR.fields_by_name:
                part.ClearField(field)
    graph.name = "model"
    model.opset_import.sort(key=lambda opset: opset.domain)
    if model.ByteSize() >= 2**31:
        raise Error(
            "the model is larger than the limit of 2 GiB; save it as ONNX with external data, and give its path"
        )
    return Contents("model.onnx", model.SerializeToString(deterministic=True))


def our_outputs(model: Contents, inputs: Inputs, **settings: object) -> Array:
    files = {"model": model, "data": contents("data", inputs)}
    _, text = call("predict", {"device": "cpu", "task": "values", **settings}, files, quiet=True)
    return np.asarray(pd.read_csv(io.StringIO(text)).filter(like="score_"), dtype=float)


def check(ours: Array, theirs: Array, library: str, tolerance: float = TOLERANCE) -> None:
    if ours.shape != theirs.shape:
        raise DisagreementError(
            f"the exported model's outputs have the shape {ours.shape}, but {library} gives {theirs.shape}"
        )
    difference, largest = np.abs(ours - theirs), np.abs(theirs).max()
    if not (difference <= tolerance * largest).all():
        rows = (~(difference <= tolerance * largest)).any(axis=1).sum()
        raise DisagreementError(
            f"the exported model differs from {library} on {rows} of {len(ours)} inputs, by up to "
            f"{difference.max():.3g} where the largest output is {largest:.3g}, so it cannot stand for it"
        )
