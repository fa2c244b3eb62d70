"""Compares the predictions of `bitstorm map` with real injections, fault by fault, on flips of the upper bits.

    python studies/bit_map.py DATA [NETWORK ...] [--faults N] [--device DEVICE]

The flips are a uniform sample of the weights' bits 22 to 31, or 5 to 7 in int8. It prints the rows of the validation
page.
"""

import argparse
import csv
import tempfile
from pathlib import Path

from networks import NETWORKS, parser, subject, summary


def unsafe_trials(table: Path) -> list[int]:
    with table.open(newline="") as file:
        return [int(row["unsafe"]) for row in csv.DictReader(file)]


def compare(args: argparse.Namespace, name: str, flags: list[str], scratch: Path) -> None:
    population = summary(args, "run", [*flags, "--target", "weight", "--dry-run"])["by_bit"]
    bits = "22-31" if max(row["bit"] for row in population) == 31 else "5-7"
    # The networks whose campaigns need fewer Unsafe trials are the slow ones.
    faults = args.faults * NETWORKS[name].enough // 2000
    sample = ["--target", "weight", "--bits", bits, "--fault", "flip", "--count", str(faults)]
    task = summary(args, "run", [*flags, *sample, "--out", f"{scratch}/true"])["task"]
    listed = ["--fault-list", f"{scratch}/true/faults.csv", "--check", "0", "--out", f"{scratch}/map"]
    probes = summary(args, "map", [*flags, *listed])["probes"]
    true, predicted = unsafe_trials(scratch / "true/faults.csv"), unsafe_trials(scratch / "map/predicted.csv")
    error = sum(abs(a - b) for a, b in zip(true, predicted, strict=True)) / max(sum(true), 1)
    cells = [f"`{name}`", task, probes, bits, f"{faults:,}", f"{sum(true):,}", f"{sum(predicted):,}", f"{error:.1%}"]
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--faults", type=int, default=4000)
    args = arguments.parse_args()
    print("| Network | Task | Probes | Bits | Flips | Unsafe trials | Predicted | Error |")
    print("|---|---|--:|---|--:|--:|--:|--:|")
    for name in args.networks or NETWORKS:
        with subject(name) as flags, tempfile.TemporaryDirectory() as scratch:
            compare(args, name, flags, Path(scratch))


if __name__ == "__main__":
    main()
