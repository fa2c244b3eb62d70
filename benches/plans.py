"""Times `--protect auto` on ResNet-20 beside one plain campaign of the same size, on the same cores or card.

    BITSTORM_TEST_DATA=FOLDER python benches/plans.py

Each command is timed as a whole process, and the fastest of its turns counts. Each gate stands at half of the plain
campaign's upper end. FOLDER/data holds resnet20 and cifar10.
"""

import argparse
import json
import os
from pathlib import Path

from comparison.process import run

RESNET = (
    "--model {data}/resnet20/resnet20.onnx --data {data}/cifar10/images.npy --limit 32 --mean 0.4914,0.4822,0.4465 "
    "--std 0.2023,0.1994,0.2010 --task classification --fault flip --json"
)
#: Each goal's gate, the flags that the plain campaign shares with it, and the flags of the search alone. The last
#: goal is the slowest, since a plan that corrects needs pile-ups and an unprotected campaign under `--ser`.
GOALS = [
    ("--max-unsafe", "--these-inputs", ""),
    ("--max-fit", "--ser 1000 --scrub-every 10", ""),
    ("--max-fit", "--ser 1000 --these-inputs", "--schemes secded,tmr"),
]


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--bitstorm", default=Path(__file__).parent.parent / "target/release/bitstorm")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--count", default="3000", help="the flips of a campaign (default: 3000)")
    parser.add_argument("--turns", type=int, default=2, help="how often each command is run (default: 2)")
    if "BITSTORM_TEST_DATA" not in os.environ:
        parser.error("set BITSTORM_TEST_DATA to the folder that holds data/")
    return parser.parse_args()


def main() -> None:
    args = arguments()
    data = Path(os.environ["BITSTORM_TEST_DATA"]).resolve() / "data"
    model = [flag.format(data=data) for flag in RESNET.split()]
    print("| Gate | Flags | Plain seconds | Auto seconds | Ratio | Extra bits |\n|---|---|--:|--:|--:|--:|")
    for gate, shared, own in GOALS:
        plain = [args.bitstorm, "run", *model, "--count", args.count, "--device", args.device, *shared.split()]
        plain_turns, auto_turns = [], []
        for _ in range(args.turns):
            plain_turns.append(run(plain))
            summary = json.loads(plain_turns[-1].output)
            figure = summary["fit"]["residual"] if gate == "--max-fit" else summary["total"]["rates"]["unsafe"]
            auto_turns.append(run([*plain, "--protect", "auto", gate, f"{figure['high'] / 2:.3g}", *own.split()]))
        bare, auto = (min(turn.seconds for turn in turns) for turns in (plain_turns, auto_turns))
        bits = json.loads(auto_turns[0].output)["extra_bits"]
        print(f"| {gate} | {shared} {own} | {bare:.1f} | {auto:.1f} | {auto / bare:.2f} | {bits:,} |", flush=True)


if __name__ == "__main__":
    main()
