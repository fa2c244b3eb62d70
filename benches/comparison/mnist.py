"""MNIST's gzipped IDX files."""

import gzip
from pathlib import Path

import numpy as np
from numpy.typing import NDArray


def digits(path: Path) -> NDArray[np.float32]:
    """One row of 784 pixels, 0 to 255, for each digit."""
    return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=16).reshape(-1, 784).astype(np.float32)


def labels(path: Path) -> NDArray[np.uint8]:
    return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=8)
