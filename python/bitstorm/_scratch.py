"""Temporary folders that stay valid when their owners are pickled or inherited by a fork."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Mapping
from pathlib import Path

#: The temporary folders that exist in this process.
ALIVE: "weakref.WeakValueDictionary[Path, Scratch]" = weakref.WeakValueDictionary()
#: The folders that a forked child may be reading, which therefore last until this process ends.
SHARED: "set[Scratch]" = set()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=lambda: SHARED.update(ALIVE.values()))


class Scratch:
    """A folder that lasts as long as this object. A pickle holds its files, and unpacks them into a new folder."""

    def __init__(self, files: Mapping[str, bytes] | None = None) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="bitstorm-"))
        weakref.finalize(self, remove, self.path, os.getpid())
        ALIVE[self.path] = self
        for name, data in (files or {}).items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_bytes(data)

    def __reduce__(self) -> tuple[type["Scratch"], tuple[dict[str, bytes]]]:
        files = [path for path in self.path.rglob("*") if path.is_file()]
        return Scratch, ({path.relative_to(self.path).as_posix(): path.read_bytes() for path in files},)


def remove(folder: Path, maker: int) -> None:
    """Removes a temporary folder, but only in the process that made it."""
    if os.getpid() == maker:
        shutil.rmtree(folder, ignore_errors=True)
