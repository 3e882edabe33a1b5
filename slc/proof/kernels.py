"""The two ways into the compiled code. Importing this module loads Numba."""

import zlib
from pathlib import Path
from typing import Any

import numpy as np

from slc.proof.affine import WHOLE, Machine, machine_for, run, set_interval
from slc.proof.compiling import LANES, entry
from slc.proof.expressions import Graph
from slc.proof.following import Course, Scratch, follow
from slc.proof.loop import LIMIT
from slc.proof.partition import CELL, DEEPEST, UNDECIDED
from slc.proof.program import Program
from slc.proof.reduction import table_for
from slc.proof.scouting import scout

TASK = np.dtype(
    [("cut", "f8"), ("cell", "i4"), ("steps", "i4"), ("aim", "i1"), ("shown", "?"), ("axis", "i1")],
    align=True,
)
"""A cell to decide. Without an aim, the fate of its centre after `steps` becomes the aim. The
answer is whether that was shown, and else where to split it (axis -1 if it is too small)."""
UNKNOWNS = 192
"""Errors beyond this many in one sample are added up, which is sound but less tight."""
_COMPILED = "affine blame compiling following operations partition reduction relaxations scouting"


def _entries(sources: int) -> tuple[Any, Any]:
    """Numba's cache watches only this file and the closure, so `sources` stands for the rest."""

    @entry
    def bound(machine: Machine, low: np.ndarray, high: np.ndarray) -> int:
        for i in range(len(low)):
            set_interval(machine.rows, machine.generators, i, i, low[i], high[i])
        run(machine, len(low), len(machine.rows), len(low), np.int64(WHOLE))
        return sources

    @entry
    def attempt(machine: Machine, course: Course, scratch: Scratch, tasks: Any) -> int:
        low, high, blame = scratch.low, scratch.high, scratch.blame[0]
        corners, cells = course.corners, course.cells
        for task in tasks:
            for i in range(len(low)):
                low[i], high[i], blame[i] = corners[0, i], corners[1, i], 0.0
            place = task.cell
            while place:
                parent = cells[cells[place].parent]
                if place == parent.child:
                    high[parent.axis] = min(high[parent.axis], parent.cut)
                else:
                    low[parent.axis] = max(low[parent.axis], parent.cut)
                place = cells[place].parent

            aim, steps = np.int64(task.aim), 10 * course.patience
            if aim == UNDECIDED:
                aim, task.steps = scout(machine, course, scratch)
                task.aim, steps = aim, 2 * task.steps + course.patience
            task.shown = aim != UNDECIDED and follow(machine, course, scratch, aim, steps)

            task.axis, most = -1, -1.0
            for i in range(len(low)):
                cut = 0.5 * (low[i] + high[i])
                share = (high[i] - low[i]) / (corners[1, i] - corners[0, i])
                score = (blame[i] if blame[i] > 1e-100 else 0.0) + 1e-100 * share
                if low[i] < cut < high[i] and share > 1e-14 and score > most:
                    task.axis, task.cut, most = i, cut, score
        return sources

    return bound, attempt


_SOURCES = (Path(__file__).with_name(f"{name}.py").read_bytes() for name in _COMPILED.split())
_bound, attempt = _entries(zlib.crc32(b"".join(_SOURCES)))


def bound(program: Program, low: np.ndarray, high: np.ndarray) -> Machine:
    """Run a program with its inputs ranging over a box."""
    machine = machine_for(program, UNKNOWNS + len(low))
    _bound(machine, np.array(low, float), np.array(high, float))
    return machine


def prepare() -> None:
    """Compile both ways in, or load them from the disk, by running each on nothing."""
    graph = Graph()
    program, box = Program(graph, [[graph.input().node()]]), np.zeros((2, 1))
    course = Course(0, 0, np.zeros(0, LIMIT), box, 0.0, 0, 0.0, 0, box, np.zeros(1, CELL))
    machine, scratch = workspace(program, course)
    bound(program, *box)
    attempt(machine, course, scratch, np.zeros(0, TASK))


def workspace(program: Program, course: Course) -> tuple[Machine, Scratch]:
    """The memory of one thread."""
    n, m = course.corners.shape[1], course.actions
    machine = machine_for(program, UNKNOWNS + 2 * n + course.kept + m)

    def apart(*shape: int) -> np.ndarray:
        """With room round it, so that no two threads write to one cache line."""
        return np.zeros((shape[0] + 16, *shape[1:]))[8:-8]

    table, stack = table_for(n, len(machine.generators) * LANES), np.zeros(DEEPEST + 2, np.int64)
    return machine, Scratch(apart(n), apart(n), apart(1 + m, n), apart(2, m), table, stack)
