"""Following a box of starts through the loop, until all of it has arrived or all has failed."""

import math
from typing import Any, NamedTuple

import numpy as np

from slc.proof import operations as op
from slc.proof.affine import Machine, finish, generator, run, set_box, set_generator, set_undefined
from slc.proof.compiling import LANES, inline, inner, store, zeros
from slc.proof.partition import FAILED, PROVED, UNDECIDED
from slc.proof.relaxations import EPSILON, HUGE, TINY, value

_MOST_VISITS = 400
_ROUNDING = 1e-12
"""Covers the relative rounding of a sum of a few hundred terms of one sign."""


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
    """How many of the errors made so far keep their own direction from step to step."""
    swollen: float
    """In y, the size of error at which a box is given up."""
    box: np.ndarray
    """The corners of the box that is split into cells."""


class Scratch(NamedTuple):
    low: np.ndarray
    high: np.ndarray
    blame: np.ndarray
    """For each axis, a guess at how much halving it would help."""
    scores: np.ndarray
    stack: np.ndarray


@inner
def follow(
    machine: Machine, course: Course, cells: Any, scratch: Scratch, aim: int, steps: int
) -> tuple[bool, int, float]:
    """Whether the box in `scratch` is shown to have the status `aim`, and the steps taken.

    Last comes a guess at how many times too large it is, if it came to reach across a limit.
    """
    rows, generators, n = machine.rows, machine.generators, len(scratch.low)
    end = len(rows)
    set_box(machine, n, scratch.low, scratch.high)
    for i in range(n):
        set_undefined(rows[i])  # at first only x is known
    used = n
    for step in range(steps):
        total = run(machine, 2 * n, course.plant, used)
        for i in range(course.actions):
            _merge(rows, generators, course.plant - course.actions + i, used, used + i)
        total = run(machine, course.plant, end, used + course.actions)

        for i in range(end - 2 * n, end):
            if not rows[i].size < HUGE:
                return False, step, 1.0
        for limit in course.limits:
            row = rows[limit.row]
            if aim == PROVED and not (limit.low <= row.low and row.high <= limit.high):
                if not row.size < HUGE:
                    return False, step, 1.0
                _blame_limit(rows, generators, limit.row, scratch.blame)
                room = min(row.centre - limit.low, limit.high - row.centre)
                return False, step, row.radius / room if room > 0 else math.inf
            # The limit was rounded inwards, so the next float beyond it may still be inside.
            beyond = row.low - limit.high > 2 * EPSILON * abs(limit.high) + TINY
            beyond |= limit.low - row.high > 2 * EPSILON * abs(limit.low) + TINY
            if aim == FAILED and beyond and limit.decisive:
                return True, step, 0.0
            if not row.size < HUGE:
                return False, step, 1.0
        if aim == PROVED and _is_home(rows, course, end - n):
            return True, step, 0.0
        if _status(cells, course.box, rows, end - 2 * n, scratch.stack) == aim:
            return True, step, 0.0

        used, error = _reduce(rows, generators, scratch, total, course.kept)
        if error > course.swollen:
            return False, step, 1.0
        run(machine, n, 2 * n, used)
        for i in range(n):
            x, known = rows[n + i], rows[end - 2 * n + i]
            x.low, x.high = max(x.low, known.low), min(x.high, known.high)
    return False, steps, 1.0


@inline
def _merge(rows: Any, generators: Any, row: int, first: int, unknown: int) -> None:
    """Replace a row's error and its generators from `first` on by one, of this unknown."""
    out = rows[row]
    if not out.size < HUGE or (not out.blocks and not out.error):
        return
    rest = out.error
    for j in range(first, out.blocks * LANES):
        rest += abs(generator(rows, generators, row, j))
        set_generator(rows, generators, row, j, 0.0)
    out.blocks = min(out.blocks, unknown // LANES + 1)
    rest *= 1 + _ROUNDING
    set_generator(rows, generators, row, unknown, rest)
    finish(out, out.centre, out.radius + out.error + 2 * _ROUNDING * rest, TINY, out.low, out.high)


@inline
def _reduce(rows: Any, generators: Any, scratch: Scratch, total: int, most: int) -> Any:
    """Make y the next y, with fewer unknowns. Gives their number, and the size of the errors.

    The box's own unknowns stay. Of the rest, those that a box would hold with least loss are
    replaced by one box (Girard 2005).
    """
    n, scores = len(scratch.low), scratch.scores
    first, wide = len(rows) - n, (total + LANES - 1) // LANES
    for j in range(total):
        scores[0, j] = scores[1, j] = 0.0
    for i in range(n):
        rows[i].blocks = 1
        store(generators, 0, i, zeros())
        for block in range(wide):
            if block >= rows[first + i].blocks:
                store(generators, block, first + i, zeros())
            for lane in range(LANES):
                size = abs(generators[block, first + i, lane])
                unknown = np.uint64(block * LANES + lane)
                scores[0, unknown] += size
                scores[1, unknown] = max(scores[1, unknown], size)
        rows[first + i].blocks = wide
    error = 0.0
    for j in range(total):
        if j < n:
            scratch.blame[j] += scores[0, j]
        else:
            error += scores[1, j]
        scores[1, j] = scores[0, j] - scores[1, j]

    chosen, used = scratch.stack, 0
    for j in range(total):
        rank, score = 0, scores[1, j]
        for k in range(np.uint64(n), np.uint64(total)):
            rank += scores[1, k] > score
        chosen[used] = j
        keep = j < n or (rank < most and score > 0 and used < n + most)
        scores[2, j] = not keep
        used += keep
    for i in range(n):
        source, boxed, radius = first + i, rows[first + i].error, 0.0
        for j in range(total):
            boxed += scores[2, j] * abs(generator(rows, generators, source, j))
        boxed *= 1 + _ROUNDING
        set_generator(rows, generators, i, used + i, boxed)
        for k in range(used):
            size = generator(rows, generators, source, chosen[k])
            set_generator(rows, generators, i, k, size)
            radius += abs(size)
        finish(rows[i], rows[source].centre, radius + boxed, 0.0, -math.inf, math.inf)
    return used + n, error


@inline
def _blame_limit(rows: Any, generators: Any, row: int, blame: Any) -> None:
    """Each axis answers for its own generator in this row, and for a part of the rest."""
    own, sofar = 0.0, TINY
    for j in range(len(blame)):
        own, sofar = own + abs(generator(rows, generators, row, j)), sofar + blame[j]
    rest = max(rows[row].radius - own, 0.0)
    for j in range(len(blame)):
        blame[j] = abs(generator(rows, generators, row, j)) + 2 * rest * blame[j] / sofar


@inner
def _is_home(rows: Any, course: Course, first: int) -> bool:
    for home in range(len(course.homes)):
        square = TINY
        for i in range(course.homes.shape[1]):
            y, centre = rows[first + i], course.homes[home, i]
            reach = max(y.high - centre, centre - y.low)
            square += reach * reach
        if square * (1 + _ROUNDING) <= course.radius * course.radius:
            return True
    return False


@inner
def _status(cells: Any, box: Any, rows: Any, first: int, stack: Any) -> int:
    """The status that all cells share that meet the ranges of these rows, or UNDECIDED."""
    for i in range(box.shape[1]):
        if not (box[0, i] <= rows[first + i].low and rows[first + i].high <= box[1, i]):
            return UNDECIDED
    place, waiting, status = 0, 0, UNDECIDED
    for _ in range(_MOST_VISITS):
        cell = cells[place]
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


@inner
def simulate(
    machine: Machine, course: Course, cells: Any, scratch: Scratch, steps: int
) -> tuple[int, int, float]:
    """The fate of the box's centre in plain floats, its steps, and how far inside the limits it
    stayed. This guides the search, and no proof rests on it."""
    instructions, terms, rows = machine.instructions, machine.terms, machine.rows
    n, end, margin = len(scratch.low), len(rows), math.inf
    for i in range(n):
        rows[n + i].point = 0.5 * (scratch.low[i] + scratch.high[i])
    for step in range(steps):
        for index in range(np.uint64(2 * n), np.uint64(end)):
            instruction = instructions[index]
            operation, first, result = instruction.operation, instruction.first, instruction.p
            if instruction.gate >= 0 and rows[instruction.gate].point == 0:
                result = 0.0
            elif operation <= op.LAYER:
                for t in range(first, instruction.last):
                    result += terms[t].weight * rows[terms[t].row].point
            else:
                x = rows[terms[first].row].point
                if operation == op.CLIP:
                    result = min(max(x, result), instruction.q)
                elif operation == op.PRODUCT:
                    result = x * rows[terms[first + 1].row].point
                elif operation == op.WHERE:
                    result = rows[terms[first + 2 - (x > 0)].row].point
                else:
                    result = value(operation, x, result, instruction.q)
            rows[index].point = result
        for i in range(end - 2 * n, end):
            if not abs(rows[i].point) < HUGE:
                return FAILED, step, -1.0
            rows[i].low = rows[i].high = rows[i].point
        for limit in course.limits:
            x = rows[limit.row].point
            if not limit.low <= x <= limit.high:
                return FAILED, step, -1.0
        if _is_home(rows, course, end - n):
            return PROVED, step, margin
        status = _status(cells, course.box, rows, end - 2 * n, scratch.stack)
        if status != UNDECIDED:
            return status, step, margin
        for i in range(n):
            rows[n + i].point = rows[end - 2 * n + i].point
    return UNDECIDED, steps, margin
