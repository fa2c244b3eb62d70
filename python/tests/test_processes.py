"""Calls and results across threads, forks, pickles and kills."""

import copy
import gc
import json
import multiprocessing
import pickle
import signal
import subprocess
import sys
import time

import lightgbm
import numpy as np
import onnx
import pytest

import bitstorm

FEW = {"fault": "flip", "bits": range(28, 32), "count": 20}
FORK = multiprocessing.get_context("fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@pytest.fixture
def lenet(root):
    return root / "models/lenet5.onnx"


@pytest.mark.parametrize("device", ["cpu", "native", "software"])
def test_a_forked_child_runs_what_its_parent_has_run(lenet, digits, device, in_forked_child):
    def campaign():
        return bitstorm.run(lenet, digits[0][:4], device=device, tensors="fc3.*", verify=2, **FEW)

    parents = campaign()
    assert in_forked_child(campaign).faults.equals(parents.faults)


def test_a_forked_child_runs_every_other_command(lenet, digits, in_forked_child):
    def commands():
        swept = bitstorm.sweep(lenet, *digits, ber=1e-4, repeat=2, device="native")
        observed = bitstorm.observe(lenet, digits[0], count=2, device="native")
        tables = [swept.passes, observed.observers, bitstorm.predict(lenet, digits[0])]
        return [table.to_csv() for table in tables], bitstorm.inspect(lenet), swept.report.plots

    assert commands() == in_forked_child(commands)


def test_a_forked_child_exports_a_model_whose_library_has_started_threads(in_forked_child):
    rows = np.random.default_rng(0).normal(size=(2000, 3))
    model = lightgbm.LGBMClassifier(n_estimators=2, n_jobs=2, verbose=-1).fit(rows, rows[:, 0] > 0)
    parents = bitstorm.predict(model, rows)
    assert in_forked_child(lambda: bitstorm.predict(model, rows)).equals(parents)


@pytest.mark.parametrize("duplicate", [lambda it: pickle.loads(pickle.dumps(it)), copy.deepcopy, copy.copy])
def test_a_duplicate_of_a_result_or_report_outlives_the_original(lenet, digits, duplicate, command_line, tmp_path):
    original = bitstorm.run(lenet, digits[0], device="cpu", **FEW)
    result, report = duplicate(original), duplicate(bitstorm.compare(original, original))
    del original
    gc.collect()
    assert len(result.faults) == 20 and "<svg" in result.plot("heat-map").svg
    report.save(tmp_path / "report")
    assert (tmp_path / "report/report.html").exists()
    result.save(tmp_path / "saved")
    assert command_line("run", tmp_path / "saved/campaign.toml")["total"] == result.summary["total"]


def test_parent_and_child_each_keep_a_result_that_the_other_drops(lenet, digits, in_forked_child):
    results = [bitstorm.run(lenet, digits[0], device="cpu", **FEW) for _ in range(2)]
    in_forked_child(lambda: (results.clear(), gc.collect()))
    assert len(results.pop().faults) == 20

    dropped = FORK.Event()
    child = FORK.Process(target=lambda: dropped.wait(120) and results[0].faults)
    child.start()
    results.clear()
    gc.collect()
    dropped.set()
    child.join()
    assert child.exitcode == 0


@pytest.mark.parametrize("is_overwritten", [False, True])
def test_a_killed_run_leaves_a_campaign_file_that_runs(lenet, digits, command_line, tmp_path, is_overwritten):
    out = tmp_path / "out"
    if is_overwritten:
        bitstorm.run(onnx.load(lenet), digits[0][:3], device="cpu", out=out, **FEW)
    np.save(tmp_path / "images.npy", digits[0])
    script = f"""
import bitstorm, numpy, onnx
images = numpy.load({str(tmp_path / "images.npy")!r})
bitstorm.run(onnx.load({str(lenet)!r}), images, exhaustive=True, device="cpu", out={str(out)!r}, overwrite=True)
"""
    with subprocess.Popen([sys.executable, "-c", script]) as process:
        settings = out / "campaign.toml"
        while process.poll() is None and not (settings.exists() and "exhaustive = true" in settings.read_text()):
            time.sleep(0.05)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert command_line("run", settings, "--count", 5)["total"]["trials"] == 5 * 12


def test_copies_leave_no_spare_files_and_keep_the_users_campaign_file(lenet, digits, command_line, tmp_path):
    with pytest.raises(bitstorm.Error, match="do not fit"):
        bitstorm.run(lenet, np.zeros((2, 5)), out=tmp_path / "out")
    assert list(tmp_path.iterdir()) == []

    (tmp_path / "campaign.toml").write_text('data = "mine.npy"\n')
    for count in [3, 4]:
        bitstorm.run(lenet, digits[0][:count], device="cpu", out=tmp_path, overwrite=True, **FEW)
    with pytest.raises(bitstorm.Error, match="different campaign"):
        bitstorm.run(lenet, digits[0], device="cpu", out=tmp_path, **FEW)
    assert [path.name for path in (tmp_path / "inputs").iterdir()] == ["data.npy"]
    assert (tmp_path / "campaign.toml").read_text() == 'data = "mine.npy"\n'
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert command_line("run", tmp_path / "campaign-as-run.toml")["total"] == summary["total"]
