"""Gives raw pixels the preprocessing that a model of timm or transformers comes with, or asks for it."""

import importlib
import logging
import math
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ._calls import warn
from ._data import Inputs
from ._native import Error

#: The image processors of transformers that do nothing but resize, crop, scale and normalise.
PLAIN_PROCESSORS = {"Beit", "Bit", "CLIP", "ConvNext", "DeiT", "MobileNetV1", "MobileNetV2", "Siglip", "ViT"}
#: Pillow's numbers for the filters that bitstorm has.
FILTERS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic"}
#: Where a user finds the preprocessing of each library's models.
SOURCES = {
    "torchvision": "print(weights.transforms()) shows them, where weights is such as ResNet50_Weights.DEFAULT",
    "timm": "the timm model's pretrained_cfg holds them",
    "transformers": "the model's image processor holds them",
}
EXAMPLES = {
    "mean": "mean=(0.485, 0.456, 0.406)",
    "std": "std=(0.229, 0.224, 0.225)",
    "resize": 'resize="crop", crop_from=256, interpolation="bilinear"',
    "input_shape": "input_shape=(3, 224, 224)",
}


@dataclass
class Preprocessing:
    """What is known of a model's own preprocessing, as keywords."""

    #: The keywords `mean` and `std`, for pixels of 0 to 1.
    colours: dict[str, Any] = field(default_factory=dict)
    #: The keywords `resize`, `crop_from` and `interpolation`.
    geometry: dict[str, Any] = field(default_factory=dict)
    input_shape: tuple[int, ...] | None = None


def complete(module: Any, data: Any, inputs: Inputs | None, settings: dict[str, Any]) -> None:
    """Adds the module's own preprocessing to `settings`. `inputs` is the data if that is in memory."""
    library = library_of(module)
    if library is None:
        return
    is_files = inputs is None and are_image_files(Path(data))
    if not is_files and not is_8_bit(data, inputs):
        if inputs is None and Path(data).suffix != ".npy" and settings.get("mean") is None:
            warn(
                f"{os.fsdecode(data)} is not normalised for this {library} model; give mean and std if it holds pixels"
            )
        return
    # An array's shape gives the size at which the model is to run, unless it is to be resized.
    is_resized = is_files or settings.get("resize") is not None
    needed = ["mean", "std", *(["resize", "input_shape"] if is_resized else [])]
    if all(settings.get(name) is not None for name in needed):
        return

    own = own_preprocessing(module, settings.get("input_shape"))
    defaults = dict(own.colours) if is_scaled_to_one(settings.get("scale")) else {}
    if is_resized:
        defaults |= {"input_shape": own.input_shape} | (own.geometry if settings.get("resize") is None else {})
    added = {name: value for name, value in defaults.items() if value is not None and settings.get(name) is None}
    settings.update(added)
    if missing := [name for name in needed if settings.get(name) is None]:
        raise Error(
            f"bitstorm cannot tell how images are prepared for this {library} model, so give {', '.join(missing)}, "
            f"such as {', '.join(EXAMPLES[name] for name in missing)}; {SOURCES[library]}. A module that normalises "
            "its inputs itself takes mean=0, std=1"
        )
    logging.getLogger("bitstorm").info("images get the model's own preprocessing: %s", added)


def library_of(module: Any) -> str | None:
    """The library of image models that `module`, or a model within it, comes from."""
    for part in module.modules():
        if hasattr(part, "pretrained_cfg"):
            return "timm"
        if getattr(part, "main_input_name", None) == "pixel_values":
            return "transformers"
        for kind in type(part).__mro__:
            if kind.__module__.startswith(("torchvision.models.", "timm.models.")):
                return kind.__module__.split(".")[0]
    return None


def are_image_files(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in {".png", ".jpg", ".jpeg", ".jfif"}


def is_8_bit(data: Any, inputs: Inputs | None) -> bool:
    if inputs is None:
        try:
            inputs = np.lib.format.open_memmap(data, mode="r")
        except (OSError, ValueError):
            return False
    arrays = inputs.values() if isinstance(inputs, dict) else [inputs]
    return all(isinstance(array, np.ndarray) and array.dtype == np.uint8 for array in arrays)


def is_scaled_to_one(scale: object) -> bool:
    return scale is None or scale == "1/255" or (isinstance(scale, float) and math.isclose(scale, 1 / 255))


def sizes(shape: Any) -> tuple[int, ...]:
    """The keyword `input_shape` as numbers."""
    try:
        return tuple(map(int, shape.replace("x", ",").split(",") if isinstance(shape, str) else shape))
    except (ValueError, TypeError) as cause:
        raise Error(f"input_shape must be the lengths of one input, such as (3, 224, 224), not {shape!r}") from cause


def own_preprocessing(module: Any, given_shape: Any) -> Preprocessing:
    """The preprocessing that `module` comes with.

    A model within a module of the user's gives none, since that module may prepare images itself.
    """
    shape = None if given_shape is None else sizes(given_shape)
    if hasattr(module, "pretrained_cfg"):
        return of_timm(module.pretrained_cfg, shape)
    if getattr(module, "main_input_name", None) == "pixel_values":
        return of_transformers(module, shape)
    return Preprocessing()


def of_timm(config: dict[str, Any], shape: tuple[int, ...] | None) -> Preprocessing:
    own = Preprocessing(input_shape=shape or config.get("input_size"))
    if own.input_shape is None or len(own.input_shape) != 3:
        return own
    channels, rows, columns = own.input_shape
    own.colours = {name: config[name] for name in ["mean", "std"] if len(config.get(name) or ()) == channels}
    share, mode = config.get("crop_pct") or 0.875, config.get("crop_mode") or "center"
    interpolation = config.get("interpolation") or "bicubic"
    if interpolation in FILTERS.values() and share <= 1 and (mode == "squash" or (mode, rows) == ("center", columns)):
        lengths = [math.floor(length / share) for length in ([rows, columns] if mode == "squash" else [rows])]
        own.geometry = {"resize": "crop", "crop_from": lengths, "interpolation": interpolation}
    return own


def of_transformers(model: Any, shape: tuple[int, ...] | None) -> Preprocessing:
    try:
        loader = importlib.import_module("transformers").AutoImageProcessor
        processor = loader.from_pretrained(model.name_or_path, trust_remote_code=False)
    except (OSError, ValueError, ImportError):
        return Preprocessing()
    family = type(processor).__name__.partition("ImageProcessor")[0]
    if family not in PLAIN_PROCESSORS or not processor.do_rescale or not is_scaled_to_one(processor.rescale_factor):
        return Preprocessing()
    mean, std = (processor.image_mean, processor.image_std) if processor.do_normalize else (0, 1)
    own = Preprocessing({"mean": mean, "std": std})

    def rows_and_columns(size: Any) -> list[int]:
        return [size.get("height"), size.get("width")] if size.get("height") else []

    shorter, resized = processor.size.get("shortest_edge"), rows_and_columns(processor.size)
    crop = rows_and_columns(processor.crop_size) if getattr(processor, "do_center_crop", False) else []
    if family == "ConvNext" and shorter:
        # From 384 pixels on, ConvNeXt's processor stretches an image and does not crop it.
        resized, crop = ([int(shorter / processor.crop_pct)], [shorter] * 2) if shorter < 384 else ([shorter] * 2, [])
    elif shorter and crop and not processor.size.get("longest_edge"):
        resized = [shorter]
    if processor.do_resize and resized and processor.resample in FILTERS:
        own.input_shape = (getattr(model.config, "num_channels", 3), *(crop or resized))
        if shape in (None, own.input_shape):
            own.geometry = {"resize": "transformers", "crop_from": resized} if crop else {"resize": "stretch"}
            own.geometry["interpolation"] = FILTERS[processor.resample]
    return own
