"""The commands of the command line, as functions."""

import io
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from . import _language, _native
from ._calls import Contents, StoppedEarly, call, flags
from ._data import is_path, to_inputs
from ._results import BitMap, Result
from ._scratch import Scratch
from ._subject import export, prepare


def run(model: object, data: object, labels: object = None, **settings: object) -> Result:
    """Runs a campaign of single faults, and counts their outcomes.

    `model` is a path, an `onnx.ModelProto`, a `torch.nn.Module`, or a fitted scikit-learn, XGBoost or LightGBM model.
    `data` is a path, an array, a tensor, a dict of those, a frame or a `DataLoader`. `settings` are the flags of
    `bitstorm run --help`. `fault_list` may be a frame, and `calibrate` whatever `data` may be. With `out=`, the same
    call resumes after an interruption. A list as `protect` or `format` compares its items: see `Result.variants`.

    A language model is a Hugging Face folder, or a model of transformers with `tokenizer=`. Its `data` is a list of
    prompts, or a path.

    `rule` is a function that replaces the task's rule. It gets the golden and the faulty outputs of some trials, as two
    arrays of the shape `[trials, outputs]`, and returns for each trial whether it is Unsafe.

    Ctrl-C raises `KeyboardInterrupt`. Once faults have begun to run, its attribute `result` holds the results so far.
    The same holds for an exception that `rule` raises.

    >>> result = bitstorm.run(model, images, labels, fault="flip", bits=range(23, 32), count=10_000)
    >>> bitstorm.run(model, other_images, fault_list=result.faults.query("unsafe > 0"))
    """
    return job("run", model, data, labels, settings)


def sweep(model: object, data: object, labels: object = None, **settings: object) -> Result:
    """Measures accuracy and outcomes against the bit error rate. The arguments are as for `run`.

    >>> bitstorm.sweep(model, images, labels, ber=[1e-6, 1e-5], repeat=10).passes
    """
    return job("sweep", model, data, labels, settings)


def observe(model: object, data: object, labels: object = None, **settings: object) -> Result:
    """Compares each tensor in faulty runs with the golden run. The arguments are as for `run`.

    >>> bitstorm.observe(model, images, replay="conv1.weight:17:30:sa1").observers
    """
    return job("observe", model, data, labels, settings)


def map(model: object, data: object, labels: object = None, **settings: object) -> BitMap:
    """Predicts the effect of flipping every stored bit, and checks that with real injections. The arguments are as for
    `run`.

    >>> found = bitstorm.map(model, images)
    >>> found["conv1.weight"][..., 30].mean(), found.summary["check"]
    """
    return BitMap(job("map", model, data, labels, settings))


def job(command: str, model: object, data: object, labels: object, settings: dict[str, Any]) -> Result:
    subject, scratch = prepare(model, data, labels, settings), Scratch()
    copies, out = subject.contents | subject.files, settings.get("out")
    if out is not None and not is_path(out):
        raise _native.Error(f"out must be a path, not {type(out).__name__}")
    if out is None or settings.get("dry_run") in (True, "true"):
        files = Scratch()
        settings |= paths_in(files, subject.files) | {"out": scratch.path if out is None else out}
        with result_of_interrupt(lambda text: Result(Path(), text, copies, scratch), out is None):
            summary, text = call(command, settings, subject.contents)
        return Result(Path(), text, copies, scratch, plan=summary if summary.get("dry_run") else None)
    with result_of_interrupt(lambda text: Result(Path(out), text, copies)):
        _, text = call(command, settings, copies, keep_in=Path(out))
    return Result(Path(out), text, copies)


@contextmanager
def result_of_interrupt(result: Callable[[str], Result], has_files: bool = True) -> Iterator[None]:
    """Gives the exception that has stopped a command the attribute `result`, if the command has written results."""
    try:
        yield
        return
    except StoppedEarly as stopped:
        cause, text = stopped.__cause__, str(stopped)
    if cause is None or isinstance(cause, KeyboardInterrupt):
        # Python ends with the status of an interrupted program only for this very class.
        cause = KeyboardInterrupt(f"these are the results so far\n\n{text}")
    vars(cause).update({"result": result(text)} if has_files else {})
    raise cause


def paths_in(scratch: Scratch, files: Mapping[str, Contents]) -> dict[str, Path]:
    """Writes `files` into `scratch`, and gives the settings that name them."""
    for file in files.values():
        (scratch.path / file.name).write_bytes(file.data)
    return {key: scratch.path / file.name for key, file in files.items()}


def predict(model: object, data: object, labels: object = None, **settings: object) -> pd.DataFrame:
    """The fault-free answers, to check a model and its preprocessing, or with `replay` the answers under a fault.
    `attrs` holds the accuracy and the task.

    >>> bitstorm.predict(model, images, labels).attrs["golden_accuracy"]
    >>> bitstorm.predict(model, images, replay="conv1.weight:17:30:sa1")
    """
    subject, scratch = prepare(model, data, labels, settings), Scratch()
    summary, text = call("predict", subject.settings | paths_in(scratch, subject.files), subject.contents)
    frame = _language.continuations(text) if summary["task"] == "generation" else answers(text, summary["task"])
    if subject.classes and summary["task"] == "classification":
        frame["prediction"] = [subject.classes[position] for position in frame["prediction"]]
    frame.attrs.update(summary)
    return frame


def answers(table: str, task: str) -> pd.DataFrame:
    """The table of `predict` as a frame. A class may be called NA or NaN, so only numbers can be missing."""
    numbers = [name for name in table.partition("\n")[0].split(",") if name not in ("prediction", "class")]
    missing = dict.fromkeys(numbers, ("NaN",)) | {"prediction": ("", "NaN") if task == "values" else ("",)}
    return pd.read_csv(io.StringIO(table), keep_default_na=False, na_values=missing)


def inspect(model: object, data: object = None, **settings: object) -> dict[str, Any]:
    """A model's layers, tensors and fault populations. A module needs `data` or `input_shape` to be exported.

    >>> pandas.DataFrame(bitstorm.inspect(model, input_shape=(3, 224, 224))["tensors"])
    """
    scratch = Scratch()
    if _language.is_language_model(model, data, settings):
        model = _language.folder_of(model, settings, scratch)
    elif not is_path(model):
        exported = export(model, None if data is None or is_path(data) else to_inputs(data, 2)[0], settings)
        model = scratch.path / exported.name
        model.write_bytes(exported.data)
    return dict(json.loads(_native.inspect(Path(str(model)), flags(settings))))


def devices() -> pd.DataFrame:
    """The graphics adapters, each after its self-test. Without one, campaigns run on the CPU.

    >>> bitstorm.devices()[["index", "kind", "name"]]
    """
    return pd.DataFrame(json.loads(_native.devices()))
