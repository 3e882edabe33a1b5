"""tf2_save and torch_save. Users keep files of their own in them, so slc touches only its own."""

import itertools
import warnings
from collections.abc import Iterable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from slc.atomic import atomic_file, replace

SAVES = {"tf2": "tf2_save", "pytorch": "torch_save"}
ASIDE = "previous_"
"""Put before the name of a save whose policy the run has moved on from."""
WRITTEN = "saves.sha256"
"""The digest and path of each file that slc has put in a save. A SavedModel can carry no seal."""
_FILES = (
    "variables/variables.data-*-of-*",
    "variables/variables.index",
    "fingerprint.pb",
    "weights_checkpoint.weights.h5",
    "saved_model.pb",
    "model_state.pt",
)


def set_saves_aside(folder: Path, names: Iterable[str] = SAVES.values()) -> None:
    """Rename the saves of a run that trains on, so that they cannot pass for its result."""
    for name in names:
        save, aside = folder / name, folder / (ASIDE + name)
        _keep_unless_ours(save)
        if own := _own_files(save):
            _keep_unless_ours(aside)
            _remove(aside)
            _place(own, save, aside)


def install_saves(folder: Path, scratch: Path) -> None:
    """Move the saves in `scratch` into a run, and then drop those that hold an earlier policy."""
    names = [name for name in SAVES.values() if (scratch / name).exists()]
    set_saves_aside(folder, names)
    for name in names:
        _place(_all_files(scratch / name), scratch / name, folder / name)
    for name in SAVES.values():
        if _is_ours(folder / (ASIDE + name)):
            _remove(folder / (ASIDE + name))


def _entries(files: set[Path], source: Path, save: Path) -> set[bytes]:
    """Lines of WRITTEN, for these files of `source` once they are in `save`."""
    return {
        f"{sha256(path.read_bytes()).hexdigest()}  {save.name}/".encode()
        + path.relative_to(source).as_posix().encode()
        for path in files
    }


def _written(folder: Path) -> set[bytes]:
    return set((folder / WRITTEN).read_bytes().splitlines() if (folder / WRITTEN).exists() else ())


def _is_ours(save: Path) -> bool:
    return _entries(_own_files(save), save, save) <= _written(save.parent)


def _place(files: set[Path], source: Path, save: Path) -> None:
    """They are listed first, so that they are known wherever a kill leaves them."""
    lines = _written(save.parent) | _entries(files, source, save)
    with atomic_file(save.parent / WRITTEN) as file:
        file.writelines(line + b"\n" for line in sorted(lines))
    _move(files, source, save)


def _keep_unless_ours(save: Path) -> None:
    """Clear a save's place. It is kept whole, since one file of a SavedModel is of no use alone."""
    if _is_ours(save):
        return
    names = (f"{save.name}_kept{f'_{n}' * (n > 1)}" for n in itertools.count(1))
    kept = next(place for place in map(save.with_name, names) if not place.exists())
    _move(_own_files(save), save, kept)
    warnings.warn(
        f"The model in {save} may not be as slc wrote it, so it is kept in {kept.name}.",
        stacklevel=1,
    )


def _own_files(save: Path) -> set[Path]:
    return {path for pattern in _FILES for path in save.glob(pattern)}


def _all_files(save: Path) -> set[Path]:
    return {path for path in save.rglob("*") if not path.is_dir()}


def _move(files: set[Path], source: Path, target: Path) -> None:
    if files == _all_files(source) and not target.exists():
        replace(source, target)  # in one step, so that no half of a save is ever seen
        return
    for path in files:
        place = target / path.relative_to(source)
        place.parent.mkdir(parents=True, exist_ok=True)
        replace(path, place)
    _remove(source)


def _remove(save: Path) -> None:
    """Remove slc's files, and the folders that are then empty."""
    for path in _own_files(save):
        with suppress(PermissionError):  # a reader holds it, on Windows
            path.unlink()
    for place in (save / "variables", save / "assets", save):
        with suppress(OSError):
            place.rmdir()
