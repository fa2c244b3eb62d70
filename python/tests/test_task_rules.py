"""For each task, an exhaustive campaign on each engine against a plain loop that applies the rule of the manual."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from small_models import Mlp, flips, noise, onnx_model, product, sigmoid, softmax

import bitstorm

pytestmark = pytest.mark.filterwarnings("ignore::bitstorm.BitstormWarning", "ignore::RuntimeWarning")

DEVICES = ["cpu", "native", "0"]
WITHIN = np.float32(0.05)


def agrees(model, data, weights, forward, rule, expected_task, **settings):
    """Checks each engine's counts against `rule(golden, faulty)`, which says for each count which trials are in it."""
    golden = forward(weights)
    counts = {
        address: {name: int(np.sum(trials)) for name, trials in rule(golden, forward(faulty)).items()}
        for address, faulty in flips(weights)
    }
    expected = pd.DataFrame.from_dict(counts, orient="index").sort_index()
    unsafe = expected["unsafe"].sum()
    assert (expected.sum() > 10).all() and unsafe < 0.5 * len(expected) * len(golden)
    for device in DEVICES:
        result = bitstorm.run(model, data, fault="flip", exhaustive=True, device=device, **settings)
        found = result.faults.set_index(["tensor", "index", "bit"]).sort_index()
        assert result.summary["task"] == expected_task and list(found.index) == list(expected.index)
        for name in expected:
            # Where a sum overflows depends on its order, and the top class and the boxes then follow the NaN.
            allowed = 2 + (0 if name == "unsafe" else 0.05 * unsafe)
            assert np.abs(found[name].to_numpy() - expected[name].to_numpy()).sum() <= allowed, (device, name)
            assert result.summary["total"][name] == found[name].sum()


def per_input(trials):
    return trials.reshape(len(trials), -1).any(1)


def classifier(golden, faulty, counted=True):
    """The classification rule. The classes are on the last axis, and a failure at any position fails the trial."""
    top = golden.argmax(-1)[..., None]
    before, after = (np.take_along_axis(softmax(scores), top, -1)[..., 0] for scores in (golden, faulty))
    changed, broken = faulty.argmax(-1) != top[..., 0], ~np.isfinite(faulty).all(-1)
    unsafe = changed | broken | (np.abs(after - before) > WITHIN * before)
    trials = {"unsafe": unsafe, "top1_changed": changed, "non_finite": broken}
    return {name: per_input(rows & counted) for name, rows in trials.items()}


@pytest.mark.parametrize(
    ("tail", "outputs"),
    [
        ([("Softmax", "z", "y")], "y"),
        ([("ArgMax", "z", "y", {"axis": 1})], "y"),
        (
            [("Softmax", "z", "p"), ("ArgMax", "p", "i", {"axis": -1, "keepdims": 0}), ("Cast", "i", "y", {"to": 6})],
            "y p",
        ),
    ],
)
def test_classification(tail, outputs):
    net = Mlp(3)
    agrees(net.onnx(tail, outputs), net.x, net.weights, net.z, classifier, "classification")


@pytest.mark.parametrize(("tail", "output", "task"), [([("Sigmoid", "z", "y")], "y", None), ([], "z", "multi-label")])
def test_multi_label(tail, output, task):
    def rule(golden, faulty):
        before, after = (sigmoid(np.where(golden > 0, z, -z)) for z in (golden, faulty))
        changed = (faulty > 0) != (golden > 0)
        unsafe = changed | ~np.isfinite(faulty) | (np.abs(after - before) > WITHIN * before)
        return {"unsafe": per_input(unsafe), "top1_changed": per_input(changed)}

    net = Mlp(3)
    agrees(net.onnx(tail, output), net.x, net.weights, net.z, rule, "multi-label", task=task)


@pytest.mark.parametrize(
    "tail",
    [
        [("Identity", "masked", "y")],
        [("LogSoftmax", "masked", "y", {"axis": -1})],
        [("Transpose", "masked", "t", {"perm": [0, 2, 1]}), ("ArgMax", "t", "y", {"axis": 1})],
    ],
)
def test_tokens_with_an_attention_mask(tail):
    net = Mlp(4, positions=3)
    mask = (np.arange(3) < np.array([1, 2, 3, 1, 2, 1])[:, None]).astype("i8")
    reads_mask = [("Cast", "attention_mask", "m", {"to": 1}), ("Unsqueeze", "m last", "u"), ("Add", "z u", "masked")]
    model = net.onnx(reads_mask + tail, "y", {"attention_mask": mask}, last=np.array([2]))
    agrees(
        model,
        {"x": net.x, "attention_mask": mask},
        net.weights,
        lambda weights: net.z(weights) + mask[..., None].astype("f4"),
        lambda golden, faulty: classifier(golden, faulty, mask != 0),
        "tokens",
    )


@pytest.mark.parametrize(
    ("tail", "task"),
    [
        ([("ReduceL2", "z", "n", {"axes": [1]}), ("Div", "z n", "y")], None),
        ([("LpNormalization", "z", "y")], None),
        ([("Identity", "z", "y")], "embedding"),
    ],
)
def test_embedding(tail, task):
    def rule(golden, faulty):
        before, after = (np.sqrt((z * z).sum(1, keepdims=True)) for z in (golden, faulty))
        distance = np.linalg.norm(faulty / after - golden / before, axis=1, keepdims=True)
        return {"unsafe": per_input(~np.isfinite(after) | (after == 0) | ~(distance <= WITHIN))}

    net = Mlp(6)
    agrees(net.onnx(tail, "y"), net.x, net.weights, net.z, rule, "embedding", task=task)


def scales(tensors, golden):
    """Each output element's scale under the rule of `values`.

    `tensors` are the golden outputs on the first 100 inputs, and `golden` the joined outputs of the chosen inputs.
    """
    bounds = []
    for tensor in map(np.abs, tensors):
        bound = np.full(tensor.shape[1:], tensor.max())
        for axis in range(1, tensor.ndim):
            slices = tensor.max(tuple(other for other in range(tensor.ndim) if other != axis), keepdims=True)[0]
            bound = np.minimum(bound, np.where(slices > 0, slices, np.inf))
        bounds.append(bound.reshape(-1))
    return np.maximum(np.minimum(np.concatenate(bounds), np.abs(golden).max(1, keepdims=True)), np.abs(golden))


@pytest.mark.parametrize(
    ("tolerance", "absolute"),
    [
        (None, [np.nan] * 12),
        (0.25, [0.25] * 12),
        ([8, 0.5, 0.01] * 4, [8, 0.5, 0.01] * 4),
        ({"confidence": 0.1}, [np.nan] * 6 + [0.1] * 6),
    ],
)
def test_values_on_inputs_beyond_those_that_give_the_scales(tolerance, absolute):
    net, units = Mlp(6, inputs=120), np.array([300, 1, 0], "f4")
    net.x[110:] *= 2
    tail = [("Reshape", "z shape", "rows"), ("Mul", "rows units", "boxes"), ("Sigmoid", "z", "confidence")]
    model, data = net.onnx(tail, "boxes confidence", shape=np.array([1, 2, 3]), units=units), net.x

    def tensors(weights):
        z = net.z(weights)
        return [z.reshape(-1, 2, 3) * units, sigmoid(z)]

    def rule(golden, faulty):
        limit = np.where(np.isnan(absolute), WITHIN * scales(first, golden), absolute)
        return {"unsafe": per_input(~(np.abs(faulty - golden) <= limit))}

    def forward(weights):
        return np.concatenate([tensor.reshape(len(tensor), -1) for tensor in tensors(weights)], 1)

    first = [tensor[:100] for tensor in tensors(net.weights)]
    net.x = data[107:113]
    agrees(model, data, net.weights, forward, rule, "values", skip=107, limit=6, tolerance=tolerance)


def test_segmentation_that_ends_in_an_argmax():
    x, weights = noise(4, 5, 2, 10, 10), {"w": noise(5, 3, 2, 1, 1)}
    model = onnx_model([("Conv", "x w", "z"), ("ArgMax", "z", "y", {"axis": 1})], {"x": x}, "y", weights)

    def rule(golden, faulty):
        changed = (golden.argmax(-1) != faulty.argmax(-1)).sum((1, 2))
        return {"unsafe": (changed > 1) | per_input(~np.isfinite(faulty)), "top1_changed": changed > 0}

    def forward(weights):
        return product(x.transpose(0, 2, 3, 1), weights["w"][:, :, 0, 0].T)

    agrees(model, x, weights, forward, rule, "segmentation")


def detections(rows, threshold, overlap, across_classes):
    """Decodes `rows` of x, y, width, height and confidences into (class, confidence, box) tuples."""

    def iou(a, b):
        sides = np.minimum(a[:2] + a[2:] / 2, b[:2] + b[2:] / 2) - np.maximum(a[:2] - a[2:] / 2, b[:2] - b[2:] / 2)
        shared = sides.clip(0).prod()
        return shared / (a[2:].prod() + b[2:].prod() - shared)

    kept = []
    candidates = [(row[4:].argmax(), row[4:].max(), row[:4]) for row in rows if row[4:].max() > threshold]
    for label, confidence, box in sorted(candidates, key=lambda candidate: -candidate[1]):
        if not any((across_classes or other == label) and iou(box, its) > overlap for other, _, its in kept):
            kept.append((label, confidence, box))
    return kept


@pytest.mark.parametrize(
    ("head", "rule", "settings"),
    [
        ("yolov8", (0.25, 0.7, False), {}),
        ("yolov8", (0.6, 0.2, False), {"confidence_threshold": 0.6, "overlap": 0.2}),
        ("yolov5", (0.25, 0.45, False), {}),
        ("yolox", (0.3, 0.45, True), {}),
    ],
)
def test_detection(head, rule, settings):
    # An image of 16 x 16 has six cells in its three grids.
    boxes, fields = (12 if head == "yolov5" else 6), (6 if head == "yolov8" else 7)
    x = noise(6, 4, 1, 16, 16)
    weights, offsets = {"w": noise(7, 1, fields)}, noise(8, 1, boxes, fields)
    offsets[..., :4] = 0.2 * offsets[..., :4] + 2
    weights["w"][:, :4] *= 0.1
    nodes = [
        ("Reshape", "x flat", "pixels"),
        ("Slice", "pixels zero boxes one", "first"),
        ("MatMul", "first w", "a"),
        ("Add", "a offsets", "raw"),
        ("Split", "raw sizes", "place logits", {"axis": 2}),
        ("Exp", "place", "box"),
        ("Sigmoid", "logits", "shares"),
        ("Concat", "box shares", "rows", {"axis": 2}),
        ("Transpose", "rows", "y", {"perm": [0, 2, 1] if head == "yolov8" else [0, 1, 2]}),
    ]
    whole = {"flat": [1, 256, 1], "zero": [0], "one": [1], "boxes": [boxes], "sizes": [4, fields - 4]}
    model = onnx_model(nodes, {"x": x}, "y", weights | {"offsets": offsets} | whole)

    def forward(weights):
        raw = product(x.reshape(4, 256, 1)[:, :boxes], weights["w"]) + offsets
        shares = sigmoid(raw[..., 4:])
        return np.concatenate(
            [np.exp(raw[..., :4]), shares if head == "yolov8" else shares[..., :1] * shares[..., 1:]], 2
        )

    def judge(golden, faulty):
        trials = {"unsafe": [], "missed_objects": [], "ghost_objects": []}
        for golden_rows, rows in zip(golden, faulty, strict=True):
            was, now = detections(golden_rows, *rule), detections(rows, *rule)
            before, after = (Counter(label for label, *_ in found) for found in (was, now))
            unsafe = before != after or not np.isfinite(rows).all()
            if was and not unsafe:
                (label, confidence, box), (new_label, new_confidence, new_box) = was[0], now[0]
                unsafe = label != new_label or abs(new_confidence - confidence) > WITHIN * confidence
                unsafe |= bool((np.abs(new_box - box) > WITHIN * box[[2, 3, 2, 3]]).any())
            for name, happened in zip(trials, [unsafe, before - after, after - before], strict=True):
                trials[name].append(bool(happened))
        return trials

    agrees(model, x, weights, forward, judge, "detection", head=head, **settings)


def test_a_forest_with_several_values_judges_each_on_its_own_scale():
    from sklearn.ensemble import RandomForestRegressor

    x = noise(9, 40, 3)
    forest = RandomForestRegressor(2, max_depth=2, random_state=0).fit(x, x[:, :2] * [1000, 1] + [5000, 0])
    golden = forest.predict(x)
    for tolerance, limit in [(None, WITHIN * scales([golden], golden)), ([100, 0.3], np.array([100, 0.3]))]:
        for device in DEVICES:
            settings = {"target": "leaf", "fault": "flip", "bits": "16-31", "tolerance": tolerance, "device": device}
            faults = bitstorm.run(forest, x, exhaustive=True, **settings).faults
            # A leaf holds its tree's share of one output value. The test finds the inputs that reach a leaf by that
            # share.
            shares = np.stack([tree.predict(x) for tree in forest.estimators_]) / 2
            for fault in faults.itertuples():
                reached = np.isclose(shares, fault.golden_value, rtol=1e-6, atol=0).any(0)
                moved = not abs(fault.faulty_value - fault.golden_value) <= 0
                expected = (reached & moved & ~(abs(fault.faulty_value - fault.golden_value) <= limit)).any(1).sum()
                assert reached.any() and fault.unsafe == expected, (device, fault)
