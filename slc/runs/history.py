"""history.jsonl: a run's log, one JSON object for each epoch. progress.csv is a copy of it."""

import json
import math
import os
from collections.abc import Sequence
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from slc.atomic import atomic_file
from slc.errors import RunFolderError

HISTORY = "history.jsonl"
STEPS = "TotalEnvInteracts"
Row = dict[str, float]
"""NaN stands for no data."""
_ROW = TypeAdapter(dict[str, float | None])


def write_history(folder: Path, rows: Sequence[Row]) -> None:
    with atomic_file(folder / HISTORY) as file:
        file.writelines(map(_line, rows))


def append_history(folder: Path, row: Row) -> None:
    append(folder / HISTORY, _line(row))


def append(path: Path, line: bytes) -> None:
    """One write, so that a killed process leaves the whole line or none of it."""
    file = path.open("ab")
    size = file.tell()
    try:
        with file:
            file.write(line)
    except OSError:
        os.truncate(path, size)  # a full disk may have taken half of the line
        raise


def read_history(folder: Path) -> list[Row]:
    path, rows = folder / HISTORY, []
    *lines, _unfinished = path.read_bytes().split(b"\n")
    for number, line in enumerate(lines, 1):
        try:
            row = _ROW.validate_json(line)
        except ValidationError:
            row = {}
        if STEPS not in row:
            raise RunFolderError(f"{path} is damaged: line {number} is no row of the log.")
        rows.append({name: math.nan if value is None else value for name, value in row.items()})
    return rows


def _line(row: Row) -> bytes:
    cells = {name: None if math.isnan(value) else float(value) for name, value in row.items()}
    return json.dumps(cells, separators=(",", ":")).encode() + b"\n"
