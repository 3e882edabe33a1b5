"""Replacing a set by a slightly larger one with fewer unknowns, between two samples."""

import math
from typing import Any

import numpy as np

from slc.proof.affine import finish, generator, set_generator
from slc.proof.compiling import LANES, inner, store, zeros
from slc.proof.relaxations import EPSILON, TINY

_SUM, _LARGEST, _SQUARE, _OVERLAP, _GROWTH, _DROPPED, _BOX, _SPARE = range(8)
"""The first rows of the table. The generators follow, and then those that are kept."""


def table_for(states: int, unknowns: int) -> np.ndarray:
    return np.zeros((_SPARE + 2 * states, unknowns))


@inner
def reduce(rows: Any, generators: Any, table: Any, n: int, total: int, most: int) -> int:
    """Make the first n rows hold the set of the last n. Gives their number of unknowns.

    The first n unknowns stay, and so do the `most` that a box would hold worst (Girard 2005).
    Each of the rest lengthens the kept generator that is most nearly parallel to it, and only
    what is left over goes into a box.
    """
    first, old, new = len(rows) - n, _SPARE, _SPARE + n
    every = np.uint64(total)
    for j in range(every):
        table[_SUM, j] = table[_LARGEST, j] = 0.0
    for i in range(n):
        table[_BOX, i] = rows[first + i].error
        for j in range(every):
            table[old + i, j] = generator(rows, generators, first + i, j)
        for j in range(every):
            table[_SUM, j] += abs(table[old + i, j])
            table[_LARGEST, j] = max(table[_LARGEST, j], abs(table[old + i, j]))
    for j in range(every):
        table[_LARGEST, j] = table[_SUM, j] - table[_LARGEST, j]

    used = 0
    for j in range(every):
        rank, loss = 0, table[_LARGEST, j]
        if total > n + most:
            for k in range(np.uint64(n), every):
                rank += table[_LARGEST, k] > loss
        keep = np.int64(j) < n or (rank < most and loss > 0 and used < n + most)
        table[_DROPPED, j] = not keep
        if keep:
            square = TINY
            for i in range(n):
                table[new + i, used] = table[old + i, j]
                square += table[old + i, j] * table[old + i, j]
            table[_SQUARE, used], table[_GROWTH, used] = 1 / square, 1.0
            used += 1

    for j in range(every):
        if not table[_DROPPED, j]:
            continue
        best, share = np.int64(0), 0.0
        if table[_LARGEST, j] > 0:
            for k in range(np.uint64(used)):
                table[_OVERLAP, k] = 0.0
            for i in range(n):
                entry = table[old + i, j]
                for k in range(np.uint64(used)):
                    table[_OVERLAP, k] += entry * table[new + i, k]
            fit = 0.0
            for k in range(np.uint64(n), np.uint64(used)):
                square = table[_OVERLAP, k] * table[_OVERLAP, k] * table[_SQUARE, k]
                best, fit = np.int64(k) if square > fit else best, max(square, fit)
            share = table[_OVERLAP, best] * table[_SQUARE, best]
            left = math.sqrt(fit)
            for i in range(n):
                left += abs(table[old + i, j] - share * table[new + i, best])
            share = share if best and left < table[_SUM, j] else 0.0
        # g ε = share h ε + (g - share h) ε, for any share and any kept generator h.
        table[_GROWTH, best] += abs(share)
        for i in range(n):
            table[_BOX, i] += abs(table[old + i, j] - share * table[new + i, best])

    for i in range(n):
        out, radius = rows[i], 0.0
        out.blocks = (used + n + LANES - 1) // LANES
        for block in range(out.blocks):
            store(generators, block, i, zeros())
        for k in range(np.uint64(used)):
            size = table[new + i, k] * table[_GROWTH, k]
            generators[k // np.uint64(LANES), i, k % np.uint64(LANES)] = size
            radius += abs(size)
        boxed = table[_BOX, i] + (total + 4) * 2 * EPSILON * (table[_BOX, i] + radius) + TINY
        set_generator(rows, generators, i, used + i, boxed)
        finish(out, rows[first + i].centre, radius + boxed, 0.0, -math.inf, math.inf)
    return used + n
