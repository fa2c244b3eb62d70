"""Keeps what came from memory in a result folder, so that the folder's campaign file runs."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from . import _native
from ._calls import Contents
from ._native import Error

#: The subfolder of a result that keeps copies of the model and data that came from memory.
COPIES = "inputs"


def read_summary(folder: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((folder / "summary.json").read_bytes()))
    except (OSError, ValueError, TypeError) as cause:
        raise Error(f"{folder}: this is no folder of results ({cause})") from cause


def campaign_file(folder: Path) -> Path:
    """The campaign file that bitstorm wrote. It has another name if the folder has a `campaign.toml` of the user's."""
    as_run = folder / "campaign-as-run.toml"
    return as_run if as_run.exists() else folder / "campaign.toml"


def campaign_folders(folder: Path) -> list[Path]:
    """`folder` and its subfolders that hold a campaign: a comparison's variants, and an unprotected campaign."""
    journals = [path for depth in ["", "*/", "*/*/"] for path in folder.glob(f"{depth}journal.bin")]
    return [journal.parent for journal in journals]


def write(path: Path, data: bytes) -> None:
    """Writes a file through a rename, so that it appears whole or not at all."""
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
    """Writes copies of in-memory files before a job starts, since the job may be killed at any time, and gives their
    paths.

    The folder may hold another campaign, whose files must outlast a refusal. So a name that is taken gets a hash, and a
    file that the campaign file does not name in the end is removed again.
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
            files = map(campaign_file, campaign_folders(folder))
            settings = b"".join(file.read_bytes() for file in files if file.exists())
            for path in provisional:
                if not any(f"{COPIES}{slash}{path.name}".encode() in settings for slash in "/\\"):
                    path.unlink(missing_ok=True)
            for path in new_folders:
                with suppress(FileNotFoundError):
                    path.rmdir()


def keep_copies(folder: Path, copies: Mapping[str, Contents]) -> None:
    """If the folder's results came from these copies, gives them their plain names and updates its records."""
    campaigns = [own for own in campaign_folders(folder) if copies and (own / "summary.json").exists()]
    changed = [own for own in campaigns if point_to_copies(own, folder / COPIES, copies)]
    for own in {*changed, folder} if changed else []:
        if (own / "report.html").exists():
            _native.report([own], own)


def point_to_copies(campaign: Path, store: Path, copies: Mapping[str, Contents]) -> bool:
    """Puts the copies into `store` and names them in one campaign's records, unless it ran on other contents."""
    summary, settings = read_summary(campaign), campaign_file(campaign)
    hashes = summary["campaign"]["sha256"]
    # In a comparison, only the schemes that bound activations read `calibrate`.
    used = {key: copy for key, copy in copies.items() if key in hashes or key != "calibrate"}
    if any(hashes.get(key) != hashlib.sha256(copy.data).hexdigest() for key, copy in used.items()):
        return False
    lines = settings.read_text("utf-8").splitlines() if settings.exists() else []
    for key, copy in used.items():
        path = store / copy.name
        if not holds(path, copy):
            write(path, copy.data)
        summary["campaign"][key] = str(path.absolute())
        start, relative = f"{key.replace('_', '-')} = ", Path(os.path.relpath(path, campaign)).as_posix()
        lines = [f'{start}"{relative}"' if line.startswith(start) else line for line in lines]
    for path, text in [(campaign / "summary.json", json.dumps(summary, indent=2)), (settings, "\n".join(lines))]:
        if text:
            write(path, f"{text}\n".encode())
    return True
