"""Short rollouts through the model, and what their derivatives say that the policy should do."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from slc.algos.core import Core
from slc.algos.newton import Expansion, newton_steps
from slc.algos.ops import numpy_ops
from slc.models.model import Model

OnStates = Callable[[np.ndarray], np.ndarray]

_WALL_FROM = 0.95
"""The share of the way from the goal to a limit at which nearing it starts to cost."""
_PEN = 1.2
RUNAWAY = 10.0
"""The ‖z‖ at which a rollout is given up."""
_KICK = 2.0
"""The spread of the pushes that are tried on the first actions, in halves of their range."""
_KICK_GAIN = 0.01
"""The share of the cost-to-go that a push must save to be followed."""
_DAMPING, _RADIUS = 0.01, 1.0
_TRACE = 0.9
"""λ of the critic's TD(λ) targets."""
_ADVANTAGE = 2.0
"""How much more a push's gain counts than a gradient's, since few pushes find one."""


class Rollouts(NamedTuple):
    """With the leading axes (step, rollout). `states` has one step more."""

    states: np.ndarray
    actions: np.ndarray
    costs: np.ndarray
    """With the charge for nearing a limit."""
    failed: np.ndarray
    pull: np.ndarray
    """Where a push proved better than the policy: the curvature that accounts for its gain."""


class Lessons(NamedTuple):
    """For each step of each rollout."""

    action: np.ndarray
    curvature: np.ndarray
    """Of the cost-to-go about that action, in halves of the actions' ranges."""
    cost_to_go: np.ndarray


@dataclass(eq=False)
class Planner:
    model: Model
    core: Core
    gamma: float
    wall: float = 100.0
    """The charge for nearing a limit, were it by the whole way, in mean first costs."""

    @cached_property
    def half(self) -> np.ndarray:
        return np.asarray(self.model.action_high - self.model.action_low) / 2

    def roll(
        self,
        start: np.ndarray,
        steps: int,
        policy: OnStates,
        value: OnStates,
        rng: np.random.Generator,
    ) -> Rollouts:
        """From each start the best of three: the policy, and the policy pushed either way at first.

        The pushes find what no gradient points to, such as a swing-up with one swing less.
        """
        model, count = self.model, len(start)
        push = _KICK * self.half * rng.standard_normal((count, len(self.half)))
        push, held = np.vstack([0 * push, push, -push]), rng.integers(1, steps + 1, (3 * count, 1))
        state, rows = np.tile(start, (3, 1)), []
        for step in range(steps):
            own = policy(state)
            action = np.clip(own + push * (step < held), model.action_low, model.action_high)
            after, cost, excess = model.step(state, action, None, numpy_ops)
            held_in = np.clip(np.where(np.isnan(after), state, after), *self._pen)
            if not np.array_equal(held_in, after):
                after, cost = held_in, model.cost(state, action, held_in, numpy_ops)
            rows.append((state, action, cost, ~(excess <= 0), action - own))
            state = after
        states, actions, costs, failed, pushed = map(np.array, zip(*rows, strict=True))
        states = np.concatenate([states, state[None]])
        costs = np.maximum(costs - self._goal_cost, 0.0)
        if self._walls:
            costs += self._wall_weight * np.square(self._intrusion(states[1:])).sum(-1)
        totals = self.gamma ** np.arange(steps) @ costs + self.gamma**steps * value(state)
        totals = np.nan_to_num(totals, nan=np.inf, posinf=np.inf).reshape(3, count)
        totals[0] *= 1 - _KICK_GAIN
        best = totals.argmin(axis=0) * count + np.arange(count)
        sizes = np.square(pushed[:, best] / np.where(self.half > 0, self.half, 1)).sum(-1)
        gain = np.nan_to_num(totals[0] - totals.min(axis=0), posinf=0.0)
        pull = _ADVANTAGE * 2 * gain / (sizes.sum(0) + 1e-9) * (sizes > 1e-6)
        return Rollouts(states[:, best], actions[:, best], costs[:, best], failed[:, best], pull)

    def improve(self, rollouts: Rollouts, value: OnStates) -> Lessons:
        states, actions, costs, _, pull = rollouts
        values = value(states.reshape(-1, states.shape[-1])).reshape(states.shape[:2])
        final = self._value_expansion(states[-1], values[-1], value)
        local = self._expansion(rollouts, _DAMPING * values[:-1])
        change, curvature = newton_steps(local, self._weights, final, self.gamma, _RADIUS)
        size = np.trace(curvature, axis1=2, axis2=3)
        change *= (size / (size + pull))[..., None]
        curvature += pull[..., None, None] * np.eye(len(self.half))
        cost_to_go = values.copy()
        for step in reversed(range(len(costs))):
            later = _TRACE * cost_to_go[step + 1] + (1 - _TRACE) * values[step + 1]
            cost_to_go[step] = costs[step] + self.gamma * later
        return Lessons(actions + self.half * change, curvature, cost_to_go[:-1])

    def _expansion(self, rollouts: Rollouts, damping: np.ndarray) -> Expansion:
        model, scale, (states, actions, *_) = self.model, self.core.scale, rollouts
        x, u, after = (a.reshape(-1, a.shape[-1]) for a in (states[:-1], actions, states[1:]))
        _, by_state, by_action, _ = model.slopes(x, u, None, numpy_ops)
        units = np.append(scale, self.half)
        jacobian = np.nan_to_num(np.concatenate([by_state, by_action], -1), posinf=0, neginf=0)
        jacobian *= units / scale[:, None]
        point, sizes = np.hstack([x, u, after]), np.append(units, scale)
        here = self._cost(point)
        slope = np.stack([(self._cost(point + d) - here) / 1e-7 for d in np.diag(1e-7 * sizes)], -1)
        shape, intrusion = actions.shape[:2], self._intrusion(states[1:])
        gain, half = 2 * self._wall_weight, np.where(self.half > 0, self.half, 1)
        reach = scale / np.where(intrusion > 0, self._rooms[1], self._rooms[0])
        return Expansion(
            jacobian.reshape(*shape, len(scale), -1),
            (slope[:, : len(units)] + (slope[:, None, len(units) :] @ jacobian)[:, 0]).reshape(
                *shape, -1
            ),
            gain * intrusion * reach,
            gain * (intrusion != 0) * reach**2,
            (model.action_low - actions) / half,
            (model.action_high - actions) / half,
            damping,
        )

    def _value_expansion(
        self, state: np.ndarray, values: np.ndarray, value: OnStates
    ) -> tuple[np.ndarray, np.ndarray]:
        """The critic's slope by differences, which smooth it; and Φ's curvature, in proportion."""
        n, matrix = state.shape[-1], self.core.phi_matrix()
        nudges = np.diag(0.01 * self.core.scale)[:, None]
        ahead, behind = (value((state + sign * nudges).reshape(-1, n)) for sign in (1, -1))
        z = self.core.scaled(self.model.error(state, numpy_ops), numpy_ops)
        ratio = values / (((z @ matrix) * z).sum(-1) + 1e-300)
        return (ahead - behind).reshape(n, -1).T / 0.02, 2 * ratio[:, None, None] * matrix[:n, :n]

    def _cost(self, points: np.ndarray) -> np.ndarray:
        """Of rows that hold a state, an action and the next state."""
        n = len(self.core.scale)
        return np.asarray(
            self.model.cost(points[:, :n], points[:, n:-n], points[:, -n:], numpy_ops)
        )

    @cached_property
    def _weights(self) -> tuple[np.ndarray, np.ndarray]:
        """The cost's curvature about the goal, by wide differences, so that |x| has one too."""
        regulator, n = self.core.regulator, len(self.core.scale)
        goal = np.append(regulator.goal, regulator.goal_action)
        nudges = np.diag(0.05 * np.append(self.core.scale, self.half))

        def cost(first: float, second: float) -> np.ndarray:
            points = (goal + first * nudges[:, None] + second * nudges).reshape(-1, len(goal))
            return self._cost(np.hstack([points, points[:, :n]])).reshape(nudges.shape)

        hessian = np.nan_to_num(cost(1, 1) + cost(-1, -1) - cost(1, -1) - cost(-1, 1)) / 0.1**2

        def convex(block: np.ndarray) -> np.ndarray:
            roots, vectors = np.linalg.eigh(block)
            return np.asarray((vectors * np.abs(roots)) @ vectors.T)

        return convex(hessian[:n, :n]), convex(hessian[n:, n:])

    @cached_property
    def _goal_cost(self) -> float:
        """What no controller can save, and what would otherwise add up for ever."""
        regulator = self.core.regulator
        point = np.concatenate([regulator.goal, regulator.goal_action, regulator.goal])
        return float(self._cost(point[None])[0])

    @cached_property
    def usual_cost(self) -> float:
        """Of a first step."""
        model = self.model
        starts = np.random.default_rng(0).uniform(
            model.start_low, model.start_high, (256, len(model.scale))
        )
        actions = np.tile(self.core.regulator.goal_action, (len(starts), 1))
        costs = model.cost(starts, actions, starts, numpy_ops)
        return abs(float(np.nanmean(costs)) - self._goal_cost) or 1.0

    @property
    def _wall_weight(self) -> float:
        return self.wall * self.usual_cost

    @cached_property
    def _walls(self) -> bool:
        return bool(np.isfinite(self.model.limits).any())

    @cached_property
    def _rooms(self) -> np.ndarray:
        """From the goal down to each lower limit, and up to each upper one."""
        distances = np.abs(np.array(self.model.limits) - self.core.regulator.goal)
        return np.asarray(np.maximum(distances, 1e-3 * self.core.scale))

    @cached_property
    def _pen(self) -> tuple[np.ndarray, np.ndarray]:
        """Where a rollout that runs away is held, so that it still says which way to steer."""
        reach = np.minimum(_PEN * self._rooms, RUNAWAY * self.core.scale)
        reach[:, list(self.model.angles)] = _PEN * self._rooms[:, list(self.model.angles)]
        goal = self.core.regulator.goal
        low, high = self.model.start_low, self.model.start_high
        return np.minimum(goal - reach[0], low), np.maximum(goal + reach[1], high)

    def _intrusion(self, states: np.ndarray) -> np.ndarray:
        """How far each state is into the margin before a limit. It is negative at a lower one."""
        error, (below, above) = states - self.core.regulator.goal, self._rooms
        return np.asarray(
            np.maximum(error / above - _WALL_FROM, 0) + np.minimum(error / below + _WALL_FROM, 0)
        )
