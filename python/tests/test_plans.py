"""Protection plans from Python: a search, its plan as a file, and a rule of one's own."""

import onnx

import bitstorm

FAULTS = {"target": "stored", "tensors": "fc3.*,fc2.bias", "fault": "flip", "exhaustive": True, "these_inputs": True}


def test_a_search_in_memory_saves_a_plan_that_repeats_its_campaign(root, digits, command_line, tmp_path):
    model, flags = onnx.load(root / "models/lenet5.onnx"), {**FAULTS, "task": "classification", "max_unsafe": "0.5%"}
    found = bitstorm.run(model, *digits, protect="auto", schemes=["secded", "tmr"], test_inputs=2, **flags)
    assert found.summary["gate"]["passed"] and found.summary["extra_bits"] > 0
    assert "chosen plan" in found.plot("plans").svg and len(found.summary["test_inputs"]["inputs"]) == 2
    found.save(tmp_path / "saved")
    assert command_line("run", tmp_path / "saved/campaign.toml")["total"] == found.summary["total"]
    again = bitstorm.run(model, *digits, protect=tmp_path / "saved/plan.toml", **flags)
    assert again.summary["total"] == found.summary["total"]


def test_the_search_aims_at_a_rule_of_your_own(root, digits):
    def moves_a_score(golden, faulty):
        return ~(abs(faulty - golden) < 0.01).all(axis=1)

    model, flags = root / "models/lenet5.onnx", {**FAULTS, "task": "classification", "max_unsafe": "5%"}
    assert bitstorm.run(model, *digits, protect="auto", **flags).summary["extra_bits"] == 0
    found = bitstorm.run(model, *digits, protect="auto", rule=moves_a_score, **flags).summary
    assert found["gate"]["passed"] and found["extra_bits"] > 0
