"""A copy of progress.csv for TensorBoard, written without either framework."""

import importlib.util
import math
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from slc.errors import MissingPackageError
from slc.runs.history import STEPS, Row

EVENT_FILES = "tb/events.out.tfevents*.slc"


class TensorBoardLog:
    def __init__(self) -> None:
        if importlib.util.find_spec("tensorboard") is None:
            raise MissingPackageError(
                "use_tensorboard needs the package tensorboard.", "tensorboard"
            )
        self._files = ExitStack()

    def open(self, folder: Path, rows: Sequence[Row]) -> None:
        """Start again from these rows, so that a resumed run repeats none.

        The file gets a new name, since a TensorBoard that is running reads on from where it was.
        """
        from tensorboard.summary.writer.record_writer import RecordWriter

        (folder / "tb").mkdir(exist_ok=True)
        earlier = sorted(folder.glob(EVENT_FILES))
        name = EVENT_FILES.replace("*", f".{time.time():.6f}")
        file = self._files.enter_context((folder / name).open("xb"))
        for path in earlier:
            with suppress(PermissionError):  # TensorBoard holds it, on Windows
                path.unlink()
        self._records = RecordWriter(file)
        for row in rows:
            self.add(row)

    def add(self, row: Row) -> None:
        from tensorboard.compat.proto.event_pb2 import Event

        event = Event(wall_time=time.time(), step=int(row[STEPS]))
        for name, value in row.items():
            if not math.isnan(value):
                event.summary.value.add(tag=name, simple_value=value)
        self._records.write(event.SerializeToString())
        self._records.flush()

    def close(self) -> None:
        self._files.close()
