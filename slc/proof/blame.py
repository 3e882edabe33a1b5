"""Guessing which axis of a box is best halved. No proof rests on anything here."""

from typing import Any

from slc.proof.affine import Machine, generator
from slc.proof.compiling import inline, inner
from slc.proof.relaxations import TINY

_WIDTH = 0.01
"""How much an axis's own width counts, beside the errors that it causes."""


@inner
def _share(machine: Machine, unknown: int, amount: float, blame: Any) -> None:
    """Share an error among the axes, as they share in the width of the operands that caused it."""
    rows, generators = machine.rows, machine.generators
    origin = machine.instructions[machine.origins[unknown]]
    for t in range(origin.first, origin.last):
        row, whole = machine.terms[t].row, TINY
        for j in range(len(blame)):
            whole += abs(generator(rows, generators, row, j))
        part = amount / (whole * (origin.last - origin.first))
        for j in range(len(blame)):
            blame[j] += part * abs(generator(rows, generators, row, j))


@inline
def for_action(machine: Machine, row: int, first: int, last: int, whole: bool, blame: Any) -> None:
    """For the errors in an action's row, and if `whole` for its width too."""
    for j in range(len(blame)):
        blame[j] = whole * abs(generator(machine.rows, machine.generators, row, j))
    for j in range(first, last):
        amount = abs(generator(machine.rows, machine.generators, row, j))
        if amount:
            _share(machine, j, amount, blame)


@inline
def for_sample(machine: Machine, blame: Any, first: int, last: int, weight: float) -> None:
    """For the errors that one sample has made, each by its size in the next y."""
    rows, n = machine.rows, blame.shape[1]
    for unknown in range(first, last):
        amount, cause = 0.0, 1 + unknown - first
        for row in range(len(rows) - n, len(rows)):
            amount += weight * abs(generator(rows, machine.generators, row, unknown))
        if cause < len(blame):
            whole = TINY
            for j in range(n):
                whole += blame[cause, j]
            for j in range(n):
                blame[0, j] += amount * blame[cause, j] / whole
        else:
            _share(machine, unknown, amount, blame[0])


@inline
def for_width(rows: Any, generators: Any, blame: Any) -> tuple[float, float]:
    """For the next y. Gives the size of the part that is the box's own, and that of the errors."""
    own, whole = TINY, TINY
    for row in range(len(rows) - len(blame), len(rows)):
        whole += rows[row].radius
        for j in range(len(blame)):
            size = abs(generator(rows, generators, row, j))
            own, blame[j] = own + size, blame[j] + _WIDTH * size
    return own, whole - own


@inline
def for_limit(rows: Any, generators: Any, row: int, blame: Any) -> None:
    """Each axis answers for its own generator in a row that met a limit, and some of the rest."""
    own, so_far = 0.0, TINY
    for j in range(len(blame)):
        own, so_far = own + abs(generator(rows, generators, row, j)), so_far + blame[j]
    rest = max(rows[row].radius - own, 0.0)
    for j in range(len(blame)):
        blame[j] = abs(generator(rows, generators, row, j)) + 2 * rest * blame[j] / so_far
