"""Calls into other libraries, whose exporters keep state for the whole process and colour their messages."""

import os
import re
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from ._calls import BitstormWarning

T = TypeVar("T")


class Exports:
    """Runs one export at a time."""

    def __init__(self) -> None:
        self.lock, self.is_forked = threading.Lock(), False
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self.start_afresh)

    def start_afresh(self) -> None:
        self.lock, self.is_forked = threading.Lock(), True

    def run(self, export: Callable[[], T]) -> T:
        with self.lock:
            if not self.is_forked:
                return export()
            # On the thread that forked, GNU OpenMP waits forever for the parent's workers. A new thread gets new
            # workers.
            with ThreadPoolExecutor(1) as thread:
                return thread.submit(export).result()


EXPORTS = Exports()


@contextmanager
def without_their_warnings() -> Iterator[None]:
    """Hides other libraries' warnings. The filter holds for every thread, so it lets bitstorm's own through."""
    with warnings.catch_warnings(action="ignore"):
        warnings.simplefilter("default", BitstormWarning)
        yield


def plain(cause: BaseException) -> str:
    """The message of another library's error, without a terminal's colour codes."""
    return re.sub(r"\x1b\[[0-9;]*[A-Za-z]", "", str(cause))
