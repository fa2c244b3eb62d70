import sys

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import bitstorm

random = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "dose mg": random.normal(size=200).astype("float32"),
        "2020": random.normal(size=200).astype("float32"),
        "colour": pd.Categorical(random.choice(["red", "a;b", "green"], 200)),
    }
)
NUMBERS = FRAME[["dose mg", "2020"]]
LABELS = ((FRAME["dose mg"] > 0) ^ (FRAME.colour == "red")).astype(int)
ALL = {"exhaustive": True, "fault": "flip", "device": "cpu"}


def forest():
    return RandomForestClassifier(3, max_depth=4, random_state=0)


@pytest.fixture
def assert_same_counts(command_line, tmp_path):
    def check(model, file, frame):
        frame.assign(label=LABELS).to_csv(tmp_path / "rows.csv", index=False)
        flags = ["--label-column", "label", "--exhaustive", "--fault", "flip", "--device", "cpu"]
        theirs = command_line("run", "--model", file, "--data", tmp_path / "rows.csv", *flags)
        ours = bitstorm.run(model, frame.iloc[:, ::-1], LABELS, **ALL).summary
        assert (ours["by_bit"], ours["golden_accuracy"]) == (theirs["by_bit"], model.score(frame, LABELS))
        assert ours["total"]["unsafe"] > 0

    return check


def test_xgboost_counts_as_its_file_does(assert_same_counts, tmp_path):
    model = xgboost.XGBClassifier(n_estimators=3, max_depth=3, enable_categorical=True).fit(FRAME, LABELS)
    model.save_model(tmp_path / "model.json")
    assert_same_counts(model, tmp_path / "model.json", FRAME)
    assert np.allclose(bitstorm.predict(model.get_booster(), FRAME).score_1, model.predict_proba(FRAME)[:, 1])


def test_a_pipeline_counts_as_its_file_does(assert_same_counts, tmp_path):
    columns = make_column_transformer((StandardScaler(), ["dose mg"]), (OneHotEncoder(), ["colour"]))
    model = make_pipeline(columns, forest()).fit(FRAME, LABELS)
    (tmp_path / "model.onnx").write_bytes(to_onnx(model, FRAME[:1].astype({"colour": object})).SerializeToString())
    assert_same_counts(model, tmp_path / "model.onnx", FRAME)


@pytest.mark.parametrize("model", [lightgbm.LGBMClassifier(n_estimators=3, verbose=-1), forest()])
def test_an_estimator_keeps_its_labels_its_names_and_its_sides_for_missing_values(model):
    frame, labels = NUMBERS.astype(float).mask(random.random((200, 2)) < 0.2), 7 - 4 * LABELS
    model.fit(frame, labels)
    answers = bitstorm.predict(model, frame.iloc[:, ::-1].assign(y=labels), label_column="y", device="cpu")
    assert list(answers.prediction) == list(model.predict(frame))
    assert answers.attrs["golden_accuracy"] == model.score(frame, labels)


def test_an_xgboost_estimator_keeps_its_best_iteration_and_its_mark_for_missing_values():
    rows = np.where(random.random((200, 2)) < 0.2, -999, NUMBERS)
    model = xgboost.XGBRegressor(missing=-999, early_stopping_rounds=2)
    model.fit(rows, LABELS, eval_set=[(rows, 1 - LABELS)], verbose=False)
    assert np.allclose(bitstorm.predict(model, rows, device="cpu").prediction, model.predict(rows), atol=1e-6)


def test_an_export_that_answers_otherwise_is_an_error():
    model = forest().fit(NUMBERS, LABELS)
    model.predict_proba = lambda rows: np.full((len(rows), 2), 0.5)
    with pytest.raises(bitstorm.Error, match="differs from the RandomForestClassifier"):
        bitstorm.predict(model, NUMBERS)


def test_what_cannot_be_exported_is_named(monkeypatch):
    with pytest.raises(bitstorm.Error, match="not fitted"):
        bitstorm.predict(forest(), NUMBERS)
    with pytest.raises(bitstorm.Error, match="LinearClassifier"):
        bitstorm.predict(LogisticRegression().fit(NUMBERS.to_numpy(), LABELS), NUMBERS.to_numpy())
    model = forest().fit(NUMBERS, LABELS)
    with pytest.raises(bitstorm.Error, match="'2020'"):
        bitstorm.predict(model, FRAME[["dose mg"]])
    monkeypatch.setitem(sys.modules, "skl2onnx", None)
    with pytest.raises(bitstorm.Error, match=r"bitstorm\[sklearn\]"):
        bitstorm.predict(model, NUMBERS)


@pytest.mark.parametrize("stem", ["f", "Column_", "x"])
@pytest.mark.parametrize(
    "model", [xgboost.XGBClassifier(n_estimators=3), lightgbm.LGBMClassifier(verbose=-1), forest()]
)
def test_a_model_without_names_takes_numbered_columns_by_their_numbers(model, stem):
    rows = np.random.default_rng(1).normal(size=(100, 3)).astype("float32")
    model.fit(rows, (rows[:, 0] > 0).astype(int))
    frame = pd.DataFrame(rows).add_prefix(stem).iloc[:, ::-1]
    assert list(bitstorm.predict(model, frame, device="cpu").prediction) == list(model.predict(rows))
