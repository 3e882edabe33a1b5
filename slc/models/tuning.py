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
from slc.algos.regulator import Regulator
from slc.errors import PlantError
from slc.models.envelope import Envelope
from slc.models.estimator import Estimator
from slc.models.filtering import Blueprint, Filter, Schedule
from slc.models.graph import TraceError
from slc.models.linear import stabilising_gain
from slc.models.linear_loops import UNSTABLE, Levels, LinearLoops
from slc.models.servo import ServoModel

_LEASHES = (np.inf, 0.5, 0.3, 0.2, 0.14, 0.1, 0.05)
"""How far ahead the LQR may aim, as a share of a setpoint's range."""
_SLOWER = 0.8
"""The share of the rate limit that must be enough to keep the loop from swinging."""
_TRIALS, _LONGEST = 96, 1000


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


@dataclass(frozen=True, eq=False)
class Tuner(LinearLoops):
    @np.errstate(all="ignore")
    def design(self) -> Design:
        self.require_observable()
        try:
            if self.servo.declared.max_change is None:
                tuned = (self._tuned(level) for level in (0, 2, -2, 4))
                level = next((t[1] for t in tuned if t[0] < UNSTABLE), 0)
                return self._built(level)[1]
            ladder = [(level,) for level in range(-6, 1, 3)]
            return self._built(*_descend(lambda at: self._built(*at)[0], ladder, -12, 6))[1]
        except TraceError as error:
            raise PlantError(f"This plant is too large for an estimator: {error}.") from None

    def _gains(self, level: int) -> tuple[np.ndarray, np.ndarray]:
        """P at the middle setpoint, and K at each. Both are scaled."""
        servo, n, m, price = self.servo, len(self.Q), len(self.R), 10 ** (level / 2)
        change, ones, found = servo.declared.max_change, np.ones(n + m), []
        Q, R, names = self.weights[:n, :n], price * self.weights[n:, n:], servo.states
        if change is not None:
            shares, names = change / servo.envelope.reach, servo.states + servo.inputs
            Q, R = self.weights, np.diag(price * np.trace(self.weights) / (shares + 1e-9) ** 2)
        sides = [side * ones[:size] for size in (len(Q), len(Q), m) for side in (-1, 1)]
        box = Envelope(*sides, 0 * sides[0])  # type: ignore[call-arg]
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
        score = cache(lambda levels: self.score(levels, K)[0])
        levels = _descend(score, firsts, -18, 6, varied)
        return score(levels), level, levels, P, K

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
        process, variances, covariance, gain = self.kalman(levels, 0)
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
        return np.log(cost) + (score if score >= UNSTABLE else self.score(levels, K)[1]), design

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
