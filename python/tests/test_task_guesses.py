"""How a task is guessed, which labels it takes, and which settings are refused."""

import numpy as np
import pytest
from small_models import Mlp, noise, onnx_model

import bitstorm

pytestmark = pytest.mark.filterwarnings("ignore::bitstorm.BitstormWarning")

SOFTMAX, SIGMOID = [("Softmax", "z", "y", {"axis": -1})], [("Sigmoid", "z", "y")]
LOGITS, ARGMAX = [("Identity", "z", "y")], [("ArgMax", "z", "y", {"axis": -1})]
# The nodes of an L2 normalisation, as PyTorch and as TensorFlow export it.
NORMALISED = [("ReduceL2", "z", "n", {"axes": [1]}), ("Clip", "n tiny", "c"), ("Div", "z c", "y")]
TIMES_RECIPROCAL = [
    ("Mul", "z z", "q"),
    ("ReduceSum", "q", "s"),
    ("Max", "s tiny", "m"),
    ("Sqrt", "m", "n"),
    ("Reciprocal", "n", "r"),
    ("Mul", "z r", "y"),
]
CLASSES = np.array([0, 1, 2, 0, 1, 2])
FLAGS = np.array([[1, 1, 0], [0, 0, 0], [0, 1, 0]] * 2)


def summary(net, tail, labels=None, outputs="y", **settings):
    model = net.onnx(tail, outputs, tiny=np.float32(1e-12))
    return bitstorm.predict(model, net.x, labels, device="cpu", **settings).attrs


@pytest.mark.parametrize(
    ("net", "tail", "labels", "task", "is_guess"),
    [
        (Mlp(3), LOGITS, None, "classification", True),
        (Mlp(3), LOGITS, CLASSES, "classification", False),
        (Mlp(3), LOGITS, noise(0, 6, 3), "values", False),
        (Mlp(3), LOGITS, noise(0, 6), "values", False),
        (Mlp(3), LOGITS, 7 * FLAGS, "values", False),
        (Mlp(3), LOGITS, FLAGS, "multi-label", False),
        (Mlp(3), SOFTMAX, None, "classification", False),
        (Mlp(3), SOFTMAX, noise(0, 6, 3), "values", False),
        (Mlp(3), SIGMOID, None, "multi-label", False),
        (Mlp(3), SIGMOID, np.eye(3)[CLASSES], "classification", False),
        (Mlp(3), ARGMAX, None, "classification", False),
        (Mlp(3), NORMALISED, CLASSES, "embedding", False),
        (Mlp(3), TIMES_RECIPROCAL, None, "embedding", False),
        (Mlp(5), SIGMOID, CLASSES, "values", False),
        (Mlp(4, positions=3), LOGITS, None, "tokens", True),
        (Mlp(4, positions=3), LOGITS, FLAGS, "tokens", False),
        (Mlp(4, positions=3), LOGITS, noise(0, 6, 3, 4), "values", False),
        (Mlp(4, positions=3), SOFTMAX, None, "tokens", False),
        (Mlp(4, positions=3), ARGMAX, None, "tokens", False),
    ],
)
def test_labels_decide_first_and_then_the_last_operation_and_the_shape(net, tail, labels, task, is_guess):
    guessed, given = summary(net, tail, labels), summary(net, tail, labels, task=task)
    assert (guessed["task"], guessed.get("task_is_guess", False)) == (task, is_guess)
    assert "task_is_guess" not in given and given.get("rmse") == guessed.get("rmse")


def test_each_task_measures_its_labels(tmp_path):
    net = Mlp(3)
    assert summary(net, LOGITS, net.z() + 0.5)["rmse"] == pytest.approx(0.5)
    flags = (net.z() > 0).astype(int)
    flags[:2, 0] ^= 1
    assert summary(net, SIGMOID, flags)["golden_accuracy"] == pytest.approx(4 / 6)
    rows = [f"{number},{a},{b},{c}\n" for number, (a, b, c) in enumerate(flags)]
    (tmp_path / "labels.csv").write_text("".join(["id,car,bus,tram\n", *rows]))
    assert summary(net, LOGITS, tmp_path / "labels.csv")["golden_accuracy"] == pytest.approx(4 / 6)

    net = Mlp(4, positions=3)
    classes = net.z().argmax(-1)
    classes[0], classes[1, 0] = -100, (classes[1, 0] + 1) % 4
    assert summary(net, LOGITS, classes)["golden_accuracy"] == pytest.approx(14 / 15)
    with pytest.raises(bitstorm.Error, match=r"row 1 holds .* classes are 0 to 3"):
        summary(net, LOGITS, np.where(classes < 0, classes, classes + 4))


def test_predict_gives_the_labels_that_are_present_and_the_class_of_each_position():
    net = Mlp(3)
    answers = bitstorm.predict(net.onnx(SIGMOID, "y"), net.x)["prediction"].fillna("")
    assert list(answers) == [" ".join(map(str, np.flatnonzero(row > 0))) for row in net.z()]
    net = Mlp(4, positions=3)
    answers = bitstorm.predict(net.onnx(ARGMAX, "y"), net.x)["prediction"]
    assert list(answers) == [" ".join(map(str, row)) for row in net.z().argmax(-1)]


def test_an_argmin_and_a_table_of_labels_give_the_models_own_answers():
    net, table = Mlp(3), np.array([10, 20, 30])
    model = net.onnx([("ArgMin", "z", "i", {"axis": 1}), ("Gather", "table i", "y")], "y", table=table)
    answers = table[net.z().argmin(1)]
    found = bitstorm.predict(model, net.x, answers)
    assert list(found["prediction"]) == list(answers) and found.attrs["golden_accuracy"] == 1
    assert list(bitstorm.predict(model, net.x, task="values")["prediction"]) == list(answers)


def test_a_class_beside_other_outputs_must_not_change():
    # The fault turns class 29 into 28, a change that a relative tolerance of 5% would allow.
    bias = np.array([0] * 28 + [1, 2], "f4")
    nodes = [("Gemm", "x w bias", "z"), ("ArgMax", "z", "class", {"axis": 1}), ("MatMul", "x v", "box")]
    x, arrays = np.ones((1, 1), "f4"), {"w": np.zeros((1, 30), "f4"), "bias": bias, "v": np.ones((1, 4), "f4")}
    for outputs, task, unsafe in [("class", "classification", [28, 29]), ("class box", "values", [29])]:
        model = onnx_model(nodes, {"x": x}, outputs, arrays)
        result = bitstorm.run(model, x, target="bias", bits=31, fault="flip", exhaustive=True)
        assert result.summary["task"] == task and list(result.faults.query("unsafe > 0")["index"]) == unsafe


def test_an_exponential_before_a_yolox_head_does_not_mean_that_its_boxes_are_decoded():
    x, rows = np.zeros((1, 3, 16, 16), "f4"), np.zeros((1, 6, 7), "f4")
    rows[0, 0] = [0.5, 0.5, 0, 0, 0.9, 0.9, 0]
    nodes = [("Exp", "x", "e"), ("ReduceMean", "e", "one", {"keepdims": 0}), ("Mul", "one rows", "y")]
    found = bitstorm.predict(onnx_model(nodes, {"x": x}, "y", {"rows": rows}), x, head="yolox")
    assert found[["x", "y", "w", "h"]].to_numpy().tolist() == [[0.25, 0.25, 0.5, 0.5]]


@pytest.mark.parametrize(
    ("tail", "outputs", "settings", "words"),
    [
        (LOGITS, "y", {"task": "values", "tolerance": [1, 2]}, "2 numbers.* 3 output elements"),
        (LOGITS, "y", {"task": "values", "tolerance": {"box": 1}}, 'names "box".*y'),
        (LOGITS, "y", {"task": "values", "tolerance": -1}, "from 0 up"),
        (LOGITS, "y", {"task": "values", "tolerance": "y=1,2"}, "every item"),
        (LOGITS, "y", {"tolerance": 1}, "--tolerance is for --task values"),
        (LOGITS, "y", {"task": "tokens"}, r"\[1, positions, classes\]"),
        (LOGITS, "y h", {"task": "embedding"}, "one output that is a vector"),
        (SOFTMAX, "y", {"task": "multi-label"}, "softmax"),
        (ARGMAX, "y", {"task": "embedding"}, "ArgMax"),
        (ARGMAX, "y h", {"task": "classification"}, "export it without its ArgMax"),
        (LOGITS, "y", {"confidence_threshold": 1.5}, "from 0 to 1"),
        (LOGITS, "y", {"overlap": -0.1}, "from 0 to 1"),
        (LOGITS, "y", {"overlap": 0.5}, "--overlap is for --task detection"),
    ],
)
def test_what_does_not_fit_is_refused_before_any_work(tail, outputs, settings, words, tmp_path):
    net = Mlp(3)
    with pytest.raises(bitstorm.Error, match=words):
        bitstorm.run(net.onnx(tail, outputs), net.x, out=tmp_path / "out", **settings)
    assert not (tmp_path / "out" / "journal.bin").exists()


@pytest.mark.parametrize(
    ("net", "tail"), [(Mlp(3), SIGMOID), (Mlp(3), NORMALISED), (Mlp(4, positions=3), SOFTMAX), (Mlp(5), LOGITS)]
)
def test_sweeps_and_protection_agree_on_all_engines(net, tail):
    model, unsafe = net.onnx(tail, "y", tiny=np.float32(1e-12)), []
    for device in ["cpu", "native", "0"]:
        passes = bitstorm.sweep(model, net.x, ber=[1e-3, 1e-2], repeat=20, device=device).passes
        guarded = bitstorm.run(model, net.x, count=300, protect="clip+range-check", verify=50, device=device).summary
        assert guarded["verify"]["passed"]
        unsafe.append([passes["unsafe"].sum(), guarded["total"]["unsafe"]])
    assert np.ptp(unsafe, axis=0).max() <= 2 and np.min(unsafe) > 10


@pytest.mark.parametrize("device", ["native", "0"])
def test_bounds_that_are_one_value_do_not_fail_the_verification(device):
    x = noise(4, 1, 40)
    model = onnx_model([("MatMul", "x w", "y")], {"x": x}, "y", {"w": noise(5, 40, 1)})
    result = bitstorm.run(model, x, protect="range-check", clip_margin=0, exhaustive=True, verify=2560, device=device)
    assert result.summary["verify"]["passed"] and result.summary["verify"]["differences"]["masked"] > 0


def test_a_sweep_of_a_multi_label_model_states_no_accuracy_under_faults():
    net = Mlp(3)
    found = bitstorm.sweep(net.onnx(SIGMOID, "y"), net.x, (net.z() > 0).astype(int), ber=1e-3, repeat=2).summary
    assert found["golden_accuracy"] == 1 and found["curves"][0]["by_ber"][0]["accuracy"] is None
