"""Compares `--screen` with the unscreened run on the same faults, for weights and for activations.

    python studies/screen.py DATA [NETWORK ...] [--device DEVICE]

Each campaign grows until the exact run has enough Unsafe trials. It prints the rows of the validation page, and exits 1
if the screen finds less than 99.9% of them anywhere.
"""

import argparse
import json
import subprocess
import sys
import tempfile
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


def run(args: argparse.Namespace, flags: list[str], faults: int) -> dict[str, Any]:
    command = [args.bitstorm, "run", *flags, "--fault", "flip", "--count", str(faults), "--seed", str(args.seed)]
    done = subprocess.run([*command, "--device", args.device, "--json"], cwd=args.data, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(done.stderr)
    summary: dict[str, Any] = json.loads(done.stdout)
    return summary


def compare(args: argparse.Namespace, name: str, target: str, flags: list[str]) -> bool:
    """Prints a row, and says whether the screen is good enough in it. The cheaper, screened run sizes the campaign."""
    faults, enough = 1000, NETWORKS[name].enough
    while (screened := run(args, [*flags, "--screen"], faults))["total"]["unsafe"] < enough:
        population, growth = screened["total"]["population"], 1.15 * enough / max(screened["total"]["unsafe"], 1)
        if faults == population:
            break
        faults = min(population, int(faults * min(20, growth)))
    exact, screen = run(args, flags, faults)["total"], screened["screen"]
    # An Unsafe trial that only the audit found counts as missed by the screen.
    missed = exact["unsafe"] - screened["total"]["unsafe"] + screen["missed"]
    print(
        f"| `{name}` | {target} | {exact['trials']:,} | {exact['unsafe']:,} | {screen['run_in_full']:.1%} | {missed}"
        f" | {screen['missed_at_most']:.2%} |",
        flush=True,
    )
    return bool(missed <= exact["unsafe"] / 1000)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder of large models and data sets")
    parser.add_argument("networks", nargs="*", help=f"of {', '.join(NETWORKS)} (default: all)")
    parser.add_argument("--bitstorm", default=Path(__file__).resolve().parent.parent / "target/release/bitstorm")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--targets", nargs="*", default=["weight", "activation"])
    args = parser.parse_args()
    if unknown := [name for name in args.networks if name not in NETWORKS]:
        parser.error(f"there is no network {unknown[0]}")
    print("| Network | Target | Trials | Unsafe | Run in full | Missed | The audit's bound |")
    print("|---|---|--:|--:|--:|--:|--:|")
    good = True
    for name in args.networks or NETWORKS:
        network = NETWORKS[name]
        with tempfile.TemporaryDirectory() as scratch:
            flags = ["--model", network.model, *network.flags.split()]
            if network.noise:
                random, shapes = np.random.default_rng(0), network.noise.items()
                arrays: dict[str, Any] = {key: random.normal(size=(32, *shape)).astype("f4") for key, shape in shapes}
                np.savez(f"{scratch}/noise.npz", **arrays)
                flags += ["--data", f"{scratch}/noise.npz"]
            for target in args.targets:
                good &= compare(args, name, target, [*flags, "--target", target])
    sys.exit(0 if good else "the screen missed more than 0.1% of the Unsafe trials")


if __name__ == "__main__":
    main()
