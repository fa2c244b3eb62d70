"""Compares `--screen` with the unscreened run on the same faults, for weights and for activations.

    python studies/screen.py DATA [NETWORK ...] [--device DEVICE]

Each campaign grows until the exact run has enough Unsafe trials. It prints the rows of the validation page, and exits 1
if the screen finds less than 99.9% of them anywhere.
"""

import argparse
import sys
from typing import Any

from networks import NETWORKS, parser, subject, summary


def run(args: argparse.Namespace, flags: list[str], faults: int) -> dict[str, Any]:
    found: dict[str, Any] = summary(args, "run", [*flags, "--fault", "flip", "--count", str(faults)])
    return found


def compare(args: argparse.Namespace, name: str, target: str, flags: list[str]) -> bool:
    """Prints a row, and says whether the screen is good enough in it. The cheaper, screened run sizes the campaign."""
    faults, enough = 1000, NETWORKS[name].enough
    while (screened := run(args, [*flags, "--screen"], faults))["total"]["unsafe"] < enough:
        population, growth = screened["total"]["population"], 1.15 * enough / max(screened["total"]["unsafe"], 1)
        if faults == population:
            break
        faults = min(population, int(faults * min(20, growth)))
    exact, screen = run(args, flags, faults)["total"], screened["screen"]
    # An Unsafe trial that only the audit found counts as missed by the screen.
    missed = exact["unsafe"] - screened["total"]["unsafe"] + screen["missed"]
    print(
        f"| `{name}` | {target} | {exact['trials']:,} | {exact['unsafe']:,} | {screen['run_in_full']:.1%} | {missed}"
        f" | {screen['missed_at_most']:.2%} |",
        flush=True,
    )
    return bool(missed <= exact["unsafe"] / 1000)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--targets", nargs="*", default=["weight", "activation"])
    args = arguments.parse_args()
    print("| Network | Target | Trials | Unsafe | Run in full | Missed | The audit's bound |")
    print("|---|---|--:|--:|--:|--:|--:|")
    good = True
    for name in args.networks or NETWORKS:
        with subject(name) as flags:
            for target in args.targets:
                good &= compare(args, name, target, [*flags, "--target", target])
    sys.exit(0 if good else "the screen missed more than 0.1% of the Unsafe trials")


if __name__ == "__main__":
    main()
