"""progress.csv: the log for people and their spreadsheets, which they may edit, lock or move."""

import csv
import io
import json
import math
import re
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from slc.atomic import atomic_file, keep_edited
from slc.errors import RunFolderError
from slc.runs.history import HISTORY, STEPS, Row, append, read_history

PROGRESS = "progress.csv"
_LOGGED = re.compile(rf"Epoch|Time|{STEPS}|TestTerminated|Lr_\w+|(Average|Std|Max|Min)[A-Z]\w*")
_COUNTS = ("Epoch", STEPS)


class ProgressFile:
    """Keeps progress.csv equal to the log. What a person has saved there is kept beside it."""

    def __init__(self, folder: Path, columns: Sequence[str]) -> None:
        self.path, self.columns = folder / PROGRESS, columns
        self._left_as: tuple[int, int] | None = None

    def update(self, rows: Sequence[Row]) -> None:
        """Call it before the log is cut back, and after each row is added to the log."""
        left_as, self._left_as = self._left_as, None
        try:
            if left_as is not None and left_as == self._stamp():
                append(self.path, _lines([_cells(rows[-1], self.columns)]))
            else:
                keep_edited_progress(self.path.parent)
                with atomic_file(self.path, patience=0) as file:
                    file.write(_table(self.columns, rows))
            self._left_as = self._stamp()
        except PermissionError:
            message = f"{self.path} is open in another program, and falls behind until it is free."
            warnings.warn(message, stacklevel=1)

    def _stamp(self) -> tuple[int, int] | None:
        with suppress(FileNotFoundError):
            status = self.path.stat()
            return status.st_mtime_ns, status.st_size
        return None


def keep_edited_progress(folder: Path) -> None:
    """Rename progress.csv, unless it is just what slc writes for the log or its first rows."""
    path = folder / PROGRESS
    if not path.exists():
        return
    with suppress(RunFolderError):
        content, rows = path.read_bytes(), read_progress(folder)
        header = content.partition(b"\n")[0].decode(errors="replace").split(",")
        if _table([*filter(_LOGGED.fullmatch, header)], rows).startswith(content):
            return
    keep_edited(path)


def read_progress(folder: Path) -> list[Row]:
    """A run's log. Only runs that have no history.jsonl are read from their progress.csv."""
    if (folder / HISTORY).exists():
        return read_history(folder)
    path = folder / PROGRESS
    try:
        return _read_table(path.read_bytes()) if path.exists() else []
    except (OSError, ValueError, csv.Error) as error:
        raise RunFolderError(f"Cannot read {path}: {error}.") from error


def as_columns(rows: Sequence[Row]) -> dict[str, np.ndarray]:
    """{column: its values}, as in `Run.history`."""
    return {name: np.array([row[name] for row in rows]) for name in (rows[0] if rows else ())}


def _table(columns: Sequence[str], rows: Sequence[Row]) -> bytes:
    return _lines([columns, *(_cells(row, columns) for row in rows)])


def _lines(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()


def _cells(row: Row, columns: Sequence[str]) -> list[object]:
    values = (float(row.get(column, math.nan)) for column in columns)
    return [
        "" if math.isnan(v) else int(v) if v.is_integer() and abs(v) < 1e15 else v for v in values
    ]


def _read_table(content: bytes) -> list[Row]:
    """The rows in order of steps, without a title above them or columns of notes."""
    text = content.decode(json.detect_encoding(content), errors="replace")
    header = re.search(rf"^(?=.*{STEPS}).*?([,;\t|])", text, re.MULTILINE)
    if header is None:
        raise ValueError(f"it needs its header as that was written, with a column {STEPS}")
    above = text.count("\n", 0, header.start())
    lines = io.StringIO(text[header.start() :], newline="")
    reader = csv.reader(lines, delimiter=header[1], skipinitialspace=True)
    names, rows, notes = [name.strip() for name in next(reader)], [], {""}
    for cells in filter(lambda cells: any(map(str.strip, cells)), reader):
        line, row = above + reader.line_num, dict.fromkeys(names, math.nan)
        missing = any(map(_LOGGED.fullmatch, names[len(cells) :]))
        if missing or any(map(str.strip, cells[len(names) :])):
            raise ValueError(f"line {line} has {len(cells)} cells, not {len(names)}")
        for name, cell in zip(names, map(str.strip, cells), strict=False):
            try:
                row[name] = _number(name, cell, decimal_comma=header[1] != ",")
            except ValueError:
                if _LOGGED.fullmatch(name):
                    raise ValueError(
                        f"line {line} has {cell!r} as {name}, which should be a plain number "
                        "with no separator of thousands"
                    ) from None
                notes.add(name)
        rows.append(row)
    rows.sort(key=lambda row: row.get(STEPS, math.nan))
    return [{name: value for name, value in row.items() if name not in notes} for row in rows]


def _number(name: str, cell: str, decimal_comma: bool) -> float:
    if name in _COUNTS and re.fullmatch(r"(\d+[.,]\d{3})?", cell):
        raise ValueError(cell)
    return float((cell.replace(",", ".") if decimal_comma else cell).replace("−", "-") or "nan")
