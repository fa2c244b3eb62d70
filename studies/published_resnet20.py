"""Reruns bit-30 flips of the public ResNet-20 benchmark, and compares each one's share of changed top classes with the
published one. FOLDER holds resnet20/ and cifar10/."""

import argparse
import csv
import subprocess
import sys
import tempfile
from pathlib import Path

# The published shares are over 10,000 images and ours over 1,000, so they differ by sampling alone.
TOLERANCE = 0.05


def read(path: Path) -> list[dict[str, str]]:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def rerun(bitstorm: str, data: Path, rows: list[dict[str, str]]) -> list[dict[str, str]]:
    with tempfile.TemporaryDirectory() as scratch:
        faults, out = Path(scratch, "list.csv"), Path(scratch, "out")
        with faults.open("w", newline="") as file:
            writer = csv.DictWriter(file, rows[0].keys())
            writer.writeheader()
            writer.writerows(rows)
        command: list[str | Path] = [bitstorm, "run", "--model", data / "resnet20/resnet20.onnx"]
        command += ["--data", data / "cifar10/images.npy", "--fault-list", faults, "--out", out]
        command += ["--mean", "0.4914,0.4822,0.4465", "--std", "0.2023,0.1994,0.2010"]
        if status := subprocess.run(command, stdout=subprocess.DEVNULL, check=False).returncode:
            sys.exit(status)
        return read(out / "faults.csv")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=40, help="how many, evenly spaced (default: 40)")
    parser.add_argument("--bitstorm", default="bitstorm", help="the executable (default: the one on the path)")
    args = parser.parse_args()
    rows = [row for row in read(args.folder / "resnet20/published-faults.csv") if row["Bit"] == "30"]
    rows = [rows[position * len(rows) // args.rows] for position in range(args.rows)]
    differences = []
    for theirs, ours in zip(rows, rerun(args.bitstorm, args.folder, rows), strict=True):
        published = int(theirs["critical"]) / int(theirs["n_injections"])
        counted = int(ours["top1_changed"]) / int(ours["trials"])
        differences.append(abs(counted - published))
        print(f"{theirs['Layer']} {theirs['TensorIndex']}: {counted:.3f}, published {published:.3f}")
    print(f"the largest difference is {max(differences):.3f}, and the mean {sum(differences) / len(rows):.3f}")
    return 0 if max(differences) <= TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main())
