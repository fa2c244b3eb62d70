"""Runs the Tiny YOLO campaign of Ruospo et al. (IEEE Design & Test, 2025), and prints its table beside theirs.

FOLDER holds yolov3-tiny/ and photos/. Stop it when you like: the same command resumes. Flags that it does not know,
such as --threads or --device, go to `bitstorm run`.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

# The paper's Table II: each layer's number there, and the faults that it drew, by the layer's name here. The paper
# leaves out the third convolution, so its later numbers are one lower than their positions.
PAPER = {
    "0.weight": (0, 7128),
    "2.weight": (1, 9301),
    "6.weight": (2, 9584),
    "8.weight": (3, 9599),
    "10.weight": (4, 9603),
    "12.weight": (5, 9604),
    "13.weight": (6, 9599),
    "14.weight": (7, 9603),
    "15.weight": (8, 9593),
    "18.weight": (9, 9560),
    "21.weight": (10, 9602),
    "22.weight": (11, 9582),
}


def print_layers(summary: dict[str, Any]) -> None:
    print("| Layer | In the paper | Its faults | Our faults | Unsafe trials | 95% interval |")
    print("|---|--:|--:|--:|--:|--:|")
    for row in summary["by_tensor"]:
        number, faults = PAPER.get(row["tensor"], (None, None))
        theirs = "- | -" if faults is None else f"{number} | {faults:,}"
        rate = row["rates"]["unsafe"]
        print(
            f"| `{row['tensor']}` | {theirs} | {row['faults']:,} | {rate['estimate']:.2%}"
            f" | {rate['low']:.2%} to {rate['high']:.2%} |"
        )


def print_photos(summary: dict[str, Any], photos: list[str]) -> None:
    rows = summary["by_input"]
    print(f"\n| Photo | {' | '.join(photos[row['input']] for row in rows)} |")
    print("|---|" + "--:|" * len(rows))
    print(f"| Unsafe trials, of {rows[0]['trials']:,} | {' | '.join(format(row['unsafe'], ',') for row in rows)} |")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--out", type=Path, required=True, help="the result folder")
    parser.add_argument("--margin", default="1%", help="the default, 1%%, gives the paper's sample sizes")
    parser.add_argument("--exact", action="store_true", help="run every trial to its end, without the screen")
    parser.add_argument("--bitstorm", default="bitstorm", help="the executable (default: the one on the path)")
    args, others = parser.parse_known_args()
    command = [args.bitstorm, "run", "--model", args.folder / "yolov3-tiny/yolov3-tiny.cfg"]
    command += ["--data", args.folder / "photos", "--margin", args.margin, "--out", args.out, *others]
    command += [] if args.exact else ["--screen"]
    if status := subprocess.run(command, stdout=subprocess.DEVNULL, check=False).returncode:
        return status
    summary = json.loads((args.out / "summary.json").read_text())
    print_layers(summary)
    print_photos(summary, sorted(photo.stem for photo in (args.folder / "photos").iterdir()))
    return 0


if __name__ == "__main__":
    sys.exit(main())
