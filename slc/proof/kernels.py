"""The two ways into the compiled code. Importing this module loads Numba."""

import zlib
from pathlib import Path
from typing import Any

import numpy as np

from slc.proof.affine import Machine, machine_for, run, set_box
from slc.proof.compiling import entry
from slc.proof.expressions import Graph
from slc.proof.following import Course, Scratch, follow, simulate
from slc.proof.loop import LIMIT
from slc.proof.partition import CELL, DEEPEST, UNDECIDED
from slc.proof.program import Program

TASK = np.dtype(
    [
        ("cut", "f8"),
        ("excess", "f8"),
        ("cell", "i4"),
        ("steps", "i4"),
        ("aim", "i1"),
        ("shown", "?"),
        ("axis", "i1"),
    ],
    align=True,
)
"""A cell to decide. Without an aim, the fate of its centre becomes the aim. The rest is the answer:
whether that was shown, and if not, where to split it (axis -1 if it is too small)."""
UNKNOWNS = 192
"""Errors beyond this many in one sample are added up, which is sound but less tight."""


def _entries(sources: int) -> tuple[Any, Any]:
    """Numba's cache watches only this file and the closure, so `sources` stands for the rest."""

    @entry
    def bound(machine: Machine, low: np.ndarray, high: np.ndarray) -> int:
        set_box(machine, np.int64(0), low, high)
        run(machine, len(low), len(machine.rows), len(low))
        return sources

    @entry
    def attempt(
        machine: Machine, course: Course, cells: Any, scratch: Scratch, tasks: Any, patience: int
    ) -> int:
        low, high, blame = scratch.low, scratch.high, scratch.blame
        for task in tasks:
            for i in range(len(low)):
                low[i], high[i], blame[i] = course.box[0, i], course.box[1, i], 0.0
            place = task.cell
            while place:
                parent = cells[cells[place].parent]
                if place == parent.child:
                    high[parent.axis] = min(high[parent.axis], parent.cut)
                else:
                    low[parent.axis] = max(low[parent.axis], parent.cut)
                place = cells[place].parent

            aim, steps = np.int64(task.aim), 10 * patience
            if aim == UNDECIDED:
                aim, task.steps, _ = simulate(machine, course, cells, scratch, 4 * patience)
                task.aim, steps = aim, 2 * task.steps + patience
            if aim != UNDECIDED:
                task.shown, task.steps, task.excess = follow(
                    machine, course, cells, scratch, aim, steps
                )

            task.axis, most = -1, -1.0
            for i in range(len(low)):
                cut, width = 0.5 * (low[i] + high[i]), high[i] - low[i]
                share = width / (course.box[1, i] - course.box[0, i])
                score = blame[i] + 1e-100 * share
                if low[i] < cut < high[i] and share > 1e-14 and score > most:
                    task.axis, task.cut, most = i, cut, score
        return sources

    return bound, attempt


_COMPILED = "affine", "compiling", "following", "operations", "partition", "relaxations"
_bound, attempt = _entries(
    zlib.crc32(b"".join(Path(__file__).with_name(f"{name}.py").read_bytes() for name in _COMPILED))
)


def bound(program: Program, low: np.ndarray, high: np.ndarray) -> Machine:
    """Run a program with its inputs ranging over a box."""
    machine = machine_for(program, UNKNOWNS + len(low))
    _bound(machine, np.array(low, float), np.array(high, float))
    return machine


def prepare() -> None:
    """Compile both ways in, or load them from the disk, by running each on nothing."""
    graph = Graph()
    program, box = Program(graph, [[graph.input().node()]]), np.zeros((2, 1))
    course = Course(0, 0, np.zeros(0, LIMIT), box, 0.0, 0, 0.0, box)
    machine, scratch = workspace(program, course)
    bound(program, *box)
    attempt(machine, course, np.zeros(1, CELL), scratch, np.zeros(0, TASK), 0)


def workspace(program: Program, course: Course) -> tuple[Machine, Scratch]:
    n = course.box.shape[1]
    machine = machine_for(program, UNKNOWNS + 2 * n + course.kept + course.actions)
    unknowns = machine.generators.shape[0] * machine.generators.shape[2]
    stack = np.zeros(max(DEEPEST, unknowns) + 2, np.int64)
    # Spare room keeps two threads' arrays out of each other's cache lines.
    low, high, blame = np.zeros((3, n + 16))[:, 8 : n + 8]
    return machine, Scratch(low, high, blame, np.zeros((3, unknowns)), stack)
