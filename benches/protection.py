"""Times campaigns with protection beside the same campaigns without, on the same cores or card.

    BITSTORM_TEST_DATA=FOLDER python benches/protection.py [CAMPAIGN ...]

Each campaign is timed as a whole process. The schemes take turns, and the fastest of each one's turns counts.
FOLDER/data holds lenet, mnist, resnet20 and cifar10.
"""

import argparse
import json
import os
from pathlib import Path

from comparison.process import run

SCHEMES = ["parity", "secded", "tmr:30", "clip+range-check"]
LENET = "--model {data}/lenet/lenet.cfg --data {data}/mnist/t10k-images-idx3-ubyte.gz --limit 37"
CIFAR = "--data {data}/cifar10/images.npy --limit 32 --mean 0.4914,0.4822,0.4465 --std 0.2023,0.1994,0.2010"
# The flags of each campaign's model and inputs, and its number of flips.
CAMPAIGNS = {
    "lenet": (LENET, 500_000),
    "resnet20": ("--model {data}/resnet20/resnet20.onnx " + CIFAR, 600),
}


def measure(command: list[str | Path]) -> tuple[float, int]:
    """The seconds that a campaign takes, and the trials that ran to the end."""
    finished = run([*command, "--json", "--profile"])
    shortcuts = json.loads(finished.output)["profile"]["shortcuts"]
    return finished.seconds, sum(row["trials"] for row in shortcuts if "run to the end" in row["shortcut"])


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("campaigns", nargs="*", help=f"of {', '.join(CAMPAIGNS)} (default: all)")
    parser.add_argument("--bitstorm", default=Path(__file__).parent.parent / "target/release/bitstorm")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--schemes", nargs="+", default=SCHEMES)
    parser.add_argument("--turns", type=int, default=3, help="how often each scheme is run (default: 3)")
    args = parser.parse_args()
    if unknown := [name for name in args.campaigns if name not in CAMPAIGNS]:
        parser.error(f"there is no campaign {unknown[0]}; choose from {', '.join(CAMPAIGNS)}")
    if "BITSTORM_TEST_DATA" not in os.environ:
        parser.error("set BITSTORM_TEST_DATA to the folder that holds data/")
    return args


def main() -> None:
    args = arguments()
    data = Path(os.environ["BITSTORM_TEST_DATA"]).resolve() / "data"
    print("| Campaign | Scheme | Seconds | x unprotected | Trials run to the end | x unprotected, for each |")
    print("|---|---|--:|--:|--:|--:|")
    for campaign in args.campaigns or CAMPAIGNS:
        flags, count = CAMPAIGNS[campaign]
        command: list[str | Path] = [args.bitstorm, "run", *(flag.format(data=data) for flag in flags.split())]
        command += ["--fault", "flip", "--count", str(count), "--device", args.device]
        commands = {"unprotected": command} | {scheme: [*command, "--protect", scheme] for scheme in args.schemes}
        turns = [{scheme: measure(own) for scheme, own in commands.items()} for _ in range(args.turns)]
        best = {scheme: min(turn[scheme] for turn in turns) for scheme in commands}
        bare_seconds, bare_trials = best["unprotected"]
        for scheme, (seconds, trials) in best.items():
            ratio = seconds / bare_seconds
            each = f"{ratio * bare_trials / trials:.2f}" if trials else "-"
            print(f"| {campaign} | {scheme} | {seconds:.2f} | {ratio:.2f} | {trials:,} | {each} |", flush=True)


if __name__ == "__main__":
    main()
