"""Keeps what came from memory in a result folder, so that the folder's campaign file runs."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from . import _native
from ._calls import Contents
from ._native import Error

#: The subfolder of a result that keeps what came from memory.
COPIES = "inputs"


def read_summary(folder: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((folder / "summary.json").read_bytes()))
    except (OSError, ValueError, TypeError) as cause:
        raise Error(f"{folder}: this is no folder of results ({cause})") from cause


def campaign_file(folder: Path) -> Path:
    """The file that bitstorm wrote, which has another name beside a `campaign.toml` of the user's."""
    as_run = folder / "campaign-as-run.toml"
    return as_run if as_run.exists() else folder / "campaign.toml"


def write(path: Path, data: bytes) -> None:
    """A rename makes the file appear whole or not at all."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_name(f"{path.name}.new").write_bytes(data)
        path.with_name(f"{path.name}.new").replace(path)
    except OSError as cause:
        raise Error(f"{path}: {cause}") from cause


def holds(path: Path, copy: Contents) -> bool:
    return path.is_file() and path.stat().st_size == len(copy.data) and path.read_bytes() == copy.data


@contextmanager
def copies_in(folder: Path, copies: Mapping[str, Contents]) -> Iterator[dict[str, Path]]:
    """Writes the copies before a job starts, since it may be killed at any time, and gives their paths.

    The folder may hold another campaign, whose files must outlast a refusal. So a name that is taken gets a hash, and
    a file that the campaign file does not name in the end is removed again.
    """
    paths: dict[str, Path] = {}
    provisional = []
    new_folders = [path for path in [folder / COPIES, folder] if not path.exists()]
    try:
        for key, copy in copies.items():
            path = folder / COPIES / copy.name
            if not holds(path, copy):
                if path.exists():
                    path = path.with_stem(f"{path.stem}-{hashlib.sha256(copy.data).hexdigest()[:16]}")
                provisional.append(path)
                write(path, copy.data)
            paths[key] = path
        yield paths
    finally:
        with suppress(OSError):
            settings = campaign_file(folder).read_bytes() if campaign_file(folder).exists() else b""
            for path in provisional:
                if not any(f"{COPIES}{slash}{path.name}".encode() in settings for slash in "/\\"):
                    path.unlink(missing_ok=True)
            for path in new_folders:
                with suppress(FileNotFoundError):
                    path.rmdir()


def keep_copies(folder: Path, copies: Mapping[str, Contents]) -> None:
    """Gives the copies their plain names if the folder's results are of them, and points its records there."""
    if not copies or not (folder / "summary.json").exists():
        return
    summary, settings = read_summary(folder), campaign_file(folder)
    hashes = summary["campaign"]["sha256"]
    if any(hashes.get(key) != hashlib.sha256(copy.data).hexdigest() for key, copy in copies.items()):
        return
    lines = settings.read_text("utf-8").splitlines() if settings.exists() else []
    for key, copy in copies.items():
        if not holds(folder / COPIES / copy.name, copy):
            write(folder / COPIES / copy.name, copy.data)
        summary["campaign"][key] = str((folder / COPIES / copy.name).absolute())
        start = f"{key.replace('_', '-')} = "
        lines = [f'{start}"{COPIES}/{copy.name}"' if line.startswith(start) else line for line in lines]
    for path, text in [(folder / "summary.json", json.dumps(summary, indent=2)), (settings, "\n".join(lines))]:
        if text:
            write(path, f"{text}\n".encode())
    if (folder / "report.html").exists():
        _native.report([folder], folder)
