"""Times a campaign under a NumPy rule against the same campaign under the task's own rule, and measures its memory.

    python benches/own_rule.py [MODEL DATA] [--inputs 37] [--faults 100000] [--device native]

It needs the Python package, built for release. Each campaign runs in a process of its own.
"""

import argparse
import multiprocessing
import resource
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import bitstorm

Array = NDArray[Any]

MODELS = Path(__file__).parents[1] / "models"
#: The second pair of campaigns has this many times the faults, to show whether memory grows with them.
MORE = 8


def confidence(scores: Array, top: Array) -> Array:
    powers = np.exp(scores - scores.max(axis=1, keepdims=True))
    return np.asarray(powers[np.arange(len(top)), top] / powers.sum(axis=1))


def rule(golden: Array, faulty: Array) -> Array:
    """A classifier's own rule, so that both campaigns should count alike."""
    top = golden.argmax(axis=1)
    was, now = confidence(golden, top), confidence(faulty, top)
    is_safe = np.isfinite(faulty).all(axis=1) & (faulty.argmax(axis=1) == top) & (np.abs(now - was) <= 0.05 * was)
    return ~np.asarray(is_safe)


def measure(model: Path, data: Path, settings: dict[str, Any]) -> tuple[float, float, float, int]:
    """The seconds by the clock and on the processors, the most memory in MiB, and the Unsafe trials."""
    started, used = time.perf_counter(), time.process_time()
    result = bitstorm.run(model, data, fault="flip", task="classification", **settings)
    seconds, used = time.perf_counter() - started, time.process_time() - used
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return seconds, used, peak, result.summary["total"]["unsafe"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", nargs="?", type=Path, default=MODELS / "lenet5.onnx")
    parser.add_argument("data", nargs="?", type=Path, default=MODELS / "digits-images.idx.gz")
    parser.add_argument("--inputs", type=int, default=37)
    parser.add_argument("--faults", type=int, default=100_000)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--threads", type=int)
    arguments = parser.parse_args()
    common = {"limit": arguments.inputs, "device": arguments.device, "threads": arguments.threads}
    print(f"{'faults':>9} {'rule':>8} {'seconds':>8} {'CPU s':>8} {'MiB':>6} {'Unsafe':>9} {'times':>6}")
    for faults in [arguments.faults, MORE * arguments.faults]:
        times = []
        for name, own in [("built-in", None), ("NumPy", rule)]:
            with multiprocessing.get_context("spawn").Pool(1) as process:
                job = (arguments.model, arguments.data, common | {"count": faults, "rule": own})
                seconds, used, peak, unsafe = process.apply(measure, job)
            times.append(seconds)
            print(f"{faults:>9} {name:>8} {seconds:8.2f} {used:8.2f} {peak:6.0f} {unsafe:>9} {seconds / times[0]:6.2f}")


if __name__ == "__main__":
    main()
