#!/usr/bin/env python3
"""Checks `bitstorm observe` against PyTorch, on the demo's LeNet-5. It needs torch and onnx.

The figures of observers.csv and the last values of every tensor must agree within 1e-4: for sampled faults in weights,
biases and activations, for flips of the top exponent bit, and for a bit error rate. The difference in equal_rate is
shown apart, since whether a change in the last bit survives depends on the order of a sum, in any framework.
"""

import argparse
import csv
import gzip
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import torch
from torch.nn import functional

MODELS = Path(__file__).resolve().parent.parent / "models"
INPUTS = 8
TOLERANCE = 1e-4
CASES = {
    "sampled flips": "--fault flip --target weight+bias+activation --bits 20-27,31 --count 200",
    "stuck-at faults": "--tensors conv* --bits 22-29 --count 100",
    "huge scores": "--fault flip --tensors fc3.bias --bits 30 --exhaustive",
    "huge values in the first layer": "--replay conv1.weight:12:30:flip",
    "a bit error rate": "--ber 0.001 --bits 0-25",
}
OPERATORS: dict[str, Callable[..., torch.Tensor]] = {
    "Relu": torch.relu,
    "MaxPool": lambda x: functional.max_pool2d(x, 2),
    "Flatten": lambda x: x.flatten(1),
    "Gemm": functional.linear,
}

Tensors = dict[str, torch.Tensor]
Corruption = Callable[[str, torch.Tensor], torch.Tensor]


def forward(graph: onnx.GraphProto, images: torch.Tensor, corrupt: Corruption) -> Tensors:
    """Runs the graph, and returns every tensor. The first axis counts inputs, and has length 1 in stored tensors."""
    stored = {tensor.name: torch.tensor(onnx.numpy_helper.to_array(tensor))[None] for tensor in graph.initializer}
    tensors = {name: corrupt(name, values) for name, values in {**stored, graph.input[0].name: images}.items()}
    for node in graph.node:
        operands = [tensors[name][0] if name in stored else tensors[name] for name in node.input]
        if node.op_type == "Conv":
            padding = next((attribute.ints[0] for attribute in node.attribute if attribute.name == "pads"), 0)
            output = functional.conv2d(operands[0], operands[1], operands[2], padding=padding)
        else:
            output = OPERATORS[node.op_type](*operands)
        tensors[node.output[0]] = corrupt(node.output[0], output)
    return tensors


def single_fault(row: dict[str, str]) -> Corruption:
    def corrupt(name: str, values: torch.Tensor) -> torch.Tensor:
        if name != row["tensor"]:
            return values
        faulty = values.numpy().copy()
        words = faulty.reshape(len(faulty), -1).view(np.uint32)[:, int(row["index"])]
        bit = np.uint32(1 << int(row["bit"]))
        words[:] = {"sa0": words & ~bit, "sa1": words | bit, "flip": words ^ bit}[row["fault"]]
        return torch.tensor(faulty)

    return corrupt


def figures(golden: torch.Tensor, faulty: torch.Tensor) -> dict[str, float]:
    values, errors = faulty[faulty.isfinite()].double(), (faulty.double() - golden.double())[faulty.isfinite()]
    counts = {"equal_rate": (faulty == golden).double().mean(), "non_finite": (~faulty.isfinite()).sum()}
    sizes = {"min": values.min(), "max": values.max(), "max_abs": values.abs().max(), "mean_abs": values.abs().mean()}
    means = {"rms": values.square().mean().sqrt(), "rmse": errors.square().mean().sqrt(), "mae": errors.abs().mean()}
    return {name: float(value) for name, value in (counts | sizes | means).items()}


def largest_difference(graph: onnx.GraphProto, images: torch.Tensor, out: Path) -> tuple[float, str, float]:
    """The largest relative difference from PyTorch in `out`, where it is, and the largest in equal_rate."""
    stems = {entry["tensor"]: entry["arrays"] for entry in json.loads((out / "summary.json").read_text())["tensors"]}
    last = {name: torch.tensor(np.load(out / "last" / f"{stem}.faulty.npy")) for name, stem in stems.items()}
    if (out / "faults.csv").exists():
        corruptions = [single_fault(row) for row in csv.DictReader((out / "faults.csv").read_text().splitlines())]
    else:
        corruptions = [lambda name, values: last[name][None] if name.endswith(".weight") else values]
    golden = forward(graph, images, lambda _, values: values)
    copies = [forward(graph, images, corrupt) for corrupt in corruptions]

    differences, in_rates = [], []
    for row in csv.DictReader((out / "observers.csv").read_text().splitlines()):
        name = row["tensor"]
        seen = torch.stack([(golden if row["run"] == "golden" else copy)[name] for copy in copies])
        expected = figures(golden[name].expand_as(seen), seen)
        in_rates.append(abs(float(row["equal_rate"]) - expected.pop("equal_rate")))
        for column, value in expected.items():
            differences.append((abs(float(row[column]) - value) / (abs(value) or 1.0), f"{column} of {name}"))
        expected_last, found = copies[-1][name][-1].flatten(), last[name].flatten()
        gaps = (found.double() - expected_last).nan_to_num(0.0).abs() / expected_last.nan_to_num(0, 0, 0).abs().max()
        differences.append((float(gaps.nan_to_num(0.0).max()), f"the last {name}"))
    return *max(differences), max(in_rates)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--bitstorm", default="bitstorm", help="the binary to check")
    parser.add_argument("--device", default="auto")
    arguments = parser.parse_args()

    model, data = MODELS / "lenet5.onnx", MODELS / "digits-images.idx.gz"
    pixels = np.frombuffer(gzip.decompress(data.read_bytes()), np.uint8, offset=16).reshape(-1, 1, 28, 28)
    images, graph = torch.tensor(pixels[:INPUTS] / 255, dtype=torch.float32), onnx.load(model).graph
    command = [arguments.bitstorm, "observe", "--model", model, "--data", data, "--limit", str(INPUTS)]
    passed = True
    for case, flags in CASES.items():
        with tempfile.TemporaryDirectory() as out:
            flags += f" --device {arguments.device}"
            subprocess.run([*command, *flags.split(), "--out", out], check=True, stdout=subprocess.DEVNULL)
            difference, place, in_rate = largest_difference(graph, images, Path(out))
        print(f"{case}: the largest difference is {difference:.1e}, in {place}; in equal_rate {in_rate:.1e}")
        passed &= difference <= TOLERANCE
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
