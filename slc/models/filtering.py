"""Writing a servo's estimator as one program, from its model and its gains."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from slc.models.derivatives import dense, slopes
from slc.models.estimator import Estimator
from slc.models.graph import apply, times
from slc.models.matrices import factored
from slc.models.motion import Motion
from slc.models.program import Program
from slc.models.schemes import Scheme
from slc.models.servo import ServoModel

Symbols = list[Any]
_FIT, _HIGHEST_DEGREE = 0.01, 6


@dataclass(frozen=True, eq=False)
class Schedule:
    """Numbers as polynomials in the setpoints, which are scaled to ±1."""

    powers: np.ndarray
    coefficients: np.ndarray

    @classmethod
    def fit(cls, at: np.ndarray, values: np.ndarray, sizes: np.ndarray) -> "Schedule":
        """Of the lowest degree that is right to 1% of these sizes, and that the points can fix."""
        each = [len(np.unique(column)) for column in at.T]
        for degree in range(_HIGHEST_DEGREE + 1):
            chosen = itertools.combinations_with_replacement(range(len(each) + 1), degree)
            powers = np.array([[c.count(i) for i in range(len(each))] for c in chosen], int)
            powers = powers[(powers < each).all(axis=1)]
            if len(powers) > len(at):
                break
            terms = np.prod(at[:, None] ** powers, axis=2)
            found = cls(powers, np.linalg.lstsq(terms, values)[0])
            if (np.abs(terms @ found.coefficients - values) <= _FIT * sizes).all():
                break
        return found

    def __call__(self, at: Symbols) -> Symbols:
        terms = [math.prod(map(pow, at, row), start=1.0) for row in self.powers.tolist()]
        return times(self.coefficients.T, terms)


@dataclass(frozen=True, eq=False)
class Filter:
    """A Kalman filter for the state and the disturbances, each of which is 1 at its usual size."""

    directions: np.ndarray
    """What each disturbance adds to the states' drift in a sample."""
    process_noise: np.ndarray
    sensor_noise: np.ndarray
    """A covariance and variances, in the plant's units."""
    covariance: np.ndarray
    gain: np.ndarray
    """Those two in the steady state, before a reading and for it."""
    extended: bool
    """Whether the gain is worked out anew in each sample."""


@dataclass(frozen=True, eq=False)
class Blueprint:
    servo: ServoModel
    filter: Filter
    gain: Schedule
    target: Schedule
    """The nominal steady state. It is exact, also beyond the range, if the plant `is_linear`."""
    is_linear: bool
    lag: np.ndarray
    """From the error: how far each setpoint is from the one that it would cost least to stop at."""

    def view(
        self, state: Symbols, last: Symbols, setpoint: Symbols, target: Symbols, leash: Any
    ) -> Symbols:
        """The LQR aims no further from that one than `leash`, as a share of its range."""
        servo, n, m = self.servo, len(state), len(self.servo.inputs)
        error = [self._error(i, state[i], target[i]) for i in range(n)]
        error += list(np.subtract(last, target[n:])) * (servo.declared.max_change is not None)
        context, lags = (
            self._scaled(setpoint),
            zip(times(self.lag, error), self._ranges, strict=True),
        )
        aim = list(np.add(setpoint, [lag - _clip(lag, -leash * w, leash * w) for lag, w in lags]))
        shift = np.subtract(self._guess(aim), self._guess(setpoint))
        gain = np.array(self.gain(self._scaled(aim)), object).reshape(m, -1)
        wanted = (target[n:] + shift[n:]) * (len(error) == n) - gain @ (error - shift[: len(error)])
        if servo.declared.moves_the_goal:
            context += list((target[n:] - servo.steady.origin[n:]) * (1 / servo.envelope.reach))
        return [*error, *context, *wanted]

    @cached_property
    def program(self) -> Program:
        """The estimator's, with the leash as its last input."""
        declared, sizes = self.servo.declared, map(len, self._memory[0])
        return Program.build(self._sample, *sizes, len(declared.measured), len(self._ranges), 1)

    def estimator(self, leash: float | None) -> Estimator:
        """With no leash given, it takes one as the last entry of each observation."""
        box, declared = self.servo.envelope, self.servo.declared
        (first, sizes), program = self._memory, self.program
        if leash is not None:
            program = Program.build(
                lambda x: self.program.on_symbols([*x, leash]), program.inputs - 1
            )
        starts = np.array([box.start_low, box.start_high])[:, declared.measured]
        # A little less, so that rounding cannot pass the limit.
        change = np.zeros(0) if declared.max_change is None else declared.max_change * (1 - 1e-9)
        return Estimator(
            program,
            *(np.concatenate(first), np.concatenate(sizes)),
            *(box.action_low, box.action_high, change),
            np.hstack([starts, declared.setpoint_range]),
        )

    @cached_property
    def _memory(self) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """First values and sizes: of the past commands, newest first; of a flag that is 1 once
        there has been a reading; of the estimate; its covariance; and the target's correction."""
        servo, box, kalman, n = self.servo, self.servo.envelope, self.filter, len(self.servo.states)
        measured, loads = servo.declared.measured, kalman.directions.shape[1]
        count, size = servo.declared.delay + 1, len(kalman.covariance)
        middle = np.append((box.start_low + box.start_high) / 2, np.zeros(loads))
        doubt = np.append((box.start_high - box.start_low) ** 2 / 12, np.full(loads, 1 / 3))
        doubt[measured] = 0
        covariance = np.zeros(0)
        if kalman.extended:
            after = kalman.covariance - kalman.gain @ kalman.covariance[measured]
            doubt = np.maximum(doubt, np.diag(after))
            doubt[measured] = kalman.sensor_noise
            covariance = (np.diag(doubt) / self._units)[np.triu_indices(size)]
        refined = len(servo.steady.origin) * (servo.declared.moves_the_goal and not self.is_linear)
        parts = [
            (np.tile(servo.steady.origin[n:], count), np.tile(box.reach, count)),
            (np.zeros(min(size, 1)), np.ones(min(size, 1))),
            (middle[:size], np.append(servo.scale, np.ones(loads))[:size]),
            (covariance, np.ones(len(covariance))),
            (np.zeros(refined), np.append(servo.scale, box.reach)[:refined]),
        ]
        return [first for first, _ in parts], [sizes for _, sizes in parts]

    @cached_property
    def _units(self) -> np.ndarray:
        """Of the covariance in the memory, so that its entries come to be about 1."""
        kalman, measured = self.filter, self.servo.declared.measured
        spread = np.sqrt(np.diag(kalman.covariance - kalman.gain @ kalman.covariance[measured]))
        return np.outer(spread, spread)

    @cached_property
    def _motion(self) -> Motion:
        """The nominal equations, with the disturbances as more inputs after the action."""
        assert self.servo.model is not None
        motion, directions = self.servo.model.motion, self.filter.directions
        names = tuple(map(str, range(directions.shape[1])))

        def equations(x: Symbols, u: Symbols, d: Symbols) -> Symbols:
            added = times(directions / (1 if motion.discrete else motion.dt), d)
            return list(np.add(motion.rates.on_symbols([*x, *u]), added))

        program = Program.build(equations, *motion.sizes, len(names))
        return replace(motion, equations=program, parameters=dict.fromkeys(names, 0.0), free=names)

    @cached_property
    def _prediction(self) -> Program:
        """The next estimate, from one and an action. It takes the fewest substeps that will do."""
        servo, motion, n = self.servo, self._motion, len(self.servo.states)
        points = np.vstack([servo.span, np.hstack(servo.envelope.samples(16))])
        drift = servo.steady.slopes(points, np.tile(servo.steady.nominal, (len(points), 1)))
        pace = math.ceil(1.5 * np.abs(np.linalg.eigvals(np.nan_to_num(drift[..., :n]))).max())
        stiff, shares = Scheme.of(True, 1) if pace > 12 else Scheme.of(False, max(pace, 1))

        def step(x: Any, d: Symbols, u: Symbols) -> Symbols:
            if motion.exact:
                return [*motion.program.on_symbols([*x, *u, *d, motion.dt])[:n], *d]
            for share in shares:
                x = motion.steps.substep(stiff, np.array(x, object), u + d, share * motion.dt)[0]  # type: ignore[arg-type]
            return [*x, *d]

        return Program.build(step, n, len(motion.free), len(servo.inputs))

    def _sample(self, *inputs: Symbols) -> Symbols:
        line, begun, estimate, covariance, correction, reading, setpoint, (leash,) = inputs
        servo, m, n = self.servo, len(self.servo.inputs), len(self.servo.states)
        commands = [line[i : i + m] for i in range(0, len(line), m)]
        if estimate:
            found, later = self._filtered(estimate, covariance, commands[-1], reading)
            read = dict(zip(servo.declared.measured, reading, strict=True))
            first = [read.get(i, value) for i, value in enumerate(self._memory[0][2].tolist())]
            # An estimate that has left the equations' domain starts afresh.
            size = abs(sum(found) + sum(later))
            sound = apply("below", size, 1e30, begun[0], 0.0)
            estimate = _chosen(sound, found, first)
            covariance = _chosen(sound, later, self._memory[0][3].tolist())
        state = estimate or [reading[servo.declared.measured.index(i)] for i in range(n)]
        target, correction = self._target(setpoint, state[n:], correction)
        for command in reversed(commands[:-1]):
            ahead = self._prediction.on_symbols([*state, *command])
            state = _chosen(_is_finite(ahead), self._within_limits(ahead), state)
        view = self.view(state[:n], commands[0], setpoint, target, leash)
        return [*line[:-m], *[1.0] * len(begun), *estimate, *covariance, *correction, *view]

    def _filtered(
        self, estimate: Symbols, covariance: Symbols, action: Symbols, reading: Symbols
    ) -> tuple[Symbols, Symbols]:
        """A prediction over the last sample, corrected by each reading in turn."""
        kalman, size, measured = self.filter, len(estimate), self.servo.declared.measured
        ends, rows = slopes(self._prediction, [*estimate, *action], range(size * kalman.extended))
        x = np.array(ends, object)
        if not kalman.extended:
            misses = [self._error(i, y, x[i]) for i, y in zip(measured, reading, strict=True)]
            return self._within_limits(x + times(kalman.gain, misses)), []
        upper, P = np.triu_indices(size), np.empty((size, size), object)
        P[upper] = P.T[upper] = covariance * self._units[upper]
        A = dense(rows, size, object)
        P = A @ P @ A.T + kalman.process_noise
        for i, y, variance in zip(measured, reading, kalman.sensor_noise.tolist(), strict=True):
            P.T[upper] = P[upper]
            gain = P[i] * [1 / (P[i, i] + variance)]
            x, P = x + gain * [self._error(i, y, x[i])], P - np.outer(gain, P[i])
            P[i] = P[:, i] = gain * variance  # the same, with no difference of large numbers
        return self._within_limits(x), list(P[upper] * (1 / self._units[upper]))

    def _target(self, setpoint: Symbols, loads: Symbols, correction: Symbols) -> tuple[Any, Any]:
        """One Newton step in each sample. It is exact for a linear plant."""
        servo, steady, n = self.servo, self.servo.steady, len(self.servo.states)
        if not servo.declared.moves_the_goal:
            return steady.origin.tolist(), []
        guess = self._guess(setpoint)
        point = np.array(guess, object) + (correction or 0.0)
        size, motion = len(point), self._motion
        rates, rows = slopes(motion.rates, [*point, *loads], range(size))
        drift, jacobian = np.array(rates, object), dense(rows, size, object)
        if motion.discrete:
            drift = np.array([self._error(i, drift[i], point[i]) for i in range(n)], object)
            jacobian = jacobian - np.eye(n, size)
        aims = [*setpoint, *(steady.held @ steady.origin)[len(setpoint) :]]
        misses = np.append(drift, np.subtract(times(steady.held, list(point)), aims))
        sizes = np.append(servo.scale, servo.envelope.reach)
        units = np.append(1 / servo.scale, 1 / np.abs(steady.held * sizes).max(axis=1))
        matrix = np.vstack([jacobian, steady.held]) * np.outer(units, sizes)
        # The rows of the held states come first: they are constant, and settle their own columns.
        order = [*range(n, size), *range(n)]
        steps = factored(matrix[order].tolist(), pivot=True)((misses * units)[order])
        if self.is_linear:
            return list(point - steps * sizes), []
        moved = (correction - np.array([_clip(step, -1.0, 1.0) for step in steps]) * sizes).tolist()
        moved = [
            _clip(v, -4 * most, 4 * most) for v, most in zip(moved, sizes.tolist(), strict=True)
        ]
        correction = _chosen(_is_finite(steps), moved, [0.0] * size)
        return list(np.add(guess, correction)), correction

    @cached_property
    def _ranges(self) -> list[float]:
        return list(self.servo.widths.tolist())

    def _scaled(self, setpoint: Symbols, most: float = 1.0) -> Symbols:
        return [
            _clip(share, -most, most) for share in self.servo.scaled(np.array(setpoint, object))
        ]

    def _guess(self, setpoint: Symbols) -> Symbols:
        return self.target(self._scaled(setpoint, math.inf if self.is_linear else 1.0))

    def _error(self, i: int, value: Any, goal: Any) -> Any:
        error = value - goal
        if i in self.servo.steady.angles:
            return error - math.tau * apply("round", error * (1 / math.tau))
        return error

    def _within_limits(self, state: Any) -> Symbols:
        """The equations may mean nothing beyond them."""
        box, state = self.servo.envelope, list(state)
        for i in set(box.limited if self.filter.extended else ()) - set(self.servo.steady.angles):
            state[i] = _clip(state[i], float(box.limit_low[i]), float(box.limit_high[i]))
        return list(state)


def _clip(value: Any, low: Any, high: Any) -> Any:
    return apply("minimum", apply("maximum", value, low), high)


def _is_finite(values: Sequence[Any]) -> Any:
    return apply("below", abs(sum(values)), 1e30, 1.0, 0.0)


def _chosen(flag: Any, then: Sequence[Any], otherwise: Sequence[Any]) -> Symbols:
    return [apply("below", 0.5, flag, a, b) for a, b in zip(then, otherwise, strict=True)]
