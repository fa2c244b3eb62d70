"""The networks of the studies of the screen and of the map, and how to run bitstorm on them."""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

DIGITS = "--data mnist/t10k-images-idx3-ubyte.gz --limit 64"
CIFAR = "--data cifar10/images.npy --limit 32"
NORMALISED = f"{CIFAR} --mean 0.4914,0.4822,0.4465 --std 0.2023,0.1994,0.2010"
SMALL_DIGITS = "--data ../to-mend/digits14.npy"
PHOTOS = "--data photos --limit 4"


@dataclass(frozen=True)
class Network:
    model: str
    flags: str
    # The number of Unsafe trials that a campaign must have.
    enough: int = 2000
    # The shape of one input in each array, for a model whose data is seeded noise.
    noise: dict[str, tuple[int, ...]] | None = None


NETWORKS = {
    "lenet": Network("lenet/lenet.cfg", DIGITS),
    "mnist-8": Network("onnx/mnist-8.onnx", DIGITS),
    "digits-float": Network("quantised/digits-float.onnx", DIGITS),
    "digits-qdq": Network("quantised/digits-qdq.onnx", DIGITS),
    "digits-qoperator": Network("quantised/digits-qoperator.onnx", DIGITS),
    "resnet8": Network("onnx/mlperf-resnet8-cifar10.onnx", f"{CIFAR} --scale 1"),
    "keywords": Network("onnx/mlperf-keywords.onnx", "", noise={"x": (49, 10, 1)}),
    "autoencoder": Network("onnx/mlperf-autoencoder.onnx", "", noise={"x": (640,)}),
    "resnet20": Network("resnet20/resnet20.onnx", NORMALISED),
    "resnet20-int8": Network("resnet20/resnet20.onnx", f"{NORMALISED} --format int8"),
    "resnet20-dynamo": Network("resnet20/resnet20-dynamo.onnx", NORMALISED),
    "resnet20-folded": Network("resnet20/resnet20-folded.onnx", NORMALISED),
    "resnet20-qdq": Network("quantised/resnet20-qdq.onnx", NORMALISED),
    "mobilenetv2": Network("onnx/st-mobilenetv2-035-128.onnx", "--data photos"),
    "vit": Network("transformers/vit.onnx", DIGITS),
    "vit-dynamo": Network("transformers/vit-dynamo.onnx", DIGITS),
    "tinyvit": Network("deployed/deeploy-tinyvit.onnx", CIFAR),
    "silero": Network("deployed/silero-vad.onnx", "", noise={"input": (576,), "state": (2, 1, 128)}),
    "ssd": Network("deployed/st-ssd-mobilenet.onnx", f"{PHOTOS} --task values", 500),
    "hyperlpr": Network("deployed/hyperlpr-yolov5-320.onnx", f"{PHOTOS} --task values", 500),
    "bert": Network("transformers/bert.onnx", "--data transformers/bert-inputs.npz"),
    "unet": Network("segmentation/unet.onnx", f"{DIGITS} --task segmentation"),
    "multi-label": Network("../to-mend/multilabel-sigmoid.onnx", SMALL_DIGITS),
    "tokens": Network("../to-mend/lm.onnx", "--data ../to-mend/lm-x.npy"),
    "embedding": Network("../to-mend/multilabel-logits.onnx", f"{SMALL_DIGITS} --task embedding"),
    "box-and-scores": Network("../to-mend/box-and-scores.onnx", SMALL_DIGITS),
    "tolerance": Network("../to-mend/box-and-scores.onnx", f"{SMALL_DIGITS} --tolerance box=2,scores=0.05"),
    "yolo-fastest": Network("yolo-fastest/yolo-fastest-1.1.cfg", PHOTOS, 500),
    "yolox-nano": Network("onnx/yolox-nano.onnx", f"{PHOTOS} --head yolox --scale 1 --channels bgr", 500),
    "yolov3-tiny": Network("yolov3-tiny/yolov3-tiny.cfg", PHOTOS, 500),
}


def parser(description: str | None) -> argparse.ArgumentParser:
    """A parser of the arguments that both studies take."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder of large models and data sets")
    parser.add_argument("networks", nargs="*", type=known, help=f"of {', '.join(NETWORKS)} (default: all)")
    parser.add_argument("--bitstorm", default=Path(__file__).resolve().parent.parent / "target/release/bitstorm")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--seed", type=int, default=0)
    return parser


def known(name: str) -> str:
    if name not in NETWORKS:
        raise argparse.ArgumentTypeError(f"there is no network {name}")
    return name


@contextmanager
def subject(name: str) -> Iterator[list[str]]:
    """The flags for a network and its inputs. Seeded noise is kept in a temporary file meanwhile."""
    network = NETWORKS[name]
    with tempfile.TemporaryDirectory() as scratch:
        flags = ["--model", network.model, *network.flags.split()]
        if network.noise:
            random, shapes = np.random.default_rng(0), network.noise.items()
            arrays: dict[str, Any] = {key: random.normal(size=(32, *shape)).astype("f4") for key, shape in shapes}
            np.savez(f"{scratch}/noise.npz", **arrays)
            flags += ["--data", f"{scratch}/noise.npz"]
        yield flags


def summary(args: argparse.Namespace, command: str, flags: list[str]) -> dict[str, Any]:
    """Runs one of bitstorm's commands in the data folder, and gives its summary."""
    common = ["--seed", str(args.seed), "--device", args.device, "--json"]
    done = subprocess.run([args.bitstorm, command, *flags, *common], cwd=args.data, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(done.stderr)
    found: dict[str, Any] = json.loads(done.stdout)
    return found
