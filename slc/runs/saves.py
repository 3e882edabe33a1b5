"""tf2_save and torch_save. Users keep files of their own in them, so slc touches only its own."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from slc.atomic import replace

SAVES = {"tf2": "tf2_save", "pytorch": "torch_save"}
ASIDE = "previous_"
"""Put before the name of a save whose policy the run has moved on from."""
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
        if own := _own_files(folder / name):
            _remove(folder / (ASIDE + name))
            _move(own, folder / name, folder / (ASIDE + name))


def install_saves(folder: Path, scratch: Path) -> None:
    """Move the saves in `scratch` into a run, and then drop those that hold an earlier policy."""
    names = [name for name in SAVES.values() if (scratch / name).exists()]
    set_saves_aside(folder, names)
    for name in names:
        _move(_all_files(scratch / name), scratch / name, folder / name)
    for name in SAVES.values():
        _remove(folder / (ASIDE + name))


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
