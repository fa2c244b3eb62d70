"""The cases of scikit-learn, through skl2onnx."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from skl2onnx import to_onnx
from sklearn import decomposition, ensemble, feature_selection, preprocessing, tree
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from tables import NUMBERS, Case, Table, answers


def case(name: str, steps: list[Any], frames: list[pd.DataFrame], target: NDArray[Any], **said: str) -> Case:
    """A case for a pipeline of `steps`. `frames` are the rows to train on and to predict. A frame of one type is given
    as an array.
    """
    training, rows = (frame.to_numpy() if frame.dtypes.nunique() == 1 else frame for frame in frames)

    def train(path: Path) -> NDArray[Any]:
        model = make_pipeline(*steps).fit(training, target)
        path.write_bytes(to_onnx(model, training[:1], target_opset={"": 17, "ai.onnx.ml": 3}).SerializeToString())
        return np.empty(0) if said.get("refusal") else answers(model, rows)

    return Case(f"scikit-learn {name}", train, frames[1], "onnx", **said)


def scikit_learn_cases(table: Table) -> Iterator[Case]:
    gappy = [frame[NUMBERS].astype("float32") for frame in (table.frame, table.frame[::-1])]
    whole = [frame.fillna(0.5) for frame in gappy]
    small: dict[str, Any] = {"n_estimators": 5, "max_depth": 4, "random_state": 0}
    words = np.array(["low", "middle", "high"])[table.three]

    def forest() -> Any:
        return ensemble.RandomForestClassifier(**small)

    for kind in [ensemble.RandomForestClassifier, ensemble.ExtraTreesClassifier, ensemble.GradientBoostingClassifier]:
        yield case(f"{kind.__name__}, two classes", [kind(**small)], whole, table.two)
        yield case(f"{kind.__name__}, words", [kind(**small)], whole, words)
    for kind in [ensemble.RandomForestRegressor, ensemble.ExtraTreesRegressor, ensemble.GradientBoostingRegressor]:
        yield case(kind.__name__, [kind(**small)], whole, table.value)
    yield case("tree", [tree.DecisionTreeClassifier(max_depth=5, random_state=0)], whole, words)
    yield case("two targets", [ensemble.RandomForestRegressor(**small)], whole, np.c_[table.value, table.share])
    yield case("forest with gaps", [forest()], gappy, words, warning="missing values")
    yield case("AdaBoost", [ensemble.AdaBoostClassifier(n_estimators=3)], whole, words, refusal="3 tree ensembles")

    for scaler in ["StandardScaler", "MinMaxScaler", "RobustScaler", "MaxAbsScaler", "Binarizer"]:
        yield case(scaler, [SimpleImputer(), getattr(preprocessing, scaler)(), forest()], gappy, words)
    doubles = [frame.astype("float64") for frame in whole]
    yield case(
        "doubles", [preprocessing.StandardScaler(), ensemble.RandomForestRegressor(**small)], doubles, table.value
    )
    clipped = [preprocessing.MinMaxScaler(clip=True), forest()]
    yield case("clipped", clipped, [whole[0], whole[1] * 3], words)
    yield case("zero is missing", [SimpleImputer(missing_values=0.0), forest()], whole, words)
    yield case("chosen columns", [feature_selection.SelectKBest(k=2), forest()], whole, words)
    yield case("PCA", [decomposition.PCA(2), forest()], whole, words, refusal="MatMul")
    yield case("Normalizer", [preprocessing.Normalizer(), forest()], whole, words, refusal="Normalizer")

    frame = table.frame.astype(dict.fromkeys(NUMBERS, "float32") | {"zone": int, "grade": int, "colour": object})
    frame = frame.assign(colour=frame.colour.fillna("").astype(object))
    unseen = frame.assign(colour=frame.colour.replace("red", "pink").astype(object))
    one_hot, ordinal = preprocessing.OneHotEncoder, preprocessing.OrdinalEncoder
    encoders = [
        ("one-hot", one_hot(), frame, ""),
        ("one-hot without the first", one_hot(drop="first"), frame, ""),
        ("one-hot that ignores", one_hot(handle_unknown="ignore"), unseen, ""),
        ("one-hot that refuses", one_hot(), unseen, '"pink"'),
        ("ordinal", ordinal(), frame, ""),
        ("ordinal with a default", ordinal(handle_unknown="use_encoded_value", unknown_value=9), unseen, ""),
        ("ordinal that refuses", ordinal(), unseen, '"pink"'),
        (
            "imputed text",
            make_pipeline(SimpleImputer(missing_values="", strategy="most_frequent"), one_hot()),
            frame,
            "",
        ),
    ]
    for name, encoder, rows, refusal in encoders:
        numbers = make_pipeline(SimpleImputer(strategy="median"), preprocessing.StandardScaler())
        parts = [
            (numbers, NUMBERS[:2]),
            (encoder, ["colour"]),
            (one_hot(), ["zone", "grade"]),
            ("passthrough", ["zeros"]),
        ]
        yield case(name, [make_column_transformer(*parts), forest()], [frame, rows], words, refusal=refusal)
