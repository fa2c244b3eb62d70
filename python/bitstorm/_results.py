"""Result folders, as frames, plots and pages."""

import html
import json
import os
import shutil
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from . import _native
from ._calls import Contents, in_memory
from ._native import Error
from ._scratch import Scratch

AnyPath: TypeAlias = str | os.PathLike[str]


def read_summary(folder: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((folder / "summary.json").read_bytes()))
    except (OSError, ValueError, TypeError) as cause:
        raise Error(f"{folder}: this is no folder of results ({cause})") from cause


def copy_folder(source: Path, target: AnyPath) -> Path:
    target = Path(target)
    try:
        if target.exists() and any(target.iterdir()):
            raise Error(f"{target}: the folder is not empty; choose another")
        return Path(shutil.copytree(source, target, dirs_exist_ok=True))
    except OSError as cause:
        raise Error(f"{target}: {cause}") from cause


class Plot:
    """One of a report's plots. It shows itself in a notebook."""

    def __init__(self, svg: str) -> None:
        self.svg = svg

    def save(self, path: AnyPath) -> None:
        """Writes the plot as an SVG file."""
        Path(path).write_text(self.svg, "utf-8")

    def _repr_svg_(self) -> str:
        return self.svg


class Report:
    """The HTML report on one result, or the comparison of several. It shows itself in a notebook."""

    def __init__(self, folders: list[Path]) -> None:
        self._scratch = Scratch()
        _native.report(folders, self._scratch.path)
        self.html = (self._scratch.path / "report.html").read_text("utf-8")
        #: The names that `plot` takes.
        self.plots = sorted(path.stem for path in (self._scratch.path / "plots").glob("*.svg"))

    def plot(self, name: str) -> Plot:
        """The plot of that name. `"heat-map"` is the plot of tensors against bits."""
        name = "bits" if name == "heat-map" else name
        if name not in self.plots:
            raise Error(f"there is no plot {name!r}, only {', '.join(self.plots) or 'none'}")
        return Plot((self._scratch.path / "plots" / f"{name}.svg").read_text("utf-8"))

    def save(self, folder: AnyPath) -> None:
        """Writes `report.html` and its plots into a new or empty folder."""
        copy_folder(self._scratch.path, folder)

    def _repr_html_(self) -> str:
        return f'<iframe sandbox srcdoc="{html.escape(self.html)}" style="width:100%;height:40em;border:0"></iframe>'


class Result:
    """What `run`, `sweep` or `observe` found. Its frames have the columns of the folder's CSV files.

    >>> result.summary["total"]["rates"]["unsafe"]
    >>> result.by_bit.pivot(index="tensor", columns="bit", values="unsafe")
    """

    def __init__(
        self,
        folder: Path,
        text: str = "",
        copies: Mapping[str, Contents] | None = None,
        scratch: Scratch | None = None,
        plan: dict[str, Any] | None = None,
    ) -> None:
        """Opens the results in `folder`, which is relative to `scratch` if the files are temporary. A dry run may
        write no files, so its summary comes as `plan`.
        """
        self._path, self._scratch = folder if scratch else folder.absolute(), scratch
        self._text, self._copies = text, copies or {}
        #: The contents of `summary.json`.
        self.summary = plan or read_summary(self._folder)

    @property
    def _folder(self) -> Path:
        return self._scratch.path / self._path if self._scratch else self._path

    @property
    def _command(self) -> str:
        return str(self.summary.get("command", self.summary.get("compares")))

    def _table(self, name: str) -> pd.DataFrame:
        if not (self._folder / name).exists():
            advice = "; each of its `variants` has its own" if "compares" in self.summary else ""
            raise Error(f"this result of `{self._command}` has no {name}{advice}")
        return pd.read_csv(self._folder / name, converters={"tensor": str, "layer": str})

    def _rows(self, key: str, name: str) -> pd.DataFrame:
        """The CSV file `name`, or the summary's `key`: unfinished folders and the first release's lack the file."""
        if (self._folder / name).exists() or key not in self.summary:
            return self._table(name)
        return pd.DataFrame([flat(row) for row in self.summary[key]])

    @cached_property
    def variants(self) -> dict[str, "Result"]:
        """The result of each scheme or format of a list, by its name. `summary["cheapest"]` names the best."""
        names = [variant["name"] for variant in self.summary.get("variants", [])]
        return {name: Result(self._path / name, copies=self._copies, scratch=self._scratch) for name in names}

    @cached_property
    def by_tensor(self) -> pd.DataFrame:
        """A row for each tensor of a `run` or a `map`."""
        return self._rows("by_tensor", "tensors.csv")

    @cached_property
    def by_bit(self) -> pd.DataFrame:
        """A row for each bit of each tensor of a `run` or a `map`."""
        return self._rows("by_bit", "bits.csv")

    @cached_property
    def by_cell(self) -> pd.DataFrame:
        """A row for each bit of each register of each cell in which a `run` with `systolic=` had a fault."""
        return self._table("cells.csv")

    @cached_property
    def faults(self) -> pd.DataFrame:
        """A row for each fault of a `run`. Any part of it is a `fault_list`."""
        return self._table("faults.csv")

    @cached_property
    def passes(self) -> pd.DataFrame:
        """A row for each pass of a `sweep`."""
        return self._table("sweep.csv")

    @cached_property
    def observers(self) -> pd.DataFrame:
        """The figures of each tensor that `observe` watched."""
        return self._table("observers.csv")

    @cached_property
    def report(self) -> Report:
        """The page that `report.html` holds."""
        return Report([self._folder])

    def plot(self, name: str) -> Plot:
        """One of the report's plots, such as `"heat-map"`. `report.plots` lists them."""
        return self.report.plot(name)

    def save(self, folder: AnyPath) -> None:
        """Writes the command line's files into a new or empty folder, with copies of what came from memory."""
        if not (self._folder / "summary.json").exists():
            raise Error("this dry run has no files to save; its figures are in `summary`")
        _native.keep_copies(copy_folder(self._folder, folder), in_memory(self._copies))

    def __repr__(self) -> str:
        return self._text.rstrip() or f"<result of bitstorm {self._command} in {self._folder}>"

    def _repr_html_(self) -> str | None:
        return None if self.summary.get("dry_run") else self.report._repr_html_()


class BitMap(Result, dict[str, NDArray[np.unsignedinteger[Any]]]):
    """What `map` predicts. As a dict it has an array for each tensor, in the tensor's shape plus an axis of its
    bits: the number of inputs on which that flip is predicted Unsafe. With a `fault_list` it has none.
    """

    def __init__(self, result: Result) -> None:
        vars(self).update(vars(result))
        if (self._folder / "map.npz").exists():
            with np.load(self._folder / "map.npz") as arrays:
                self.update(arrays)

    @cached_property
    def by_channel(self) -> pd.DataFrame:
        """A row for each output channel of each tensor."""
        return self._table("channels.csv")

    @cached_property
    def predicted(self) -> pd.DataFrame:
        """A row for each fault of the `fault_list`, with its number of predicted Unsafe trials."""
        return self._table("predicted.csv")


def flat(row: Mapping[str, Any]) -> dict[str, Any]:
    cells = {key: value for key, value in row.items() if key != "rates"}
    for name, rate in row["rates"].items():
        cells |= {f"{name}_rate": rate["estimate"], f"{name}_low": rate["low"], f"{name}_high": rate["high"]}
    return cells


def load(folder: AnyPath) -> Result:
    """Opens a result folder of any release, and leaves it as it is.

    >>> bitstorm.load("results").by_tensor
    """
    result = Result(Path(folder))
    return BitMap(result) if result.summary.get("command") == "map" else result


def compare(*results: Result | AnyPath) -> Report:
    """Sets results, or their folders, side by side, as `bitstorm report` does.

    >>> bitstorm.compare(plain, protected).save("comparison")
    """
    if len(results) < 2 or not all(isinstance(result, Result | str | os.PathLike) for result in results):
        raise Error("compare takes two or more results or folders")
    return Report([result._folder if isinstance(result, Result) else Path(result) for result in results])
