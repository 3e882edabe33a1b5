"""Choosing an export's format and place. It is written aside, and moved there once checked."""

import os
from pathlib import Path

from slc.atomic import replace, scratch_folder
from slc.deployment.c_export import CSources
from slc.deployment.exportable import Exportable
from slc.deployment.fmu import fmu_of
from slc.deployment.frameworks import BACKEND_OF, STATE_DICT, write_model
from slc.errors import ExportError, SettingsError, unknown
from slc.ownership import replaceable, sealed, write_sealed

FORMATS = ("c", "fmu", *BACKEND_OF)
_SUFFIXES = {f".{name}": name for name in ("c", "fmu", "onnx", "pt2")}
_SUFFIXES |= {".h": "c", ".pt": "state_dict", ".pth": "state_dict"}
_NATIVE = {"tf2": "savedmodel", "pytorch": "state_dict", None: "c"}
_IN_A_FOLDER = {"state_dict": STATE_DICT, "c": "controller.c", "fmu": "controller.fmu"}


def destination(given: str | Path, format: str | None, backend: str | None) -> tuple[Path, str]:
    """The file to write, or a SavedModel's folder of versions; and the format."""
    path = Path(given).expanduser()
    is_folder = path.is_dir() or os.path.basename(given) in ("", ".")
    name = _format_for(path, is_folder, backend) if format is None else _format_named(format)
    if is_folder and name != "savedmodel":
        path /= _IN_A_FOLDER.get(name, f"model.{name}")
    if name == "c":
        stem = path.stem if path.suffix.lower() in (".c", ".h") else path.name
        path = path.with_name(f"{stem}.c")
    for folder in (path, *path.parents) if name == "savedmodel" else path.parents:
        if folder.is_file():
            raise ExportError(f"{folder} is a file, but this export needs it to be a folder.")
    return path, name


def export(controller: Exportable, path: Path, format: str) -> Path:
    """Write to a `destination`, and return the path that was written."""
    if format == "savedmodel":
        return _export_savedmodel(controller, path)
    if format == "c":
        return _export_c(controller, path)
    with scratch_folder(replaceable(path).parent) as scratch:
        written = scratch / f"model.{format}"
        if format == "fmu":
            written.write_bytes(sealed(fmu_of(controller, path.stem), "zip"))
        else:
            write_model(controller, format, written, "onnx" if format == "onnx" else "zip")
        replace(written, replaceable(path))
    return path


def _export_savedmodel(controller: Exportable, path: Path) -> Path:
    if (path / "saved_model.pb").exists():
        raise ExportError(
            f"{path} is a SavedModel itself. Name the folder that holds the versions."
        )
    with scratch_folder(path) as scratch:
        write_model(controller, "savedmodel", scratch / "model")
        return _next_version(scratch / "model", path)


def _export_c(controller: Exportable, path: Path) -> Path:
    code = CSources(controller, path.stem)
    files = {replaceable(path.with_name(name)): text for name, text in code.files().items()}
    code.check()
    for file, text in files.items():
        write_sealed(file, text.encode(), "c")
    return path


def _format_named(format: str) -> str:
    name = str(format).strip().lower().replace("-", "_").replace("saved_model", "savedmodel")
    if name not in FORMATS:
        raise unknown("format", format, FORMATS)
    return name


def _format_for(path: Path, is_folder: bool, backend: str | None) -> str:
    suffix = path.suffix.lower()
    if suffix in _SUFFIXES:
        return _SUFFIXES[suffix]
    if suffix[1:2].isalpha() and not is_folder:
        raise SettingsError(
            f"No format has the suffix {suffix}. End the path in {', '.join(_SUFFIXES)}, "
            f"or give format: {', '.join(FORMATS)}."
        )
    return _NATIVE[backend]


def _next_version(model: Path, path: Path) -> Path:
    while True:
        taken = [int(entry.name) for entry in path.iterdir() if entry.name.isdecimal()]
        version = path / str(max(taken, default=0) + 1)
        try:
            return model.rename(version)
        except OSError:
            if not version.exists():  # else another export took this number first
                raise
