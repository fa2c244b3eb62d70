"""Reruns the study of number formats (its Tables 1, 4 and 5), and prints our figures with the paper's in brackets.

Any other flag goes to `bitstorm run`, and overrides campaign.toml: `--limit 2023` is the paper's number of digits.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple


class Published(NamedTuple):
    scenario: str
    # The accuracy lost in the paper's Table 1, in percentage points.
    accuracy_loss: float
    # The Unsafe rates of the paper's Tables 4 and 5, for layers 0, 2, 4 and 6. They are headed "%", but read like
    # fractions.
    unsafe: tuple[float, ...]


PAPER = {
    "f32": Published("", 0, (0.0137, 0.0139, 0.0071, 0.0063)),
    "fixed32.16": Published("A", 0, (0.1617, 0.1513, 0.0545, 0.0742)),
    "fixed18.16": Published("B", 0, (0.0011, 0.0006, 0.00004, 0.0011)),
    "fixed16.8": Published("C", 0.18, (0.1126, 0.0894, 0.0152, 0.0530)),
    "fixed10.8": Published("D", 0, (0.0023, 0.0011, 0.00007, 0.0022)),
    "fixed6.4": Published("E", 2.96, (0.0070, 0.0034, 0.0044, 0.0036)),
}
LAYERS = ("0.weight", "2.weight", "4.weight", "6.weight")
F32_EXPONENT = range(23, 31)


def summary(command: list[str]) -> dict[str, Any]:
    done = subprocess.run([*command, "--json"], stdout=subprocess.PIPE, check=False)
    if done.returncode != 0:
        sys.exit(done.returncode)
    return dict(json.loads(done.stdout))


def mnist_file(folder: Path, start: str) -> str:
    found = sorted(path for path in folder.glob(f"{start}*") if path.is_file())
    if not found:
        sys.exit(f"{folder}: there is no {start}* file; name the folder of MNIST's test set")
    return str(found[0])


def row(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def tables(losses: dict[str, float], campaigns: dict[str, Any]) -> str:
    lines = [row(["Format", "Accuracy lost, points", *(f"Unsafe in `{layer}`" for layer in LAYERS)]), "|---" * 6 + "|"]
    for name, paper in PAPER.items():
        rates = {tensor["tensor"]: tensor["rates"]["unsafe"]["estimate"] for tensor in campaigns[name]["by_tensor"]}
        unsafe = [f"{rates[layer]:.5f} ({rate:.5f})" for layer, rate in zip(LAYERS, paper.unsafe, strict=True)]
        loss = f"{100 * losses[name]:.2f} ({paper.accuracy_loss:.2f})"
        lines.append(row([f"`{name}` {paper.scenario}".strip(), loss, *unsafe]))
    f32 = campaigns["f32"]
    exponent = sum(bit["unsafe"] for bit in f32["by_bit"] if bit["bit"] in F32_EXPONENT)
    lines.append(f"\nIn f32, {exponent:,} of the {f32['total']['unsafe']:,} Unsafe trials are in the exponent (all).")
    lines.append(f"Each fault ran on {f32['inputs']:,} digits (2,023).")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("model", help="the papers' LeNet as a Darknet cfg; models/train_lenet.py makes one")
    parser.add_argument("mnist", type=Path, help="a folder with MNIST's test images and labels")
    parser.add_argument("--out", type=Path, required=True, help="a folder for the campaigns, which resume in it")
    parser.add_argument("--bitstorm", default="bitstorm", help="the executable (default: the one on the path)")
    parser.add_argument("--accuracy-inputs", default="10000", help="how many digits accuracy is measured on")
    arguments, run_flags = parser.parse_known_args()
    images, labels = (mnist_file(arguments.mnist, start) for start in ("t10k-images", "t10k-labels"))
    files = ["--model", arguments.model, "--data", images, "--labels", labels]
    predict = [arguments.bitstorm, "predict", *files, "--limit", arguments.accuracy_inputs, "--device", "cpu"]
    run = [arguments.bitstorm, "run", str(Path(__file__).with_name("campaign.toml")), *files, *run_flags]
    losses, campaigns = {}, {}
    for name in PAPER:
        print(name, file=sys.stderr)
        campaigns[name] = summary([*run, "--format", name, "--out", str(arguments.out / name)])
        if tuple(tensor["tensor"] for tensor in campaigns[name]["by_tensor"]) != LAYERS:
            sys.exit(f"{arguments.model}: the study needs faults in each of {', '.join(LAYERS)}, and no other tensor")
        losses[name] = summary([*predict, "--format", name])["accuracy_lost"] or 0.0
    print(tables(losses, campaigns))


if __name__ == "__main__":
    main()
