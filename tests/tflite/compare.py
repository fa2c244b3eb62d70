"""Compares bitstorm with TFLite Micro's interpreter: on every operator's variants, or on the models that are named.

Integer models must agree exactly, without faults and with flips in their tensors."""

import argparse
import csv
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import faults
import numpy as np
from cases import all_cases
from files import File, schema, unpacked
from interpreters import Arrays, rows

# The tolerances are shares of the largest output. A hybrid layer may round one of its inputs to the next level.
FLOAT_TOLERANCE = 2e-5
HYBRID_TOLERANCE = 1 / 127
INPUTS = 5
KINDS = {number: name.lower() for name, number in vars(schema.TensorType).items() if name.isupper()}


@dataclass(frozen=True)
class Subject:
    name: str
    file: bytes
    kind: str
    in_micro: bool = True
    on_gpu: bool = True
    takes_flips: bool = False


class Comparison:
    """One model, with its random inputs in `folder`."""

    def __init__(self, bitstorm: str, subject: Subject, folder: Path) -> None:
        self.bitstorm, self.subject, self.folder = bitstorm, subject, folder
        self.graph, maker = unpacked(subject.file).subgraphs[0], File(subject.name, subject.kind)
        fed = [self.graph.tensors[number] for number in self.graph.inputs]
        self.inputs: Arrays = [maker.values((INPUTS, *tensor.shape), KINDS[tensor.type]) for tensor in fed]
        self.random = maker.random
        (folder / "model.tflite").write_bytes(subject.file)
        np.savez(folder / "inputs.npz", **{it.name.decode(): x for it, x in zip(fed, self.inputs, strict=True)})

    def run(self, *arguments: str) -> str:
        done = subprocess.run([self.bitstorm, *arguments], cwd=self.folder, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise RuntimeError(done.stderr.strip())
        return done.stdout

    def on(self, device: str) -> list[str]:
        return ["--model", "model.tflite", "--data", "inputs.npz", "--task", "values", "--device", device]

    def golden(self, devices: list[str]) -> Iterator[str]:
        expected = rows(self.subject.file, self.inputs, self.subject.in_micro)
        is_float = any(KINDS[self.graph.tensors[number].type] == "float32" for number in self.graph.outputs)
        share = HYBRID_TOLERANCE if self.subject.kind == "hybrid" else FLOAT_TOLERANCE * is_float
        if len(np.unique(expected)) < 2:
            yield "all its outputs are equal, so the case shows nothing"
        for device in devices:
            lines = self.run("predict", *self.on(device)).splitlines()[1:]
            ours = np.array([line.split(",")[2:] for line in lines], np.float64)
            if ours.shape != expected.shape:
                yield f"{device}: outputs of shape {ours.shape}, not {expected.shape}"
            elif wrong := int((~(np.abs(ours - expected) <= share * np.abs(expected).max())).sum()):
                yield f"{device}: {wrong} of {ours.size} outputs differ, by up to {np.abs(ours - expected).max()}"

    def flips(self, devices: list[str]) -> Iterator[str]:
        tensors = json.loads(self.run("inspect", "model.tflite", "--json"))["tensors"]
        last = self.graph.tensors[self.graph.outputs[0]]
        flips = list(faults.chosen([it for it in tensors if it["target"] not in ("input", "buffer")], self.random))
        flips = list(dict.fromkeys(flip for flip in flips if flip.tensor != last.name.decode()))
        if not flips:
            return
        expected = faults.counts(self.subject.file, flips, self.inputs)
        lines = ["tensor,index,bit,fault", *(f"{it.tensor},{it.index},{it.bit},flip" for it in flips)]
        (self.folder / "flips.csv").write_text("\n".join(lines))
        tolerance = faults.TOLERATED_LEVELS * last.quantization.scale[0]
        for device in devices:
            listed = ["--fault-list", "flips.csv", "--tolerance", str(tolerance), "--out", device]
            self.run("run", *self.on(device), *listed)
            found = csv.DictReader((self.folder / device / "faults.csv").read_text().splitlines())
            ours = {(it["tensor"], int(it["index"]), int(it["bit"])): it for it in found}
            for flip, counts in zip(flips, expected, strict=True):
                row = ours[flip.tensor, flip.index, flip.bit]
                if (int(row["masked"]), int(row["unsafe"])) != counts:
                    yield f"{device}: {flip} has {row['masked']} Masked and {row['unsafe']} Unsafe, not {counts}"
        stored = {it["tensor"] for it in tensors if it["min"] is not None and it["target"] != "scale"}
        yield from self.corrupted([flip for flip in flips if flip.tensor in stored], devices[-1])
        # TFLite Micro refuses a kernel whose scale no longer fits its bias's, so only the file's bits are compared.
        yield from self.corrupted([flip for flip in flips if flip.tensor.endswith(".scale")], None)

    def corrupted(self, flips: list[faults.Flip], device: str | None) -> Iterator[str]:
        """Checks the file that `corrupt` writes with all `flips`, and its outputs against a replay on `device`."""
        if not flips:
            return
        replay = ["--replay", "+".join(f"{it.tensor}:{it.index}:{it.bit}:flip" for it in flips)]
        said = self.run(
            "corrupt", "--model", "model.tflite", *replay, "--out", "faulty.tflite", "--overwrite", "--json"
        )
        if not device and not json.loads(said)["warnings"]:
            yield "corrupt does not warn that a runtime may refuse a faulty scale"
        file = (self.folder / "faulty.tflite").read_bytes()
        changed = np.unpackbits(np.frombuffer(file, np.uint8) ^ np.frombuffer(self.subject.file, np.uint8)).sum()
        if changed != len(flips):
            yield f"corrupt has changed {changed} bits for {len(flips)} flips"
        if device:
            lines = self.run("predict", *self.on(device), *replay).splitlines()[1:]
            if (np.array([line.split(",")[2:] for line in lines], np.float64) != rows(file, self.inputs, True)).any():
                yield f"{device}: the file that corrupt writes does not give the outputs of {replay[1]}"


def generated(part: str) -> Iterator[Subject]:
    flipped = ("CONV", "FULLY", "LSTM", "SVDF", "network", "stored")
    for case in all_cases():
        for kind in case.kinds:
            in_micro, is_exact = case.in_micro and kind not in ("uint8", "hybrid"), kind in ("int8", "int16")
            takes_flips = in_micro and is_exact and any(word in case.name for word in flipped)
            on_gpu = case.on_gpu and (is_exact or case.name.startswith("QUANTIZE"))
            if part in f"{case.name}, {kind}":
                yield Subject(f"{case.name}, {kind}", case.file(kind), kind, in_micro, on_gpu, takes_flips)


def problems(bitstorm: str, subject: Subject, gpu: str) -> list[str]:
    devices = ["cpu", "native"] + [gpu] * subject.on_gpu
    with tempfile.TemporaryDirectory() as folder:
        comparison = Comparison(bitstorm, subject, Path(folder))
        try:
            found = list(comparison.golden(devices))
            return found or list(comparison.flips(devices) if subject.takes_flips else [])
        except RuntimeError as error:
            return [str(error)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, help="TFLite files to compare instead of the operators")
    parser.add_argument("--bitstorm", default="bitstorm", help="the executable (default: the one on the path)")
    parser.add_argument("--gpu", default="software", metavar="DEVICE", help="the device that runs the GPU's kernels")
    parser.add_argument("--only", default="", metavar="TEXT", help="only the cases with this in their names")
    arguments = parser.parse_args()
    bitstorm = str(Path(arguments.bitstorm).resolve()) if "/" in arguments.bitstorm else arguments.bitstorm
    named = [Subject(str(path), path.read_bytes(), "") for path in arguments.models]
    results = []
    for subject in named or generated(arguments.only):
        found = problems(bitstorm, subject, arguments.gpu)
        results.append(not found)
        if named or found:
            print(f"{'FAILED' if found else 'ok'}: {subject.name}", *found[:4], sep="\n  ", flush=True)
    print(f"{sum(results)} of {len(results)} models agree with TFLite")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
