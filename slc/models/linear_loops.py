"""A servo's loop, linearised in each case: its disturbances, its filter, and how well it does."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from slc.algos.priors import solve_lqr
from slc.errors import PlantError, SettingsError
from slc.models.linear import out_of_reach
from slc.models.servo import ServoModel

Levels = tuple[int, ...]
"""Powers of √10."""

UNSTABLE = 100.0
"""Scores from here on are of loops that are unstable in some case."""
_LEAST_NOISE = 1e-3
"""Of a state's scale: what a sensor whose noise is not given is taken to have."""
_LOAD = 0.1
"""Of an actuator's reach: the usual size of a load that no parameter describes."""
_DISK, _CAUTION = 0.5, 0.7
"""A disk margin below the first counts as more cost, by their ratio to the power of the second."""
_WORK = 5000
"""The most cases, times the square of the loop's size."""


class Linear(NamedTuple):
    """Sampled, and in units of the scales. A drift g that is held adds forcing @ g in a sample."""

    A: np.ndarray
    B: np.ndarray
    forcing: np.ndarray


@dataclass(frozen=True, eq=False)
class LinearLoops:
    servo: ServoModel
    Q: np.ndarray
    R: np.ndarray

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.append(self.servo.scale, self.servo.envelope.reach)

    @cached_property
    def is_linear(self) -> bool:
        steady = self.servo.steady
        points = np.vstack([steady.origin, np.hstack(self.servo.envelope.samples(16, 3))])
        slopes = steady.slopes(points, np.tile(steady.nominal, (len(points), 1)))
        return np.allclose(slopes, slopes[0], 1e-6, 1e-7 * np.abs(slopes[0]).max())

    def _linear(self, setpoints: np.ndarray, parameters: np.ndarray | None = None) -> Linear:
        from scipy.linalg import expm  # slow to import

        steady, n = self.servo.steady, len(self.Q)
        values = np.tile(steady.nominal, (len(setpoints), 1)) if parameters is None else parameters
        units = self.sizes / steady.sizes
        slopes = steady.slopes(self.servo.targets(setpoints, values), values)
        slopes, unit = slopes * units / units[:n, None], np.tile(np.eye(n), (len(values), 1, 1))
        if steady.dynamics.discrete:
            return Linear(unit + slopes[..., :n], slopes[..., n:], unit)
        both = expm(np.block([[slopes[..., :n], unit], [0 * unit, 0 * unit]]))[:, :n]
        return Linear(both[..., :n], both[..., n:] @ slopes[..., n:], both[..., n:])

    @cached_property
    def grid(self) -> np.ndarray:
        """The setpoints that the gain is worked out at, the middle one first."""
        middle = self.servo.declared.setpoint_range.mean(axis=0)[None]
        return middle if self.is_linear else np.vstack([middle, self.servo.setpoints(15)])

    @cached_property
    def nominal(self) -> Linear:
        return self._linear(self.grid)

    @cached_property
    def cases(self) -> tuple[np.ndarray, Linear]:
        """The plants that the loop is tried on, after their setpoints' places in the grid."""
        servo, (setpoints, parameters) = self.servo, self.servo.cases(3)
        if self.is_linear:
            parameters = np.unique(parameters, axis=0)
            setpoints = self.grid.repeat(len(parameters), 0)
        size = 2 * len(self.Q) + len(self.R) * servo.declared.delay
        some = np.random.default_rng(0).permutation(len(setpoints))[: max(_WORK // size**2, 8)]
        gaps = np.abs(servo.scaled(setpoints[some, None]) - servo.scaled(self.grid))
        at = gaps.sum(axis=2).argmin(axis=1)
        return at, self._linear(self.grid[at], parameters[some])

    def require_observable(self) -> None:
        servo, sensors = self.servo, np.eye(len(self.Q))[:, self.servo.declared.measured]
        for A in self.nominal.A:
            if modes := out_of_reach(A.T, sensors, servo.states, on_circle_only=False):
                names = ", ".join(servo.states[i].name for i in servo.declared.measured)
                raise PlantError(
                    f"The state cannot be observed: measuring {names} tells nothing of {modes}, "
                    "which does not die out by itself. Add such a state to `measured`."
                )

    @cached_property
    def directions(self) -> np.ndarray:
        """A disturbance for each sensor, which leaves no offset (Pannocchia and Rawlings 2003).

        Those that act as an uncertain parameter does come first, then loads on the inputs.
        """
        from scipy.linalg import null_space  # slow to import

        servo, steady, n = self.servo, self.servo.steady, len(self.Q)
        declared, (A, B, forcing) = servo.declared, self.nominal
        if not declared.moves_the_goal:
            return np.zeros((n, 0))
        nudges = np.diag(np.ptp(declared.parameter_range, axis=0)) * 1e-4
        points = np.tile(servo.targets(self.grid[:1], steady.nominal[None]), (len(nudges), 1))
        ahead, behind = (steady.drift(points, steady.nominal + s * nudges) for s in (1, -1))
        by_parameter = (ahead - behind).T / 4e-4 / servo.scale[:, None]
        by_input = _LOAD * np.linalg.pinv(forcing[0]) @ B[0]
        weak = 0.1 * np.abs(by_input).max()
        # What each adds to the readings in a steady state, that the states cannot account for.
        unseen = np.delete(np.eye(n), declared.measured, axis=1)
        views = [null_space(((a - np.eye(n)) @ unseen).T).T for a in A]
        views = [views[0] @ view.T @ view @ f for view, f in zip(views, forcing, strict=True)]
        chosen = np.zeros((n, 0))
        for group in (by_parameter, by_input, weak * np.eye(n)):
            while chosen.shape[1] < len(declared.measured) and group.size:
                spare = null_space((views[0] @ chosen).T).T
                effects = spare @ np.array(views) @ group
                strength = (effects * effects[0]).sum(axis=1).min(axis=0)
                strength[strength <= 1e-4 * np.square(forcing[0] @ group).sum(axis=0)] = 0
                if group is by_parameter:  # one that hardly matters would have to grow huge
                    strength[np.linalg.norm(group, axis=0) < 1e-2 * weak] = 0
                if not strength.any():
                    break
                chosen = np.column_stack([chosen, group[:, strength.argmax()]])
        return chosen

    @cached_property
    def is_exact(self) -> bool:
        """Whether the readings are the state."""
        declared = self.servo.declared
        return len(declared.measured) == len(self.Q) and not declared.noise.any()

    @cached_property
    def noise(self) -> np.ndarray:
        declared = self.servo.declared
        noise = declared.noise / self.servo.scale[declared.measured]
        return np.where(noise > 0, noise, _LEAST_NOISE)

    @cached_property
    def believed(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The filter's A and B at each setpoint, and the target's slope in the disturbances."""
        (A, B, forcing), (n, loads) = self.nominal, self.directions.shape
        pushes, m = forcing @ self.directions, B.shape[2]
        below = np.tile(np.eye(loads, n + loads, n), (len(A), 1, 1))
        held = np.tile(self.servo.steady.held * self.sizes, (len(A), 1, 1))
        slope = np.zeros((len(A), n + m, loads))
        if loads:
            slope = -np.linalg.pinv(np.block([[A - np.eye(n), B], [held]]), 1e-13)[..., :n] @ pushes
        return np.block([[A, pushes], [below]]), np.pad(B, [(0, 0), (0, loads), (0, 0)]), slope

    @cached_property
    def kalman(self) -> Callable[[Levels, int], tuple[np.ndarray, ...]]:
        """The process noise, the sensors' variances, the covariance and the gain at a setpoint."""
        (A, B, _), n, measured = self.believed, len(self.Q), self.servo.declared.measured
        sensors = np.eye(A.shape[1])[measured]

        @cache
        def solved(levels: Levels, at: int) -> tuple[np.ndarray, ...]:
            by_state, by_input, by_load = 10.0 ** np.array(levels)
            process = np.diag(np.where(np.arange(A.shape[1]) < n, by_state, by_load))
            process += by_input * B[0] @ B[0].T
            variances = np.full(n, 1e-12 * by_state) if self.is_exact else self.noise**2
            P = solve_lqr(A[at].T, sensors.T, process, variances)[0]
            gain = np.linalg.solve(sensors @ P @ sensors.T + np.diag(variances), P[measured]).T
            return process, variances, P, gain

        return solved

    @cached_property
    def weights(self) -> np.ndarray:
        """Of the next state and the action, scaled."""
        from scipy.linalg import block_diag  # slow to import

        return np.asarray(block_diag(self.Q, self.R) * np.outer(self.sizes, self.sizes))

    def score(self, levels: Levels, K: np.ndarray) -> tuple[float, float]:
        """The logarithm of an episode's cost in the linearised loops, with a charge for a
        slow mode or a thin margin; and that charge."""
        declared, (at, plants), (n, loads) = self.servo.declared, self.cases, self.directions.shape
        try:
            L = np.array([self.kalman(levels, i)[3] for i in at.tolist()])
        except (SettingsError, np.linalg.LinAlgError):
            return np.inf, 0.0
        (A, B, slope), K, m = (x[at] for x in self.believed), K[at], len(self.R)
        measured, size = declared.measured, n + loads + n + m * max(declared.delay, 1)
        # Each signal is a matrix that gives it from the loop's state and the sensors' noise.
        unit = np.tile(np.eye(size + len(measured)), (len(at), 1, 1))
        x, guess, line, noise = np.split(unit, [n, 2 * n + loads, size], axis=1)
        ahead = guess = guess + L @ (x[:, measured] + noise - guess[:, measured])
        for i in reversed(range(declared.delay)):
            ahead = A @ ahead + B @ line[:, i * m : (i + 1) * m]
        target = slope @ guess[:, n:]
        error = np.hstack([ahead[:, :n], line[:, :m]]) - target
        base = target[:, n:] if declared.max_change is None else line[:, :m]
        line = np.hstack([base - K @ error[:, : K.shape[2]], line])
        action = line[:, declared.delay * m :][:, :m]
        x = plants.A @ x + plants.B @ action
        loop, noisy = np.split(np.hstack([x, A @ guess + B @ action, line[:, :-m]]), [size], axis=2)
        costly, steps = np.hstack([x, action]), self.servo.max_steps
        cost = costly.mT @ self.weights @ costly
        poles = np.linalg.eigvals(np.nan_to_num(loop))
        radius = np.abs(poles).max(axis=1)
        if radius.max() >= 1:
            return float(UNSTABLE + radius.max()), 0.0
        total, power = cost[:, :size, :size], loop
        for _ in range((4 * steps).bit_length()):
            total, power = total + power.mT @ total @ power, power @ power
        spread = self._upsets(size) + steps * (noisy * self.noise**2) @ noisy.mT
        costs = (total * spread).sum(axis=(1, 2))
        costs += steps * np.diagonal(cost, axis1=1, axis2=2)[:, size:] @ self.noise**2
        slowest = poles[np.arange(len(at)), np.abs(poles).argmax(axis=1), None]
        turns = np.tile(np.geomspace(1 / steps, np.pi, 24), (len(at), 1))
        z = np.exp(1j * np.hstack([turns, np.angle(slowest)]))[..., None, None]
        push = np.pad(plants.B, [(0, 0), (0, size - n), (0, 0)])[:, None]
        echo = action[:, None, :, :size] @ np.linalg.solve(z * np.eye(size) - loop[:, None], push)
        disk = 1 / np.linalg.norm(echo + np.eye(m) / 2, 2, (2, 3)).max()
        charge = 0.02 * max(steps * np.log(radius.max() + 1e-9) - np.log(1e-5), 0)
        charge += _CAUTION * max(np.log(_DISK / disk), 0)
        return float(np.log(costs.mean()) + charge), float(charge)

    def _upsets(self, size: int) -> np.ndarray:
        """The covariance of what befalls the loop: a start, a new setpoint, a load, and a kick."""
        servo, (n, loads), box = self.servo, self.directions.shape, self.servo.envelope
        starts = np.diag((box.start_high - box.start_low) / servo.scale / 12**0.5)
        steps = np.diag(np.ptp(servo.span, axis=0)[:n] / servo.scale / 6**0.5)
        known, hidden = np.eye(n), np.eye(n)
        hidden[servo.declared.measured] = 0
        # An extended filter begins with a gain that soon finds the hidden states.
        known -= hidden * (1 if self.is_linear else 0.1)
        kicks = _LOAD * self.nominal.B[0]
        upsets = np.zeros((size, 2 * n + loads + kicks.shape[1]))
        upsets[:n] = np.hstack([starts, steps, np.zeros((n, loads)), kicks])
        upsets[n : 2 * n, : 2 * n] = np.hstack([known @ starts, steps])
        upsets[2 * n : 2 * n + loads, 2 * n : 2 * n + loads] = np.eye(loads)
        return upsets @ upsets.T
