"""Deciding cells in rounds, on every core. A round may rely only on the rounds before it."""

import math
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import numpy as np

from slc.proof import kernels
from slc.proof.ellipsoid import Ellipsoid
from slc.proof.following import Course
from slc.proof.local import homes_of
from slc.proof.loop import Loop
from slc.proof.partition import FAILED, PROVED, Partition
from slc.training.machine import available_cores

_MOST_THREADS = 16
_MOST_PATIENCE = 20_000
_SWOLLEN = 0.3
"""A box is given up when its errors reach this share of the size of all the starts."""


class Prover:
    """Tries cells of a partition, and records those that it decides."""

    def __init__(self, loop: Loop, ellipsoid: Ellipsoid | None, partition: Partition) -> None:
        corners, n = np.array([partition.low, partition.high], float), len(partition.low)
        reach = np.maximum(np.abs(corners - loop.goal).max(axis=0), loop.model.scale)
        extent = float(np.linalg.norm(np.abs(loop.coordinates(np.diag(reach))).sum(axis=0)))
        patience = 200.0
        if ellipsoid:
            shrinking = math.log(max(extent / ellipsoid.radius, 1)) + 3
            patience = 50 + 1.5 * shrinking / max(1 - ellipsoid.pole, 1e-9)
        self.course = Course(
            actions=len(loop.model.inputs),
            plant=loop.program.ends[3],
            limits=loop.limits(loop.program),
            homes=homes_of(loop, ellipsoid.turns if ellipsoid else np.zeros((0, n))),
            radius=ellipsoid.radius if ellipsoid else 0.0,
            kept=n * min(n + 2, 8),
            swollen=_SWOLLEN * extent,
            patience=int(min(patience, _MOST_PATIENCE)),
            corners=corners,
            cells=partition.cells,
        )
        self.partition, self.rounds = partition, 0
        threads = min(available_cores(), _MOST_THREADS)
        self._workspaces = [kernels.workspace(loop.program, self.course) for _ in range(threads)]

    def __enter__(self) -> Self:
        self._pool = ThreadPoolExecutor(len(self._workspaces))
        return self

    def __exit__(self, *_: Any) -> None:
        self._pool.shutdown()

    def attempt(self, cells: np.ndarray, aims: np.ndarray) -> np.ndarray:
        """One round."""
        tasks = np.zeros(len(cells), kernels.TASK)
        tasks["cell"], tasks["aim"] = cells, aims
        pieces = iter(np.array_split(tasks, min(len(tasks) or 1, 12 * len(self._workspaces))))

        def work(workspace: Any) -> None:
            machine, scratch = workspace
            for piece in pieces:
                kernels.attempt(machine, self.course, scratch, piece)

        list(self._pool.map(work, self._workspaces))
        self.rounds += 1
        for status in (PROVED, FAILED):
            shown = tasks["shown"] & (tasks["aim"] == status)
            self.partition.decide(cells[shown], status, self.rounds)
        return tasks
