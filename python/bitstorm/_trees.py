"""Exports fitted models of XGBoost, LightGBM and scikit-learn, and checks each export against its model."""

import json
from typing import Any

import numpy as np
import pandas as pd

from ._calls import Contents, require
from ._data import Inputs, is_a
from ._export import DisagreementError, check, onnx_contents, our_outputs
from ._libraries import plain, without_their_warnings
from ._native import Error

#: How many rows an export is checked on.
CHECKED = 1000


def is_tree_model(model: object) -> bool:
    kinds = [("xgboost", "Booster"), ("lightgbm", "Booster"), ("sklearn", "BaseEstimator")]
    return any(is_a(model, package, name) for package, name in kinds)


def export(model: Any, inputs: Inputs | None) -> Contents:
    if isinstance(inputs, dict):
        raise Error("a tree model takes an array or a frame, not a dict")
    rows = inputs[:CHECKED] if inputs is not None else None
    # A search over settings stands for the best model that it found.
    model = getattr(model, "best_estimator_", model)
    try:
        with without_their_warnings():
            if is_a(model, "xgboost", "Booster") or is_a(model, "xgboost", "XGBModel"):
                return checked(Contents("model.ubj", xgboost_bytes(model)), model, rows)
            if is_a(model, "lightgbm", "Booster") or is_a(model, "lightgbm", "LGBMModel"):
                booster = model if is_a(model, "lightgbm", "Booster") else model.booster_
                return checked(Contents("model.txt", booster.model_to_string().encode()), model, rows)
            return scikit_learn(model, rows)
    except Error:
        raise
    except Exception as cause:
        raise Error(f"this {type(model).__name__} cannot be exported and run on the data: {plain(cause)}") from cause


def xgboost_bytes(model: Any) -> bytes:
    if is_a(model, "xgboost", "Booster"):
        return bytes(model.save_raw("ubj"))
    # The saved model is marked as an estimator's, which stops at its best iteration and may have a number for missing
    # values.
    booster = model.get_booster().copy()
    booster.set_attr(scikit_learn=json.dumps({"missing": float(np.nan if model.missing is None else model.missing)}))
    return bytes(booster.save_raw("ubj"))


def feature_names(model: Any) -> Any:
    names = model.feature_name() if is_a(model, "lightgbm", "Booster") else getattr(model, "feature_names", None)
    return getattr(model, "feature_names_in_", names)


def in_training_order(model: Any, rows: Any) -> Any:
    """The columns of a frame that the model names. LightGBM writes `_` for a space."""
    names = feature_names(model)
    if names is None or not isinstance(rows, pd.DataFrame):
        return rows
    own = {str(name).replace(" ", "_"): name for name in rows.columns} | {str(name): name for name in rows.columns}
    return rows[[own[name] for name in names]] if all(name in own for name in names) else rows


def checked(exported: Contents, model: Any, rows: Any) -> Contents:
    if rows is None:
        return exported
    names = feature_names(model)
    if names is None or list(names) == [f"Column_{position}" for position in range(len(names))]:
        # The libraries take the columns of a model without feature names by position, so the check does too.
        rows = in_training_order(model, rows)
        ours = our_outputs(exported, rows, columns="position")
    else:
        ours, rows = our_outputs(exported, rows), in_training_order(model, rows)
    if isinstance(rows, pd.DataFrame) and not exported.name.endswith("onnx"):
        rows = rows.astype(dict.fromkeys(rows.select_dtypes(["object", "string"]).columns, "category"))
    if is_a(model, "xgboost", "Booster"):
        data = require("xgboost", "xgboost").DMatrix(rows, enable_categorical=True)
        theirs = model.predict(data, validate_features=isinstance(rows, pd.DataFrame))
    else:
        theirs = model.predict_proba(rows) if hasattr(model, "predict_proba") else model.predict(rows)
    theirs = np.asarray(theirs, dtype=float).reshape(len(rows), -1)
    if is_a(model, "xgboost", "Booster") and "multi:softmax" in model.save_config():
        ours = ours.argmax(axis=1, keepdims=True)
    # For two classes, either bitstorm or the library may give only the second class's score.
    if {ours.shape[1], theirs.shape[1]} == {1, 2}:
        ours, theirs = ours[:, -1:], theirs[:, -1:]
    check(ours, theirs, f"the {type(model).__name__}")
    return exported


def scikit_learn(model: Any, rows: Any) -> Contents:
    require("sklearn.utils.validation", "sklearn").check_is_fitted(model)
    names = list(getattr(model, "feature_names_in_", []))
    steps = [step for _, step in getattr(model, "steps", [("", model)])]
    # Without data nothing shows whether values will be missing, so the export must be ready for them.
    has_gaps = rows is None
    if rows is None:
        if names and any(is_a(step, "sklearn", "ColumnTransformer") for step in steps):
            raise Error("a pipeline with a ColumnTransformer needs its data as a frame, which shows each column's type")
        rows = np.random.default_rng(0).normal(size=(CHECKED, model.n_features_in_))
    if names and not isinstance(rows, pd.DataFrame):
        rows = pd.DataFrame(rows, columns=names).infer_objects()
    if missing := [name for name in names if name not in rows.columns]:
        raise Error(f"the data has no column for the model's feature {missing[0]!r}")
    rows = in_training_order(model, rows)
    has_gaps |= bool(pd.DataFrame(rows).isna().any(axis=None))
    # Most deployments compute in f32. Where a scaler then moves a value across a threshold, f64 is tried.
    try:
        return checked(to_onnx(model, steps, rows, "float32", has_gaps), model, rows)
    except DisagreementError as disagreement:
        try:
            return checked(to_onnx(model, steps, rows, "float64", has_gaps), model, rows)
        except Exception:
            raise disagreement from None


def to_onnx(model: Any, steps: list[Any], rows: Any, floats: str, has_gaps: bool) -> Contents:
    skl2onnx, helper = require("skl2onnx", "sklearn"), require("onnx.helper", "sklearn")
    frame = pd.DataFrame(rows)
    text = [name for name in frame.columns if not pd.api.types.is_numeric_dtype(np.asarray(frame[name]).dtype)]
    by_column = isinstance(rows, pd.DataFrame) and (
        text or any(is_a(step, "sklearn", "ColumnTransformer") for step in steps)
    )
    example = frame[:1].astype({name: object if name in text else floats for name in frame.columns})
    proto = skl2onnx.to_onnx(
        model, example if by_column else example.to_numpy(), target_opset={"": 17, "ai.onnx.ml": 3}
    )
    graph = proto.graph
    if not by_column and hasattr(model, "feature_names_in_"):
        # An input for each column keeps the names, so that a table's columns are matched with them.
        names, whole = list(model.feature_names_in_), graph.input.pop()
        # A trailing space keeps a column's name apart from the names within the graph. Matching columns ignores it.
        names = [f"{name} " for name in names]
        graph.input.extend(
            helper.make_tensor_value_info(name, whole.type.tensor_type.elem_type, [None, 1]) for name in names
        )
        graph.node.insert(0, helper.make_node("Concat", names, [whole.name], axis=1))
    trees = getattr(steps[-1], "estimators_", [steps[-1]])
    if has_gaps and all(hasattr(tree, "tree_") for tree in trees):
        # skl2onnx leaves out the branch that each split has learnt for missing values.
        for node in (node for node in graph.node if node.op_type.startswith("TreeEnsemble")):
            arrays = {attribute.name: attribute.ints for attribute in node.attribute}
            places = zip(arrays["nodes_treeids"], arrays["nodes_nodeids"], strict=True)
            sides = [tree.tree_.missing_go_to_left for tree in trees]
            arrays["nodes_missing_value_tracks_true"][:] = [int(sides[tree][number]) for tree, number in places]
    return onnx_contents(proto)
