"""Choosing which cells to try next. No proof rests on anything here."""

import time

import numpy as np

from slc.proof import kernels
from slc.proof.partition import DEEPEST, FAILED, PROVED, UNDECIDED
from slc.proof.rounds import Prover

_SUSPECTS = 8
_ROUND_SECONDS = 0.05
_DOUBT = 3
"""A cell waits as if it had been halved this much more, for each ancestor in a row whose centre
did not arrive."""
_WAITING = np.dtype([("cell", "i4"), ("doubt", "i4")])


class Search:
    """Halves the cells that resist, and tries the largest and most promising first."""

    def __init__(self, prover: Prover) -> None:
        self.prover, self.partition = prover, prover.partition
        self._suspects = np.zeros(0, kernels.TASK)
        self._queues = {0: [np.zeros(1, _WAITING)]}
        self._batch = 2

    @property
    def exhausted(self) -> bool:
        return not self._queues

    def suspects(self) -> tuple[np.ndarray, int]:
        """Starts that seemed to fail or to get lost, and the samples that the failures took."""
        starts = np.mean(self.partition.boxes(self._suspects["cell"]), axis=0)
        steps = self._suspects["steps"][self._suspects["aim"] == FAILED]
        return starts[self.partition.status_at(starts) != PROVED], int(steps.max(initial=0)) + 1

    def advance(self, seconds: float) -> None:
        """One round, which aims to end well within this time."""
        waiting, started = self._take(), time.perf_counter()
        # While every start tried has arrived, few are worth simulating first.
        trusted = (waiting["cell"] % 7 > 0) & (len(self._suspects) == 0)
        tasks = self.prover.attempt(waiting["cell"], np.where(trusted, PROVED, UNDECIDED))
        suspects = np.concatenate([self._suspects, tasks[tasks["aim"] != PROVED][:1000]])
        order = np.lexsort((suspects["aim"] != FAILED, ~suspects["shown"]))
        self._suspects = suspects[order[:_SUSPECTS]]
        self._split(tasks, waiting["doubt"])

        pace = (time.perf_counter() - started) / len(tasks)
        # A round cannot use its own results, so it stays a small part of the whole.
        most = min(2 * self._batch, 4 + self.partition.count // 32)
        self._batch = int(np.clip(min(_ROUND_SECONDS, seconds / 2) / pace, 2, most))

    def _split(self, tasks: np.ndarray, doubt: np.ndarray) -> None:
        partition = self.partition
        depth = partition.cells["depth"][tasks["cell"]]
        (again,) = np.nonzero(~tasks["shown"] & (tasks["axis"] >= 0) & (depth < DEEPEST))
        again = again[: (len(partition.cells) - partition.count) // 2]
        tasks = tasks[again]
        doubt = np.where(tasks["aim"] == PROVED, 0, doubt[again] + _DOUBT)
        halves = np.zeros(2 * len(tasks), _WAITING)
        halves["cell"] = partition.split(tasks["cell"], tasks["axis"], tasks["cut"])
        halves["doubt"], ranks = doubt.repeat(2), (depth[again] + doubt).repeat(2)
        for rank in np.unique(ranks).tolist():
            self._queues.setdefault(rank, []).append(halves[ranks == rank])

    def _take(self) -> np.ndarray:
        taken, wanted = [], self._batch
        while wanted and self._queues:
            queue = self._queues[rank := min(self._queues)]
            taken.append(queue[0][:wanted])
            queue[0], wanted = queue[0][wanted:], wanted - len(taken[-1])
            if not len(queue[0]):
                del queue[0]
            if not queue:
                del self._queues[rank]
        return np.concatenate(taken)
