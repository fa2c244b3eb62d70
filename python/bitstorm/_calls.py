"""Calls the native code on a thread of its own, so that the calling thread can show progress and handle Ctrl-C."""

import importlib
import json
import logging
import os
import sys
import threading
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from . import _native
from ._native import Error
from ._rules import Rule

#: How long the work gets to stop by itself. A shader compiler, for one, cannot be interrupted.
GRACE_SECONDS = 1.7
#: How much longer a stopped campaign gets to write the results of its finished part.
REPORTING_SECONDS = 20.0

# Mesa's layer for choosing a display's GPU prints errors where there is no desktop.
if sys.platform == "linux" and not {"XDG_RUNTIME_DIR", "MESA_VK_DEVICE_SELECT"} & os.environ.keys():
    os.environ.setdefault("NODEVICE_SELECT", "1")
# Mesa's software adapter keeps the cores busier with two threads for each.
if sys.platform == "linux":
    os.environ.setdefault("LP_NUM_THREADS", str(2 * len(os.sched_getaffinity(0))))


class BitstormWarning(UserWarning):
    """A warning of something that may make the results less reliable than they seem."""


class StoppedEarly(KeyboardInterrupt):
    """Ctrl-C or an exception in the user's rule, which is the cause, has stopped a command that has written the results
    of its finished part. The message is their text.
    """


@dataclass(frozen=True)
class Contents:
    """A file that exists only in memory. A result folder keeps a copy under this name."""

    name: str
    data: bytes


def require(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as cause:
        raise Error(f"this model needs the package {module}; run: pip install 'bitstorm[{extra}]'") from cause


def warn(message: str) -> None:
    """Issues a warning that points at the line that called into this package."""
    level, frame = 1, sys._getframe()
    while frame.f_back and Path(frame.f_code.co_filename).parent == Path(__file__).parent:
        level, frame = level + 1, frame.f_back
    warnings.warn(message, BitstormWarning, stacklevel=level)


def flags(settings: Mapping[str, object]) -> list[tuple[str, str]]:
    """Converts keywords to the text that their flags take. A keyword that is `None` is left out."""

    def text(value: object) -> str:
        value = value.tolist() if hasattr(value, "tolist") else value
        if isinstance(value, Contents):
            return f"<{value.name}>"
        if isinstance(value, str | os.PathLike):
            return os.fsdecode(value)
        if isinstance(value, Mapping):
            return ",".join(f"{name}={text(item)}" for name, item in value.items())
        if isinstance(value, Iterable):
            return ",".join(map(text, value))
        if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
            return str(int(value))
        return str(value).lower() if isinstance(value, bool) else str(value)

    return [(name, text(value)) for name, value in settings.items() if value is not None]


class ProgressBar:
    """Shows progress as a line on a terminal, or as an output that is updated in a notebook. Elsewhere it shows
    nothing.
    """

    def __init__(self) -> None:
        self.is_in_notebook = "ipykernel" in sys.modules
        self.handle: Any = None
        self.shown = ""

    def show(
        self, state: tuple[str, int, int, float, float | None] | None, rate: tuple[float, float, float] | None = None
    ) -> None:
        line = ""
        if state:
            noun, done, total, share, left = state
            line = f"[{'#' * round(30 * share):.<30}] {done:,} of {total:,} {noun}"
            line += f", {left:,.0f} s left" if left else ""
            line += ", Unsafe {:.2%} ({:.2%} to {:.2%})".format(*rate) if rate else ""
        if line == self.shown:
            return
        if self.is_in_notebook:
            display = importlib.import_module("IPython.display")
            self.handle = self.handle or display.display(display.Pretty(""), display_id=True)
            if self.handle:
                self.handle.update(display.Pretty(line))
        elif sys.stderr and sys.stderr.isatty():
            print(f"\r{line:{len(self.shown)}}\r", end="", file=sys.stderr, flush=True)
        self.shown = line


def in_memory(contents: Mapping[str, Contents]) -> list[tuple[str, str, bytes]]:
    """`contents` as the native code takes them."""
    return [(setting, file.name, file.data) for setting, file in contents.items()]


def call(
    command: str,
    settings: Mapping[str, object],
    contents: Mapping[str, Contents],
    quiet: bool = False,
    keep_in: Path | None = None,
) -> tuple[dict[str, Any], str]:
    """Runs a command, and returns its summary and text. `contents` replace the files that those settings name, and the
    result folder `keep_in` gets copies of them.

    Ctrl-C and an exception in the setting `rule` raise `StoppedEarly` if the command has written results by the time
    that it stops.
    """
    watch, done = _native.Watch(), threading.Event()
    rule = None if settings.get("rule") is None else Rule(settings["rule"], watch)
    settings = {**settings, "rule": None, "own_rule": rule and rule.name}
    given = flags({key: value for key, value in {**contents, **settings}.items() if not (keep_in and key in contents)})
    outcome: list[tuple[str, str] | BaseException] = []
    said: set[str] = set()

    def work() -> None:
        try:
            judge = rule.judge if rule else None
            outcome.append(_native.carry_out(command, given, in_memory(contents), keep_in, judge, watch))
        except BaseException as error:
            outcome.append(error)
        done.set()

    def pass_on(messages: Iterable[tuple[bool, str]]) -> None:
        for is_warning, message in messages:
            if not quiet and message not in said:
                said.add(message)
                (warn if is_warning else logging.getLogger("bitstorm").info)(message)

    bar = ProgressBar()
    threading.Thread(target=work, daemon=True).start()
    try:
        while not done.wait(0.2):
            pass_on(watch.take_messages())
            bar.show(watch.state(), watch.unsafe_rate())
    except KeyboardInterrupt as interrupt:
        watch.stop()
        done.wait(REPORTING_SECONDS * watch.will_report())
        if outcome and not isinstance(outcome[0], BaseException):
            raise StoppedEarly(outcome[0][1]) from interrupt
        raise
    finally:
        watch.stop()
        done.wait(GRACE_SECONDS)
        bar.show(None)
    pass_on(watch.take_messages())
    failure = rule.failure if rule else None
    if isinstance(outcome[0], BaseException):
        raise outcome[0] if failure is None else failure
    if failure is not None:
        raise StoppedEarly(outcome[0][1]) from failure
    summary = json.loads(outcome[0][0])
    pass_on((True, warning) for warning in [*summary.get("warnings", []), *(rule.warnings() if rule else [])])
    return summary, outcome[0][1]
