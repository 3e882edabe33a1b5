"""Running a program on a set of inputs, in affine arithmetic, with every rounding bounded.

The set has shared unknowns ε, each in [-1, 1]. Each row of the program gets a centre, one
generator for each unknown, and an error, so that on the whole set

    |value - centre - generators · ε| ≤ error    and    low ≤ value ≤ high.

A row that may be undefined somewhere on the set has an infinite error.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from slc.proof import operations as op
from slc.proof.compiling import (
    LANES,
    add_scaled,
    add_size,
    inline,
    inner,
    load,
    store,
    summed,
    zeros,
)
from slc.proof.program import Program
from slc.proof.relaxations import EPSILON, HUGE, LIBRARY, TINY, band

ROW = np.dtype(
    [(name, "f8") for name in ("centre", "error", "radius", "size", "low", "high", "point")]
    + [("blocks", "i8")]
)
"""`radius` bounds the sum of the generators' sizes, and `size` the centre, radius and error
together. The generators fill `blocks` blocks of LANES, and the rest are zero."""
_PART = np.dtype([("row", "u4"), ("blocks", "u4"), ("weight", "f8")])
MOST_FORKS = 4
WHOLE = -1
"""The case that takes in both sides of every fork."""
_NEGLIGIBLE = 1e-9
"""An error below this share of its row's radius is not worth an unknown of its own."""


class Machine(NamedTuple):
    """A program, and the memory that one thread needs to run it."""

    instructions: np.ndarray
    terms: np.ndarray
    rows: np.ndarray
    generators: np.ndarray
    """By block, row and lane."""
    parts: np.ndarray
    origins: np.ndarray
    """The row that made each unknown."""


def machine_for(program: Program, unknowns: int) -> Machine:
    instructions = program.instructions
    shape = -(-unknowns // LANES), len(instructions), LANES
    memory = np.zeros(math.prod(shape) + 8)
    aligned = memory[-memory.ctypes.data % 64 // 8 :][: math.prod(shape)].reshape(shape)
    parts = np.zeros(3 + int((instructions["last"] - instructions["first"]).max()), _PART)
    rows, origins = np.zeros(len(instructions), ROW), np.zeros(shape[0] * LANES, np.uint32)
    return Machine(instructions, program.terms, rows, aligned, parts, origins)


@inner
def run(machine: Machine, first: int, last: int, used: int, case: int) -> tuple[int, int]:
    """Compute these rows, given `used` unknowns. Gives their number then, and that of the forks.

    A fork is a staircase whose operand straddles one jump. With a `case` of 0 or more, its bits
    pick the side at each fork, and the rows hold only for the states that lie on those sides.
    """
    instructions, terms, rows, generators, parts, origins = machine
    forks = 0
    for index in range(np.uint64(first), np.uint64(last)):
        instruction, out = instructions[index], rows[index]
        operation, gate = instruction.operation, instruction.gate
        if gate >= 0 and rows[gate].size == 0:
            _set_constant(out, 0.0)
            continue

        # Every operation comes down to offset + Σ weight × row, give or take `fresh`.
        count, fresh, low, high = 0, 0.0, -math.inf, math.inf
        if operation <= op.LAYER:
            offset = instruction.p
            for t in range(instruction.first, instruction.last):
                _put(parts[np.uint64(count)], terms[t].row, terms[t].weight)
                count += rows[terms[t].row].size != 0
            if operation == op.SUM:
                low, high = _interval_sum(rows, parts, count, offset)
        else:
            i = j = terms[instruction.first].row
            if not rows[i].size < HUGE:
                set_undefined(out)
                continue
            if operation == op.PRODUCT:
                j = terms[instruction.first + 1].row
                v, w, offset, fresh, low, high = _product(rows, generators, i, j)
            elif operation == op.WHERE:
                test = rows[i]
                i, j = terms[instruction.first + 1].row, terms[instruction.first + 2].row
                i, j = j if test.high <= 0 else i, i if test.low > 0 else j
                v, w, offset, fresh, low, high = _either(rows, generators, i, j)
            else:
                x, w = rows[i], 0.0
                v, offset, fresh, low, high = band(
                    operation, x.low, x.high, instruction.p, instruction.q
                )
                if op.FLOOR <= operation <= op.TURNS and case >= 0 and forks < MOST_FORKS:
                    step = math.tau if operation == op.TURNS else 1.0
                    if v != 0 and high - low < 1.5 * step:
                        fresh = 4 * LIBRARY * (abs(low) + abs(high))
                        v, offset, forks = 0.0, high if case >> forks & 1 else low, forks + 1
            if low == high and fresh < HUGE:
                _set_constant(out, low)
                continue
            _put(parts[0], i, v)
            _put(parts[1], j, w)
            count = 2 if w != 0 else 1 if v != 0 else 0

        centre, error, size, blocks = offset, 0.0, abs(offset) + fresh, 0
        for k in range(np.uint64(count)):
            part = parts[k]
            source, weight = rows[part.row], part.weight
            centre += weight * source.centre
            error += abs(weight) * source.error
            size += abs(weight) * source.size
            part.blocks = source.blocks
            blocks = max(blocks, source.blocks)
        sizes = zeros()
        for block in range(blocks):
            total = zeros()
            for k in range(np.uint64(count)):
                if block < parts[k].blocks:
                    total = add_scaled(
                        total, parts[k].weight, load(generators, block, parts[k].row)
                    )
            store(generators, block, index, total)
            sizes = add_size(sizes, total)
        radius = summed(sizes)
        # A sum of n products is off by at most n roundings of the sum of their sizes, in any
        # order. The weights were rounded once, and so is each line here.
        error += (count + 4) * EPSILON * size + TINY
        out.blocks = blocks
        if fresh > _NEGLIGIBLE * radius and used < len(generators) * LANES:
            set_generator(rows, generators, index, used, fresh)
            origins[used] = index
            radius, used = radius + fresh, used + 1
        else:
            error += fresh
        finish(out, centre, radius, error, low, high)
    return used, forks


@inline
def finish(out: Any, centre: float, radius: float, error: float, low: float, high: float) -> None:
    """Complete a row whose generators are in place, and whose value is in [low, high]."""
    radius *= 1 + (out.blocks * LANES + 2) * EPSILON
    size = (abs(centre) + radius + error) * (1 + 2 * EPSILON)
    if not size < HUGE:
        set_undefined(out)
    elif low == high:
        _set_constant(out, low)
    else:
        reach = radius + error + 2 * EPSILON * size
        out.centre, out.radius, out.error, out.size = centre, radius, error, size
        out.low = low if low > centre - reach else centre - reach
        out.high = high if high < centre + reach else centre + reach


@inline
def generator(rows: Any, generators: Any, row: int, unknown: int) -> float:
    block, lane = np.uint64(unknown) // np.uint64(LANES), np.uint64(unknown) % np.uint64(LANES)
    return generators[block, row, lane] if np.int64(block) < rows[row].blocks else 0.0


@inline
def set_generator(rows: Any, generators: Any, row: int, unknown: int, size: float) -> None:
    block, lane = np.uint64(unknown) // np.uint64(LANES), np.uint64(unknown) % np.uint64(LANES)
    while rows[row].blocks <= np.int64(block):
        store(generators, rows[row].blocks, row, zeros())
        rows[row].blocks += 1
    generators[block, row, lane] = size


@inner
def set_interval(rows: Any, generators: Any, row: int, unknown: int, a: float, b: float) -> None:
    """Let a row range over [a, b], by an unknown that no other row has."""
    centre, rows[row].blocks = 0.5 * (a + b), 0
    radius = max(b - centre, centre - a) * (1 + 2 * EPSILON)
    set_generator(rows, generators, row, unknown, radius)
    finish(rows[row], centre, radius, TINY, a, b)


@inline
def set_undefined(out: Any) -> None:
    out.centre, out.radius, out.error, out.size = 0.0, 0.0, math.inf, math.inf
    out.low, out.high, out.blocks = -math.inf, math.inf, 0


@inline
def _set_constant(out: Any, number: float) -> None:
    out.centre, out.radius, out.error, out.size = number, 0.0, 0.0, abs(number)
    out.low, out.high, out.blocks = number, number, 0


@inline
def _put(part: Any, row: int, weight: float) -> None:
    part.row, part.weight = row, weight


@inline
def _interval_sum(rows: Any, parts: Any, count: int, offset: float) -> tuple[float, float]:
    """An end that is exactly zero stays so, which keeps the root of a sum of squares defined."""
    low, high, low_pad, high_pad = offset, offset, abs(offset), abs(offset)
    for k in range(np.uint64(count)):
        source, weight = rows[parts[k].row], parts[k].weight
        a, b = (source.low, source.high) if weight >= 0 else (source.high, source.low)
        low, low_pad = low + weight * a, low_pad + abs(weight * a) + (a != 0) * (TINY / EPSILON)
        high, high_pad = high + weight * b, high_pad + abs(weight * b) + (b != 0) * (TINY / EPSILON)
    slack = (count + 2) * EPSILON
    return low - slack * low_pad, high + slack * high_pad


@inline
def _spread(rows: Any, generators: Any, i: int, v: float, j: int, w: float) -> float:
    """A bound on |v (row i - its centre) + w (row j - its centre)|."""
    x, y, sizes = rows[i], rows[j], zeros()
    blocks = max(x.blocks, y.blocks)
    for block in range(blocks):
        total = zeros()
        if block < x.blocks:
            total = add_scaled(total, v, load(generators, block, i))
        if block < y.blocks:
            total = add_scaled(total, w, load(generators, block, j))
        sizes = add_size(sizes, total)
    whole = abs(v) * (x.radius + x.error) + abs(w) * (y.radius + y.error)
    rounding = (blocks + 12) * EPSILON * whole + TINY
    return summed(sizes) + abs(v) * x.error + abs(w) * y.error + rounding


_Pair = tuple[float, float, float, float, float, float]
"""The weights of two rows, an offset, the error of that sum, and the ends of the result."""


@inline
def _product(rows: Any, generators: Any, i: int, j: int) -> _Pair:
    x, y = rows[i], rows[j]
    if not y.size < HUGE:
        return 0.0, 0.0, 0.0, math.inf, -math.inf, math.inf
    corners = x.low * y.low, x.low * y.high, x.high * y.low, x.high * y.high
    low, high = min(corners), max(corners)
    low, high = low - EPSILON * abs(low) - TINY, high + EPSILON * abs(high) + TINY
    if min(x.low, y.low) >= 0 or max(x.high, y.high) <= 0:
        low = max(low, 0.0)
    if (x.low >= 0 and y.high <= 0) or (x.high <= 0 and y.low >= 0):
        high = min(high, 0.0)
    if x.size == 0 or y.size == 0:
        low = high = 0.0

    # x y = b x + a y - a b + (x - a)(y - b), for any a and b. First the middles of the intervals.
    a, b = 0.5 * (x.low + x.high), 0.5 * (y.low + y.high)
    shift, error = 0.0, max(x.high - a, a - x.low) * max(y.high - b, b - y.low)
    # Then the centres, with 4 s t = (s + t)² - (s - t)², which gains where x and y move together.
    r, s = x.radius + x.error, y.radius + y.error
    if min(r, s) > 1 / HUGE:
        v, w = 1 / r, 1 / s
        together = _spread(rows, generators, i, v, j, w)
        apart = _spread(rows, generators, i, v, j, -w)
        above, below = together * together * r * s / 4, apart * apart * r * s / 4
        if 0.5 * (above + below) < error:
            a, b, shift, error = x.centre, y.centre, 0.5 * (above - below), 0.5 * (above + below)
    return b, a, shift - a * b, error + 8 * EPSILON * (error + abs(a * b)) + TINY, low, high


@inline
def _either(rows: Any, generators: Any, i: int, j: int) -> _Pair:
    """One of two rows: their mean, give or take half their difference."""
    x, y = rows[i], rows[j]
    low, high = min(x.low, y.low), max(x.high, y.high)
    if i == j:
        return 1.0, 0.0, 0.0, 0.0, low, high
    gap = abs(x.centre - y.centre) + _spread(rows, generators, i, 1.0, j, -1.0)
    return 0.5, 0.5, 0.0, 0.5 * gap * (1 + 2 * EPSILON), low, high
