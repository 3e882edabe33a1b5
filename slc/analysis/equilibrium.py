"""The closed loop's equilibrium and its linearisation, for a plant given by its equations."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from slc.algos.controller import ControlLaw
from slc.algos.ops import numpy_ops
from slc.algos.regulator import wrapped
from slc.analysis.target import Target
from slc.models.estimator import Servo
from slc.models.signals import Signal, listed
from slc.training.simulation import Simulation

_MARGIN = 1e-6
"""Finite differences cannot tell an eigenvalue this near the unit circle from one on it."""
_SHOWN = 6
_PATH_POINTS, _LARGEST_PATH = 24, 64


@dataclass(frozen=True)
class ClosedLoop:
    """A state that the loop holds, the action there, and the sampled loop's eigenvalues."""

    state: np.ndarray
    action: np.ndarray
    eigenvalues: np.ndarray
    """Largest first, with those of a delay and a memory. Inside the unit circle is stable."""
    names: tuple[Signal, ...] = field(repr=False)

    @property
    def spectral_radius(self) -> float:
        return float(np.abs(self.eigenvalues).max())

    @property
    def unstable(self) -> bool:
        return self.spectral_radius > 1 + _MARGIN

    @property
    def marginal(self) -> bool:
        return abs(self.spectral_radius - 1) <= _MARGIN

    @property
    def time_constant(self) -> float:
        """Of the slowest mode, in steps. Infinite unless that decays."""
        radius = max(self.spectral_radius, 1e-9)
        return -1 / math.log(radius) if radius < 1 - _MARGIN else math.inf

    def __str__(self) -> str:
        kind = "unstable" if self.unstable else "marginal" if self.marginal else "locally stable"
        roots = [f"{z if z.imag else z.real:.4g}" for z in self.eigenvalues[:_SHOWN]]
        roots += ["..."] * (len(self.eigenvalues) > _SHOWN)
        return (
            f"The closed loop is {kind} at {listed(self.names, list(self.state))}. Its eigenvalues "
            f"are {', '.join(roots)}, with a largest modulus of {self.spectral_radius:.6g}."
        )


class OpenLoop(NamedTuple):
    """The loop cut at the controller's output, about its equilibrium and in the plant's units.

    z' = A z + B (the action applied), and the action asked for is C z. The loop is A + B C.
    """

    A: np.ndarray
    B: np.ndarray
    C: np.ndarray


@dataclass(frozen=True, eq=False)
class LoopMap:
    """One step of the whole loop without noise, on rows of (state, delayed actions, memory)."""

    simulation: Simulation
    law: ControlLaw
    target: Target

    def begin(self, states: np.ndarray) -> np.ndarray:
        return self.settled(
            self.simulation.begin(states), self.simulation.plant.description.goal_action
        )

    def settled(self, inner: np.ndarray, actions: np.ndarray | None) -> np.ndarray:
        """Rows with the first memory, or with an estimator's after a rest under these actions."""
        memory = np.tile(self.law.first_memory, (len(inner), 1))
        if isinstance(self.law, Servo) and actions is not None:
            memory = self.law.estimator.resting_memory(self.simulation.observe(inner, {}), actions)
        return np.hstack([inner, memory])

    def step(self, rows: np.ndarray, applied: np.ndarray | None = None) -> tuple[np.ndarray, ...]:
        """The next rows, the actions asked for, and which rows passed a limit."""
        inner, memory = np.hsplit(rows, [rows.shape[1] - len(self.law.first_memory)])
        memory, asked = self.law(memory, self.simulation.observe(inner, {}), numpy_ops)
        inner, _, failed = self.simulation.step(inner, asked if applied is None else applied, {})
        fit = self.simulation.plant.fit
        return np.hstack([inner, memory]), np.clip(asked, fit.low, fit.high), failed

    def between(self, rows: np.ndarray, origin: np.ndarray) -> np.ndarray:
        """Their differences in the entries that can change, each over its size."""
        angles = np.flatnonzero(self.target.angles).tolist()
        return np.asarray(wrapped(rows - origin, angles, numpy_ops) / self.sizes)[..., self.live]

    def moved(self, origin: np.ndarray, by: np.ndarray) -> np.ndarray:
        rows = np.tile(origin, (len(by), 1))
        rows[:, self.live] += by * self.sizes[self.live]
        return rows

    @property
    def constant(self) -> list[int]:
        return [*self.target.constant, *self.simulation.constant]

    @cached_property
    def live(self) -> np.ndarray:
        return np.delete(np.arange(len(self.sizes)), self.constant)

    @cached_property
    def reach(self) -> np.ndarray:
        reach = self.target.scale[self.target.actions]
        return np.where(reach > 0, reach, 1.0)

    @cached_property
    def sizes(self) -> np.ndarray:
        plant, count = self.simulation.plant, len(self.law.first_memory)
        rows = self.begin(np.array([plant.start_state(seed) for seed in range(4)]))
        inner, largest = rows.shape[1] - count, np.zeros(count)
        if isinstance(self.law, Servo):
            largest, count = self.law.estimator.memory_scale, 0
        for _ in range(20 * bool(count)):
            rows = self.step(rows)[0]
            largest = np.fmax(largest, np.abs(rows[:, inner:]).max(axis=0))
        states = np.asarray(plant.description.scale)
        delayed = np.resize(self.reach, inner - len(states))
        return np.r_[states, delayed, np.where(largest > 0, largest, 1.0)]

    @cached_property
    def nudge(self) -> float:
        """The step of the differences: small, but far above what float32 rounds away."""
        known = self.simulation.plant.description
        level = np.max(np.abs(np.asarray(known.center)) / known.scale)
        return float(np.clip(1e-5 * level, 1e-4, 1e-2))

    @property
    def slack(self) -> float:
        """How much an equilibrium may seem to move in a step, through such rounding."""
        return 1e-7 if self.nudge <= 1e-4 else 1e-2 * self.nudge

    def slopes(self, at: np.ndarray, applied: np.ndarray | None = None) -> list[np.ndarray]:
        """Of the next row and of the action, in the scaled entries."""
        nudges = self.nudge * np.eye(len(self.live))
        rows = self.moved(at, np.vstack([nudges, -nudges]))
        held = None if applied is None else np.tile(applied, (len(rows), 1))
        after, asked, _ = self.step(rows, held)
        changes = self.between(*np.split(after, 2)), np.subtract(*np.split(asked, 2))
        return [np.nan_to_num(change.T / (2 * self.nudge)) for change in changes]

    @np.errstate(all="ignore")
    def rest_near(self, start: np.ndarray) -> "Equilibrium | None":
        from scipy.optimize import least_squares  # slow to import

        def row(shift: np.ndarray) -> np.ndarray:
            return np.asarray(self.moved(start, shift[None])[0])

        def motion(shift: np.ndarray) -> np.ndarray:
            return np.nan_to_num(self.between(self.step(row(shift)[None])[0][0], row(shift)))

        def slope(shift: np.ndarray) -> np.ndarray:
            return np.asarray(self.slopes(row(shift))[0] - np.eye(len(shift)))

        if not np.abs(start / self.sizes).max() < 1e12:
            return None
        shift = np.zeros(len(self.live))
        if np.abs(motion(shift)).max() > 1e-13:
            shift = least_squares(motion, shift, slope, gtol=1e-15, max_nfev=25).x
        after, asked, failed = self.step(row(shift)[None])
        if failed[0] or np.abs(self.between(after, row(shift))).max() > self.slack:
            return None
        return Equilibrium(self, row(shift), asked[0], self.slopes(row(shift))[0])


@dataclass(frozen=True, eq=False)
class Equilibrium:
    loop: LoopMap
    row: np.ndarray
    action: np.ndarray
    jacobian: np.ndarray
    """In the scaled entries that can change."""

    @property
    def state(self) -> np.ndarray:
        return self.row[: self.loop.simulation.size]

    @cached_property
    def closed(self) -> ClosedLoop:
        roots = np.linalg.eigvals(self.jacobian).astype(complex)
        roots = np.where(np.abs(roots) < 1e-9, 0, roots)[np.argsort(-np.abs(roots), kind="stable")]
        known = self.loop.simulation.plant.description
        near = wrapped(self.state - known.center, known.angles, numpy_ops)
        state = known.center + np.where(np.abs(near / known.scale) < 1e-7, 0, near)
        return ClosedLoop(state, self.action, roots, known.states)

    def opened(self) -> OpenLoop:
        loop, sizes = self.loop, self.loop.sizes[self.loop.live]
        by_row, asked = loop.slopes(self.row, self.action)
        nudges = loop.nudge * np.diag(loop.reach)
        applied = self.action + np.vstack([nudges, -nudges])
        after = loop.step(np.tile(self.row, (len(applied), 1)), applied)[0]
        by_action = loop.between(*np.split(after, 2)).T / (2 * loop.nudge * loop.reach)
        return OpenLoop(sizes[:, None] * by_row / sizes, sizes[:, None] * by_action, asked / sizes)

    @property
    def has_an_idle_mode(self) -> bool:
        """Whether a mode on the unit circle lies in a state that no start moves off its goal."""
        roots, vectors = np.linalg.eig(self.jacobian)
        flat = np.isin(self.loop.live, np.flatnonzero(self.loop.target.unexcited))
        return bool((np.abs(vectors[flat][:, np.abs(roots) >= 1 - _MARGIN]) > 0.01).any())

    def captures(self, rows: np.ndarray) -> np.ndarray:
        """Which of these rows are bound to end here, however slowly.

        The linearised loop says which way each would go. At points all along that way, the true
        loop must keep its limits, and lower a Lyapunov function by half as much as the linear one.
        """
        from scipy.linalg import solve_discrete_lyapunov  # slow to import

        loop, J, span = self.loop, self.jacobian, 12 * self.closed.time_constant
        if span == math.inf or len(J) > _LARGEST_PATH:
            return np.zeros(len(rows), bool)
        times = np.r_[np.geomspace(1, span + 1, _PATH_POINTS), np.linspace(0, span, _PATH_POINTS)]
        away = loop.between(rows, self.row)
        path = np.vstack([away @ np.linalg.matrix_power(J.T, t) for t in set(map(int, times))])
        after, _, failed = loop.step(loop.moved(self.row, path))
        linear, P = path @ J.T, solve_discrete_lyapunov(J.T, np.eye(len(J)))
        now, then, miss = (
            np.sqrt(np.abs(np.sum(z @ P * z, axis=1)))
            for z in (path, linear, loop.between(after, self.row) - linear)
        )
        holds = (miss <= (now - then) / 2) | (np.abs(path).max(axis=1) <= 3 * loop.nudge)
        constant = loop.constant
        same = (rows[:, constant] == self.row[constant]).all(axis=1)
        return np.asarray(same & (holds & ~failed).reshape(-1, len(rows)).all(axis=0))
