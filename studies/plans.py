"""How cheap the plans of `--protect auto` are, and how often they hold, on models small enough to run every fault.

    python studies/plans.py --bitstorm target/release/bitstorm

It prints the table of docs/plans.md. Each gate stands at half of the unprotected model's exact figure.
"""

import argparse
import itertools
import json
import statistics
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

MODELS = Path(__file__).parent.parent / "models"
LENET = "--model lenet5.onnx --target stored --tensors fc3.*,fc[12].bias --count 4000"
FOREST = "--model forest.onnx --scale 1 --target stored --limit 24 --count 10000"
#: Few enough schemes that every plan can be given a campaign of its own.
SCHEMES = ["secded", "parity", "tmr:7", "tmr:30"]


@dataclass(frozen=True)
class Case:
    name: str
    flags: str
    gate: str = "--max-unsafe"


CASES = [
    Case("LeNet, these inputs", f"{LENET} --limit 32 --these-inputs"),
    Case("LeNet in int8, further inputs", f"{LENET} --format int8 --limit 200"),
    Case("LeNet, FIT on further inputs", f"{LENET} --limit 32 --ser 1000 --scrub-every 10", "--max-fit"),
    Case("LeNet, bursts, FIT", f"{LENET} --limit 32 --burst 1:80%,2:20% --ser 1000 --these-inputs", "--max-fit"),
    Case("Forest, these inputs", f"{FOREST} --these-inputs"),
]


class Study:
    def __init__(self, bitstorm: Path, case: Case, folder: Path) -> None:
        self.bitstorm, self.plan = bitstorm, folder / "plan.toml"
        words = case.flags.split()
        self.sample = ["--count", words.pop(words.index("--count") + 1)]
        self.flags = [word for word in words if word != "--count"]
        self.bare = self.run("--exhaustive", case.gate, "1" if case.gate == "--max-fit" else "100%")
        self.flags += [case.gate, f"{self.bare['gate'][case.gate[2:].replace('-', '_')]['value'] / 2:.4g}"]

    def run(self, *flags: str, single: bool = False) -> dict[str, Any]:
        own = ["1" if single and ":" in flag else flag for flag in self.flags]
        common = ["run", "--json", "--data", "digits-images.idx.gz", "--task", "classification", "--fault", "flip"]
        command = [str(self.bitstorm), *common, *own, *flags]
        ended = subprocess.run(command, cwd=MODELS, capture_output=True, text=True, check=False)
        if ended.returncode not in (0, 3):
            raise SystemExit(ended.stderr)
        return dict(json.loads(ended.stdout))

    def passes(self, plan: dict[str, str], *size: str) -> bool:
        self.plan.write_text("".join(f'"{tensor}" = "{scheme}"\n' for tensor, scheme in plan.items()))
        return bool(self.run(*size, "--protect", str(self.plan))["gate"]["passed"])

    def holds(self, plan: dict[str, str]) -> bool:
        """Whether `plan` passes an exhaustive campaign."""
        return self.passes(plan, "--exhaustive")

    def mostly_passes(self, plan: dict[str, str], seeds: int) -> bool:
        """Whether `plan` passes the sample's campaign for at least 90% of the `seeds`."""
        failures = (seed for seed in range(seeds) if not self.passes(plan, *self.sample, "--seed", str(seed)))
        return next(itertools.islice(failures, seeds // 10, None), None) is None

    def fewest_bits(self, seeds: int) -> list[int]:
        """The extra bits of the cheapest plan of `SCHEMES` that holds, and of the cheapest that mostly passes a sample.
        All plans are tried, from the cheapest up.
        """
        tensors = {row["tensor"]: row for row in self.bare["by_tensor"]}
        # Bursts have a population of their own, so the tensors' sizes come from a dry run of single flips.
        sizes = self.run("--dry-run", "--exhaustive", single=True)["by_tensor"]

        def choices(row: dict[str, Any]) -> list[tuple[int, str]]:
            words = row["population"] // row["width"]
            costs = {"secded": -(-row["population"] // 64) * 8, "parity": words}
            costs |= {f"tmr:{bit}": 2 * words for bit in range(row["width"])}
            return [(0, "none"), *((costs[scheme], scheme) for scheme in SCHEMES if scheme in costs)]

        plans = sorted((sum(cost for cost, _ in plan), plan) for plan in itertools.product(*map(choices, sizes)))
        named = [(bits, dict(zip(tensors, (scheme for _, scheme in plan), strict=True))) for bits, plan in plans]
        fewest = next(bits for bits, plan in named if self.holds(plan))
        return [fewest, next(bits for bits, plan in named if bits >= fewest and self.mostly_passes(plan, seeds))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--bitstorm", type=Path, default=MODELS.parent / "target/release/bitstorm")
    parser.add_argument("--seeds", type=int, default=25)
    args = parser.parse_args()
    print("| Case | Fewest, with every fault | Found | Fewest, with a sample | Median found | Pass | Of those, hold |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for case in CASES:
        with tempfile.TemporaryDirectory() as folder:
            study, auto = Study(args.bitstorm.resolve(), case, Path(folder)), ["--protect", "auto"]
            auto += ["--schemes", ",".join(SCHEMES)]
            exact = study.run("--exhaustive", *auto)
            found = [study.run(*study.sample, *auto, "--seed", str(seed)) for seed in range(args.seeds)]
            plans = [it["protection"]["plan"] for it in found if it["gate"]["passed"]]
            plans = [tuple((row["tensor"], row["scheme"]) for row in plan) for plan in plans]
            holding = {plan for plan in set(plans) if study.holds(dict(plan))}
            fewest, fewest_for_sample = study.fewest_bits(args.seeds)
            cells = [
                f"{fewest:,}",
                f"{exact['extra_bits']:,}" + ("" if exact["gate"]["passed"] else ", which fails"),
                f"{fewest_for_sample:,}",
                f"{statistics.median_low(it['extra_bits'] for it in found):,}",
                f"{len(plans)} of {args.seeds}",
                str(sum(plan in holding for plan in plans)),
            ]
            print(f"| {case.name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
