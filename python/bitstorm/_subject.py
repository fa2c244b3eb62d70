"""Turns the model, the data and the labels of a call into settings and the contents of files."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from . import _images, _language, _torch, _trees
from ._calls import Contents, warn
from ._data import Inputs, contents, is_a, is_path, to_array, to_inputs
from ._export import onnx_contents
from ._libraries import EXPORTS
from ._native import Error
from ._scratch import Scratch

#: The task `values` measures its scales on this many of the first inputs, whichever are chosen.
SCALED_INPUTS = 100


@dataclass
class Subject:
    settings: dict[str, Any]
    #: The files that exist only in memory, by the setting that would name each.
    contents: dict[str, Contents] = field(default_factory=dict)
    #: The files in memory that the native code can read only from disk.
    files: dict[str, Contents] = field(default_factory=dict)
    #: The model's own labels, where its file has only their positions.
    classes: list[Any] | None = None
    #: Where a language model that was in memory has been saved.
    folder: Scratch | None = None


def export(model: Any, inputs: Inputs | None, settings: dict[str, Any]) -> Contents:
    """Exports `model` to a file in memory. Takes `input_shape` out of `settings` if the export consumes it."""
    if is_a(model, "torch", "Module"):
        shape = settings.pop("input_shape", None)
        sizes = None if shape is None else _images.sizes(shape)
        # Data that is to be resized does not show the size that the module takes.
        return EXPORTS.run(lambda: _torch.export(model, None if settings.get("resize") else inputs, sizes))
    if _trees.is_tree_model(model):
        return EXPORTS.run(lambda: _trees.export(model, inputs))
    if type(model).__name__ == "ModelProto":
        return onnx_contents(model)
    raise Error(
        "model must be a path, an onnx.ModelProto, a torch.nn.Module, or a fitted scikit-learn, XGBoost or LightGBM "
        f"model, not {type(model).__name__}"
    )


def with_language_model(subject: Subject, model: Any, data: Any, labels: Any) -> Subject:
    if labels is not None:
        raise Error("a language model takes no labels; give its tokenizer as tokenizer=")
    if is_path(data):
        subject.settings["data"] = data
    else:
        subject.contents["data"] = _language.prompts("data", data)
    if (calibration := subject.settings.get("calibrate")) is not None and not is_path(calibration):
        subject.files["calibrate"] = _language.prompts("calibrate", calibration)
    subject.folder = Scratch()
    subject.settings["model"] = _language.folder_of(model, subject.settings, subject.folder)
    return subject


def fault_file(faults: pd.DataFrame) -> Contents:
    return Contents("faults.csv", faults.to_csv(index=False, lineterminator="\n").encode())


def prepare(model: Any, data: Any, labels: Any, settings: dict[str, Any]) -> Subject:
    subject, inputs, column = Subject(settings), None, settings.get("label_column")
    if isinstance(faults := settings.get("fault_list"), pd.DataFrame):
        subject.files["fault_list"] = fault_file(faults)
    if _language.is_language_model(model, data, settings):
        return with_language_model(subject, model, data, labels)
    if is_path(data):
        settings["data"] = data
    else:
        skip, limit = settings.get("skip") or 0, settings.get("limit")
        enough = max(skip + limit, SCALED_INPUTS) if isinstance(skip, int) and isinstance(limit, int) else None
        inputs, own_labels = to_inputs(data, enough)
        if labels is None and isinstance(inputs, pd.DataFrame) and column in list(inputs.columns):
            inputs, own_labels = inputs.drop(columns=settings.pop("label_column")), inputs[column]
        labels = own_labels if labels is None else labels
        subject.contents["data"] = contents("data", inputs)
    if (calibration := settings.get("calibrate")) is not None and not is_path(calibration):
        others = to_inputs(calibration, None, "calibrate")[0]
        if isinstance(others, pd.DataFrame) and settings.get("label_column") is None and column in list(others.columns):
            others = others.drop(columns=column)
        subject.files["calibrate"] = contents("calibrate", others)

    if is_path(model):
        settings["model"] = model
    else:
        if is_a(model, "torch", "Module"):
            _images.complete(model, data, inputs, settings)
        subject.contents["model"] = export(model, inputs, settings)
        classes = np.asarray(getattr(model, "classes_", [])).tolist()
        if subject.contents["model"].name != "model.onnx" and classes != list(range(len(classes))):
            subject.classes = classes

    if labels is None or is_path(labels):
        settings["labels"] = labels
        if subject.classes and (labels is not None or settings.get("label_column") is not None):
            warn(f"labels in a file are taken for positions among the classes {subject.classes}; pass them in memory")
    else:
        array = to_array(labels, "labels")
        if subject.classes:
            position = {label: position for position, label in enumerate(subject.classes)}
            array = np.array([position.get(label, -1) for label in array.reshape(-1).tolist()])
        subject.contents["labels"] = contents("labels", array)
    return subject
