"""Files and folders that appear whole or not at all."""

import itertools
import os
import shutil
import tempfile
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

SCRATCH_PREFIX = ".partial-slc-"
PATIENCE = 5.0


def replace(source: Path, target: Path, patience: float | None = None) -> Path:
    """Rename. Windows refuses while a reader holds either, so keep trying for some seconds."""
    deadline = time.monotonic() + (PATIENCE if patience is None else patience)
    while True:
        try:
            return source.replace(target)
        except PermissionError:
            if time.monotonic() >= deadline:
                raise
            time.sleep(0.05)


def keep_edited(path: Path) -> None:
    """Make way for slc's own version of a file, and lose nothing of the one that a person saved."""
    names = (f"{path.stem}_edited{f'_{n}' * (n > 1)}{path.suffix}" for n in itertools.count(1))
    kept = next(place for place in map(path.with_name, names) if not place.exists())
    path.rename(kept)
    warnings.warn(f"{path} was not as slc wrote it, so it is kept as {kept.name}.", stacklevel=1)


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A hidden folder in `parent`, from which a rename cannot cross file systems."""
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=SCRATCH_PREFIX, dir=parent) as folder:
        yield Path(folder)


@contextmanager
def atomic_file(path: Path, patience: float | None = None) -> Iterator[IO[bytes]]:
    """Write a file that replaces `path` once it is complete and on disk. One writer at a time."""
    partial = path.with_name(SCRATCH_PREFIX + path.name)
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        replace(partial, path, patience)
    finally:
        partial.unlink(missing_ok=True)


def clear_scratch(folder: Path) -> None:
    """Remove what a killed process left half written."""
    for path in folder.glob(f"{SCRATCH_PREFIX}*"):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
