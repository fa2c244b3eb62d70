"""A transformers language model and its prompts, as the folder and the file that the command line reads."""

import io
import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ._calls import Contents, require
from ._data import is_a, is_path
from ._libraries import EXPORTS, plain, without_their_warnings
from ._native import Error
from ._scratch import Scratch

#: The starts of a text before which a CSV file has an apostrophe, so that no spreadsheet takes it for a formula.
GUARDED = r"^'(?= *[=+\-@\t\r'])"


def are_prompts(data: object) -> bool:
    is_list = isinstance(data, list | tuple | pd.Series | np.ndarray)
    items: Any = data
    return is_list and len(items) > 0 and all(isinstance(item, str) for item in items)


def is_language_model(model: Any, data: object, settings: dict[str, Any]) -> bool:
    """Whether `model` is to write text. A decoder that is given arrays of tokens is exported as any other module."""
    if is_path(model):
        return Path(model).is_dir()
    if isinstance(model, tuple) or settings.get("tokenizer") is not None or is_a(model, "transformers", "Pipeline"):
        return True
    is_text_file = is_path(data) and Path(str(data)).suffix not in (".npy", ".npz")
    takes_text = is_text_file or are_prompts(data) or (data is None and "input_shape" not in settings)
    return takes_text and is_a(model, "transformers", "GenerationMixin")


def prompts(name: str, data: Any) -> Contents:
    if not are_prompts(data):
        raise Error(f"{name} must be a path or a list of prompts for a language model, not {type(data).__name__}")
    return Contents(f"{name}.jsonl", "".join(json.dumps({"prompt": prompt}) + "\n" for prompt in data).encode())


def folder_of(model: Any, settings: dict[str, Any], scratch: Scratch) -> Path:
    """The folder that holds `model` and its tokenizer, which is taken out of `settings`. A model in memory is saved
    into `scratch`.
    """
    tokenizer = settings.pop("tokenizer", None)
    if is_path(model):
        if tokenizer is not None:
            raise Error("a folder has its own tokenizer.json; leave out tokenizer=")
        return Path(model)
    if is_a(model, "transformers", "Pipeline"):
        model, tokenizer = model.model, tokenizer or model.tokenizer
    elif isinstance(model, tuple) and len(model) == 2:
        model, tokenizer = model
    if not is_a(model, "transformers", "PreTrainedModel"):
        raise Error(f"a model with a tokenizer must be a model of transformers, not {type(model).__name__}")
    folder = scratch.path / (Path(model.name_or_path).name or type(model).__name__)

    def save() -> None:
        with without_their_warnings():
            (own_tokenizer(model) if tokenizer is None else tokenizer).save_pretrained(folder)
            model.save_pretrained(folder)

    try:
        EXPORTS.run(save)
    except (AttributeError, OSError, RuntimeError, ValueError) as cause:
        raise Error(f"transformers cannot save this model and its tokenizer: {plain(cause)}") from cause
    return folder


def own_tokenizer(model: Any) -> Any:
    """The tokenizer of the checkpoint that `model` was loaded from."""
    if not model.name_or_path:
        raise Error("this model was not loaded from a checkpoint, so give its tokenizer as tokenizer=")
    return require("transformers", "torch").AutoTokenizer.from_pretrained(model.name_or_path)


def continuations(table: str) -> pd.DataFrame:
    """The table of `predict`, with each continuation exactly as the model wrote it."""
    frame = pd.read_csv(io.StringIO(table, newline=""), dtype={"prediction": str}, keep_default_na=False)
    return frame.assign(prediction=frame["prediction"].str.replace(GUARDED, "", regex=True))
