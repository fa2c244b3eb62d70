"""Arrays, tensors, frames and loaders, as the contents of the files that the command line reads."""

import csv
import io
import os
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ._calls import Contents
from ._native import Error

Array: TypeAlias = NDArray[Any]
#: The forms that a model's inputs can have in memory.
Inputs: TypeAlias = Array | dict[str, Array] | pd.DataFrame


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def is_a(value: object, package: str, name: str) -> bool:
    """Whether `value` is an instance of the class `name` of `package`, which need not be installed."""
    return any(kind.__name__ == name and kind.__module__.split(".")[0] == package for kind in type(value).__mro__)


def to_array(value: Any, what: str) -> Array:
    if is_a(value, "torch", "Tensor"):
        value = value.detach().cpu()
        value = (value.float() if "bfloat16" in str(value.dtype) else value).numpy()
    try:
        array = np.asarray(value.toarray() if hasattr(value, "toarray") else value)
    except (ValueError, TypeError, RuntimeError) as cause:
        raise Error(f"{what} cannot be made into one array: {cause}") from cause
    if array.ndim == 0:
        raise Error(f"{what} must be a path, an array, a tensor or a frame, not {type(value).__name__}")
    if array.dtype != object:
        return array
    try:
        return array.astype(str if any(isinstance(cell, str) for cell in array.flat) else float)
    except (ValueError, TypeError) as cause:
        raise Error(f"{what} holds objects that are neither numbers nor text") from cause


def to_inputs(data: Any, enough: int | None, what: str = "data") -> tuple[Inputs, Array | None]:
    """The inputs, and the labels if they come with them. A loader is read until it has given `enough`."""
    if isinstance(data, pd.DataFrame):
        return data, None
    if isinstance(data, Mapping):
        arrays = {str(name): to_array(value, f"{what}[{name!r}]") for name, value in data.items()}
        return arrays, arrays.pop("labels", None)
    if is_a(data, "torch", "DataLoader"):
        return from_batches(data, enough)
    return to_array(data, what), None


def from_batches(loader: Iterable[Any], enough: int | None) -> tuple[Inputs, Array | None]:
    batches: list[Any] = []
    labels, count = [], 0
    for batch in loader:
        inputs, *rest = batch if isinstance(batch, list | tuple) else [batch]
        if len(rest) > 1:
            raise Error("a loader must give inputs, or inputs and labels; put several inputs into a dict by name")
        inputs, own = to_inputs(inputs, None)
        batches.append(inputs)
        labels += [to_array(label, "the loader's labels") for label in rest or ([] if own is None else [own])]
        count += len(next(iter(inputs.values())) if isinstance(inputs, dict) else inputs)
        if enough is not None and count >= enough:
            break
    try:
        if batches and isinstance(batches[0], dict):
            joined: Inputs = {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
        else:
            joined = np.concatenate(batches)
        return joined, np.concatenate(labels) if labels else None
    except (ValueError, KeyError) as cause:
        raise Error(f"the loader's batches cannot be joined; pad them to one shape ({cause})") from cause


def contents(name: str, value: Inputs) -> Contents:
    if isinstance(value, pd.DataFrame):
        return Contents(f"{name}.csv", table(value))
    file = io.BytesIO()
    if isinstance(value, dict):
        np.savez(file, allow_pickle=False, **value)
        return Contents(f"{name}.npz", file.getvalue())
    np.save(file, np.ascontiguousarray(value), allow_pickle=False)
    return Contents(f"{name}.npy", file.getvalue())


def table(frame: pd.DataFrame) -> bytes:
    """A frame as CSV that reads back exactly."""
    names = [str(name) for name in frame.columns]
    if names == [str(position) for position in range(len(names))]:
        names = [f"Column_{name}" for name in names]
    # A header of numbers would look like a row. Numeric names get an X in front, since names match with or without the
    # X that R puts before a digit.
    names = [f"X{name}" if name.replace(".", "", 1).lstrip("-").isdigit() else name for name in names]
    widened = frame.astype({name: "float64" for name, kind in frame.dtypes.items() if kind in ("float16", "float32")})
    return str(
        widened.to_csv(index=False, header=names, na_rep="NaN", quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    ).encode()
