"""Reads what `bitstorm predict` prints."""

import numpy as np
from numpy.typing import NDArray


def scores(printed: str) -> NDArray[np.float64]:
    """A row for each input, without the columns for its number and its prediction."""
    return np.array([line.split(",")[2:] for line in printed.splitlines()[1:]], np.float64)
