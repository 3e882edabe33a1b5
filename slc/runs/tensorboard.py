"""A copy of progress.csv for TensorBoard, written without either framework."""

import importlib.util
import math
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from slc.errors import MissingPackageError
from slc.runs.progress import Row


class TensorBoardLog:
    def __init__(self) -> None:
        if importlib.util.find_spec("tensorboard") is None:
            raise MissingPackageError(
                "use_tensorboard needs the package tensorboard.", "tensorboard"
            )
        self._files = ExitStack()

    def open(self, folder: Path, rows: Sequence[Row]) -> None:
        """Start again from these rows, so that a resumed run repeats none."""
        from tensorboard.summary.writer.record_writer import RecordWriter

        (folder / "tb").mkdir(exist_ok=True)
        file = self._files.enter_context((folder / "tb" / "events.out.tfevents.slc").open("wb"))
        self._records = RecordWriter(file)
        for row in rows:
            self.add(row)

    def add(self, row: Row) -> None:
        from tensorboard.compat.proto.event_pb2 import Event

        event = Event(wall_time=time.time(), step=int(row["TotalEnvInteracts"]))
        for name, value in row.items():
            if not math.isnan(value):
                event.summary.value.add(tag=name, simple_value=value)
        self._records.write(event.SerializeToString())
        self._records.flush()

    def close(self) -> None:
        self._files.close()
