"""Runs the manual's Python examples on faults, among them those that compare with PyTorchFI and MRFI."""

import re
from collections import OrderedDict

import mrfi.error_mode
import pytest
import torch
from torch import nn

import bitstorm

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def names(digits):
    """What the examples take for granted."""
    torch.manual_seed(0)
    layers = {"conv1": nn.Conv2d(1, 3, 5, 3), "relu": nn.ReLU(), "flat": nn.Flatten(), "fc": nn.Linear(192, 10)}
    images = torch.tensor(digits[0][:4, None] / 255, dtype=torch.float32)
    return {"model": nn.Sequential(OrderedDict(layers)).eval(), "images": images, "labels": digits[1][:4]}


def run_blocks(page, names):
    blocks = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert blocks
    for block in blocks:
        exec(block, names)


def test_the_page_on_other_injectors(root, names, tmp_path):
    page = (root / "docs/from-other-injectors.md").read_text()
    run_blocks(page, names)
    # One export serves all the calls in the tables.
    bitstorm.run(names["model"], names["images"], count=1, out=tmp_path)
    for command in ["run", "sweep", "observe", "predict"]:
        own = names[command]
        names[command] = type(own)(own.func, tmp_path / "inputs/model.onnx", *own.args[1:])
    cells = [line.split("|")[-2] for line in page.splitlines() if line.startswith("|")]
    calls = [call for cell in cells for call in re.findall(r"`([^`]*\([^`]*)`", cell)]
    assert len(calls) > 20
    for call in calls:
        eval(call, names)
    fault_models = [name for name, it in vars(mrfi.error_mode).items() if name[0].isupper() and hasattr(it, "__code__")]
    assert len(fault_models) > 10 and all(f"`{name}`" in page for name in fault_models)


def test_the_page_on_own_faults(root, names):
    run_blocks((root / "docs/own-faults.md").read_text(), names)
