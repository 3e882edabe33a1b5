"""One Newton step on each action of many rollouts, by the Riccati recursion (Li and Todorov 2004).

The gradient comes back through the model's Jacobians. It passes through the best linear feedback
at each later step, so it does not explode where the plant is unstable.
"""

from typing import NamedTuple

import numpy as np


class Expansion(NamedTuple):
    """The rollouts' local models, with the leading axes (step, rollout), in scaled units."""

    jacobian: np.ndarray
    """Of the next state, by the state and then the action."""
    slope: np.ndarray
    """Of the step's cost, by the same."""
    wall_slope: np.ndarray
    wall_curvature: np.ndarray
    """Of the charge for nearing a limit, by each next state."""
    low: np.ndarray
    high: np.ndarray
    """How far each action may move before it meets a bound."""
    damping: np.ndarray
    """Added to the curvature in each action."""


def newton_steps(
    local: Expansion,
    weights: tuple[np.ndarray, np.ndarray],
    final: tuple[np.ndarray, np.ndarray],
    gamma: float,
    radius: float,
) -> tuple[np.ndarray, np.ndarray]:
    """The change of each action that minimises its cost-to-go, and that function's curvature.

    `weights` are the cost's curvatures in the state and the action, and `final` is the value's
    slope and curvature after the last step. The changes ignore the bounds of their own action.
    One that would pass `radius` is shortened by raising its curvature, which keeps its gradient.
    """
    (by_state, by_action), (slope, curvature) = weights, final
    n, unit = len(by_state), np.eye(len(by_action))
    changes, curvatures, diagonal = [], [], np.arange(n)
    for step in map(Expansion._make, reversed(list(zip(*local, strict=True)))):
        curvature = gamma * curvature + by_state
        curvature[:, diagonal, diagonal] += step.wall_curvature
        turned = step.jacobian.mT
        q = step.slope[..., None] + turned @ (gamma * slope + step.wall_slope)[..., None]
        qq = turned @ curvature @ step.jacobian
        qu, quu, qux = q[:, n:], qq[:, n:, n:] + by_action, qq[:, n:, :n]

        damped = quu + step.damping[:, None, None] * unit
        change = -_solve(damped, qu)
        excess = np.maximum(np.abs(change).max(axis=1, keepdims=True) / radius, 1.0)
        change, damped = change / excess, damped * excess
        changes.append(change[..., 0])
        curvatures.append(damped)

        # An action at its bound gives no feedback.
        taken = np.clip(change, step.low[..., None], step.high[..., None])
        free = taken == change
        gain = -_solve(np.where(free & free.mT, damped, unit), qux * free)
        slope = (q[:, :n] + gain.mT @ (qu + quu @ taken) + qux.mT @ taken)[..., 0]
        cross = gain.mT @ (qux + 0.5 * quu @ gain)
        curvature = qq[:, :n, :n] + cross + cross.mT
    return np.array(changes[::-1]), np.array(curvatures[::-1])


def _solve(matrices: np.ndarray, sides: np.ndarray) -> np.ndarray:
    if matrices.shape[-1] == 1:
        return np.asarray(sides / matrices)
    # A rollout that has blown up must not stop the others.
    size = np.trace(matrices, axis1=1, axis2=2)[:, None, None]
    sound, unit = np.isfinite(size) & (size > 0), np.eye(matrices.shape[-1])
    solved = np.linalg.solve(np.where(sound, matrices + 1e-9 * size * unit, unit), sides)
    return np.where(sound, solved, np.nan)
