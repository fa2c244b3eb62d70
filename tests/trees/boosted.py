"""The cases of XGBoost and LightGBM."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
import xgboost
from numpy.typing import NDArray
from tables import CATEGORIES, NUMBERS, ROWS, Case, Table, answers

XGBOOST = tuple(int(part) for part in xgboost.__version__.split(".")[:2])


def with_unseen_colours(table: Table) -> pd.DataFrame:
    return table.rows.assign(colour=table.rows.colour.cat.rename_categories({"red": "pink"}))


def xgboost_cases(table: Table) -> Iterator[Case]:
    frame, rows = table.frame, table.rows
    # Older versions of XGBoost store no categories, so their tables hold the codes.
    codes = {name: rows[name].cat.codes.replace(-1, np.nan) for name in CATEGORIES if XGBOOST < (3, 1)}

    def booster(name: str, target: NDArray[Any], refusal: str = "", **settings: Any) -> Iterator[Case]:
        def train(path: Path) -> NDArray[Any]:
            data = xgboost.DMatrix(frame, target, enable_categorical=True)
            if settings.get("objective", "").startswith("rank"):
                data.set_group([ROWS // 4] * 4)
            data.set_float_info("label_lower_bound", table.positive)
            data.set_float_info("label_upper_bound", table.positive + 1)
            model = xgboost.train({"max_depth": 4, "nthread": 1, "tree_method": "hist"} | settings, data, 6)
            model.save_model(path)
            return np.asarray(model.predict(xgboost.DMatrix(rows, enable_categorical=True)))

        yield from (Case(f"xgboost {name}", train, rows.assign(**codes), ending, refusal) for ending in ["json", "ubj"])

    def estimator(name: str, model: Any, target: NDArray[Any], refusal: str = "", **fit: Any) -> Case:
        def train(path: Path) -> NDArray[Any]:
            model.set_params(n_estimators=12, max_depth=3, n_jobs=1).fit(frame[NUMBERS], target, **fit).save_model(path)
            return answers(model, rows[NUMBERS])

        return Case(f"xgboost {name}", train, rows, "ubj", refusal)

    objectives = {
        "value": "reg:squarederror reg:pseudohubererror reg:absoluteerror",
        "positive": "reg:squaredlogerror reg:gamma reg:tweedie count:poisson survival:cox survival:aft",
        "share": "reg:logistic",
        "two": "binary:logistic binary:logitraw rank:pairwise rank:ndcg rank:map",
    }
    for target, names in objectives.items():
        for objective in names.split():
            yield from booster(objective, getattr(table, target), objective=objective)
    three: dict[str, Any] = {"objective": "multi:softprob", "num_class": 3}
    yield from booster("three classes", table.three, **three)
    yield from booster("dart", table.three, booster="dart", rate_drop=0.5, **three)
    yield from booster("parallel trees", table.three, num_parallel_tree=3, subsample=0.6, **three)
    yield from booster("categories in sets", table.value, max_cat_to_onehot=1, tree_method="approx")
    yield from booster("two targets", np.c_[table.value, table.share])
    yield from booster("two labels", np.c_[table.two, table.three == 0], objective="binary:logistic")
    yield from booster("hinge", table.two, "binary:hinge", objective="binary:hinge")
    if XGBOOST >= (2, 0):
        yield from booster("quantiles", table.value, objective="reg:quantileerror", quantile_alpha=[0.45, 0.5, 0.55])
        vectors = xgboost.XGBRegressor(multi_strategy="multi_output_tree")
        yield estimator("vector leaves", vectors, np.c_[table.value, table.share], "multi_output_tree")
    stopping = xgboost.XGBClassifier(early_stopping_rounds=2, num_parallel_tree=2)
    yield estimator(
        "early stopping", stopping, table.three, eval_set=[(frame[NUMBERS], 2 - table.three)], verbose=False
    )
    yield estimator("softmax", xgboost.XGBClassifier(objective="multi:softmax"), table.three)
    yield estimator("pruned", xgboost.XGBRegressor(tree_method="exact", gamma=20), table.value)
    yield estimator("random forest", xgboost.XGBRFClassifier(), table.two)
    yield estimator("linear", xgboost.XGBRegressor(booster="gblinear"), table.value, "gblinear")
    if XGBOOST >= (3, 1):
        known = next(booster("", table.value))
        yield Case("xgboost unseen category", known.train, with_unseen_colours(table), "json", '"pink"')


def lightgbm_cases(table: Table) -> Iterator[Case]:
    def case(name: str, target: NDArray[Any], refusal: str = "", change: Any = None, **settings: Any) -> Case:
        frame, rows = (change(frame) if change else frame for frame in (table.frame, table.rows))
        rows = settings.pop("rows", rows)
        categorical = settings.pop("categorical_feature", "auto")

        def train(path: Path) -> NDArray[Any]:
            small = {"num_leaves": 12, "min_data_in_leaf": 5, "min_data_per_group": 5, "num_threads": 1, "verbose": -1}
            data = lightgbm.Dataset(frame, target, group=[ROWS // 4] * 4, categorical_feature=categorical)
            model = lightgbm.train(small | settings, data, 6)
            model.save_model(path)
            return np.asarray(model.predict(rows))

        return Case(f"lightgbm {name}", train, rows, "txt", refusal)

    objectives = {
        "value": "regression regression_l1 huber fair quantile",
        "positive": "mape poisson gamma tweedie",
        "share": "cross_entropy",
        "two": "binary lambdarank rank_xendcg",
    }
    for target, names in objectives.items():
        yield from (case(objective, getattr(table, target), objective=objective) for objective in names.split())
    yield case("multiclass", table.three, objective="multiclass", num_class=3)
    yield case("one versus all", table.three, objective="multiclassova", num_class=3, sigmoid=2)
    yield case("dart", table.two, objective="binary", boosting="dart", drop_rate=0.5, skip_drop=0)
    yield case("goss", table.value, data_sample_strategy="goss")
    bagging: dict[str, Any] = {"boosting": "rf", "bagging_fraction": 0.6, "bagging_freq": 1}
    yield case("random forest", table.three, objective="multiclass", num_class=3, **bagging)
    yield case("zero as missing", table.value, zero_as_missing=True)
    yield case("no missing values", table.value, use_missing=False)
    yield case("categories in sets", table.value, max_cat_to_onehot=1, cat_smooth=1)
    yield case("categories named", table.value, categorical_feature=["zone", "grade"])
    yield case("unseen category", table.value, rows=with_unseen_colours(table))
    yield case("odd names", table.value, change=lambda frame: frame.add_prefix("a=\u00a0\u3000"))
    yield case("a constant category", table.value, change=lambda frame: frame.assign(zone=pd.Categorical(["x"] * ROWS)))
    fractions = {30: 0.1, 2: 0.25, 1: 3.0, 700: -1.5}
    yield case(
        "fractions as categories", table.value, change=lambda frame: frame.assign(zone=frame.zone.map(fractions))
    )
    yield case("linear leaves", table.value, "linear_tree", linear_tree=True)
    yield case("square root", table.positive, "sqrt", reg_sqrt=True)
    yield case("cross_entropy_lambda", table.share, "cross_entropy_lambda", objective="cross_entropy_lambda")
    yield case("custom", table.value, "custom", objective=lambda scores, _: (scores - table.value, np.ones(ROWS)))
