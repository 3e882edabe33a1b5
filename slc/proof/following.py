"""Following a box of starts through the loop, until all of it has arrived or all has failed."""

from typing import Any, NamedTuple

import numpy as np

from slc.proof import blame
from slc.proof.affine import (
    WHOLE,
    Machine,
    finish,
    generator,
    run,
    set_generator,
    set_interval,
    set_undefined,
)
from slc.proof.compiling import LANES, inline, inner
from slc.proof.partition import FAILED, PROVED, UNDECIDED
from slc.proof.reduction import reduce
from slc.proof.relaxations import EPSILON, HUGE, TINY

_MOST_VISITS = 400
_ROUNDING = 1e-12
"""Covers the relative rounding of a sum of a few thousand terms of one sign."""


class Course(NamedTuple):
    """What is the same for every box."""

    actions: int
    plant: int
    """The first row after the action."""
    limits: np.ndarray
    homes: np.ndarray
    """In y, the centre of each ball that the local proof covers."""
    radius: float
    kept: int
    """How many of the errors made so far keep their own direction from sample to sample."""
    swollen: float
    """In y, the size of error at which a box is given up."""
    patience: int
    """About the most samples that a box needs to arrive."""
    corners: np.ndarray
    """Of the box that is split into cells."""
    cells: np.ndarray


class Scratch(NamedTuple):
    low: np.ndarray
    high: np.ndarray
    blame: np.ndarray
    """For each axis, how much halving it may help. Then the same for each action's error."""
    ends: np.ndarray
    table: np.ndarray
    stack: np.ndarray


@inner
def follow(machine: Machine, course: Course, scratch: Scratch, aim: int, steps: int) -> bool:
    """Whether, within these steps, the box in `scratch` is shown to have the status `aim`."""
    rows, generators, n = machine.rows, machine.generators, len(scratch.low)
    end, used, weight = len(rows), n, 1.0
    for i in range(n):
        set_interval(rows, generators, n + i, i, scratch.low[i], scratch.high[i])
        set_undefined(rows[i])  # at first only x is known
    for _ in range(steps):
        _act(machine, course, scratch, used)
        total = run(machine, course.plant, end, used + course.actions, np.int64(WHOLE))[0]
        blame.for_sample(machine, scratch.blame, used, total, weight)

        for i in range(end - 2 * n, end):
            if not rows[i].size < HUGE:
                return False
        for limit in course.limits:
            row = rows[limit.row]
            if not row.size < HUGE:
                return False
            if aim == PROVED and not (limit.low <= row.low and row.high <= limit.high):
                blame.for_limit(rows, generators, limit.row, scratch.blame[0])
                return False
            # The limit was rounded inwards, so the next float beyond it may still be inside.
            beyond = row.low - limit.high > 2 * EPSILON * abs(limit.high) + TINY
            beyond |= limit.low - row.high > 2 * EPSILON * abs(limit.low) + TINY
            if aim == FAILED and beyond and limit.decisive:
                return True
        if fate(rows, course, scratch.stack) == aim:
            return True

        own, error = blame.for_width(rows, generators, scratch.blame[0])
        if error > course.swollen:
            return False
        # Once the errors outgrow the box, they no longer tell which axis began it.
        weight = (own / (own + 5 * error)) ** 2
        used = reduce(rows, generators, scratch.table, n, total, course.kept)
        run(machine, n, 2 * n, used, np.int64(WHOLE))
        for i in range(n):
            x, known = rows[n + i], rows[end - 2 * n + i]
            x.low, x.high = max(x.low, known.low), min(x.high, known.high)
    return False


@inline
def _act(machine: Machine, course: Course, scratch: Scratch, used: int) -> None:
    """Run the controller, and leave each action with one unknown for all of its errors.

    Where an angle wraps, the controller is run on each side, since it often does the same on both.
    """
    rows, generators, ends = machine.rows, machine.generators, scratch.ends
    first, case, cases = course.plant - course.actions, 0, 1
    while case < cases:
        total, forks = run(machine, 2 * len(scratch.low), course.plant, used, np.int64(case))
        for i in range(course.actions):
            action = rows[first + i]
            ends[0, i] = min(ends[0, i], action.low) if case else action.low
            ends[1, i] = max(ends[1, i], action.high) if case else action.high
        case, cases = case + 1, max(cases, 1 << forks)
    for i in range(course.actions):
        blame.for_action(machine, first + i, used, total, cases > 1, scratch.blame[1 + i])
        if cases > 1:
            set_interval(rows, generators, first + i, used + i, ends[0, i], ends[1, i])
        else:
            _merge(rows, generators, first + i, used, used + i)


@inline
def _merge(rows: Any, generators: Any, row: int, first: int, unknown: int) -> None:
    """Replace a row's error and its generators from `first` on by one, of this unknown."""
    out = rows[row]
    if not out.size < HUGE or not (out.blocks or out.error):
        return
    rest = out.error
    for j in range(first, out.blocks * LANES):
        rest += abs(generator(rows, generators, row, j))
        set_generator(rows, generators, row, j, 0.0)
    out.blocks = min(out.blocks, unknown // LANES + 1)
    rest *= 1 + _ROUNDING
    set_generator(rows, generators, row, unknown, rest)
    finish(out, out.centre, out.radius + out.error + 2 * _ROUNDING * rest, TINY, out.low, out.high)


@inner
def fate(rows: Any, course: Course, stack: Any) -> int:
    """What is already known of every state in the ranges of the next x and y, or UNDECIDED."""
    n = course.corners.shape[1]
    for home in range(len(course.homes)):
        square = TINY
        for i in range(n):
            y, centre = rows[len(rows) - n + i], course.homes[home, i]
            reach = max(y.high - centre, centre - y.low)
            square += reach * reach
        if square * (1 + _ROUNDING) <= course.radius * course.radius:
            return PROVED

    first, corners = len(rows) - 2 * n, course.corners
    for i in range(n):
        if not (corners[0, i] <= rows[first + i].low and rows[first + i].high <= corners[1, i]):
            return UNDECIDED
    place, waiting, status = 0, 0, UNDECIDED
    for _ in range(_MOST_VISITS):
        cell = course.cells[place]
        if cell.status != UNDECIDED:
            if status != UNDECIDED and status != cell.status:
                return UNDECIDED
            if not waiting:
                return cell.status
            status, waiting = cell.status, waiting - 1
            place = stack[waiting]
        elif not cell.child:
            return UNDECIDED
        else:
            x = rows[first + cell.axis]
            place = cell.child + (x.low > cell.cut)
            if x.low <= cell.cut < x.high:
                stack[waiting], waiting = cell.child + 1, waiting + 1
    return UNDECIDED
