"""Times one library's fault-free passes of an ONNX random forest over MNIST, and prints them as JSON.

Arguments: LIBRARY MODEL IMAGES LABELS PASSES
"""

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from comparison import mnist

# A function that gives each row's class.
Classifier = Callable[[NDArray[np.float32]], NDArray[np.int64]]
CORES = len(os.sched_getaffinity(0))


def with_onnxruntime(model: onnx.ModelProto) -> Classifier:
    """Runs only the tree ensemble in onnxruntime. The ZipMap after it would spend time on Python dictionaries."""
    import onnxruntime

    del model.graph.node[1:], model.graph.output[:]
    model.graph.output.append(onnx.helper.make_tensor_value_info(model.graph.node[0].output[0], 7, [None]))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = CORES
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    name = model.graph.input[0].name
    return lambda rows: session.run(None, {name: rows})[0]


def with_scikit_learn(model: onnx.ModelProto, rows: NDArray[np.float32]) -> Classifier:
    """Rebuilds the estimator that the file was converted from."""
    from sklearn import config_context
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.tree import DecisionTreeClassifier
    from sklearn.tree._tree import NODE_DTYPE, Tree

    stored = {field.name: np.array(onnx.helper.get_attribute_value(field)) for field in model.graph.node[0].attribute}
    classes, features = stored["classlabels_int64s"], model.graph.input[0].type.tensor_type.shape.dim[1].dim_value
    fitted = {"classes_": classes, "n_classes_": len(classes), "n_outputs_": 1, "n_features_in_": features}

    def tree(number: int) -> DecisionTreeClassifier:
        own, leaves = stored["nodes_treeids"] == number, stored["class_treeids"] == number
        ids, is_leaf = stored["nodes_nodeids"][own], stored["nodes_modes"][own] == b"LEAF"
        nodes: NDArray[Any] = np.zeros(len(ids), NODE_DTYPE)
        nodes["left_child"][ids] = np.where(is_leaf, -1, stored["nodes_truenodeids"][own])
        nodes["right_child"][ids] = np.where(is_leaf, -1, stored["nodes_falsenodeids"][own])
        nodes["feature"][ids], nodes["threshold"][ids] = stored["nodes_featureids"][own], stored["nodes_values"][own]
        values = np.zeros((len(ids), 1, len(classes)))
        values[stored["class_nodeids"][leaves], 0, stored["class_ids"][leaves]] = stored["class_weights"][leaves]
        estimator = DecisionTreeClassifier()
        vars(estimator).update(fitted, tree_=Tree(features, np.array([len(classes)]), 1))
        estimator.tree_.__setstate__({"max_depth": 0, "node_count": len(ids), "nodes": nodes, "values": values})
        return estimator

    trees = [tree(number) for number in np.unique(stored["nodes_treeids"])]
    forest = RandomForestClassifier(len(trees))
    vars(forest).update(fitted, estimators_=trees)

    def classify(rows: NDArray[np.float32]) -> NDArray[np.int64]:
        with config_context(assume_finite=True):
            answers: NDArray[np.int64] = forest.predict(rows)
        return answers

    def seconds(jobs: int) -> float:
        forest.n_jobs = jobs
        return min(timed(classify, rows, 1) for _ in range(3))

    # Threads can slow a small forest down, so scikit-learn gets one thread or all cores, whichever is faster.
    forest.n_jobs = min([1, CORES], key=seconds)
    return classify


def timed(classify: Classifier, rows: NDArray[np.float32], passes: int) -> float:
    start = time.perf_counter()
    for _ in range(passes):
        classify(rows)
    return time.perf_counter() - start


def main() -> None:
    library, model, images, labels, passes = sys.argv[1:]
    rows, forest = mnist.digits(Path(images)), onnx.load(model)
    classify = with_onnxruntime(forest) if library == "onnxruntime" else with_scikit_learn(forest, rows)
    accuracy = float(np.mean(classify(rows) == mnist.labels(Path(labels))))
    print(json.dumps({"passes": int(passes), "seconds": timed(classify, rows, int(passes)), "accuracy": accuracy}))


if __name__ == "__main__":
    main()
