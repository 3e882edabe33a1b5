"""What a run writes down as it goes, kept in step: its config, its log and its checkpoints."""

import math
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from slc.errors import RunFolderError
from slc.runs import progress
from slc.runs.checkpoint import Checkpoints
from slc.runs.config import Config, write_config
from slc.runs.history import STEPS, Row, append_history, write_history
from slc.runs.saves import set_saves_aside
from slc.runs.tensorboard import TensorBoardLog
from slc.training.experience import Experience


class Record:
    """The checkpoint is the truth. Rows that were logged after it are dropped on resuming."""

    def __init__(
        self, folder: Path, experience: Experience, tensorboard: TensorBoardLog | None
    ) -> None:
        self.folder, self.tensorboard = folder, tensorboard
        self.checkpoints = Checkpoints(folder, experience)
        self.rows: list[Row] = []
        self.epoch = 0
        self.logged_steps = 0
        self._started = time.perf_counter()
        self._saves_are_of: int | None = None
        """The step that tf2_save or torch_save dates from, in a run that was resumed."""

    def restore(self) -> dict[str, Any]:
        """Go back to the checkpoint, and return what `save` was given."""
        tree = self.checkpoints.restore()
        self.epoch, self.logged_steps = tree["epoch"], tree["logged_steps"]
        self._started, self._saves_are_of = time.perf_counter() - tree["seconds"], tree["steps"]
        try:
            rows = progress.read_progress(self.folder) if self.epoch else []
        except RunFolderError as error:
            raise RunFolderError(
                f"{error} Move that file away to resume without the earlier rows."
            ) from error
        self.rows = [row for row in rows if row[STEPS] <= self.logged_steps]
        if len(self.rows) < self.epoch:
            warnings.warn(
                f"The log in {self.folder} has {len(self.rows)} of the run's {self.epoch} rows. "
                "Training is not affected.",
                stacklevel=1,
            )
        return tree

    def open(self, config: Config, metrics: Sequence[str]) -> None:
        """Write the config and the rows so far. A column of an earlier release is kept."""
        earlier = self.rows[0] if self.rows else ()
        self.columns = list(dict.fromkeys(["Epoch", *metrics, "Time", *earlier]))
        self.rows = [self._whole(row) for row in self.rows]
        self._spreadsheet = progress.ProgressFile(self.folder, self.columns)
        with self._writing():
            write_config(self.folder, config)
            self._spreadsheet.update(self.rows)
            write_history(self.folder, self.rows)
            if self.tensorboard is not None:
                self.tensorboard.open(self.folder, self.rows)

    def log(self, metrics: Mapping[str, float]) -> Row:
        """End an epoch."""
        row = self._whole({"Epoch": self.epoch + 1, **metrics, "Time": self._seconds()})
        with self._writing():
            append_history(self.folder, row)
            self.rows.append(row)
            self._spreadsheet.update(self.rows)
            if self.tensorboard is not None:
                self.tensorboard.add(row)
        self.epoch, self.logged_steps = self.epoch + 1, int(row[STEPS])
        return row

    def save(self, steps: int, tree: dict[str, Any]) -> None:
        place = {"steps": steps, "epoch": self.epoch, "logged_steps": self.logged_steps}
        with self._writing():
            if self._saves_are_of not in (None, steps):
                set_saves_aside(self.folder)
                self._saves_are_of = None
            self.checkpoints.save(tree | place | {"seconds": self._seconds()})

    @contextmanager
    def unless_held(self) -> Iterator[None]:
        """Round a save that the next one can make up for."""
        try:
            yield
        except RunFolderError as error:
            if not isinstance(error.__cause__, PermissionError):
                raise
            warnings.warn(f"{error} Training goes on, and will try again.", stacklevel=1)

    def _seconds(self) -> float:
        return round(time.perf_counter() - self._started, 3)

    def _whole(self, row: Mapping[str, float]) -> Row:
        return {column: row.get(column, math.nan) for column in self.columns}

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise RunFolderError(
                f"Could not write in {self.folder}: {error}. Its last checkpoint, if any, stands."
            ) from error
