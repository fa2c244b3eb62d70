"""Repeats Table 1 of the TREAM paper (Yayla et al., SAMOS 2022), and prints both tables as Markdown.

    python benches/tream_table.py MNIST_FOLDER UCI_FOLDER

MNIST_FOLDER holds MNIST's four gzipped IDX files. UCI_FOLDER holds adult.data, winequality-red.csv,
winequality-white.csv, and Sensorless Drive as sensorless-x.npy and sensorless-y.npy. Each seed trains 16 forests and
sweeps each with bitstorm's defaults. Needs numpy, scikit-learn and skl2onnx.
"""

import argparse
import itertools
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from comparison import mnist
from numpy.typing import NDArray
from skl2onnx import to_onnx
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split

TARGETS = ["feature-value", "threshold", "feature-index", "child-index"]
SIZES = [(5, 5), (5, 10), (10, 5), (10, 10)]
RATES = [factor * 10.0**power for power in range(-7, 0) for factor in (1, 2.5, 5, 7.5)][:-1]

# The paper's resilience figures: a row for each of SIZES (trees, depth), and a column for each of TARGETS.
PAPER = {
    "MNIST": [[87.9, 93.3, 88.3, 31.9], [87.9, 91.6, 88.6, 24.3], [89.2, 94.6, 89.3, 32.4], [89.0, 93.4, 89.9, 27.2]],
    "Sensorless": [
        [88.5, 87.9, 89.7, 28.1],
        [86.8, 87.5, 90.3, 22.0],
        [88.7, 88.9, 91.3, 30.0],
        [88.4, 88.8, 91.7, 24.9],
    ],
    "Wine": [[93.4, 95.0, 96.9, 86.1], [90.6, 90.8, 94.1, 80.9], [95.9, 96.9, 97.4, 85.9], [92.0, 92.2, 94.3, 78.2]],
    "Adult": [[98.1, 97.8, 98.6, 91.5], [97.5, 96.0, 97.8, 89.3], [98.5, 97.8, 98.4, 90.6], [98.1, 97.1, 98.1, 89.2]],
}


@dataclass
class Split:
    train_rows: NDArray[np.float32]
    test_rows: NDArray[np.float32]
    train_labels: NDArray[np.int64]
    test_labels: NDArray[np.int64]


def mnist_split(folder: Path) -> Callable[[int], Split]:
    train, test = (mnist.digits(folder / f"{part}-images-idx3-ubyte.gz") for part in ["train", "t10k"])
    known, asked = (mnist.labels(folder / f"{part}-labels-idx1-ubyte.gz") for part in ["train", "t10k"])
    return lambda _seed: Split(train, test, known.astype(np.int64), asked.astype(np.int64))


def random_split(rows: NDArray[Any], labels: NDArray[Any]) -> Callable[[int], Split]:
    classes = np.unique(labels, return_inverse=True)[1]
    return lambda seed: Split(*train_test_split(rows.astype(np.float32), classes, test_size=0.2, random_state=seed))


def wine_split(folder: Path) -> Callable[[int], Split]:
    files = [folder / f"winequality-{colour}.csv" for colour in ["red", "white"]]
    table = np.vstack([np.loadtxt(file, delimiter=";", skiprows=1) for file in files])
    return random_split(table[:, :-1], table[:, -1])


def adult_split(folder: Path) -> Callable[[int], Split]:
    """Splits the Adult data set, as its six numeric columns and its categories one-hot, without the country."""
    table = np.array([line.split(", ") for line in (folder / "adult.data").read_text().splitlines() if line])
    one_hot = [table[:, [column]] == np.unique(table[:, column]) for column in [1, 3, 5, 6, 7, 8, 9]]
    return random_split(np.hstack([table[:, [0, 2, 4, 10, 11, 12]].astype(np.float32), *one_hot]), table[:, 14])


def sweep(bitstorm: str, forest: RandomForestClassifier, split: Split, flags: list[str]) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        model = to_onnx(forest, split.test_rows[:1], target_opset={"": 17, "ai.onnx.ml": 3})
        Path(folder, "forest.onnx").write_bytes(model.SerializeToString())
        np.save(Path(folder, "rows.npy"), split.test_rows)
        np.save(Path(folder, "labels.npy"), split.test_labels)
        files = [f"--model={folder}/forest.onnx", f"--data={folder}/rows.npy", f"--labels={folder}/labels.npy"]
        done = subprocess.run([bitstorm, "sweep", *files, *flags, "--json"], capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(done.stderr)
    resilience = json.loads(done.stdout)["resilience"]
    return [resilience[target] for target in TARGETS]


def child_index_as_coded(forest: RandomForestClassifier, split: Split) -> float:
    """The expected resilience under TREAM's code, where one flip in either child at any visit costs the whole tree.

    Such a tree answers with the class prior for every test row.
    """
    trees = forest.estimators_
    answers = np.array([tree.predict_proba(split.test_rows) for tree in trees], np.float32)
    priors = np.array([tree.tree_.value[0] / tree.tree_.value[0].sum() for tree in trees], np.float32)
    visits = np.array([tree.decision_path(split.test_rows).nnz - len(split.test_rows) for tree in trees])
    bits_read = 2 * visits * np.array([int(tree.tree_.node_count - 1).bit_length() for tree in trees])

    alive = np.array(list(itertools.product([False, True], repeat=len(trees))))
    votes = (np.tensordot(some.astype(np.float32), answers - priors, 1) + priors.sum(axis=0) for some in alive)
    accuracies = np.array([np.mean(forest.classes_[vote.argmax(axis=1)] == split.test_labels) for vote in votes])
    survivals = [(1 - rate) ** bits_read for rate in RATES]
    expected = [np.where(alive, survival, 1 - survival).prod(axis=1) @ accuracies for survival in survivals]
    return float(100 * np.mean(expected) / accuracies[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("mnist", type=Path)
    parser.add_argument("uci", type=Path)
    parser.add_argument("--only", nargs="+", choices=PAPER, default=list(PAPER), help="the data sets to run")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--bitstorm", default=str(Path(__file__).parent.parent / "target/release/bitstorm"))
    parser.add_argument("--device", default="auto")
    args = parser.parse_args()
    splits = {
        "MNIST": mnist_split(args.mnist),
        "Sensorless": random_split(np.load(args.uci / "sensorless-x.npy"), np.load(args.uci / "sensorless-y.npy")),
        "Wine": wine_split(args.uci),
        "Adult": adult_split(args.uci),
    }

    print("| Data | Trees | Depth | Feature value | Threshold | Feature index | Child index | Child index as coded |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    worst = dict.fromkeys(args.only, 0.0)
    for name in args.only:
        for (trees, depth), paper in zip(SIZES, PAPER[name], strict=True):
            figures = []
            for seed in range(args.seeds):
                split = splits[name](seed)
                forest = RandomForestClassifier(trees, max_depth=depth, random_state=seed)
                forest.fit(split.train_rows, split.train_labels)
                stored = "uint8" if name == "MNIST" else "f32"
                flags = [f"--seed={seed}", f"--device={args.device}", f"--activation-format={stored}"]
                figures.append([*sweep(args.bitstorm, forest, split, flags), child_index_as_coded(forest, split)])
            ours = np.mean(figures, axis=0)
            worst[name] = max(worst[name], np.abs(ours[:3] - paper[:3]).max())
            cells = [f"{our:.1f} ({their})" for our, their in zip(ours, [*paper, paper[-1]], strict=True)]
            print(f"| {name} | {trees} | {depth} | {' | '.join(cells)} |", flush=True)
    print("\nThe paper's figures are in brackets. The largest differences in the first three columns:")
    print(", ".join(f"{name} {points:.1f}" for name, points in worst.items()))


if __name__ == "__main__":
    main()
