"""The proof near the goal: an ellipsoid in which every sample is a contraction.

If the slope of one sample is at most L < 1 throughout a ball of radius ρ, and its centre moves by
at most (1 - L) ρ, the ball is mapped into itself. By Banach's theorem it then holds exactly one
equilibrium, and every state in it converges to that.
"""

import itertools
import math
from fractions import Fraction

import numpy as np

from slc.algos.controller import ControlLaw
from slc.models.model import Model
from slc.proof.ellipsoid import Ellipsoid
from slc.proof.kernels import bound
from slc.proof.loop import Loop

ROUNDING = 1e-11
"""The goal counts as an equilibrium if a sample moves it by less than this share of its size."""
NEAREST = 1e-8
"""The true equilibrium must be proved to lie within this share of that size from the goal."""
_SLACK = 0.3
"""The share of the slowest pole's margin that is given up for a rounder ellipsoid."""
_UP = 1 + 1e-12
"""Covers the rounding of a few sums and products of positive numbers."""


class _Obstacle(Exception):
    """Why nothing is proved near the goal, and so nothing at all."""


def homes_of(loop: Loop, turns: np.ndarray) -> np.ndarray:
    """In y, the goal after these whole turns."""
    return np.ascontiguousarray(loop.coordinates(math.tau * turns))


def find(
    model: Model, law: ControlLaw, low: np.ndarray, high: np.ndarray
) -> tuple[Loop, Ellipsoid | None, str | None]:
    """The loop in a frame that suits it, and a large ellipsoid that contracts, or why none does."""
    loop = Loop(model, law, np.diag(model.scale))
    try:
        loop = Loop(model, law, _frame(loop))
    except _Obstacle as obstacle:
        return loop, None, str(obstacle)
    goal = np.zeros((1, len(low)))
    radius = float(np.abs(loop.coordinates(np.diag(high - low + model.scale))).sum())
    for _ in range(100):
        if check(loop, radius, goal):
            for factor in (2**0.5, 2**0.25):
                radius *= factor if check(loop, radius * factor, goal) else 1
            turns = [turn for turn in _turns(model, low, high) if check(loop, radius, turn[None])]
            return loop, check(loop, radius, np.array(turns)), None
        radius /= 2
    why = "The goal may lie on a limit or a sharp kink, or the loop may converge too slowly there"
    return loop, None, f"no ellipsoid round the goal could be shown to contract. {why}"


def check(loop: Loop, radius: float, turns: np.ndarray) -> Ellipsoid | None:
    """The ellipsoid of this radius, if it can be shown to contract round each of these homes."""
    program, next_y, slopes = loop.local
    limits, contraction, offset = loop.limits(program), 0.0, np.zeros(len(next_y))
    for turn, home in zip(turns, homes_of(loop, turns), strict=True):
        corners = np.nextafter(home - radius, -np.inf), np.nextafter(home + radius, np.inf)
        rows = bound(program, *corners).rows
        low, high = rows["low"], rows["high"]
        needed = np.concatenate([next_y, slopes.ravel(), limits["row"].astype(int)])
        inside = (limits["low"] <= low[limits["row"]]) & (high[limits["row"]] <= limits["high"])
        if not (np.isfinite(rows["size"][needed]).all() and inside.all()):
            return None
        slope = largest_gain(low[slopes], high[slopes])
        moved = bound(program, home, home).rows[next_y]
        drift = _length(np.maximum(moved["high"] - home, home - moved["low"]))
        if not (slope < 1 and drift * _UP <= (1 - slope) * radius):
            return None
        contraction, distance = max(contraction, slope), drift / (1 - slope) * _UP
        # A home that is whole turns away is itself rounded.
        misplaced = np.abs(loop.frame @ home - math.tau * turn) + 1e-14 * (
            abs(loop.frame) @ abs(home)
        )
        offset = np.maximum(
            offset, (np.linalg.norm(loop.frame, axis=1) * distance + misplaced) * _UP
        )
    if not (radius > 1e-90 and (offset <= NEAREST * _size(loop)).all()):
        return None
    return Ellipsoid(loop.frame, radius, turns, _pole(loop), contraction, offset)


def largest_gain(low: np.ndarray, high: np.ndarray) -> float:
    """A bound on the 2-norm of every matrix between these two."""
    middle = 0.5 * (low + high)
    spread = np.maximum(high - middle, middle - low) * _UP
    gains = [float(np.linalg.norm(matrix, 2)) * _UP + 1e-100 for matrix in (middle, spread)]
    if sum(gains) < 1 and not all(map(_gain_is_below, (middle, spread), gains)):
        return math.inf
    return sum(gains) * _UP


def _gain_is_below(matrix: np.ndarray, gain: float) -> bool:
    """Whether gain² I - MᵀM is positive definite, decided in whole numbers, without LAPACK."""
    entries = [Fraction(entry) for entry in (*matrix.ravel().tolist(), gain)]
    unit, n = max(entry.denominator for entry in entries), len(matrix)
    *whole, top = (int(entry * unit) for entry in entries)
    scaled = np.array(whole, object).reshape(n, n)
    rest, previous = np.diag(np.array([top * top] * n, object)) - scaled.T @ scaled, 1
    for _ in range(n):  # Bareiss's elimination, whose pivots are the leading minors
        pivot = rest[0, 0]
        if pivot <= 0:
            return False
        rest = (pivot * rest[1:, 1:] - np.outer(rest[1:, 0], rest[0, 1:])) // previous
        previous = pivot
    return True


def _pole(loop: Loop) -> float:
    """The size of the slowest pole of the linearised loop."""
    program, next_y, slopes = loop.local
    matrix = bound(program, *np.zeros((2, len(next_y)))).rows["centre"][slopes]
    return float(np.abs(np.linalg.eigvals(matrix)).max())


def _length(vector: np.ndarray) -> float:
    return math.hypot(*vector.tolist()) * _UP


def _size(loop: Loop) -> np.ndarray:
    return np.maximum(np.abs(loop.goal), loop.model.scale)


def _frame(loop: Loop) -> np.ndarray:
    """Coordinates in which the linearised loop shrinks every ball, from a Lyapunov equation."""
    from scipy.linalg import schur, solve_discrete_lyapunov  # slow to import

    model, (program, next_y, slopes) = loop.model, loop.local
    rows = bound(program, *np.zeros((2, len(next_y)))).rows
    if not np.isfinite(rows["size"][next_y]).all():
        raise _Obstacle("the equations are not defined all round the goal")
    moved = np.abs(rows["centre"][next_y]) * model.scale
    if (moved > ROUNDING * _size(loop)).any():
        worst = int(np.argmax(moved / _size(loop)))
        raise _Obstacle(
            f"the goal is no equilibrium of the closed loop: one sample from it, "
            f"{model.states[worst].name} has moved by {moved[worst]:.2g}. A policy without a core "
            "settles beside its goal, with an offset"
        )
    beside = np.full(len(next_y), 1e-40)
    rows = bound(program, -beside, beside).rows
    if not np.isfinite(rows["size"][slopes]).all():
        raise _Obstacle(
            "the loop jumps or has an infinite slope at the goal, as sign, round, floor, a root "
            "or an `if` can make it"
        )
    matrix, slowest = rows["centre"][slopes], _pole(loop)
    if not slowest < 1:
        raise _Obstacle(
            f"the linearised loop is not stable at the goal: it has a pole of size {slowest:.6g}"
        )
    rate = slowest + _SLACK * (1 - slowest)
    weights = solve_discrete_lyapunov(matrix.T / rate, np.eye(len(matrix)))
    sizes, axes = np.linalg.eigh(weights / np.trace(weights))
    frame = axes / np.sqrt(np.maximum(sizes, 1e-16))
    # A ball is the same after a rotation. This one makes the loop triangular, so that it turns
    # the boxes that hold the errors as little as possible.
    frame = frame @ schur(np.linalg.solve(frame, matrix @ frame))[1]
    return model.scale[:, None] * frame


def _turns(model: Model, low: np.ndarray, high: np.ndarray) -> list[np.ndarray]:
    """The goal, and the same pose a few whole turns away."""
    assert model.goal is not None
    angles, spare = list(model.angles), 3 if len(model.angles) == 1 else 1
    first, last = (
        np.rint((end - model.goal)[angles] / math.tau).astype(int) for end in (low, high)
    )
    ranges = [
        range(max(min(a, 0) - spare, -9), min(max(b, 0) + spare, 9) + 1)
        for a, b in zip(first, last, strict=True)
    ]
    counts = sorted(itertools.islice(itertools.product(*ranges), 10**5), key=np.linalg.norm)[:27]
    turns = np.zeros((len(counts), len(low)))
    turns[:, angles] = counts
    return list(turns)
