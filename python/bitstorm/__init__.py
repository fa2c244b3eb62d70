"""Fault injection for neural networks and tree ensembles.

    >>> import bitstorm
    >>> result = bitstorm.run(model, images, labels, fault="flip", count=10_000)
    >>> result.by_tensor

Every flag of the command line is a keyword, with `_` for `-`.
"""

from ._calls import BitstormWarning
from ._commands import devices, inspect, map, observe, predict, run, sweep
from ._corrupt import corrupt
from ._native import VERSION, DeviceError, Error, FileError, InvalidError, OutOfMemoryError, UsageError
from ._results import BitMap, Plot, Report, Result, compare, load

__version__ = VERSION
__all__ = [
    "BitMap",
    "BitstormWarning",
    "DeviceError",
    "Error",
    "FileError",
    "InvalidError",
    "OutOfMemoryError",
    "Plot",
    "Report",
    "Result",
    "UsageError",
    "compare",
    "corrupt",
    "devices",
    "inspect",
    "load",
    "map",
    "observe",
    "predict",
    "run",
    "sweep",
]
