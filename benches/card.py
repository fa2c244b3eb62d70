"""Checks a graphics card, measures it beside the peers on CUDA, and writes the rows of docs/performance.md.

    BITSTORM_TEST_DATA=FOLDER make card

Other arguments go to peers.py, such as the names of campaigns, or --smoke.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

BENCHES = Path(__file__).parent


def campaign_rows(timings: list[dict[str, Any]]) -> list[str]:
    """A Markdown table row for each campaign. The first timing of each campaign is bitstorm's."""
    peers = list(dict.fromkeys(timing["tool"] for timing in timings if timing["tool"] != "bitstorm"))
    header = ["Campaign", "Faults or passes", "Seconds", "A second", "Peak MiB", *(f"x {peer}" for peer in peers)]
    rows = [header, ["---", *["--:"] * (len(header) - 1)]]
    for campaign, (ours, *theirs) in itertools.groupby(timings, lambda timing: str(timing["campaign"])):
        rate = ours["done"] / ours["seconds"]
        ratios = {peer["tool"]: f"{rate * peer['seconds'] / peer['done']:,.1f}" for peer in theirs}
        figures = [f"{ours['done']:,}", f"{ours['seconds']:.1f}", f"{rate:,.0f}", f"{ours['peak_mib']:,.0f}"]
        rows.append([campaign, *figures, *(ratios.get(peer, "") for peer in peers)])
    return [f"| {' | '.join(row)} |" for row in rows]


def kernel_rows(device: dict[str, Any]) -> list[str]:
    """The fastest layer kernel of each profile, beside the peak that `bitstorm bench` measured."""
    rows = ["| Kernels | Best layer, billion multiply-adds a second | Of the measured peak |", "|---|--:|--:|"]
    for profile in device["profiles"]:
        best = max(step["multiply_adds_per_second"] for tensor in profile["by_tensor"] for step in tensor["steps"])
        share = best / device["peak_multiply_adds_per_second"]
        rows.append(f"| `{profile['kernels']}` | {best / 1e9:,.1f} | {share:.0%} |")
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--bitstorm", type=Path, default=BENCHES.parent / "target/release/bitstorm")
    parser.add_argument("--device", default="gpu", help="bitstorm's (default: gpu)")
    parser.add_argument("--out", type=Path, default=Path("target/card"), help="a folder (default: target/card)")
    args, for_peers = parser.parse_known_args()
    if "BITSTORM_TEST_DATA" not in os.environ:
        parser.error("set BITSTORM_TEST_DATA to the folder that holds data/")
    args.out.mkdir(parents=True, exist_ok=True)

    def bench(flag: str, name: str) -> str:
        command = [args.bitstorm, "bench", "--device", args.device, flag]
        finished = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
        (args.out / name).write_text(finished.stdout)
        if finished.returncode != 0:
            sys.exit(f"{finished.stdout}`bitstorm bench {flag}` failed, so nothing more was measured")
        return finished.stdout

    check, rates = bench("--check", "check.md"), json.loads(bench("--json", "bench.json"))
    peers: list[str | Path] = [BENCHES / "peers.py", "--bitstorm", args.bitstorm, "--device", args.device, *for_peers]
    if subprocess.run([sys.executable, *peers, "--json", args.out / "peers.json"], check=False).returncode != 0:
        sys.exit("the comparison with the peers failed, so no rows were written")
    timings = json.loads((args.out / "peers.json").read_text())
    devices = dict.fromkeys(f"- {timing['tool']}: {timing['device']}" for timing in timings)
    parts = [[check.strip()], list(devices), campaign_rows(timings), kernel_rows(rates["devices"][0])]
    (args.out / "rows.md").write_text("\n\n".join("\n".join(lines) for lines in parts) + "\n")
    print(f"\nThe rows for docs/performance.md are in {args.out / 'rows.md'}")


if __name__ == "__main__":
    main()
