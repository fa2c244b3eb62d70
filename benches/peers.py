"""Runs whole campaigns beside other fault injectors, on the same cores or card, one after another.

    pip install -r benches/requirements.txt
    BITSTORM_TEST_DATA=FOLDER python benches/peers.py [CAMPAIGN ...]

bitstorm is timed as a whole process. Each peer is timed without its start-up, on an evenly spaced sample of the same
faults, and its counts must agree with ours. FOLDER/data holds lenet, mnist, resnet20, cifar10, quantised, forests,
tflite, language, yolov3-tiny and photos. DistilBERT, ResNet-50, ViT, distilgpt2 and SmolLM2 are downloaded from
huggingface.co.
"""

import argparse
import csv
import itertools
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from comparison.campaigns import (
    CAMPAIGNS,
    EXPORTED,
    INJECTORS,
    LANGUAGE_CAMPAIGNS,
    MNIST,
    MODEL,
    PHOTOS,
    REAL_SIZE,
    SENTENCES,
    SPACED_LIST,
    SUBJECTS,
    Campaign,
)
from comparison.counts import COUNTERS, disagreements, spaced_rows, write_rows
from comparison.process import Finished, run

FORESTS = "forest-sweep"
TFLITE = "tflite-resnet"
NAMES = [*CAMPAIGNS, *LANGUAGE_CAMPAIGNS, FORESTS, TFLITE]
FOREST_LIBRARIES = ["onnxruntime", "scikit-learn"]
PEERS = ["pytorch-inference", "onnxruntime-inference", "generate", *INJECTORS, *FOREST_LIBRARIES]


@dataclass(frozen=True)
class Timing:
    """One tool on one campaign. `done` counts faults, or a sweep's faulty passes over the data."""

    campaign: str
    tool: str
    device: str
    done: int
    seconds: float
    peak_mib: float
    # The counts on which the tool differs from bitstorm. `None` for a peer that counts no outcomes.
    disagreements: list[str] | None

    @property
    def rate(self) -> float:
        return self.done / self.seconds


@dataclass(frozen=True)
class Bench:
    args: argparse.Namespace
    data: Path
    scratch: Path

    def bitstorm(self, command: str, out: Path, flags: list[str | Path]) -> tuple[Finished, dict[str, Any]]:
        device = [] if "--device" in flags else ["--device", self.args.device]
        finished = run([self.args.bitstorm, command, *flags, *device, "--out", out])
        return finished, json.loads((out / "summary.json").read_text())

    def peer(self, module: str, arguments: list[str | Path]) -> tuple[Finished, dict[str, Any]]:
        """Runs a peer in a process of its own, so that its peak memory is its own."""
        finished = run([sys.executable, "-m", f"comparison.{module}", *arguments], Path(__file__).parent)
        return finished, json.loads(finished.output.splitlines()[-1])

    def flags(self, flags: Iterable[str | Path]) -> list[str | Path]:
        """`flags`, with each file name resolved to its full path."""
        with (self.data / "resnet20/published-faults.csv").open(newline="") as file:
            write_rows(self.scratch / SPACED_LIST, list(csv.DictReader(file))[::20])
        made = (SPACED_LIST, *EXPORTED)
        return [self.data / it if isinstance(it, Path) else self.scratch / it if it in made else it for it in flags]

    def ours(self, name: str, tool: str, campaign: Campaign) -> tuple[Timing, dict[str, Any]]:
        flags, out = campaign.flags, self.scratch / (name if tool == "bitstorm" else "other")
        if self.args.smoke:
            few = ("--count", str(self.args.peer_faults), *(flag for flag in flags if flag == "--screen"))
            flags = {"run": few, "map": ("--check", few[1]), "sweep": ("--ber", "1e-6", "--repeat", "2")}[
                campaign.command
            ]
        finished, summary = self.bitstorm(campaign.command, out, self.flags([*SUBJECTS[campaign.subject], *flags]))
        done = (
            len(faulty_passes(out))
            if campaign.command == "sweep"
            else summary.get("population") or summary["total"]["faults"]
        )
        device = f"{summary['device']['name']}, {summary['device']['driver']}"
        return Timing(name, tool, device, done, finished.seconds, finished.peak_mib, []), summary

    def network(self, name: str) -> list[Timing]:
        campaign, out = CAMPAIGNS[name], self.scratch / name
        if campaign.subject == "distilbert":
            self.peer("distilbert", [self.scratch / MODEL, self.scratch / SENTENCES])
        if campaign.subject in REAL_SIZE:
            self.peer("real_size", [campaign.subject, self.data, self.scratch / MODEL, self.scratch / PHOTOS])
        ours, summary = self.ours(name, "bitstorm", campaign)
        timings = [ours]
        others = [("", campaign), *([campaign.against] if campaign.against else [])]
        for device, (label, other) in list(itertools.product([None, *self.args.also], others))[1:]:
            shutil.rmtree(self.scratch / "other", ignore_errors=True)
            on = ("--device", device) if device else ()
            tool = " ".join(filter(None, ["bitstorm", label, *on]))
            timings.append(self.ours(name, tool, replace(other, flags=(*other.flags, *on)))[0])
        peer_faults = min(self.args.peer_faults, campaign.peer_faults or self.args.peer_faults)
        if name == "lenet-exhaustive" or campaign.command == "map":
            # Neither lists all its faults, so the peers get a uniform draw from the same population.
            out = self.scratch / "draw"
            self.bitstorm("run", out, self.flags([*SUBJECTS[campaign.subject], "--count", str(peer_faults)]))
        is_run = campaign.command != "sweep"
        sample = spaced_rows(out / "faults.csv", peer_faults) if is_run else faulty_passes(out)
        write_rows(self.scratch / "sample.csv", sample)

        torch_device = "cuda" if summary["device"]["kind"] == "gpu" else "cpu"
        for tool in (tool for tool in campaign.peers if tool in self.args.peers):
            injects = is_run and tool in INJECTORS
            arguments: list[str | Path] = [tool, campaign.subject, self.data, self.scratch / "sample.csv", torch_device]
            if tool == "onnxruntime-inference":
                finished, result = self.peer("runtime", [self.scratch / MODEL, self.scratch / PHOTOS, str(len(sample))])
            else:
                finished, result = self.peer("injectors" if injects else "loops", arguments)
            wrong = None
            if injects:
                expected = [{counter: int(row[counter]) for counter in COUNTERS} for row in sample]
                wrong = disagreements(expected, result["counts"], "--screen" in campaign.flags)
            timings.append(
                Timing(name, tool, result["device"], len(sample), result["seconds"], finished.peak_mib, wrong)
            )
        return timings

    def language(self, name: str) -> list[Timing]:
        """A language model, beside one batched `generate` for each fault."""
        campaign, prompts = LANGUAGE_CAMPAIGNS[name], self.data / "language/prompts.txt"
        folder = self.peer("language", ["download", campaign.subject])[1]["folder"]
        count = ["--count", str(self.args.peer_faults)] if self.args.smoke else campaign.flags[-2:]
        flags = ["--model", folder, "--data", prompts, *campaign.flags[:-2], *count]
        finished, summary = self.bitstorm("run", self.scratch / name, flags)
        measured = (summary["device"]["name"], summary["total"]["faults"], finished.seconds, finished.peak_mib)
        timings = [Timing(name, "bitstorm", *measured, [])]
        if "generate" in set(campaign.peers) & set(self.args.peers):
            sample = spaced_rows(self.scratch / name / "faults.csv", min(self.args.peer_faults, 30))
            write_rows(self.scratch / "sample.csv", sample)
            finished, result = self.peer("language", ["generate", folder, prompts, self.scratch / "sample.csv"])
            pairs = zip(sample, result["changed"], strict=True)
            apart = sum(abs(int(row["top1_changed"]) - changed) for row, changed in pairs)
            wrong = [f"{apart} texts are judged otherwise"] if apart > 2 else []
            timings.append(Timing(name, "generate", "cpu", len(sample), result["seconds"], finished.peak_mib, wrong))
        return timings

    def forest(self) -> list[Timing]:
        model, images, labels = (self.data / name for name in ["forests/mnist.onnx", *MNIST])
        flags: list[str | Path] = ["--model", model, "--data", images, "--labels", labels, "--scale", "1"]
        flags += ["--ber", "1e-4", "--repeat", "1"] if self.args.smoke else []
        finished, summary = self.bitstorm("sweep", self.scratch / FORESTS, flags)
        passes = len(faulty_passes(self.scratch / FORESTS))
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

    def tflite(self) -> list[Timing]:
        """MLPerf Tiny's int8 ResNet, beside one inference for each fault in TFLite's optimised interpreter."""
        model, images, inputs = self.data / "tflite/resnet-int8.tflite", self.data / "cifar10/images.npy", "32"
        faults = self.args.peer_faults if self.args.smoke else 5000
        flags: list[str | Path] = ["--model", model, "--data", images, "--limit", inputs, "--device", "native"]
        flags += ["--fault", "flip", "--count", str(faults)]
        finished, summary = self.bitstorm("run", self.scratch / TFLITE, flags)
        ours = Timing(TFLITE, "bitstorm", summary["device"]["name"], faults, finished.seconds, finished.peak_mib, [])
        finished, result = self.peer("tflite", [model, images, inputs, str(self.args.peer_faults)])
        measured = (result["device"], self.args.peer_faults, result["seconds"], finished.peak_mib)
        return [ours, Timing(TFLITE, "tflite-inference", *measured, None)]


def faulty_passes(out: Path) -> list[dict[str, str]]:
    with (out / "sweep.csv").open(newline="") as file:
        return [row for row in csv.DictReader(file) if float(row["ber"]) > 0]


def print_table(timings: list[Timing]) -> None:
    """Prints the timings as a Markdown table. The first timing is bitstorm's."""
    unit = "Passes" if timings[0].campaign.endswith("sweep") else "Faults"
    print(f"\n{timings[0].campaign}, with {len(os.sched_getaffinity(0))} cores\n")
    print(f"| Tool | Device | {unit} | Seconds | {unit} a second | bitstorm's speed-up | Peak MiB | Counts |")
    print("|---|---|--:|--:|--:|--:|--:|---|")
    for timing in timings:
        is_checked = timing.disagreements is not None and not timing.tool.startswith("bitstorm")
        check = ("; ".join(timing.disagreements or []) or "agree") if is_checked else ""
        print(
            f"| {timing.tool} | {timing.device} | {timing.done:,} | {timing.seconds:.2f} | {timing.rate:,.1f}"
            f" | {timings[0].rate / timing.rate:,.2f}x | {timing.peak_mib:,.0f} | {check} |",
            flush=True,
        )
    if timings[0].campaign.endswith("-map") and timings[-1].tool == "pytorch-inference":
        print(f"\nThe map with its check takes as long as {timings[0].seconds * timings[-1].rate:,.0f} inferences.")


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("campaigns", nargs="*", help=f"of {', '.join(NAMES)} (default: all but lenet-exhaustive)")
    parser.add_argument("--bitstorm", default=Path(__file__).parent.parent / "target/release/bitstorm")
    parser.add_argument("--device", default="auto", help="bitstorm's; on a hardware GPU the injectors use CUDA")
    parser.add_argument("--also", nargs="*", default=[], metavar="DEVICE", help="run the networks on these too")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--peer-faults", type=int, default=1000, help="the size of the peers' sample (default: 1000)")
    parser.add_argument("--smoke", action="store_true", help="run only as many faults as the peers, to try the script")
    parser.add_argument("--json", type=Path, help="also write the timings to this file")
    parser.add_argument("--keep", type=Path, help="move each campaign's result folder into this new folder")
    args = parser.parse_args()
    if args.keep and args.keep.exists():
        parser.error(f"{args.keep} exists already; give --keep a new folder")
    args.campaigns = args.campaigns or [name for name in NAMES if name != "lenet-exhaustive"]
    if unknown := [name for name in args.campaigns if name not in NAMES]:
        parser.error(f"there is no campaign {unknown[0]}; choose from {', '.join(NAMES)}")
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
            own = {FORESTS: bench.forest, TFLITE: bench.tflite}
            of_network = bench.language if campaign in LANGUAGE_CAMPAIGNS else bench.network
            measured = own[campaign]() if campaign in own else of_network(campaign)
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
