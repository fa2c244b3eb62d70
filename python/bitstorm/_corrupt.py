"""Faulty copies of models."""

import copy
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from . import _module_words
from ._calls import call, require
from ._data import is_a, is_path, to_inputs
from ._native import UsageError
from ._scratch import Scratch
from ._subject import export, fault_file


def corrupt(model: Any, faults: Any = None, *, data: Any = None, **settings: Any) -> Any:
    """A copy of `model` with faults in its stored numbers, all at once. The model itself stays as it is.

    `faults` is a frame or a CSV file as for `fault_list`, or addresses as for `replay`. Or give `ber`. `settings` are
    the flags of `bitstorm corrupt --help`.

    A module, an `onnx.ModelProto` and a model of XGBoost or LightGBM give a copy of their own kind. One of scikit-learn
    gives an `onnx.ModelProto`. A path needs `out`, and gives that path.

    `data` is for a tree model in memory, whose export is then made and checked as in a campaign on that data. A
    pipeline with a `ColumnTransformer` needs it.

    >>> faulty = bitstorm.corrupt(model, "conv1.weight:17:30:flip")
    >>> bitstorm.corrupt("net.tflite", result.faults.nlargest(1, "unsafe"), out="faulty.tflite")
    """
    scratch = Scratch()
    if faults is not None:
        settings |= as_setting(faults)
    if isinstance(frame := settings.get("fault_list"), pd.DataFrame):
        settings["fault_list"] = scratch.path / "faults.csv"
        settings["fault_list"].write_bytes(fault_file(frame).data)
    if is_path(model):
        if settings.get("out") is None:
            raise UsageError("the faulty copy of a file is a file, so give its path as out")
        call("corrupt", settings | {"model": model}, {})
        return Path(settings["out"])
    if settings.get("out") is not None:
        raise UsageError("out is for a model's file; save the copy that is returned as you would save the model")
    if is_a(model, "torch", "Module"):
        return _module_words.corrupt(model, settings)
    original = export(model, None if data is None or is_path(data) else to_inputs(data, None)[0], settings)
    source, out = scratch.path / original.name, scratch.path / f"faulty-{original.name}"
    source.write_bytes(model.SerializeToString() if type(model).__name__ == "ModelProto" else original.data)
    call("corrupt", settings | {"model": source, "out": out}, {})
    return read_like(getattr(model, "best_estimator_", model), out)


def as_setting(faults: Any) -> dict[str, Any]:
    if isinstance(faults, pd.Series) and "tensor" in faults.index:
        faults = faults.to_frame().T
    is_file = isinstance(faults, str) and (faults.lower().endswith(".csv") or os.path.isfile(faults))
    if is_file or isinstance(faults, pd.DataFrame | os.PathLike):
        return {"fault_list": faults}
    addresses = [faults] if isinstance(faults, str) or not isinstance(faults, Iterable) else list(faults)
    if not addresses or not all(isinstance(address, str) for address in addresses):
        raise UsageError("faults must be a frame, a CSV file, or addresses such as 'conv1.weight:17:30:flip'")
    return {"replay": "+".join(addresses)}


def read_like(model: Any, path: Path) -> Any:
    """The model in the file at `path`, as an object of the library that `model` is from."""
    if path.suffix == ".onnx":
        return require("onnx", "torch").load(path)
    if path.suffix == ".ubj":
        booster = require("xgboost", "xgboost").Booster(model_file=path)
    else:
        booster = require("lightgbm", "lightgbm").Booster(model_file=path)
    if isinstance(model, type(booster)):
        return booster
    # The estimators of both libraries keep their trees in this attribute, and have no public way to set it.
    estimator = copy.deepcopy(model)
    estimator._Booster = booster
    return estimator
