"""How often `total.other_inputs` holds the Unsafe rate of a whole data set, from seeded draws of its inputs.

    python studies/other_inputs.py --bitstorm target/release/bitstorm --test-data FOLDER

It prints the table of docs/intervals.md.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

#: The number of draws for each number of inputs.
SIZES = {32: 100, 100: 100, 1000: 40}


@dataclass(frozen=True)
class Campaign:
    """A model on a whole data set. `faults` is the flag of each draw, and `truth` the flag that gives the true rate."""

    name: str
    flags: str
    faults: str = "--exhaustive"
    truth: str = "--exhaustive"


def campaigns(test_data: Path, scratch: Path) -> list[Campaign]:
    digits = f"--data {next((test_data / 'data/mnist').glob('*images*'))}"
    last_layer = f"--model {test_data}/data/quantised/digits-float.onnx {digits} --tensors 9.weight"
    example = np.load(test_data / "to-mend/regression-x.npy")
    rows = np.random.default_rng(0).normal(example.mean(0), example.std(0), (10_000, *example.shape[1:]))
    np.save(scratch / "rows.npy", rows.astype(np.float32))
    return [
        Campaign("A classifier's last layer, int8", f"{last_layer} --format int8"),
        Campaign("The same layer, f32", last_layer),
        Campaign("The same layer, f32 with `tmr:30`", f"{last_layer} --protect tmr:30"),
        Campaign(
            "A quantised network",
            f"--model {test_data}/data/quantised/digits-qdq.onnx {digits}",
            "--count 300",
            "--precision 2% --inputs-per-fault 8",
        ),
        Campaign(
            "A random forest",
            f"--model {test_data}/data/forests/mnist.onnx {digits} --scale 1 --target stored",
            "--count 5000",
        ),
        Campaign(
            "A regression",
            f"--model {test_data}/to-mend/regression.onnx --data {scratch}/rows.npy --task values",
            "--count 1000",
            "--precision 2% --inputs-per-fault 8",
        ),
    ]


def other_inputs(bitstorm: Path, flags: str) -> dict[str, float]:
    command = [str(bitstorm), "run", "--fault", "flip", "--device", "native", "--json", *flags.split()]
    summary = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    return dict(summary["total"]["other_inputs"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bitstorm", type=Path, required=True)
    parser.add_argument("--test-data", type=Path, required=True)
    options = parser.parse_args()
    print("| Faults | True rate | " + " | ".join(f"{size:,} inputs" for size in SIZES) + " |")
    print("|---|--:|" + "--:|" * len(SIZES))
    with tempfile.TemporaryDirectory() as scratch:
        for campaign in campaigns(options.test_data, Path(scratch)):
            truth = other_inputs(options.bitstorm, f"{campaign.flags} {campaign.truth}")["estimate"]
            cells = []
            for size, seeds in SIZES.items():
                flags = f"{campaign.flags} {campaign.faults} --sample {size}"
                draws = [other_inputs(options.bitstorm, f"{flags} --seed {seed}") for seed in range(seeds)]
                held = statistics.mean(draw["low"] <= truth <= draw["high"] for draw in draws)
                cells.append(f"{held:.0%}, {statistics.median(draw['high'] for draw in draws) / truth:.2f}")
            print(f"| {campaign.name} | {truth:.3%} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
