"""Runs whole campaigns beside other fault injectors, on the same cores or card, one after another.

    pip install -r benches/requirements.txt
    BITSTORM_TEST_DATA=FOLDER python benches/peers.py [CAMPAIGN ...]

bitstorm is timed as a whole process. Each peer is timed without its start-up, on an evenly spaced sample of the same
faults, and its counts must agree with ours. FOLDER/data holds lenet, mnist, resnet20, cifar10 and forests.
"""

import argparse
import csv
import json
import os
import shutil
import sys
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from comparison.counts import COUNTERS, disagreements, spaced_rows, write_rows
from comparison.process import Finished, run

FORESTS = "forest-sweep"
CAMPAIGNS = ["lenet-sample", "lenet-million", "lenet-exhaustive", "resnet20", FORESTS]
INJECTORS = ["mrfi", "pytorchfi", "tuned-pytorch"]
FOREST_LIBRARIES = ["onnxruntime", "scikit-learn"]
MNIST = ["mnist/t10k-images-idx3-ubyte.gz", "mnist/t10k-labels-idx1-ubyte.gz"]


@dataclass(frozen=True)
class Timing:
    """One tool on one campaign. `done` counts faults, or a forest's passes over the data."""

    campaign: str
    tool: str
    device: str
    done: int
    seconds: float
    peak_mib: float
    disagreements: list[str]

    @property
    def rate(self) -> float:
        return self.done / self.seconds


@dataclass(frozen=True)
class Bench:
    args: argparse.Namespace
    data: Path
    scratch: Path

    def bitstorm(self, command: str, out: Path, flags: list[str | Path]) -> tuple[Finished, dict[str, Any]]:
        finished = run([self.args.bitstorm, command, *flags, "--device", self.args.device, "--out", out])
        return finished, json.loads((out / "summary.json").read_text())

    def peer(self, module: str, arguments: list[str | Path]) -> tuple[Finished, dict[str, Any]]:
        """Runs a peer in a process of its own, so that its peak memory is its own."""
        finished = run([sys.executable, "-m", f"comparison.{module}", *arguments], Path(__file__).parent)
        return finished, json.loads(finished.output.splitlines()[-1])

    def selection(self, campaign: str) -> tuple[str, list[str | Path], list[str | Path]]:
        """The campaign's network, its flags for the model and the inputs, and those that select its faults."""
        if campaign == "resnet20":
            with (self.data / "resnet20/published-faults.csv").open(newline="") as file:
                write_rows(self.scratch / "list.csv", list(csv.DictReader(file))[::20])
            inputs: list[str | Path] = ["--model", self.data / "resnet20/resnet20.onnx", "--limit", "32"]
            inputs += ["--data", self.data / "cifar10/images.npy"]
            inputs += ["--mean", "0.4914,0.4822,0.4465", "--std", "0.2023,0.1994,0.2010"]
            return "resnet20", inputs, ["--fault-list", self.scratch / "list.csv"]
        inputs = ["--model", self.data / "lenet/lenet.cfg", "--data", self.data / MNIST[0], "--limit", "37"]
        faults = {"lenet-sample": [], "lenet-million": ["--count", "1000000"], "lenet-exhaustive": ["--exhaustive"]}
        return "lenet", inputs, [*faults[campaign]]

    def network(self, campaign: str) -> list[Timing]:
        network, inputs, faults = self.selection(campaign)
        out = self.scratch / campaign
        few: list[str | Path] = ["--count", str(self.args.peer_faults)]
        finished, summary = self.bitstorm("run", out, inputs + (few if self.args.smoke else faults))
        device = summary["device"]
        name = f"{device['name']}, {device['driver']}"
        ours = Timing(campaign, "bitstorm", name, summary["total"]["faults"], finished.seconds, finished.peak_mib, [])
        if campaign == "lenet-exhaustive":
            # Its faults.csv holds only the Unsafe faults, so the peers get a uniform draw from the same population.
            out = self.scratch / "draw"
            self.bitstorm("run", out, inputs + few)
        sample = spaced_rows(out / "faults.csv", self.args.peer_faults)
        write_rows(self.scratch / "sample.csv", sample)
        expected = [{counter: int(row[counter]) for counter in COUNTERS} for row in sample]

        timings = [ours]
        torch_device = "cuda" if device["kind"] == "gpu" else "cpu"
        for tool in (tool for tool in INJECTORS if tool in self.args.peers):
            arguments: list[str | Path] = [tool, network, self.data, self.scratch / "sample.csv", torch_device]
            finished, result = self.peer("injectors", arguments)
            wrong = disagreements(expected, result["counts"])
            timings.append(
                Timing(campaign, tool, result["device"], len(sample), result["seconds"], finished.peak_mib, wrong)
            )
        return timings

    def forest(self) -> list[Timing]:
        model, images, labels = (self.data / name for name in ["forests/mnist.onnx", *MNIST])
        flags: list[str | Path] = ["--model", model, "--data", images, "--labels", labels, "--scale", "1"]
        flags += ["--ber", "1e-4", "--repeat", "1"] if self.args.smoke else []
        finished, summary = self.bitstorm("sweep", self.scratch / FORESTS, flags)
        with (self.scratch / FORESTS / "sweep.csv").open(newline="") as file:
            passes = sum(float(row["ber"]) > 0 for row in csv.DictReader(file))
        name = f"{summary['device']['name']}, {summary['device']['driver']}"
        timings = [Timing(FORESTS, "bitstorm", name, passes, finished.seconds, finished.peak_mib, [])]
        for tool in (tool for tool in FOREST_LIBRARIES if tool in self.args.peers):
            finished, result = self.peer("forests", [tool, model, images, labels, "2" if self.args.smoke else "50"])
            theirs, ours = result["accuracy"], summary["golden_accuracy"]
            # Two of the 10,000 rows may be ties that rounding decides.
            wrong = [f"fault-free accuracy is {theirs}, ours {ours}"] if abs(theirs - ours) > 2.5e-4 else []
            timings.append(
                Timing(FORESTS, tool, "cpu, fault-free", result["passes"], result["seconds"], finished.peak_mib, wrong)
            )
        return timings


def print_table(timings: list[Timing]) -> None:
    """In Markdown. The first timing is ours."""
    unit = "Passes" if timings[0].campaign == FORESTS else "Faults"
    print(f"\n{timings[0].campaign}, with {len(os.sched_getaffinity(0))} cores\n")
    print(f"| Tool | Device | {unit} | Seconds | {unit} a second | bitstorm's speed-up | Peak MiB | Counts |")
    print("|---|---|--:|--:|--:|--:|--:|---|")
    for timing in timings:
        check = "" if timing is timings[0] else "; ".join(timing.disagreements) or "agree"
        print(
            f"| {timing.tool} | {timing.device} | {timing.done:,} | {timing.seconds:.2f} | {timing.rate:,.1f}"
            f" | {timings[0].rate / timing.rate:,.2f}x | {timing.peak_mib:,.0f} | {check} |",
            flush=True,
        )


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("campaigns", nargs="*", help=f"of {', '.join(CAMPAIGNS)} (default: all but lenet-exhaustive)")
    parser.add_argument("--bitstorm", default=Path(__file__).parent.parent / "target/release/bitstorm")
    parser.add_argument("--device", default="auto", help="bitstorm's; on a hardware GPU the injectors use CUDA")
    parser.add_argument(
        "--peers", nargs="*", choices=INJECTORS + FOREST_LIBRARIES, default=INJECTORS + FOREST_LIBRARIES
    )
    parser.add_argument("--peer-faults", type=int, default=1000, help="the size of the peers' sample (default: 1000)")
    parser.add_argument("--smoke", action="store_true", help="run only as many faults as the peers, to try the script")
    parser.add_argument("--json", type=Path, help="also write the timings to this file")
    parser.add_argument("--keep", type=Path, help="move each campaign's result folder into this new folder")
    args = parser.parse_args()
    if args.keep and args.keep.exists():
        parser.error(f"{args.keep} exists already; give --keep a new folder")
    args.campaigns = args.campaigns or [name for name in CAMPAIGNS if name != "lenet-exhaustive"]
    if unknown := [name for name in args.campaigns if name not in CAMPAIGNS]:
        parser.error(f"there is no campaign {unknown[0]}; choose from {', '.join(CAMPAIGNS)}")
    if "BITSTORM_TEST_DATA" not in os.environ:
        parser.error("set BITSTORM_TEST_DATA to the folder that holds data/")
    return args


def main() -> None:
    args = arguments()
    data = Path(os.environ["BITSTORM_TEST_DATA"]).resolve() / "data"
    timings: list[Timing] = []
    for campaign in args.campaigns:
        with tempfile.TemporaryDirectory() as scratch:
            bench = Bench(args, data, Path(scratch))
            measured = bench.forest() if campaign == FORESTS else bench.network(campaign)
            if args.keep:
                args.keep.mkdir(parents=True, exist_ok=True)
                shutil.move(bench.scratch / campaign, args.keep)
        print_table(measured)
        timings += measured
        if args.json:
            args.json.write_text(json.dumps([asdict(timing) for timing in timings], indent=1))
    if any(timing.disagreements for timing in timings):
        sys.exit("a peer's counts disagree with ours")


if __name__ == "__main__":
    main()
