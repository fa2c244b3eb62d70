"""Faults that replace a whole word, stuck bits in sweeps, and the answers under a replayed fault."""

import numpy as np
import pandas as pd
import pytest
from small_models import Mlp, noise, onnx_model, softmax

import bitstorm

pytestmark = pytest.mark.filterwarnings("ignore::bitstorm.BitstormWarning", "ignore::RuntimeWarning")

DEVICES = ["cpu", "native", "0"]
COUNTS = ["masked", "safe", "unsafe", "top1_changed", "non_finite"]
NET = Mlp(3)


def scores(frame):
    return frame.filter(like="score_").to_numpy("f4")


def replaced(name, index, word):
    faulty = NET.weights[name].copy()
    faulty.reshape(-1).view("u4")[index] = word
    return NET.weights | {name: faulty}


def unsafe(golden, faulty):
    top, rows = golden.argmax(1), np.arange(len(golden))
    was, now = softmax(golden)[rows, top], softmax(faulty)[rows, top]
    return ~np.isfinite(faulty).all(1) | (faulty.argmax(1) != top) | ~(np.abs(now - was) <= 0.05 * was)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("fault", "word"), [("zero", 0), ("set:-2.5", 0xC020_0000), ("random", None)])
def test_replaced_words_count_as_a_plain_loop_does_and_replay_from_their_table(device, fault, word):
    result = bitstorm.run(NET.onnx(), NET.x, fault=fault, exhaustive=True, device=device, task="classification")
    faults = result.faults
    assert result.summary["total"]["population"] == len(faults) == 32
    assert faults["bit"].isna().all() and result.by_bit.empty and "bits" not in result.report.plots
    words = [int(name.removeprefix("word:"), 16) for name in faults["fault"]] if word is None else [word] * 32
    assert len(set(words)) == 32 if word is None else set(faults["fault"]) == {fault}
    places = zip(faults["tensor"], faults["index"], words, strict=True)
    assert list(faults["unsafe"]) == [unsafe(NET.z(), NET.z(replaced(*place))).sum() for place in places]
    again = bitstorm.run(NET.onnx(), NET.x, fault_list=faults, device=device, task="classification", seed=9)
    pd.testing.assert_frame_equal(again.faults, faults)


def test_one_list_mixes_bits_and_words_behind_a_code():
    rows = [("w1", 3, 30, "flip"), ("w1", 3, None, "set:1000"), ("w1", 3, None, "zero"), ("w2", 0, None, "random")]
    faults = pd.DataFrame(rows, columns=["tensor", "index", "bit", "fault"])
    bare, coded = (bitstorm.run(NET.onnx(), NET.x, fault_list=faults, protect=it) for it in [None, "tmr"])
    assert list(bare.by_tensor["faults"]) == [3, 1] and bare.by_bit["faults"].sum() == 1
    assert bare.faults["masked"].sum() < 12 and list(coded.faults["masked"]) == [6] * 4
    assert "bit flips and whole-word faults" in repr(bare)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"fault": "set:1e5", "format": "f16"}, "w1 cannot have the fault set:100000: its f16 words hold -65504 to"),
        ({"fault": "set:100", "format": "int8"}, "its int8 words hold"),
        ({"fault": "word:0x100", "format": "int8"}, "the largest is 0xff"),
        ({"fault": "set:1e39"}, "within the range of f32"),
        ({"fault": "zero", "bits": 3}, "replaces whole words"),
        ({"fault": "random", "burst": 2}, "--burst flips bits"),
    ],
)
def test_a_word_that_the_tensor_cannot_hold_is_refused(settings, message):
    with pytest.raises(bitstorm.UsageError, match=message):
        bitstorm.run(NET.onnx(), NET.x, **settings)


def test_set_means_a_real_number_in_a_quantised_model():
    levels, scales = np.arange(100, 115, dtype="u1").reshape(5, 3), np.array([0.5, 0.25, 0.125], "f4")
    arrays = {"w": levels, "s": scales, "z": np.full(3, 110, "u1"), "xs": np.float32(0.05), "xz": np.uint8(128)}
    nodes = [
        ("QuantizeLinear", "x xs xz", "q"),
        ("DequantizeLinear", "q xs xz", "real"),
        ("DequantizeLinear", "w s z", "kernel"),
        ("MatMul", "real kernel", "y"),
    ]
    model = onnx_model(nodes, {"x": NET.x}, "y", arrays)

    def answers(fault):
        return scores(bitstorm.predict(model, NET.x, replay=fault, task="values"))

    for given, word in [("w:4::set:1.1", 114), ("w:5::set:1.1", 119), ("w:0::zero", 110), ("q:2::set:-1", 108)]:
        assert (answers(given) == answers(f"{given.partition('::')[0]}::word:{word}")).all()
        assert (answers(given) != answers(None)).any()
    with pytest.raises(bitstorm.UsageError, match=r"hold -13\.75 to 18\.125 in element 2"):
        bitstorm.run(model, NET.x, fault="set:20")


@pytest.mark.parametrize("device", DEVICES)
def test_predict_gives_the_answers_under_a_replayed_fault(device):
    def answers(fault, **settings):
        return bitstorm.predict(NET.onnx(), NET.x, NET.z().argmax(1), replay=fault, device=device, **settings)

    faulty = answers("w2:4::set:30+w1:0::zero")
    expected = NET.z({"w1": replaced("w1", 0, 0)["w1"], "w2": replaced("w2", 4, 0x41F0_0000)["w2"]})
    np.testing.assert_allclose(scores(faulty), expected, rtol=1e-5)
    assert faulty.attrs["faulty_accuracy"] == (expected.argmax(1) == NET.z().argmax(1)).mean() < 1
    assert np.isnan(scores(answers("w1:0::set:nan"))).all()
    assert (scores(answers("w1:0:30:flip", protect="secded")) == scores(answers(None))).all()


@pytest.mark.parametrize("device", DEVICES)
def test_a_sweep_sticks_the_bits_that_it_would_flip(device):
    positive = {"w": np.abs(noise(1, 5, 3))}
    model = onnx_model([("MatMul", "x w", "z")], {"x": NET.x}, "z", positive)

    def passes(fault):
        settings = {"ber": 0.3, "repeat": 4, "bits": 31, "device": device, "task": "classification"}
        return bitstorm.sweep(model, NET.x, fault=fault, **settings).passes[["flips", *COUNTS]]

    flip, zeros, ones, either = map(passes, ["flip", "sa0", "sa1", "stuck-at"])
    pd.testing.assert_frame_equal(ones, flip)
    assert (zeros["masked"] == 6).all() and flip["unsafe"].sum() > 0
    assert list(zeros["flips"]) == list(either["flips"]) == list(flip["flips"]) and not either.equals(flip)


def test_a_dry_run_allows_a_value_within_the_range_that_a_run_measures():
    x, weights = np.array([[1, 2]], "f4"), np.array([[10, 20], [30, 40]], "f4")
    model = onnx_model([("MatMul", "x w", "y")], {"x": x}, "y", {"w": weights})
    settings = {"fault": "set:99", "target": "activation", "activation_format": "int8", "task": "values"}
    assert bitstorm.run(model, x, dry_run=True, **settings).summary["total"]["population"] == 2
    assert list(bitstorm.run(model, x, **settings).faults.fault) == ["set:99"] * 2
