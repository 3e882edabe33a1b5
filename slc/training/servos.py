"""Training the law inside an estimator. Whatever it trains on, it is judged on the real loop."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from slc.algos.core import DEAD_ZONE, Core
from slc.algos.networks import silenced
from slc.algos.ops import Arithmetic, numpy_ops
from slc.errors import PlantError
from slc.models.estimator import Estimator
from slc.models.model import Slopes, Step
from slc.models.program import Program
from slc.models.tuning import Design
from slc.plants.vector import Fleet
from slc.plants.vector import Step as Transition
from slc.training.episodes import BatchPolicy, Evaluation, Start
from slc.training.homecoming import STARTS, Course, Trial
from slc.training.rollouts import Planner
from slc.training.selection import Candidate, CoreSelection
from slc.training.simulation import Chance, ServoSimulation, Simulation
from slc.training.through_model import ModelLoop

_CASES, _LONGEST = 4096, 8
_HOME = DEAD_ZONE / 3
"""From here on, every candidate is the same LQR."""
_SHARES = (0.5, 0.25)


class EstimatedFleet:
    """Plants with their estimators: they show views, and take the inner law's choices."""

    def __init__(self, fleet: Fleet, estimator: Estimator, count: int) -> None:
        self.fleet, self.estimator = fleet, estimator
        self.memory = np.tile(estimator.first_memory, (count, 1))
        self.views = np.zeros((count, estimator.view_size))

    def reset(self, seeds: Sequence[int | None]) -> np.ndarray:
        new = [seed is not None for seed in seeds]
        first, obs = np.tile(self.estimator.first_memory, (sum(new), 1)), self.fleet.reset(seeds)
        self.memory[new], self.views[new] = self.estimator.sense(first, obs[new], numpy_ops)
        return self.views.copy()

    def step(self, actions: np.ndarray) -> Transition:
        memory, commands = self.estimator.act(self.memory, actions, numpy_ops)
        obs, signals, terminated, truncated = self.fleet.step(commands)
        self.memory, self.views = self.estimator.sense(memory, obs, numpy_ops)
        return self.views.copy(), signals, terminated, truncated

    def close(self) -> None:
        self.fleet.close()


class ServoCourse(Course):
    """An episode with its noise gives the cost. It then goes on without, until it is home."""

    def __init__(self, course: Course, estimator: Estimator) -> None:
        plant, simulation = course.plants[0], Simulation.of(course.plants[0])
        if not isinstance(simulation, ServoSimulation):
            plant.require_model("A controller with an estimator")
            raise PlantError(
                f"This run has an estimator, but {plant.name} declares no need of one."
            )
        self.core, self.steps, self.estimator = course.core, course.steps, estimator
        hard = simulation.servo.hard_starts()
        kinds = [None] * STARTS + hard[:: len(hard) // STARTS + 1]
        starts = [Start(course.seeds[i % len(course.seeds)], kind) for i, kind in enumerate(kinds)]
        chance = Chance(simulation.disturbances, [start.seed for start in starts])
        rows = simulation.started(starts)
        self._start = simulation, rows, chance.at_reset(), chance.ahead(0, self.steps)

    @np.errstate(all="ignore")
    def trial(self, policy: BatchPolicy) -> Trial:
        (simulation, rows, draws, ahead), estimator = self._start, self.estimator
        trial = Trial(np.zeros(len(rows)), *np.zeros((2, len(rows)), bool))
        live, memory = np.arange(len(rows)), np.tile(estimator.first_memory, (len(rows), 1))
        self.lengths = np.zeros(len(rows), int)
        obs, window = simulation.observe(rows, draws), max(self.steps // 2, 50)
        peak, earlier_peak = np.zeros(len(rows)), np.full(len(rows), np.inf)
        for step in range(self.steps + _LONGEST * window):
            memory, view = estimator.sense(memory, obs, numpy_ops)
            memory, action = estimator.act(memory, policy(view), numpy_ops)
            draws = {
                kind: values[step, live] for kind, values in ahead.items() if step < self.steps
            }
            rows, cost, over = simulation.step(rows, action, draws)
            obs, trial.failed[live] = simulation.observe(rows, draws), over
            self.lengths[live] += 1
            if step < self.steps:
                trial.cost[live] += np.nan_to_num(cost)
            else:
                distance = self.core.distance(view)
                peak[live], trial.home[live] = (
                    np.maximum(peak[live], distance),
                    ~over & (distance < _HOME),
                )
                over = over | trial.home[live]
                if (step + 1 - self.steps) % window == 0:
                    over |= ~(peak[live] < 0.9 * earlier_peak[live])
                    peak, earlier_peak = 0 * peak, peak
            live, rows, memory, obs = (a[~over] for a in (live, rows, memory, obs))
            if not len(live):
                break
        return trial


@dataclass
class ServoSelection(CoreSelection):
    estimator: Estimator = field(kw_only=True)
    course: ServoCourse = field(init=False)
    _tested: Trial | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.course = ServoCourse(self.course, self.estimator)

    def test(self) -> Evaluation | None:
        """The test episodes are the first of the course's."""
        count, trial = self.loop.settings.num_test_episodes, super()._latest_trial()
        self._tested = trial
        lengths = self.course.lengths[: min(count, STARTS)]
        ended = trial.failed[: len(lengths)] & (lengths <= self.course.steps)
        returns = -trial.cost[: len(lengths)]
        return Evaluation(returns, np.minimum(lengths, self.course.steps), ended) if count else None

    def _latest_trial(self) -> Trial:
        trial, self._tested = self._tested or super()._latest_trial(), None
        return trial

    def _weigh(self, candidate: Candidate, trial: Trial) -> None:
        """Behind the real estimator a correction may be too bold, and a part of it still help."""
        weights, networks = candidate["weights"], self.loop.networks
        both = trial.home & self.bare.home
        if trial.loses_more_than(self.bare) and trial.cost[both].sum() < self.bare.cost[both].sum():
            for share in _SHARES:
                part = {k: v + share * (weights[k] - v) for k, v in silenced(weights).items()}
                trial = self.course.trial(self.policy(networks.flat(part)["actor"]))
                candidate = candidate | {"weights": part}
                if not trial.loses_more_than(self.bare):
                    break
        super()._weigh(candidate, trial)


class Rehearsal:
    """The plant as the inner law would meet it behind a perfect estimator, in the form of a model.

    Its state is the plant's, the last command if its rate is limited, the target, and the
    uncertain parameters. The last two stay as they are.
    """

    def __init__(self, design: Design) -> None:
        self.design, self.servo = design, design.blueprint.servo
        servo, box = self.servo, self.servo.envelope
        assert servo.model is not None
        self.model, self.angles = servo.model, servo.steady.angles
        n, m, self.moving = len(box.scale), len(box.reach), len(design.scale)
        self.ends = n, self.moving, self.moving + n + m
        self.action_low, self.action_high = design.estimator.choices
        self.goal = np.r_[
            servo.steady.origin[: self.moving], servo.steady.origin, servo.steady.nominal
        ]
        self.limits = tuple(
            np.append(limit, np.full(len(self.goal) - n, side * np.inf))
            for limit, side in zip(self.model.limits, (-1, 1), strict=True)
        )
        shares = np.random.default_rng(0).uniform(-0.1, 1.1, (_CASES, servo.draws)).clip(0, 1)
        self.cases = servo.split(servo.begin(servo.draw(shares)))
        self.scale, starts = np.ones(len(self.goal)), self.starts(np.random.default_rng(0), _CASES)
        self.start_low, self.start_high = starts.min(axis=0), starts.max(axis=0)

    def starts(self, rng: np.random.Generator, count: int, states: Any = None) -> np.ndarray:
        """From the start box or these states; or at rest at another setpoint, as before a step."""
        cases, box, n = self.cases, self.servo.envelope, self.ends[0]
        pick, shares = rng.integers(_CASES, size=count), rng.uniform(-0.02, 1.02, (count, n))
        drawn = np.clip(
            box.start_low + (box.start_high - box.start_low) * shares, *self.model.limits
        )
        points = np.tile(self.servo.steady.origin, (count, 1))
        points[:, :n] = drawn if states is None else states
        if self.servo.declared.commanded and states is None:
            points[::2] = cases.later_target[pick[::2]]
        return np.hstack([points[:, : self.moving], cases.target[pick], cases.parameters[pick]])

    def _parts(self, state: np.ndarray, action: np.ndarray) -> tuple[Any, ...]:
        x, last, _, parameters = np.hsplit(state, self.ends)
        if last.size:
            action = np.clip(last + action, self.model.action_low, self.model.action_high)
        return x, action, dict(zip(self.servo.declared.uncertain, parameters.T, strict=True))

    def step(self, state: np.ndarray, action: np.ndarray, _: None, xp: Arithmetic) -> Step:
        x, applied, parameters = self._parts(state, action)
        end, __, excess = self.model.step(x, applied, parameters, xp)
        after = np.hstack([np.hstack([end, applied])[:, : self.moving], state[:, self.moving :]])
        return Step(after, self.cost(state, action, after, xp), excess)

    def cost(self, _: np.ndarray, action: np.ndarray, after: np.ndarray, xp: Arithmetic) -> Any:
        end, last, target, __ = np.hsplit(after, self.ends)
        return self.servo.cost(last if last.size else action, end, target)

    def slopes(self, state: np.ndarray, action: np.ndarray, _: None, xp: Arithmetic) -> Slopes:
        (x, applied, parameters), (n, moving, __) = self._parts(state, action), self.ends
        found = self.model.slopes(x, applied, parameters, xp)
        by_state, by_action = (
            np.zeros((*state.shape, state.shape[1])),
            np.zeros((*state.shape, action.shape[1])),
        )
        by_state[:, :n, :n], by_action[:, :n] = found.by_state, found.by_action
        if moving > n:
            by_action[:, n:moving] = np.eye(moving - n)
            by_action *= (applied == state[:, n:moving] + action)[:, None]
            by_state[:, :, n:moving] = by_action
        return Slopes(state, by_state, by_action, None)

    def observe(self, state: np.ndarray, xp: Arithmetic) -> np.ndarray:
        return self._view.on_columns(state[:, : self.ends[2]].T).T

    def error(self, state: np.ndarray, xp: Arithmetic) -> np.ndarray:
        return np.pad(
            self.observe(state, xp)[:, : self.moving], [(0, 0), (0, len(self.goal) - self.moving)]
        )

    @cached_property
    def _view(self) -> Program:
        def view(state: list[Any], last: list[Any], target: list[Any]) -> list[Any]:
            setpoint = [target[i] for i in self.servo.declared.commanded]
            return self.design.blueprint.view(state, last, setpoint, target, self.design.leash)

        return Program.build(view, *np.diff([0, *self.ends]).tolist())

    def widened(self, core: Core) -> Core:
        """The core, with the entries that stay as they are among its states."""
        more = len(self.goal) - self.moving
        sizes = np.maximum(self.start_high - self.start_low, 1e-9)[self.moving :]
        regulator = replace(core.regulator, goal=self.goal, extras=0)
        return Core(regulator, np.append(core.scale, sizes), np.pad(core.cost_to_go, (0, more)))


@dataclass(kw_only=True)
class ServoLoop(ModelLoop):
    model: Any

    def __post_init__(self) -> None:
        super().__post_init__()
        self.planner = Planner(self.model, self.model.widened(self.core), self.settings.gamma)

    def emphasise(self, states: np.ndarray) -> None:
        if len(states) and np.shape(states)[1] < len(self.model.goal):
            states = self.model.starts(self.rng, len(states), states)
        super().emphasise(states)

    def _uniform(self, count: int) -> np.ndarray:
        return np.asarray(self.model.starts(self.rng, count))
