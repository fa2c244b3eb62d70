import gzip
import json
import multiprocessing
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def digits():
    """Twelve of the demo's images, and their labels."""
    images, labels = (
        gzip.decompress((ROOT / f"models/digits-{name}.idx.gz").read_bytes()) for name in ["images", "labels"]
    )
    return np.frombuffer(images[16:], np.uint8).reshape(-1, 28, 28)[:12], np.frombuffer(labels[8:], np.uint8)[:12]


@pytest.fixture(scope="session")
def command_line():
    """Runs the command that the package holds, and gives its JSON."""

    def run(*arguments):
        command = [sys.executable, "-m", "bitstorm", *map(str, arguments), "--json"]
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)

    return run


@pytest.fixture(scope="session")
def in_forked_child():
    """Calls a function in a fork of this process, and gives its pickled result. A child that hangs fails the test."""

    def run(function):
        receiver, sender = multiprocessing.Pipe(duplex=False)
        child = multiprocessing.get_context("fork").Process(target=lambda: sender.send(function()))
        child.start()
        sender.close()
        try:
            assert receiver.poll(600), "the child hangs"
            result = receiver.recv()
            child.join()
            return result
        finally:
            child.kill()

    return run
