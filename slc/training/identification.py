"""The LQR of a simulator, from its steps about a goal that the user gives.

Each round plays the last round's LQR with a smaller dither, and so gathers steps nearer the goal.
A model is judged on the round after it, whose steps it was not fitted to.
"""

import math
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count
from typing import NamedTuple

import numpy as np

from slc.algos.ops import numpy_ops
from slc.algos.regulator import Regulator
from slc.plants.adapter import AdaptedPlant, NotFiniteError
from slc.plants.habits import trace

MOST_SIGNALS = 40
"""Observations and actions together. The steps needed grow with the square of their number."""
TOLERANCE = 0.25
"""The share of a step's change that a model may miss."""
_MOST_OFFSET = 0.05
"""As a share of the usual error."""
_DITHERS = (0.3, 0.1, 0.1, 0.03, 0.01, 0.003, 0.003)
"""As shares of the actuator's reach."""
_FIRST_SEED = 2**31 - 2**20
_BRIEF, _NEAR, _LOST = 8, 0.5, 30.0


class Identified(NamedTuple):
    regulator: Regulator
    """Its gain is zero if no model predicted well."""
    cost_to_go: np.ndarray
    scale: np.ndarray
    note: str


class _Steps(NamedTuple):
    obs: np.ndarray
    action: np.ndarray
    cost: np.ndarray
    next_obs: np.ndarray


class _Design(NamedTuple):
    regulator: Regulator
    cost_to_go: np.ndarray
    slopes: np.ndarray
    """From the scaled error and action to the scaled change of the observation."""
    offset: np.ndarray
    """The scaled error at which the model says that this regulator rests."""


@np.errstate(all="ignore")
def identify(
    plant: AdaptedPlant, goal: np.ndarray, goal_action: np.ndarray | None, cost_sign: float
) -> Identified:
    """Without a `goal_action`, the one that holds the goal is estimated too."""
    low, high = plant.fit.low, plant.fit.high
    rest = (low + high) / 2 if goal_action is None else goal_action
    idle = Regulator(np.zeros((len(low), len(goal))), goal, rest, low, high)
    study = _Study(plant, cost_sign, idle, goal_action is None, np.full(len(goal), np.inf))
    steps = study.gather(idle, 0.5, _BRIEF)
    scale = np.sqrt(np.square(steps.obs - goal).mean(0)) if len(steps.obs) else 0 * goal
    study.scale = scale = np.where(scale > 1e-6 * np.abs(goal), scale, np.maximum(np.abs(goal), 1))
    best, least, blur = None, math.inf, 1.0
    for dither in _DITHERS if len(goal) + len(low) <= MOST_SIGNALS else ():
        design = study.design(steps, blur)
        fresh = study.gather(design.regulator if design else idle, dither, plant.max_steps)
        if design and (miss := study.miss(design, fresh)) < least:
            best, least = design, miss
        steps, blur = _Steps(*map(np.concatenate, zip(steps, fresh, strict=True))), dither
    model = f"linear model from {len(steps.cost):,} steps"
    found = f"A {model} misses {least:.1%} of the motion near the goal"
    if best and least <= TOLERANCE and np.abs(best.offset).max() <= _MOST_OFFSET:
        held = f" The goal's action is {best.regulator.goal_action}." * study.finds_action
        return Identified(best.regulator, best.cost_to_go, scale, f"{found}.{held}")
    if len(goal) + len(low) > MOST_SIGNALS:
        note = f"slc fits a linear model to at most {MOST_SIGNALS} observations and actions."
    elif best is None:
        note = (
            f"No LQR of a {model} brought the plant near its goal. Check goal and goal_action, "
            "and that episodes start within an LQR's reach."
        )
    elif least <= TOLERANCE:
        note = (
            f"The goal is no equilibrium: by a {model}, an LQR would rest at "
            f"{goal + best.offset * scale}. Check goal and goal_action."
        )
    else:
        note = (
            f"{found}, and {TOLERANCE:.0%} is allowed. Noise, friction, a state that is not "
            "observed, or a goal_action that does not hold the goal are the usual causes."
        )
    return Identified(idle, np.zeros((len(goal),) * 2), scale, note)


@dataclass
class _Study:
    plant: AdaptedPlant
    cost_sign: float
    idle: Regulator
    finds_action: bool
    scale: np.ndarray
    seeds: "count[int]" = field(default_factory=lambda: count(_FIRST_SEED))
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    @property
    def reach(self) -> np.ndarray:
        half = (self.idle.high - self.idle.low) / 2
        return np.where(half > 0, half, 1.0)

    def gather(self, law: Regulator, dither: float, length: int) -> _Steps:
        """A round: two episodes or more, with several steps for each term of a quadratic."""

        def act(obs: np.ndarray) -> np.ndarray | None:
            if np.abs((obs - law.goal) / self.scale).max() > _LOST:
                return None
            push = dither * reach * self.rng.standard_normal(len(reach))
            return np.asarray(law.action(obs - law.goal, numpy_ops) + push)

        reach, (m, n) = self.reach, law.gain.shape
        wanted = max(300, 2 * min(n + m, MOST_SIGNALS) ** 2)
        parts = [_Steps(np.zeros((0, n)), np.zeros((0, m)), np.zeros(0), np.zeros((0, n)))]
        for _ in range(wanted):
            with suppress(NotFiniteError):
                one = trace(self.plant, next(self.seeds), act, length)
                # The step that fails may end anywhere, and at any price.
                if (k := len(one.signals) - one.terminated) > 0:
                    cost = self.cost_sign * one.signals[:k]
                    parts.append(_Steps(one.obs[:k], one.actions[:k], cost, one.obs[1 : k + 1]))
            if len(parts) > 2 and sum(len(part.cost) for part in parts) >= wanted:
                break
        return _Steps(*map(np.concatenate, zip(*parts, strict=True)))

    def scaled(self, steps: _Steps, law: Regulator) -> tuple[np.ndarray, np.ndarray]:
        """The error and the action side by side, and the change that followed."""
        point = [(steps.obs - law.goal) / self.scale, (steps.action - law.goal_action) / self.reach]
        return np.hstack(point), (steps.next_obs - steps.obs) / self.scale

    def design(self, steps: _Steps, blur: float) -> _Design | None:
        """Fit the motion and the cost to second order. Steps beyond `blur` count for less."""
        from scipy.linalg import solve_discrete_are  # slow to import

        (point, change), n = self.scaled(steps, self.idle), len(self.scale)
        size, (rows, columns) = point.shape[1], np.triu_indices(point.shape[1])
        terms = np.hstack([np.ones((len(point), 1)), point, point[:, rows] * point[:, columns]])
        weight = (np.square(point).sum(1, keepdims=True) + blur**2) ** -1.0
        with suppress(np.linalg.LinAlgError, ValueError):
            targets = weight * np.column_stack([change, steps.cost])
            fit = np.linalg.lstsq(weight * terms, targets, 1e-10)[0]
            slopes, price = fit[1 : size + 1, :n], np.zeros((size, size))
            price[rows, columns] = fit[size + 1 :, n]
            values, axes = np.linalg.eigh((price + price.T) / 2)
            # A cost that is flat about the goal, such as a bonus for surviving, weighs all alike.
            is_flat = values.max() <= 1e-9 * np.abs(steps.cost).mean()
            price = (axes * (1 if is_flat else np.maximum(values, 1e-6 * values.max()))) @ axes.T
            price = (price + price.T) / 2
            # A reading that never moves, such as a setpoint, is no mode to be steered.
            A, B = np.diag(change.any(0)) + slopes[:n].T, slopes[n:].T
            P = solve_discrete_are(A, B, price[:n, :n], price[n:, n:], s=price[:n, n:])
            gain = np.linalg.solve(price[n:, n:] + B.T @ P @ B, B.T @ P @ A + price[n:, :n])
            drift, before = fit[0, :n], self.idle.goal_action
            if self.finds_action:
                rest = before - self.reach * np.linalg.lstsq(B, drift)[0]
                self.idle = replace(self.idle, goal_action=rest.clip(self.idle.low, self.idle.high))
                drift = drift + B @ ((self.idle.goal_action - before) / self.reach)
            offset = np.linalg.solve(np.eye(n) - A + B @ gain, drift)
            law = replace(self.idle, gain=gain * self.reach[:, None] / self.scale)
            return _Design(law, P / np.outer(self.scale, self.scale), slopes, offset)
        return None

    def miss(self, design: _Design, steps: _Steps) -> float:
        """The share of the motion near the goal that it gets wrong, if enough steps were near."""
        point, change = self.scaled(steps, design.regulator)
        distance = np.sqrt(np.square(point[:, : len(self.scale)]).mean(1))
        near = distance <= min(np.median(distance), _NEAR) if len(point) else distance > 0
        if near.sum() < 5 * point.shape[1]:
            return math.inf
        wrong = change[near] - point[near] @ design.slopes
        return float(np.linalg.norm(wrong) / np.linalg.norm(change[near]))
