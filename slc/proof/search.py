"""Deciding cells in rounds, on every core. A round may rely only on the rounds before it."""

import math
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import numpy as np

from slc.proof import kernels
from slc.proof.ellipsoid import Ellipsoid
from slc.proof.following import Course
from slc.proof.local import homes_of
from slc.proof.loop import Loop
from slc.proof.partition import DEEPEST, FAILED, PROVED, UNDECIDED, Partition
from slc.training.machine import available_cores

_MOST_THREADS = 16
_SUSPECTS = 8
_ROUND_SECONDS = 0.05
_WAITING = np.dtype([("cell", "i4"), ("doubt", "f4")])
P = {"kept": 2.0, "swollen": 0.5, "doubt": 1.0, "excess": 0.0}


class Prover:
    """Tries cells of a partition, and records those that it decides."""

    def __init__(self, loop: Loop, ellipsoid: Ellipsoid | None, partition: Partition) -> None:
        program, low, high = loop.program, partition.low, partition.high
        reach = np.maximum(np.maximum(high - loop.goal, loop.goal - low), loop.model.scale)
        extent = float(np.linalg.norm(np.abs(loop.coordinates(np.diag(reach))).sum(axis=0)))
        self.partition, self.rounds = partition, 0
        self.course = Course(
            actions=len(loop.model.inputs),
            plant=program.ends[3],
            limits=loop.limits(program),
            homes=homes_of(loop, ellipsoid.turns if ellipsoid else np.zeros((0, len(low)))),
            radius=ellipsoid.radius if ellipsoid else 0.0,
            kept=int(P["kept"] * len(low)),
            swollen=P["swollen"] * extent,
            box=np.array([low, high], float),
        )
        self.patience = 200
        """About the most samples that a box needs to arrive."""
        if ellipsoid:
            shrinking = math.log(max(extent / ellipsoid.radius, 1)) + 3
            self.patience = int(min(50 + 1.5 * shrinking / max(1 - ellipsoid.pole, 1e-9), 20_000))
        threads = min(available_cores(), _MOST_THREADS)
        self._workspaces = [kernels.workspace(program, self.course) for _ in range(threads)]

    def __enter__(self) -> Self:
        self._pool = ThreadPoolExecutor(len(self._workspaces))
        return self

    def __exit__(self, *_: Any) -> None:
        self._pool.shutdown()

    def attempt(self, cells: np.ndarray, aims: np.ndarray | int = UNDECIDED) -> np.ndarray:
        """One round."""
        tasks = np.zeros(len(cells), kernels.TASK)
        tasks["cell"], tasks["aim"] = cells, aims
        pieces = iter(np.array_split(tasks, min(len(tasks) or 1, 8 * len(self._workspaces))))

        def work(workspace: Any) -> None:
            machine, scratch = workspace
            for piece in pieces:
                kernels.attempt(
                    machine, self.course, self.partition.cells, scratch, piece, self.patience
                )

        list(self._pool.map(work, self._workspaces))
        self.rounds += 1
        for status in (PROVED, FAILED):
            shown = tasks["shown"] & (tasks["aim"] == status)
            self.partition.decide(cells[shown], status, self.rounds)
        return tasks


class Search:
    """Splits the cells that resist, the largest and most promising first."""

    def __init__(self, prover: Prover) -> None:
        self.prover, self.partition = prover, prover.partition
        self._suspects = np.zeros(0, kernels.TASK)
        self._queues = {0: [np.zeros(1, _WAITING)]}
        self._batch = 2
        self.steps = 0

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
        tasks = self.prover.attempt(waiting["cell"])
        self.steps += tasks["steps"].sum()
        pace = (time.perf_counter() - started) / len(tasks)
        suspects = np.concatenate([self._suspects, tasks[tasks["aim"] != PROVED][:1000]])
        order = np.lexsort((suspects["aim"] != FAILED, ~suspects["shown"]))
        self._suspects = suspects[order[:_SUSPECTS]]
        self._batch = int(
            np.clip(
                min(_ROUND_SECONDS, seconds / 2) / pace,
                2,
                min(2 * self._batch, 4 + self.partition.count // 32),
            )
        )

        partition = self.partition
        depth = partition.cells["depth"][tasks["cell"]]
        room = (len(partition.cells) - partition.count) // 2
        (again,) = np.nonzero(~tasks["shown"] & (tasks["axis"] >= 0) & (depth < DEEPEST))
        again = again[:room]
        tasks, depth = tasks[again], depth[again]
        good = tasks["aim"] == PROVED
        doubt = np.where(good, 0, waiting["doubt"][again] + P["doubt"])
        rank = depth + doubt + good * P["excess"] * np.log2(np.clip(tasks["excess"], 1, 8))
        halves = np.zeros(2 * len(tasks), _WAITING)
        halves["cell"] = partition.split(tasks["cell"], tasks["axis"], tasks["cut"])
        halves["doubt"], ranks = doubt.repeat(2), (2 * rank).astype(int).repeat(2)
        for key in np.unique(ranks).tolist():
            self._queues.setdefault(key, []).append(halves[ranks == key])

    def _take(self) -> np.ndarray:
        taken, wanted = [], self._batch
        while wanted and self._queues:
            queue = self._queues[key := min(self._queues)]
            taken.append(queue[0][:wanted])
            queue[0], wanted = queue[0][wanted:], wanted - len(taken[-1])
            if not len(queue[0]):
                del queue[0]
            if not queue:
                del self._queues[key]
        return np.concatenate(taken)
