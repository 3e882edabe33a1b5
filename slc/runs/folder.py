"""Choosing a run's folder, and holding it against other processes."""

import itertools
import re
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from slc.atomic import clear_scratch
from slc.errors import RunFolderError
from slc.runs.checkpoint import PIECES, STATE
from slc.runs.config import CONFIG
from slc.runs.progress import PROGRESS

SAVES = {"tf2": "tf2_save", "pytorch": "torch_save"}
ASIDE = "previous_"
"""Put before the name of a save whose policy the run has moved on from."""
_LOCK = ".lock"


def safe_name(text: str) -> str:
    """A user's text as one harmless part of a path."""
    return re.sub(r"[^\w.=+-]+", "_", text).strip("._-")[:60] or "run"


def new_folder(name: str, parent: Path = Path("runs")) -> Path:
    """Make a folder that did not exist, named for `name` and the time."""
    stem = f"{safe_name(name)}_{time.strftime('%Y%m%d-%H%M%S')}"
    parent.mkdir(parents=True, exist_ok=True)
    for attempt in itertools.count(1):
        folder = parent / (stem if attempt == 1 else f"{stem}_{attempt}")
        try:
            folder.mkdir()
        except FileExistsError:
            continue
        break
    return folder


def refuse_existing_run(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise RunFolderError(f"{folder} is a file, and a run needs a folder.")
    if found := [name for name in (CONFIG, PROGRESS, *SAVES.values()) if (folder / name).exists()]:
        raise RunFolderError(
            f"{folder} already holds a run (it has {found[0]}), and runs are never overwritten. "
            "Choose another folder, or continue that run with `slc resume`."
        )


@contextmanager
def held(folder: Path) -> Iterator[None]:
    """Be the folder's only writer. The system drops the lock if this process dies."""
    from filelock import FileLock, Timeout  # slow to import, and only training needs it

    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / _LOCK, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise RunFolderError(f"{folder} is in use: another process is training in it.") from None
    try:
        clear_scratch(folder)
        yield
    finally:
        lock.release()


def set_saves_aside(folder: Path, names: Iterable[str] = SAVES.values()) -> None:
    """Rename the saves of a run that trains on, so that they cannot pass for its result."""
    for name in names:
        if (folder / name).exists():
            shutil.rmtree(folder / (ASIDE + name), ignore_errors=True)
            (folder / name).rename(folder / (ASIDE + name))


def discard(folder: Path) -> None:
    """Remove a run that has logged nothing, so that its folder can be used again."""
    for name in (CONFIG, PROGRESS, STATE):
        (folder / name).unlink(missing_ok=True)
    shutil.rmtree(folder / PIECES, ignore_errors=True)
