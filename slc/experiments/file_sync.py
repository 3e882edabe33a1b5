"""Files on their way between machines that share no file system."""

import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import gymnasium as gym

from slc.atomic import atomic_file
from slc.errors import RunFolderError, SettingsError
from slc.experiments.variant import Variant
from slc.plants.lookup import is_installed_place, module_name_of
from slc.runs.checkpoint import STATE
from slc.runs.config import CONFIG
from slc.runs.folder import RESULT
from slc.runs.history import append
from slc.runs.progress import PROGRESS, keep_edited_progress
from slc.runs.tensorboard import EVENT_FILES

MAX_CODE_BYTES = 100_000_000
Parcel = Mapping[str, bytes | None]
"""{relative path: content}. None stands for a file that has been removed."""
# As a run itself writes them, so that a parcel that is half unpacked leaves a run that resumes.
_LAST = (STATE, CONFIG, RESULT)


class Mirror:
    """Follows a folder, so that each file travels only when it has changed."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._sent: dict[str, tuple[int, ...]] = {}

    def changes(self) -> Parcel:
        stats = {name: path.stat() for name, path in _files(self.folder, self.folder).items()}
        now = {name: (s.st_ino, s.st_mtime_ns, s.st_size) for name, s in stats.items()}
        sent, self._sent = self._sent, now  # type: ignore[assignment]
        new = {n: (self.folder / n).read_bytes() for n in now if now[n] != sent.get(n)}
        return {**new, **dict.fromkeys(sent.keys() - now.keys())}


def unpack(parcel: Parcel, folder: Path) -> None:
    def turn(name: str) -> tuple[bool, int]:
        return parcel[name] is None, _LAST.index(name) if name in _LAST else -1

    if PROGRESS in parcel:
        with suppress(PermissionError):
            keep_edited_progress(folder)
    for name in sorted(parcel, key=turn):
        path, content = folder / name, parcel[name]
        if not path.resolve().is_relative_to(folder.resolve()):
            raise RunFolderError(f"A worker sent {name!r}, which lies outside {folder}.")
        try:
            _put(path, content)
        except PermissionError:  # a reader holds it, on Windows
            if content is not None and name != PROGRESS:
                raise


def _put(path: Path, content: bytes | None) -> None:
    if content is None:
        path.unlink(missing_ok=True)
    elif path.match(EVENT_FILES) and path.exists() and content.startswith(old := path.read_bytes()):
        append(path, content[len(old) :])  # TensorBoard follows the file that it has open
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_file(path, patience=0 if path.name == PROGRESS else None) as file:
            file.write(content)


def user_code(variants: Iterable[Variant]) -> Parcel:
    """The modules of the plants, Φs and networks, and those beside them that have been imported.

    A package goes whole, with its data. Installed packages stay, since each node has its own.
    """
    named = {_module_of(part) for v in variants for part in (v.env, *v.keywords.values())}
    places = {name: place for name in list(sys.modules) if (place := _place(name))}
    roots = {places[name].parent for name in named & places.keys() - {"slc"}}
    roots = {root for root in roots if not is_installed_place(root)}
    files: dict[str, Path] = {}
    for name, place in places.items():
        if place.parent in roots and name not in ("slc", "__main__", "__mp_main__"):
            files |= _files(place, place.parent)
    if (size := sum(path.stat().st_size for path in files.values())) > MAX_CODE_BYTES:
        raise SettingsError(
            f"The plant's code and data are {size / 1e6:,.0f} MB, and at most "
            f"{MAX_CODE_BYTES / 1e6:.0f} MB go to Ray. Install them as a package on every node."
        )
    return {name: path.read_bytes() for name, path in files.items()}


def _module_of(part: Any) -> str:
    """The top-level module that "module:name", a registered id, a function or an instance needs."""
    if isinstance(part, str) and part in gym.registry:
        part = gym.registry[part].entry_point
    part = getattr(part, "func", part)
    is_named = isinstance(part, str) and ":" in part
    name = module_name_of(part.rpartition(":")[0]) if is_named else None
    return str(name or getattr(part, "__module__", "")).partition(".")[0]


def _place(name: str) -> Path | None:
    """The file or folder of a top-level module."""
    attributes = getattr(sys.modules.get(name), "__dict__", {}) if "." not in name else {}
    place = next(iter(attributes.get("__path__") or ()), None) or attributes.get("__file__")
    return Path(place).absolute() if isinstance(place, str) else None


def _files(place: Path, root: Path) -> dict[str, Path]:
    """The file, or the files in the folder, less hidden ones, by their paths from `root`."""
    found = {path.relative_to(root): path for path in (place, *place.rglob("*")) if path.is_file()}
    return {
        name.as_posix(): path
        for name, path in found.items()
        if not any(part.startswith((".", "__pycache__")) for part in name.parts)
    }
