"""One substep of each method, on floats or on symbols, and a sample under error control."""

from collections.abc import Callable

import numpy as np

from slc.models.envelope import Envelope
from slc.models.graph import Scalar

Rate = Callable[[np.ndarray], np.ndarray]
Substep = Callable[[bool, np.ndarray, np.ndarray, np.ndarray, np.ndarray], np.ndarray]
"""substep(stiff, states, inputs, times, lengths), with a column for each case."""

# RODAS, of Hairer and Wanner. Its last stage is added to the point at which it was taken.
GAMMA = 0.25
_FIFTH = (1.221224509226641, 6.019134481288629, 12.53708332932087, -0.6878860361058950)
_POINTS = (
    (),
    (1.544,),
    (0.9466785280815826, 0.2557011698983284),
    (3.314825187068521, 2.896124015972201, 0.9986419139977817),
    _FIFTH,
    (*_FIFTH, 1.0),
)
_CARRIED = (
    (),
    (-5.6688,),
    (-2.430093356833875, -0.2063599157091915),
    (-0.1073529058151375, -9.594562251023355, -20.47028614809616),
    (7.496443313967647, -10.24680431464352, -33.99990352819905, 11.70890893206160),
    (8.083246795921522, -7.981132988064893, -31.52159432874371, 16.31930543123136, -6.058818238834),
)
_TURNS_STIFF, _MOST_ATTEMPTS = 400, 6000


def runge_kutta(rate: Rate, x: np.ndarray, h: Scalar) -> tuple[np.ndarray, np.ndarray]:
    """The classic method of order 4: the next state, and a cheap, high guess at its error.

    The guess is the distance from a method of order 3. That is blind to a corner, and to a state
    that only integrates others, so the rate's bend is added.
    """
    half, whole, sixth = np.array([[h / 2], [h], [h / 6]])
    k1 = rate(x)
    k2 = rate(x + k1 * half)
    k3 = rate(x + k2 * half)
    k4 = rate(x + k3 * whole)
    outer, inner = k1 + k4, k2 + k3
    end = x + (outer + 2.0 * inner) * sixth
    return end, (abs(k4 - rate(end)) + abs(outer - inner)) * sixth


def rosenbrock(rate: Rate, x: np.ndarray, h: Scalar, solve: Rate) -> tuple[np.ndarray, np.ndarray]:
    """The same from an L-stable method that needs no iteration. `solve` applies (I / γh - J)⁻¹."""
    stages: list[np.ndarray] = []
    for weights, carried in zip(_POINTS, _CARRIED, strict=True):
        point = x + sum(w * k for w, k in zip(weights, stages, strict=True))
        memory = sum((w * k for w, k in zip(carried, stages, strict=True)), 0.0 * x)
        stages.append(solve(rate(point) + memory * [1 / h]))
    return point + stages[-1], abs(stages[-1])


def controlled(
    substep: Substep,
    start: np.ndarray,
    inputs: np.ndarray,
    dt: float,
    envelope: Envelope,
    *,
    stiff: bool = False,
    jumps: bool = False,
    share: float = 1e-3,
) -> tuple[np.ndarray, np.ndarray]:
    """One sample for each column, in substeps as short as it needs: the states, and the excess.

    Each substep is compared with two of half its length, and may use `share` of a sample's
    allowed error. That is small, because a runaway multiplies early errors. A case that cannot be
    carried on has left the equations' domain: its excess is NaN, and its state is the last one
    reached, or the first one past a limit.
    """
    states, excess = start.copy(), np.full(start.shape[1], -np.inf)
    longest = dt / 8 if envelope.limited and share < 1 else dt
    # Beside a jump, the error shrinks no faster than the substep does.
    share, shortest = (max(share, 0.05), dt / 512) if jumps else (share, 0.0)
    live, x, u = np.arange(len(excess)), start, inputs
    t: np.ndarray = np.zeros(len(live))
    h: np.ndarray = np.full(len(live), dt * (1e-4 if stiff else 0.03 if share < 1 else 1))
    for attempt in range(_MOST_ATTEMPTS if share < 1 else 60):
        stiff = stiff or (attempt == _TURNS_STIFF and not jumps)
        h = np.minimum(h, dt - t)
        middle = substep(stiff, x, u, t, h / 2)
        end = substep(stiff, middle, u, t + h / 2, h / 2)
        error = envelope.mismatch(substep(stiff, x, u, t, h), end) / share
        good = (error <= 1) | ((h <= shortest) & (error < np.inf))
        worst = envelope.excess(end)
        if envelope.limited:
            worst = np.maximum(worst, envelope.excess(turning_point(x, middle, end)))
        x, t, inside = np.where(good, end, x), t + h * good, excess[live] <= 0
        states[:, live[inside]] = x[:, inside]
        excess[live] = np.where(good, np.maximum(excess[live], worst), excess[live])
        h = h * np.minimum(np.maximum(0.85 * error**-0.2, 0.1), 5)
        h = np.minimum(np.where(error < np.inf, np.maximum(h, shortest), h), longest)
        done = t >= dt * (1 - 1e-12)
        ended = done | (h < dt * np.where(inside | stiff, 1e-13, 1e-6))
        if ended.any():
            states[:, live[done]] = x[:, done]
            excess[live[ended & ~done]] = np.nan
            live, x, u, t, h = (part[..., ~ended] for part in (live, x, u, t, h))
            if not len(live):
                break
    excess[live] = np.nan
    # On its way to infinity, the last state reached means nothing, and its cost would swamp others.
    escaped = np.isnan(excess) & (envelope.distance(states) > 100 * (1 + envelope.distance(start)))
    return np.where(escaped, start, states), excess


def turning_point(start: np.ndarray, middle: np.ndarray, end: np.ndarray) -> np.ndarray:
    """The peak of the parabola through three even points, if it lies between them."""
    slope, bend = (end - start) / 2, start - 2 * middle + end
    return np.where(np.abs(slope) < np.abs(bend), middle - slope * slope / (2 * bend), middle)
