"""The classical design for a servo, with nothing left to tune.

The gain is the LQR's at each setpoint. The filter's noise levels are those that give the
linearised loop the least cost over all corners of the parameters. Under a rate limit the LQR also
weighs each change of the action, by as much as does best on the real loop.
"""

import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from slc.algos.ops import numpy_ops
from slc.algos.priors import solve_lqr
from slc.algos.regulator import Regulator
from slc.errors import PlantError, SettingsError
from slc.models.estimator import Estimator
from slc.models.filtering import Blueprint, Filter, Schedule
from slc.models.graph import TraceError
from slc.models.linear import out_of_reach, stabilising_gain
from slc.models.servo import ServoModel

Levels = tuple[int, ...]
"""Powers of √10."""

_LEAST_NOISE = 1e-3
"""Of a state's scale: what a sensor whose noise is not given is taken to have."""
_LOAD = 0.1
"""Of an actuator's reach: the usual size of a load that no parameter describes."""
_DISK, _CAUTION = 0.5, 0.7
"""A disk margin below the first counts as more cost, by their ratio to the power of the second."""
_WORK = 5000
_LEASHES = (np.inf, 0.5, 0.3, 0.2, 0.14, 0.1, 0.05)
_SLOWER = 0.8
_UNSTABLE, _TRIALS, _LONGEST = 100.0, 96, 1000


class Design(NamedTuple):
    blueprint: Blueprint
    leash: float
    estimator: Estimator
    regulator: Regulator
    """The inner law. Its gain is the one in the middle of the setpoints."""
    cost_to_go: np.ndarray
    scale: np.ndarray
    """The usual size of each error in the view."""


_DESIGNS: dict[str, Design] = {}


def design_for(servo: ServoModel, Q: np.ndarray, R: np.ndarray) -> Design:
    """It takes a second or so, and a plant's copies share it."""
    assert servo.model is not None
    facts = *vars(servo.declared).values(), servo.steady.held, servo.max_steps, Q, R
    key = servo.model.fingerprint + repr([np.asarray(fact).tolist() for fact in facts])
    if key not in _DESIGNS:
        if len(_DESIGNS) >= 16:
            del _DESIGNS[next(iter(_DESIGNS))]
        _DESIGNS[key] = Tuner(servo, Q, R).design()
    return _DESIGNS[key]


class Linear(NamedTuple):
    """Sampled, and in units of the scales. A drift g that is held adds forcing @ g in a sample."""

    A: np.ndarray
    B: np.ndarray
    forcing: np.ndarray


@dataclass(frozen=True, eq=False)
class Tuner:
    servo: ServoModel
    Q: np.ndarray
    R: np.ndarray

    @np.errstate(all="ignore")
    def design(self) -> Design:
        self._require_observable()
        try:
            if self.servo.declared.max_change is None:
                tuned = (self._tuned(level) for level in (0, 2, -2, 4))
                level = next((t[1] for t in tuned if t[0] < _UNSTABLE), 0)
                return self._built(level)[1]
            ladder = [(level,) for level in range(-6, 1, 3)]
            return self._built(*_descend(lambda at: self._built(*at)[0], ladder, -12, 6))[1]
        except TraceError as error:
            raise PlantError(f"This plant is too large for an estimator: {error}.") from None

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

    def _require_observable(self) -> None:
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
    def _kalman(self) -> Callable[[Levels, int], tuple[np.ndarray, ...]]:
        """The process noise, the sensors' variances, the covariance and the gain at a setpoint."""
        (A, B, _), n, measured = self.believed, len(self.Q), self.servo.declared.measured
        sensors = np.eye(A.shape[1])[measured]

        @cache
        def kalman(levels: Levels, at: int) -> tuple[np.ndarray, ...]:
            by_state, by_input, by_load = 10.0 ** np.array(levels)
            process = np.diag(np.where(np.arange(A.shape[1]) < n, by_state, by_load))
            process += by_input * B[0] @ B[0].T
            variances = np.full(n, 1e-12 * by_state) if self.is_exact else self.noise**2
            P = solve_lqr(A[at].T, sensors.T, process, variances)[0]
            gain = np.linalg.solve(sensors @ P @ sensors.T + np.diag(variances), P[measured]).T
            return process, variances, P, gain

        return kalman

    @cached_property
    def weights(self) -> np.ndarray:
        """Of the next state and the action, scaled."""
        from scipy.linalg import block_diag  # slow to import

        return np.asarray(block_diag(self.Q, self.R) * np.outer(self.sizes, self.sizes))

    def _gains(self, level: int) -> tuple[np.ndarray, np.ndarray]:
        """P at the middle setpoint, and K at each. Both are scaled."""
        servo, n, m, price = self.servo, len(self.Q), len(self.R), 10 ** (level / 2)
        change, ones, found = servo.declared.max_change, np.ones(n + m), []
        Q, R, names = self.weights[:n, :n], price * self.weights[n:, n:], servo.states
        if change is not None:
            shares, names = change / servo.envelope.reach, servo.states + servo.inputs
            Q, R = self.weights, np.diag(price * np.trace(self.weights) / (shares + 1e-9) ** 2)
        sides = [side * ones[:size] for size in (len(Q), len(Q), m) for side in (-1, 1)]
        box = type(servo.envelope)(*sides, 0 * sides[0])  # type: ignore[call-arg]
        for A, B, _ in zip(*self.nominal, strict=True):
            if change is not None:
                A, B = np.block([[A, B], [np.eye(m, n + m, n)]]), np.vstack([B, np.eye(m)])
            found.append(stabilising_gain(A, B, Q, R, box, names))
        return found[0][0], np.array([K for _, K in found])

    def _tuned(self, level: int) -> tuple[float, int, Levels, np.ndarray, np.ndarray]:
        """The best filter for this price on the action, and the score that it has."""
        P, K = self._gains(level)
        varied = [not self.is_exact, not self.is_exact, bool(self.directions.size)]
        tries = [(-12, -8, -4), (-7, -3, 1), (-6, -3, 0)]
        firsts = itertools.product(*(t if v else (-4,) for t, v in zip(tries, varied, strict=True)))
        score = cache(lambda levels: self._score(levels, K)[0])
        levels = _descend(score, firsts, -18, 6, varied)
        return score(levels), level, levels, P, K

    def _score(self, levels: Levels, K: np.ndarray) -> tuple[float, float]:
        """The logarithm of an episode's cost in the linearised loops, with a charge for a
        slow mode or a thin margin; and that charge."""
        declared, (at, plants), (n, loads) = self.servo.declared, self.cases, self.directions.shape
        try:
            L = np.array([self._kalman(levels, i)[3] for i in at.tolist()])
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
            return float(_UNSTABLE + radius.max()), 0.0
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

    @cached_property
    def _built(self) -> Callable[[int], tuple[float, Design]]:
        return cache(self._build)

    def _build(self, level: int) -> tuple[float, Design]:
        """The design for this price on the action, and how it does on the real loop."""
        score, _, levels, P, K = self._tuned(level)
        servo, declared, n = self.servo, self.servo.declared, len(self.Q)
        if not np.isfinite(score):
            raise PlantError("No Kalman filter was found: the sensors barely show some state.")
        units = np.append(servo.scale, np.ones(self.directions.shape[1]))
        process, variances, covariance, gain = self._kalman(levels, 0)
        seen, kept = units[declared.measured], 0 if self.is_exact and len(units) == n else None
        kalman = Filter(
            self.directions * servo.scale[:, None],
            process * np.outer(units, units),
            variances * seen**2,
            (covariance * np.outer(units, units))[:kept, :kept],
            gain * units[:, None] / seen,
            extended=not (self.is_linear or self.is_exact),
        )
        sizes, reach = self.sizes[: K.shape[2]], servo.envelope.reach[:, None]
        K, least = K * reach / sizes, 0.01 * np.abs(K).max(axis=2, keepdims=True) * reach / sizes
        flat = (x.reshape(len(K), -1) for x in (K, np.abs(K) + least))
        gains = Schedule.fit(servo.scaled(self.grid), *flat)
        P, ends = P / np.outer(sizes, sizes), self.grid[0] + np.diag(servo.widths) / 2
        nominal = np.tile(servo.steady.nominal, (len(ends), 1))
        high, low = (servo.targets(at, nominal) for at in (ends, 2 * self.grid[0] - ends))
        along = (high - low)[:, : len(P)] / servo.widths[:, None]
        lag = np.linalg.pinv(along @ P @ along.T) @ along @ P
        blueprint = Blueprint(servo, kalman, gains, self._targets, self.is_linear, lag)
        free, rest = blueprint.estimator(None), servo.steady.origin[n:] * (len(sizes) == n)
        regulator = Regulator(K[0], 0 * sizes, rest, *free.choices, servo.steady.angles)
        regulator = replace(regulator, extras=free.view_size - len(sizes))
        cost, leash, scale = self._tried(free, regulator)
        design = Design(blueprint, leash, blueprint.estimator(leash), regulator, P, scale)
        return np.log(cost) + (score if score >= _UNSTABLE else self._score(levels, K)[1]), design

    @cached_property
    def _targets(self) -> Schedule:
        servo, grid = self.servo, self.grid
        grid = np.vstack([grid, grid + np.diag(servo.widths)]) if self.is_linear else grid
        targets = servo.targets(grid, np.tile(servo.steady.nominal, (len(grid), 1)))
        return Schedule.fit(servo.scaled(grid), targets, 0.1 * self.sizes * (not self.is_linear))

    def _tried(self, free: Estimator, regulator: Regulator) -> tuple[float, float, np.ndarray]:
        """On the real loop: the least cost, with a charge for episodes that do not settle; the
        leash that gives it; and the usual errors then."""
        servo, rng, size = self.servo, np.random.default_rng(0), len(regulator.goal)
        leashes = np.array(_LEASHES if servo.declared.commanded else _LEASHES[:1])
        shares, noise = rng.random((_TRIALS, servo.draws)), servo.declared.noise
        # Every other episode is the hardest kind, with a slower actuator. Only its end counts.
        is_hard, k = np.arange(len(leashes) * _TRIALS) % 2 == 0, len(servo.widths)
        shares[::2] = shares[::2].round()
        shares[::2, servo.draws - k :] = 1 - shares[::2, servo.draws - 2 * k : servo.draws - k]
        most = np.where(
            is_hard[:, None] & bool(len(free.max_change)), _SLOWER * regulator.high, np.inf
        )
        rows = np.tile(servo.begin(servo.draw(shares)), (len(leashes), 1))
        memory, steps = np.tile(free.first_memory, (len(rows), 1)), min(servo.max_steps, _LONGEST)
        costs, errors, live = (
            np.zeros((steps, len(rows))),
            np.zeros((len(rows), size)),
            np.arange(len(rows)),
        )
        for step in range(steps):
            seen = np.column_stack([servo.observe(rows), leashes[live // _TRIALS]])
            seen[:, : len(noise)] += rng.normal(0, noise, (_TRIALS, len(noise)))[live % _TRIALS]
            memory, view = free.sense(memory, seen, numpy_ops)
            choice = np.clip(regulator(memory, view, numpy_ops)[1], -most[live], most[live])
            memory, action = free.act(memory, choice, numpy_ops)
            if step <= min(steps // 4, 50):
                errors[live] = np.fmax(errors[live], np.abs(view[:, :size]))
            rows, costs[step, live], failed = servo.step(rows, action, exactly=False)
            costs[:, live[failed]] = np.nan
            rows, memory, live = rows[~failed], memory[~failed], live[~failed]
            if not len(live):
                break
        totals = ~is_hard * costs.sum(axis=0) + steps * costs[-max(steps // 10, 1) :].mean(axis=0)
        totals = np.fmin(totals, self._loss).reshape(len(leashes), -1).mean(axis=1)
        best = int(np.argmax(totals <= 1.01 * totals.min()))
        scale = np.median(errors.reshape(len(leashes), -1, size)[best, 1::2], axis=0)
        scale = np.clip(scale, 0.1 * self.sizes[:size], 10 * self.sizes[:size])
        scale[list(regulator.angles)] = np.minimum(scale[list(regulator.angles)], 1.0)
        return float(totals[best]), float(leashes[best]), scale

    @cached_property
    def _loss(self) -> float:
        """The charge for an episode that fails: that of staying far off all the while."""
        return float(10 * self.servo.max_steps * np.trace(self.weights))


def _descend(
    score: Callable[[Levels], float],
    firsts: Iterable[Levels],
    lowest: int,
    highest: int,
    varied: Iterable[bool] = (True,),
) -> Levels:
    """From the best of these points, on to a neighbour for as long as one is clearly better."""
    best, free = min(firsts, key=score), [(-1, 0, 1) if v else (0,) for v in varied]
    while True:
        near = (tuple(np.add(best, move).tolist()) for move in itertools.product(*free))
        found = min((at for at in near if lowest <= min(at) <= max(at) <= highest), key=score)
        if not score(found) < score(best) - 2e-3:
            return best
        best = found
