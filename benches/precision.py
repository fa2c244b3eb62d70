"""Times `--precision` on ResNet-20 beside the `--count` that gives as narrow an interval, and checks `--estimate`.

    BITSTORM_TEST_DATA=FOLDER python benches/precision.py

Each campaign is timed as a whole process. FOLDER/data holds resnet20 and cifar10.
"""

import argparse
import json
import os
from pathlib import Path
from typing import Any

from comparison.process import run

PREPROCESSING = ["--mean", "0.4914,0.4822,0.4465", "--std", "0.2023,0.1994,0.2010"]
# The two-sided normal quantile of 95%.
QUANTILE = 1.96
# An interval this many times as wide still counts as the same width, which favours --count.
AS_NARROW = 1.02


def reach(summary: dict[str, Any]) -> float:
    """How far the total's interval reaches from its estimate, as a share of the estimate."""
    rate = summary["total"]["rates"]["unsafe"]
    return float(max(rate["high"] - rate["estimate"], rate["estimate"] - rate["low"]) / rate["estimate"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--bitstorm", default="target/release/bitstorm")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--inputs", default="32")
    parser.add_argument("--precision", default="10%")
    args = parser.parse_args()
    data = Path(os.environ["BITSTORM_TEST_DATA"]) / "data"
    files: list[str | Path] = ["--model", data / "resnet20/resnet20.onnx", "--data", data / "cifar10/images.npy"]
    command: list[str | Path] = [args.bitstorm, "run", *files, *PREPROCESSING, "--limit", args.inputs]
    command += ["--device", args.device, "--json"]

    def campaign(*flags: str) -> tuple[float, dict[str, Any]]:
        finished = run([*command, *flags])
        return finished.seconds, json.loads(finished.output)

    # A short first campaign fills the shader cache, so that neither side pays for compiling.
    campaign("--margin", "40%")
    adaptive = campaign("--precision", args.precision)
    # The normal approximation gives a first count, which grows until its interval is as narrow.
    rate, width = adaptive[1]["total"]["rates"]["unsafe"]["estimate"], reach(adaptive[1])
    count = round((QUANTILE / width) ** 2 * (1 - rate) / rate)
    while reach((plain := campaign("--count", str(count)))[1]) > AS_NARROW * width:
        count = round(count * (reach(plain[1]) / width) ** 2)
    estimate = campaign("--count", str(count), "--dry-run", "--estimate")[1]["estimated_seconds"]

    for name, (seconds, summary) in [(f"--precision {args.precision}", adaptive), (f"--count {count}", plain)]:
        print(f"{name:<18} {summary['total']['faults']:>8,} faults {seconds:8.1f} s   reach {reach(summary):.1%}")
    print(f"--precision took {adaptive[0] / plain[0]:.2f} of the time of --count")
    print(f"--estimate gave {estimate / plain[0]:.2f} of the time of --count")


if __name__ == "__main__":
    main()
