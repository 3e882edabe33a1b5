"""Checkpoints: one file of state, and the experience in pieces that are each written once.

The state is replaced last, and names the pieces that it needs. So a save that is cut short
leaves the previous checkpoint whole, and a save's cost does not grow with the run.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from slc.errors import RunFolderError, SlcError
from slc.runs.archive import read_plain, read_tree, write_tree
from slc.runs.config import CONFIG
from slc.training.experience import Experience

STATE = "checkpoint.npz"
PIECES = "checkpoint_replay"
PIECE_FILES = f"{PIECES}/{'[0-9]' * 12}.npz"


def saved_steps(folder: Path) -> int:
    """How far the checkpoint has trained."""
    with understood(folder):
        return int(read_plain(folder / STATE)["steps"])


@contextmanager
def understood(folder: Path) -> Iterator[None]:
    """Explain a checkpoint that can be read, but is not of this run."""
    try:
        yield
    except SlcError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise RunFolderError(
            f"{folder / STATE} does not hold the run that {CONFIG} describes "
            f"({type(error).__name__}: {error})."
        ) from error


class Checkpoints:
    def __init__(self, folder: Path, experience: Experience) -> None:
        self.folder, self.experience = folder, experience
        self.starts: list[int] = []
        """The first tick of each piece on disk."""
        self.saved_ticks = 0
        self._strays = {*folder.glob(PIECE_FILES)}
        """Pieces that a cut-short save may have left. They go once a newer checkpoint stands."""

    def save(self, tree: dict[str, Any]) -> None:
        experience, starts = self.experience, self.starts
        (self.folder / PIECES).mkdir(exist_ok=True)
        if experience.ticks > self.saved_ticks:
            start = max(self.saved_ticks, experience.oldest)
            write_tree(self._piece(start), experience.since(start))
            starts = [*starts, start]
        # A piece is spent once the next one begins at or before the oldest tick held.
        spent = sum(start <= experience.oldest for start in starts[1:])
        pieces, buffered = np.array(starts[spent:], np.int64), experience.ticks * experience.plants
        write_tree(self.folder / STATE, tree | {"pieces": pieces, "buffered": buffered})
        self.starts, self.saved_ticks = starts[spent:], experience.ticks
        strays = self._strays and self._strays - {*map(self._piece, self.starts)}
        for path in (*map(self._piece, starts[:spent]), *strays):
            with suppress(PermissionError):  # a reader holds it, on Windows
                path.unlink(missing_ok=True)
        self._strays = set()

    def restore(self) -> dict[str, Any]:
        """Refill the experience, and return the tree."""
        tree = read_tree(self.folder / STATE)
        self.starts = tree["pieces"].tolist()
        for start in self.starts:
            self.experience.write(start, read_tree(self._piece(start)))
        self.saved_ticks = self.experience.ticks
        if self.saved_ticks * self.experience.plants != tree.get("buffered", tree["steps"]):
            raise ValueError(f"{PIECES} ends at another step")
        return tree

    def _piece(self, start: int) -> Path:
        return self.folder / PIECES / f"{start:012d}.npz"
