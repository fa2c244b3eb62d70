"""A Python function as the rule that says which trials are Unsafe."""

from functools import partial
from types import ModuleType, SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestRegressor
from small_models import Mlp, flips, noise, onnx_model

import bitstorm
from bitstorm._fingerprint import fingerprint

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

DEVICES = ["cpu", "native", "0"]
NET = Mlp(3)


def moves(golden, faulty, limit=0.3):
    return ~(np.abs(faulty - golden).max(axis=1) <= limit)


@pytest.mark.parametrize("device", DEVICES)
def test_a_rule_counts_as_a_plain_loop_does_and_sees_only_changed_outputs_in_batches(device):
    batches = []

    def rule(golden, faulty):
        batches.append(len(golden))
        assert golden.shape == faulty.shape == (len(golden), 3) and (golden != faulty).any(axis=1).all()
        return moves(golden, faulty)

    result = bitstorm.run(NET.onnx(), NET.x, fault="flip", exhaustive=True, rule=rule, device=device, verify=5)
    expected = [moves(NET.z(), NET.z(faulty)).sum() for _, faulty in flips(NET.weights)]
    total = result.summary["total"]
    assert list(result.faults["unsafe"]) == expected and total["masked"] > 0
    assert sum(row["unsafe"] for row in result.summary["by_input"]) == total["unsafe"]
    assert max(batches) > 100 and "by the rule rule@" in repr(result)


@pytest.mark.parametrize("device", DEVICES)
def test_a_rule_that_is_the_tasks_own_changes_no_count_in_any_command(device):
    rows = noise(1, 40, 4)
    forest = RandomForestRegressor(3, max_depth=3, random_state=0).fit(rows, rows[:, 0])
    jobs = [
        (bitstorm.run, NET.onnx(), NET.x, {"count": 200, "target": "activation", "protect": "range-check"}),
        (bitstorm.run, NET.onnx(), NET.x, {"count": 200, "burst": 2, "protect": "secded", "inputs_per_fault": 3}),
        (bitstorm.sweep, NET.onnx(), NET.x, {"ber": 0.002, "repeat": 30}),
        (bitstorm.observe, NET.onnx(), NET.x, {"count": 50}),
        (bitstorm.run, forest, rows, {"count": 300, "target": "threshold,leaf,feature-value"}),
        (bitstorm.sweep, forest, rows, {"ber": 0.01, "repeat": 3}),
    ]
    for command, model, data, settings in jobs:
        rules = [{"rule": moves}, {"tolerance": 0.3}]
        results = [command(model, data, device=device, task="values", **settings, **rule) for rule in rules]
        ours, builtin = (it.passes if command is bitstorm.sweep else it.faults for it in results)
        assert builtin["unsafe"].sum() > 0
        pd.testing.assert_frame_equal(ours, builtin)


def test_an_exception_reaches_the_caller_and_the_finished_work_is_kept(tmp_path):
    state = {"calls": 0, "fails": True}

    def rule(golden, faulty):
        state["calls"] += 1
        if state["fails"] and state["calls"] > 1:
            raise ZeroDivisionError("the rule's own")
        return moves(golden, faulty)

    run = partial(bitstorm.run, NET.onnx(), NET.x, fault="flip", exhaustive=True)
    with pytest.raises(ZeroDivisionError, match="the rule's own") as raised:
        run(rule=rule, out=tmp_path)
    assert 0 < raised.value.result.summary["total"]["faults"] < 1024
    with pytest.raises(bitstorm.Error, match=r"--own-rule.*rule@.*moves@"):
        run(rule=moves, out=tmp_path)
    with pytest.raises(bitstorm.Error, match="--own-rule"):
        run(out=tmp_path)
    state["fails"] = False
    pd.testing.assert_frame_equal(run(rule=rule, out=tmp_path).faults, run(rule=moves).faults)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rule": moves, "screen": True}, "may matter to a rule of your own"),
        ({"rule": moves, "safe_within": "1%"}, "--safe-within has no effect"),
        ({"rule": "moves"}, "must be a function"),
        ({"rule": lambda golden, faulty: golden != faulty}, "a bool for each trial"),
        ({"rule": lambda golden, faulty: (golden - faulty).max(1)}, "has returned float32"),
    ],
)
def test_a_rule_that_cannot_work_is_refused(settings, message):
    with pytest.raises(bitstorm.UsageError, match=message):
        bitstorm.run(NET.onnx(), NET.x, count=100, **settings)


def test_a_rule_that_passes_nan_is_obeyed_with_a_warning():
    with pytest.warns(bitstorm.BitstormWarning, match="comparison with NaN is false"):
        result = bitstorm.run(NET.onnx(), NET.x, fault="set:nan", rule=lambda was, now: (abs(now - was) > 1).any(1))
    assert result.summary["total"]["unsafe"] == 0 < result.summary["total"]["non_finite"]


def test_functions_differ_in_their_code_and_in_the_values_that_they_read():
    def within(limit):
        return lambda golden, faulty: moves(golden, faulty, limit)

    class Within:
        def __init__(self, limit):
            self.limit, self.calls = limit, 0

        def __call__(self, golden, faulty):
            self.calls += 1
            return moves(golden, faulty, self.limit)

    for make in [within, Within, lambda limit: partial(moves, limit=limit), lambda limit: within(np.full(3, limit))]:
        assert fingerprint(make(1)) == fingerprint(make(1)) != fingerprint(make(2))
    used = Within(1)
    used(NET.z(), NET.z())
    assert fingerprint(used) == fingerprint(Within(1))
    assert fingerprint(lambda a, b: a < b) != fingerprint(lambda a, b: a > b)


@pytest.mark.parametrize(
    "source",
    [
        "settings = SimpleNamespace(limit=LIMIT)\ndef rule(was, now): return moves(was, now, settings.limit)",
        "class Settings: limit = LIMIT\ndef rule(was, now): return moves(was, now, Settings.limit)",
        "limits = [LIMIT]\ndef rule(was, now):\n now[:, 0] = 0\n return moves(was, now, limits[0])",
        "limits, seen = {0: LIMIT}, []\ndef rule(was, now):\n seen.append(1)\n return moves(was, now, limits[0])",
        "table = pd.DataFrame({'limit': [LIMIT]})\ndef rule(was, now): return moves(was, now, table['limit'][0])",
        "def rule(was, now, limit=LIMIT, seen=[]):\n seen.append(1)\n return moves(was, now, limit)",
        "class Rule:\n calls = np.zeros(1)\n def limit(self):\n  self.calls[0] += 1\n  return LIMIT\n"
        " def __call__(self, was, now): return moves(was, now, self.limit())\nrule = Rule()",
        "helpers = ModuleType('helpers')\nhelpers.__file__ = 'helpers.py'\n"
        "exec('def limit(): return LIMIT', vars(helpers))\ndef rule(was, now): return moves(was, now, helpers.limit())",
    ],
)
def test_a_rule_is_known_by_its_limit_wherever_that_is_kept_and_not_by_its_use(source):
    def made(limit):
        names = {"SimpleNamespace": SimpleNamespace, "ModuleType": ModuleType, "moves": moves, "np": np, "pd": pd}
        exec(source.replace("LIMIT", str(limit)), names)
        return names["rule"]

    used = made(1)
    used(NET.z(), NET.z())
    assert fingerprint(used) == fingerprint(made(1)) != fingerprint(made(2))


def test_an_exception_in_a_large_tensor_loses_few_faults():
    judged = []

    def rule(golden, faulty):
        if sum(judged) > 150_000:
            raise ZeroDivisionError
        judged.append(len(golden))
        return moves(golden, faulty)

    model = onnx_model([("MatMul", "x w", "y")], {"x": (x := noise(1, 1, 100_000))}, "y", {"w": noise(2, 100_000, 2)})
    with pytest.raises(ZeroDivisionError) as raised:
        bitstorm.run(model, x, fault="set:100", exhaustive=True, task="values", rule=rule, device="native")
    assert sum(judged) - raised.value.result.summary["total"]["faults"] <= 1 << 14


@pytest.mark.parametrize("device", DEVICES)
def test_a_rule_gets_the_raw_outputs_of_a_detector(device):
    x, weights = noise(6, 4, 1, 16, 16), {"w": noise(7, 6, 1)}
    nodes = [
        ("Reshape", "x flat", "pixels"),
        ("Slice", "pixels zero six two", "first"),
        ("MatMul", "w first", "raw"),
        ("Sigmoid", "raw", "y"),
    ]
    whole = {"flat": [1, 1, 256], "zero": [0], "two": [2], "six": [6]}
    model = onnx_model(nodes, {"x": x}, "y", weights | whole)

    def outputs(weights):
        return (1 / (1 + np.exp(-weights["w"] * x.reshape(4, 1, 256)[..., :6]))).reshape(4, -1)

    settings = {"task": "detection", "head": "yolov8", "fault": "flip", "exhaustive": True, "device": device}
    result = bitstorm.run(model, x, rule=partial(moves, limit=0.01), **settings)
    expected = [moves(outputs(weights), outputs(faulty), 0.01).sum() for _, faulty in flips(weights)]
    assert list(result.faults["unsafe"]) == expected and 0 < sum(expected) < 4 * len(expected)
