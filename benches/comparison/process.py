"""Times a process and measures its peak memory."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Finished:
    output: str
    seconds: float
    peak_mib: float


def run(command: Sequence[str | Path], folder: Path | None = None) -> Finished:
    """Runs `command`, and returns its output, time and peak memory.

    A child's peak memory starts at its parent's size, so the caller must stay small: no PyTorch, no large lists.
    """
    start = time.perf_counter()
    try:
        process = subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True)
    except FileNotFoundError:
        sys.exit(f"{command[0]} is missing; build it with `cargo build --release`")
    output = process.stdout.read() if process.stdout else ""
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        sys.exit(f"{' '.join(map(str, command))} ended with status {process.returncode}")
    # Linux gives the peak memory in KiB.
    return Finished(output, seconds, usage.ru_maxrss / 1024)
