"""Each faulty file gives, in its own library, the answers of `predict --replay`, and differs in nothing else."""

import lightgbm
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import xgboost
from onnx import helper, numpy_helper
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier, RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from small_models import Mlp, noise, onnx_model

import bitstorm

pytestmark = pytest.mark.filterwarnings("ignore::bitstorm.BitstormWarning")

NET, ROWS = Mlp(3), noise(1, 200, 5)
TARGETS = ROWS[:, 0] * ROWS[:, 1] + ROWS[:, 2]
NET_FAULTS = "w1:3:25:flip+w1:19::zero+w2:7::set:40"
TREE_FAULTS = "threshold:0::set:1.5+threshold:9:31:flip+leaf:2::set:3+leaf:11:24:flip+feature-index:1::word:4"


def replayed(model, data, faults):
    """Our answers under `faults`, which must differ from the fault-free ones."""
    golden, faulty = (bitstorm.predict(model, data, replay=it, task="values") for it in [None, faults])
    assert not golden.equals(faulty)
    return faulty.filter(like="score_").to_numpy()


def in_onnxruntime(model, rows):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString() if hasattr(model, "graph") else model, options)
    outputs = [session.run(None, {session.get_inputs()[0].name: row[None]})[-1][0] for row in rows]
    return np.array([list(it.values()) if isinstance(it, dict) else it for it in outputs])


def differing(golden, faulty):
    """How many numbers differ between two ONNX models, which must otherwise be equal."""
    count, faulty = 0, onnx.ModelProto.FromString(faulty.SerializeToString())

    def parts(model):
        attributes = [attribute for node in model.graph.node for attribute in node.attribute]
        return [*model.graph.initializer, *(it.t if it.HasField("t") else it for it in attributes)]

    def numbers(part):
        return numpy_helper.to_array(part) if hasattr(part, "dims") else np.array(helper.get_attribute_value(part))

    for was, now in zip(parts(golden), parts(faulty), strict=True):
        if changed := np.sum(numbers(was) != numbers(now)):
            assert [field.name for field, _ in was.ListFields()] == [field.name for field, _ in now.ListFields()]
            count += changed
            now.CopyFrom(was)
    assert faulty == golden
    return count


def with_typed_fields(model):
    for tensor in model.graph.initializer:
        array = numpy_helper.to_array(tensor)
        tensor.CopyFrom(helper.make_tensor(tensor.name, tensor.data_type, array.shape, array.reshape(-1)))
    return model


def with_constant_nodes(model):
    while model.graph.initializer:
        tensor = model.graph.initializer.pop()
        model.graph.node.insert(0, helper.make_node("Constant", [], [tensor.name], value=tensor))
    return model


def quantised(stored_as_floats=False):
    levels = (noise(4, 5, 3) * 40).astype("i1")
    arrays = {"s": np.array([0.5, 0.25, 0.125], "f4"), "z": np.zeros(3, "i1")}
    nodes = [("DequantizeLinear", "w s z", "kernel"), ("MatMul", "x kernel", "y")]
    if stored_as_floats:
        nodes[0:1] = [("QuantizeLinear", "w s z", "q"), ("DequantizeLinear", "q s z", "kernel")]
    return onnx_model(nodes, {"x": NET.x}, "y", arrays | {"w": levels * arrays["s"] if stored_as_floats else levels})


def in_four_bits():
    arrays = {"w": np.arange(48, dtype="u1").reshape(3, 2, 8) * 5, "s": np.abs(noise(5, 6))}
    sizes = {"domain": "com.microsoft", "K": 32, "N": 3, "bits": 4, "block_size": 16}
    model = onnx_model([("MatMulNBits", "x w s", "y", sizes)], {"x": noise(6, 4, 32)}, "y", arrays)
    model.opset_import.add(domain="com.microsoft", version=1)
    return model


@pytest.mark.parametrize(
    ("model", "faults"),
    [
        (NET.onnx(), NET_FAULTS),
        (with_typed_fields(NET.onnx()), NET_FAULTS),
        (with_constant_nodes(NET.onnx()), NET_FAULTS),
        (quantised(), "w:1:7:flip+w:5::set:-3+s:2:23:flip"),
        (with_typed_fields(quantised()), "w:1:7:flip+w:2:7:flip+w:5::word:0x80"),
        (quantised(stored_as_floats=True), "w:1:7:flip+w:5::word:0x80"),
        (in_four_bits(), "w:0:3:flip+w:35::word:0xf+s:1:31:flip"),
    ],
)
def test_an_onnx_network(model, faults):
    model.doc_string, rows = "kept", noise(6, 4, model.graph.input[0].type.tensor_type.shape.dim[1].dim_value)
    faulty = bitstorm.corrupt(model, faults)
    np.testing.assert_allclose(in_onnxruntime(faulty, rows), replayed(model, rows, faults), rtol=1e-5, atol=1e-5)
    assert differing(model, faulty) == faults.count("+") + 1


@pytest.mark.parametrize("in_one_file", [True, False])
def test_external_data_is_copied_beside_the_faulty_model(tmp_path, in_one_file):
    source, out = tmp_path / "net.onnx", tmp_path / "faulty.onnx"
    onnx.save(NET.onnx(), source, save_as_external_data=True, all_tensors_to_one_file=in_one_file, size_threshold=0)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert bitstorm.corrupt(source, NET_FAULTS, out=out) == out
    assert all(path.read_bytes() == contents for path, contents in before.items())
    assert {path.name for path in set(tmp_path.iterdir()) - set(before)} == {"faulty.onnx", "faulty.onnx.data"}
    np.testing.assert_allclose(in_onnxruntime(out, NET.x), replayed(source, NET.x, NET_FAULTS), rtol=1e-5)
    assert differing(onnx.load(source), onnx.load(out)) == 3


@pytest.mark.parametrize("kind", [RandomForestClassifier, GradientBoostingRegressor])
def test_an_onnx_ensemble(kind):
    targets = np.digitize(TARGETS, [-0.5, 0.5]) if kind is RandomForestClassifier else TARGETS
    model = kind(n_estimators=3, max_depth=3, random_state=0).fit(ROWS, targets)
    golden, faulty = bitstorm.corrupt(model, ber=0), bitstorm.corrupt(model, TREE_FAULTS)
    np.testing.assert_allclose(in_onnxruntime(faulty, ROWS), replayed(model, ROWS, TREE_FAULTS), rtol=1e-5, atol=1e-6)
    assert differing(golden, faulty) == 5


def test_a_forest_of_scikit_learn_keeps_its_branches_for_missing_values():
    rows = np.where(noise(2, 200, 5) > 1, np.nan, ROWS).astype("f4")
    model = RandomForestRegressor(3, max_depth=3, random_state=0).fit(rows, TARGETS)
    theirs = in_onnxruntime(bitstorm.corrupt(model, TREE_FAULTS), rows)
    np.testing.assert_allclose(theirs, replayed(model, rows, TREE_FAULTS), rtol=1e-5, atol=1e-6)


def test_a_pipeline_of_columns_is_exported_with_its_data():
    frame, faults = pd.DataFrame(ROWS, columns=list("abcde")), "leaf:2::set:3+threshold:0::set:1.5"
    columns = make_column_transformer((StandardScaler(), ["a", "c"]), remainder="passthrough")
    model = make_pipeline(columns, RandomForestRegressor(3, max_depth=3, random_state=0)).fit(frame, TARGETS)
    session = onnxruntime.InferenceSession(bitstorm.corrupt(model, faults, data=frame).SerializeToString())
    (theirs,) = session.run(None, {name: frame[[name]].to_numpy() for name in frame})
    np.testing.assert_allclose(theirs, replayed(model, frame, faults), rtol=1e-5, atol=1e-6)


def test_a_negative_probability_in_an_ensemble_of_two_classes_is_refused():
    model = RandomForestClassifier(3, max_depth=3, random_state=0).fit(ROWS, TARGETS > 0)
    with pytest.raises(bitstorm.FileError, match="would hold a negative number"):
        bitstorm.corrupt(model, "leaf:0::set:-1")


def numbers_in(text):
    return np.array(text.replace(",", " ").replace("=", " ").replace("[", " ").replace("]", " ").split())


@pytest.mark.parametrize("booster", ["gbtree", "dart"])
@pytest.mark.parametrize("ending", ["json", "ubj"])
def test_an_xgboost_file(tmp_path, booster, ending):
    source, out = tmp_path / f"model.{ending}", tmp_path / f"faulty.{ending}"
    options = {"booster": booster, "max_depth": 3} | ({"rate_drop": 0.5, "one_drop": 1} if booster == "dart" else {})
    xgboost.train(options, xgboost.DMatrix(ROWS, TARGETS), 3).save_model(source)
    faults = TREE_FAULTS + "+threshold:3::set:nan" * (ending == "ubj")
    bitstorm.corrupt(source, faults, out=out)
    golden, faulty = (xgboost.Booster(model_file=path) for path in [source, out])
    np.testing.assert_allclose(faulty.inplace_predict(ROWS), replayed(source, ROWS, faults)[:, 0], rtol=1e-5, atol=1e-6)
    texts = [path.read_text() for path in [source, out]] if ending == "json" else None
    was, now = map(numbers_in, texts or [it.save_raw("json").decode() for it in [golden, faulty]])
    assert (was != now).sum() == faults.count("+") + 1


def test_a_lightgbm_file(tmp_path):
    source, out = tmp_path / "model.txt", tmp_path / "faulty.txt"
    lightgbm.train({"num_leaves": 6, "verbose": -1}, lightgbm.Dataset(ROWS, TARGETS), 4).save_model(source)
    faults = TREE_FAULTS + "+child-index.4bit:12::word:9+threshold:3::set:inf+threshold:12::set:nan"
    bitstorm.corrupt(source, faults, out=out)
    theirs = lightgbm.Booster(model_file=out).predict(ROWS)
    np.testing.assert_allclose(theirs, replayed(source, ROWS, faults)[:, 0], rtol=1e-5, atol=1e-6)
    was, now = (numbers_in(path.read_text().partition("Tree=0")[2]) for path in [source, out])
    assert (was != now).sum() == faults.count("+") + 1


@pytest.mark.parametrize("model", [xgboost.XGBRegressor(n_estimators=3), lightgbm.LGBMRegressor(verbose=-1)])
def test_an_estimator_gives_a_faulty_estimator_and_stays_as_it_is(model):
    golden = model.fit(ROWS, TARGETS).predict(ROWS)
    faulty = bitstorm.corrupt(model, TREE_FAULTS.split("+"))
    np.testing.assert_allclose(faulty.predict(ROWS), replayed(model, ROWS, TREE_FAULTS)[:, 0], rtol=1e-4, atol=1e-5)
    assert type(faulty) is type(model) and (model.predict(ROWS) == golden).all()


def test_a_list_and_a_rate_give_all_their_faults_at_once():
    listed = bitstorm.run(NET.onnx(), NET.x, fault="random", count=5).faults
    assert differing(NET.onnx(), bitstorm.corrupt(NET.onnx(), listed)) == 5
    assert differing(NET.onnx(), bitstorm.corrupt(NET.onnx(), listed.iloc[0])) == 1
    settings = {"ber": 0.05, "bits": "20-26", "fault": "stuck-at", "seed": 3}
    faulty, labels = bitstorm.corrupt(NET.onnx(), **settings), NET.z().argmax(1)
    first = bitstorm.sweep(NET.onnx(), NET.x, labels, repeat=1, **settings).passes.iloc[0]
    assert (in_onnxruntime(faulty, NET.x).argmax(1) != labels).sum() == first["top1_changed"] > 0


def test_what_a_file_cannot_hold_is_refused_and_leaves_no_file(tmp_path):
    net, trees, out = tmp_path / "net.onnx", tmp_path / "trees.json", tmp_path / "out"
    onnx.save(NET.onnx(), net)
    xgboost.train({"max_depth": 3}, xgboost.DMatrix(ROWS, TARGETS), 2).save_model(trees)
    onnx.save(quantised(stored_as_floats=True), tmp_path / "floats.onnx")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for model, faults, settings, message in [
        (net, "a:0:30:flip", {}, "computed for each input"),
        (net, None, {"ber": 0.1, "target": "activation"}, "computed for each input"),
        (net, None, {}, "give the faults"),
        (net, NET_FAULTS, {"out": net, "overwrite": True}, "is read by this command"),
        (net, NET_FAULTS, {"out": trees}, "already exists"),
        (net, NET_FAULTS, {"out": tmp_path / "missing/out"}, "cannot be written"),
        (tmp_path / "floats.onnx", "s:0:23:flip", {}, "derives it from other stored numbers"),
        (trees, "leaf:0::set:nan", {}, "NaN, which JSON cannot"),
        (trees, "leaf:0::zero", {"out": tmp_path / "trees.ubj"}, r"end --out in \.json"),
        (trees, "feature-index:0::word:7", {}, "would read feature 7 of 5"),
        (trees, "child-index.4bit:0:1:flip", {}, "another child"),
        (trees, pd.DataFrame({"tensor": ["leaf"], "index": [999], "bit": [0], "fault": ["flip"]}), {}, "is outside"),
    ]:
        with pytest.raises(bitstorm.Error, match=message):
            bitstorm.corrupt(model, faults, **({"out": out} | settings))
        assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_the_command_says_what_it_has_changed(root, command_line, tmp_path):
    model, out = root / "models/lenet5.onnx", tmp_path / "faulty.onnx"
    said = command_line("corrupt", "--model", model, "--ber", "1e-4", "--out", out)
    was, now = (np.frombuffer(path.read_bytes(), "u1") for path in [model, out])
    assert np.unpackbits(was ^ now).sum() == said["changed_bits"] > 100 and said["files"] == [str(out)]
