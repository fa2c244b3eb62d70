import re

import numpy as np
import onnx
import pytest

import bitstorm


def test_the_map_is_a_dict_of_arrays_that_agrees_with_its_frames_and_its_folder(root, digits, command_line, tmp_path):
    model = onnx.load(root / "models/lenet5.onnx")
    found = bitstorm.map(model, *digits, tensors=["conv1.weight", "fc3.weight"], check=40, out=tmp_path)
    assert isinstance(found, dict) and list(found) == ["conv1.weight", "fc3.weight"]
    assert found["fc3.weight"].shape == (10, 84, 32) and found["fc3.weight"].max() == 12
    by_channel = found.by_channel.query("tensor == 'fc3.weight'").predicted_unsafe
    np.testing.assert_array_equal(found["fc3.weight"].sum((1, 2)), by_channel)
    assert "Predicted" in repr(found) and "<svg" in found.plot("curve").svg
    assert command_line("map", tmp_path / "campaign.toml")["check"] == found.summary["check"]
    np.testing.assert_array_equal(bitstorm.load(tmp_path)["conv1.weight"], found["conv1.weight"])


def test_a_list_of_faults_gets_a_frame_of_predictions(root, digits):
    model = root / "models/lenet5.onnx"
    real = bitstorm.run(model, *digits, tensors="fc3.weight", bits=[30], count=30).faults
    found = bitstorm.map(model, *digits, fault_list=real)
    assert len(found) == 0 and found.predicted.unsafe.tolist() == real.unsafe.tolist() and real.unsafe.sum() > 0
    with pytest.raises(bitstorm.InvalidError, match="no gradient"):
        bitstorm.map(root / "models/forest.onnx", *digits)
    with pytest.raises(bitstorm.UsageError, match="a rule of your own has none"):
        bitstorm.map(model, *digits, rule=lambda golden, faulty: (golden != faulty).any(1))


def test_the_channels_that_the_manual_chooses_hold_most_real_unsafe_trials(root, monkeypatch):
    monkeypatch.chdir(root)
    names = {}
    for block in re.findall(r"```python\n(.*?)```", (root / "docs/map.md").read_text(), re.DOTALL):
        exec(block, names)
    assert names["protected_bits"] < 0.35 and abs(names["removed"] - 0.8) < 0.1
