"""Choosing a run's folder, and holding it against other processes."""

import itertools
import json
import re
import time
import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from slc.atomic import clear_scratch
from slc.errors import RunFolderError
from slc.runs.checkpoint import PIECE_FILES, PIECES, STATE, saved_steps
from slc.runs.config import CONFIG
from slc.runs.history import HISTORY
from slc.runs.plant_sample import SAMPLE, read_sample
from slc.runs.progress import PROGRESS
from slc.runs.saves import ASIDE, SAVES
from slc.runs.tensorboard import EVENT_FILES

LEDGER, RESULT = "stability.json", "result.json"
VARIANT_FOLDER = r".*-(?P<mark>[0-9a-f]{10})(\.(?P<plant>\d+))?"
"""Its name in a sweep: a label, a fingerprint, and a count once the plant has been changed."""
_FILES = (CONFIG, PROGRESS, HISTORY, STATE, PIECE_FILES, LEDGER, SAMPLE, EVENT_FILES)
_LOCK = ".lock"


def safe_name(text: str) -> str:
    """A user's text as one harmless part of a path, however its accents are encoded."""
    composed = unicodedata.normalize("NFC", text)
    return re.sub(r"[^\w.=+-]+", "_", composed).strip("._-")[:60] or "run"


def runs_in(folder: Path, is_current: Callable[[Path], bool]) -> list[Path]:
    """The runs of a sweep or of one of its variants, by variant and seed. Else just the folder."""
    if (folder / CONFIG).exists():
        return [folder]
    configs = [*folder.glob(f"seed_*/{CONFIG}"), *folder.glob(f"*/seed_*/{CONFIG}")]
    runs = [config.parent for config in configs]
    stale = _superseded({run.parent: run for run in runs}, is_current)
    if stale:
        names = ", ".join(sorted(path.name for path in stale))
        warnings.warn(f"The plant has changed since {names}, so those are left out.", stacklevel=4)
    runs = [run for run in runs if run.parent not in stale]
    return sorted(runs, key=lambda run: (run.parent, len(run.name), run.name)) or [folder]


def _superseded(variants: dict[Path, Path], is_current: Callable[[Path], bool]) -> set[Path]:
    """Given a run of each. Of one variant's folders, the newest that is of today's plant stands."""
    versions: dict[str, dict[int, Path]] = defaultdict(dict)
    for path in variants:
        if name := re.fullmatch(VARIANT_FOLDER, path.name):
            versions[name["mark"]][int(name["plant"] or 1)] = path
    stale = set()
    for paths in (paths for paths in versions.values() if len(paths) > 1):
        newest_first = [path for _, path in sorted(paths.items(), reverse=True)]
        stands = next((p for p in newest_first if is_current(variants[p])), newest_first[0])
        stale |= set(newest_first) - {stands}
    return stale


def runs_within(
    folders: Sequence[Path], limit: int, is_current: Callable[[Path], bool] = lambda _: True
) -> list[Path]:
    """The runs of these folders. Past the limit, each variant of a sweep gives its first seeds.

    `is_current` says whether a run's plant still behaves as it did.
    """
    variants = [
        list(seeds)
        for folder in folders
        for _, seeds in itertools.groupby(runs_in(folder, is_current), lambda run: run.parent)
    ]
    total = sum(map(len, variants))
    if total <= limit or len(variants) > limit:
        return [run for seeds in variants for run in seeds]
    each = max(n for n in range(1, limit + 1) if sum(len(v[:n]) for v in variants) <= limit)
    warnings.warn(
        f"There is room for {limit} of the {total:,} runs, so these are the first {each} "
        "seed(s) of each variant. Name the runs' own folders to see others.",
        stacklevel=3,
    )
    return [run for seeds in variants for run in seeds[:each]]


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
    saves = (prefix + name for prefix in ("", ASIDE) for name in SAVES.values())
    found = (path for pattern in (*_FILES, *saves) for path in folder.glob(pattern))
    if path := next(itertools.filterfalse(_is_of_a_false_start, found), None):
        advice = ", or continue that run with `slc resume`" * (folder / CONFIG).exists()
        raise RunFolderError(
            f"{folder} already holds a run (it has {path.relative_to(folder)}), and runs are "
            f"never overwritten. Choose another folder{advice}."
        )


def _is_of_a_false_start(path: Path) -> bool:
    """Whether slc wrote it for a run that was killed before its first step."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        if path.name == STATE:
            return saved_steps(path.parent) == 0
        if path.name == LEDGER:
            return bool(json.loads(path.read_bytes())["looks"] == [])
        if path.name == SAMPLE:
            return read_sample(path.parent) is not None
    return False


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


def discard(folder: Path) -> None:
    """Remove a run that has logged nothing, so that its folder can be used again."""
    for path in [path for pattern in _FILES for path in folder.glob(pattern)]:
        with suppress(PermissionError):  # it is still open, on Windows
            path.unlink()
    with suppress(OSError):
        (folder / PIECES).rmdir()
