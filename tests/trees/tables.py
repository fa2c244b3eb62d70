"""A seeded table with every kind of column, and the form of a test case."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

ROWS = 400
NUMBERS = ["dose mg", "gappy", "tenths", "zeros"]
CATEGORIES = ["zone", "colour", "grade"]


@dataclass
class Case:
    name: str
    #: Trains a model, saves it at the path, and returns its library's answers on `rows`.
    train: Callable[[Path], NDArray[Any]]
    rows: pd.DataFrame
    ending: str
    #: Words of the error that bitstorm must give in place of an answer.
    refusal: str = ""
    #: Words of the warning that bitstorm must give beside an answer, which may then differ from the library's.
    warning: str = ""


class Table:
    def __init__(self, seed: int) -> None:
        random = np.random.default_rng(seed)
        numbers = random.normal(size=(ROWS, 4))
        self.frame = pd.DataFrame(
            {
                "dose mg": numbers[:, 0],
                "zone": pd.Categorical(random.choice([30, 2, 1, 700], ROWS)),
                "gappy": np.where(random.random(ROWS) < 0.2, np.nan, numbers[:, 1]),
                "colour": pd.Categorical(random.choice(np.array(["red", "dark, green", "Blue", None]), ROWS)),
                # LightGBM puts its thresholds halfway between these values, where the test rows have values.
                "tenths": random.choice([0.1, 0.3, 0.5, 0.7, 0.9], ROWS),
                "grade": pd.Categorical(random.choice([9, 5, 7], ROWS), categories=[9, 5, 7], ordered=True),
                "zeros": np.where(random.random(ROWS) < 0.4, 0, numbers[:, 2]),
            }
        )
        frame = self.frame
        effects = frame.zone.isin([2, 700]) * 1.5 + (frame.colour == "red") - (frame.grade == 5) + frame.gappy.isna()
        self.value = np.asarray(numbers[:, 0] + effects + 3 * frame.tenths + (frame.zeros == 0) + numbers[:, 3] / 2)
        self.positive = np.exp(self.value / 4)
        self.three = np.digitize(self.value, np.quantile(self.value, [0.3, 0.7]))
        self.two = (self.three == 2).astype(int)
        self.share = 1 / (1 + np.exp(2 - self.value))
        #: The rows to predict, with values on the thresholds and gaps where training had none.
        self.rows = frame.assign(tenths=np.round(random.integers(0, 11, ROWS) / 10, 1))
        self.rows.loc[random.random(ROWS) < 0.1, "dose mg"] = np.nan


def answers(model: Any, rows: pd.DataFrame) -> NDArray[Any]:
    return np.asarray(model.predict_proba(rows) if hasattr(model, "predict_proba") else model.predict(rows))
