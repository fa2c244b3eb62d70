"""Trains the demo's random forest on MNIST's raw pixels, 0 to 255.

    python models/train_forest.py MNIST_FOLDER --out models

MNIST_FOLDER holds MNIST's four IDX files, plain or gzipped. Needs scikit-learn, skl2onnx and what train_lenet.py needs.
"""

import argparse
from pathlib import Path

import numpy as np
from skl2onnx import to_onnx
from sklearn.ensemble import RandomForestClassifier
from train_lenet import read_idx


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("mnist", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()

    digits = {part: read_idx(args.mnist, f"{part}-images-idx3-ubyte").reshape(-1, 784) for part in ["train", "t10k"]}
    labels = {part: read_idx(args.mnist, f"{part}-labels-idx1-ubyte").astype(np.int64) for part in digits}
    forest = RandomForestClassifier(n_estimators=10, max_depth=6, random_state=0).fit(digits["train"], labels["train"])
    model = to_onnx(forest, np.zeros((1, 784), np.float32), target_opset={"": 17, "ai.onnx.ml": 3})
    model.graph.name = "forest"
    args.out.mkdir(parents=True, exist_ok=True)
    (args.out / "forest.onnx").write_bytes(model.SerializeToString())
    print(f"test accuracy: {forest.score(digits['t10k'], labels['t10k']):.2%}")


if __name__ == "__main__":
    main()
