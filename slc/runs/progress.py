"""progress.csv: one row for each epoch. A cell with no data is empty."""

import csv
import io
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from slc.atomic import atomic_file
from slc.errors import RunFolderError

PROGRESS = "progress.csv"
Row = dict[str, float]


def _lines(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()


def _cells(row: Mapping[str, float], columns: Sequence[str]) -> list[object]:
    values = (float(row.get(column, math.nan)) for column in columns)
    return [
        "" if math.isnan(v) else int(v) if v.is_integer() and abs(v) < 1e15 else v for v in values
    ]


def write_progress(folder: Path, columns: Sequence[str], rows: Sequence[Row]) -> None:
    with atomic_file(folder / PROGRESS) as file:
        file.write(_lines([columns, *(_cells(row, columns) for row in rows)]))


def append_progress(folder: Path, columns: Sequence[str], row: Row) -> None:
    """One write, so that a killed process leaves the whole row or none of it."""
    path = folder / PROGRESS
    size = path.stat().st_size
    try:
        with path.open("ab") as file:
            file.write(_lines([_cells(row, columns)]))
    except OSError:
        os.truncate(path, size)  # a full disk may have taken half of the row
        raise


def read_progress(folder: Path, limit: int | None = None) -> list[Row]:
    """The first `limit` rows, or all. Empty cells are NaN."""
    path = folder / PROGRESS
    rows: list[Row] = []
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            reader = csv.reader(file)
            columns = [name.strip() for name in next(reader, [])]
            if "TotalEnvInteracts" not in columns:
                raise ValueError(
                    "its first line should be a comma-separated header with TotalEnvInteracts"
                )
            for cells in reader:
                if len(rows) == limit:
                    break
                if not any(map(str.strip, cells)):
                    continue
                if len(cells) != len(columns):
                    raise ValueError(
                        f"line {reader.line_num} has {len(cells)} cells, not {len(columns)}"
                    )
                rows.append(
                    {c: float(v.strip() or "nan") for c, v in zip(columns, cells, strict=True)}
                )
    except (OSError, ValueError, csv.Error) as error:
        raise RunFolderError(f"Cannot read {path}: {error}.") from error
    return rows


def as_columns(rows: Sequence[Row]) -> dict[str, np.ndarray]:
    """{column: its values}, as in `Run.history`."""
    return {name: np.array([row[name] for row in rows]) for name in (rows[0] if rows else ())}
