"""A controller and its plants, set up for episodes of any length in a fixed amount of memory."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np

from slc.algos.controller import ControlLaw
from slc.analysis.controller import Controllable, Controller, as_controller
from slc.analysis.criteria import MIN_STEPS, Criteria
from slc.analysis.equilibrium import LoopMap
from slc.analysis.evaluation import opened
from slc.analysis.goals import target_for
from slc.analysis.record import BLOCKS, Record
from slc.analysis.references import with_references
from slc.analysis.target import Target
from slc.plants.adapter import AdaptedPlant
from slc.plants.habits import probe_habits
from slc.training.episodes import PlainController, Start, Stretch, play, simulation_for
from slc.training.simulation import Simulation, without_noise

_MOST_CORNERS = 64
_AT_LIMIT = 0.01
"""A squashed action never quite reaches its bound, so this share of the range counts as there."""


@dataclass
class Played:
    """Some episodes. Each array has an entry or a row for each."""

    record: Record
    terminated: np.ndarray
    overflowed: np.ndarray
    first_obs: np.ndarray
    last_obs: np.ndarray
    first_cost: np.ndarray
    saturated: np.ndarray
    """For each actuator, the steps at a limit within the usual length of an episode."""
    loop: np.ndarray | None = None
    """Under a model, the rows from which the episodes would go on."""


@dataclass(frozen=True)
class Bench:
    controller: Controller
    acts: ControlLaw | PlainController
    plants: Sequence[AdaptedPlant]
    criteria: Criteria
    steps: int
    """The usual length of an episode."""
    cost_sign: float

    @property
    def plant(self) -> AdaptedPlant:
        return self.plants[0]

    @cached_property
    def simulation(self) -> Simulation | None:
        return Simulation.of(self.plant)

    @cached_property
    def is_batched(self) -> bool:
        return simulation_for(self.acts, self.plant) is not None

    @cached_property
    def target(self) -> Target:
        goal = self.controller.config.settings.goal if self.controller.config else None
        target = target_for(self.plant, self.simulation, self.criteria, self.cost_sign, goal)
        if isinstance(self.acts, PlainController):  # it may dither
            target = dataclasses.replace(target, may_be_noisy=True)
        if not target.rests_on_cost:
            return target

        def trial(acts: ControlLaw | PlainController) -> Record:
            return self._play(acts, target, [Start(0)], self.steps).record.of(np.array([0]))

        with without_noise(self.plants):
            return with_references(target, self.acts, trial)

    @cached_property
    def loop(self) -> LoopMap | None:
        """None unless the plant's equations and the controller's memory can both be seen."""
        if self.simulation is None or isinstance(self.acts, PlainController):
            return None
        known = not (self.target.may_be_noisy or self.target.may_rest_anywhere)
        known &= not self.plant.description.is_timed
        return LoopMap(self.simulation, self.acts, self.target) if known else None

    def starts(self, seeds: range) -> list[Start]:
        """One for each seed, and then the corners of the start box, if slc knows it."""
        starts, known = [Start(seed) for seed in seeds], self.plant.description
        if known.servo and self.simulation:
            cases = enumerate(known.servo.hard_starts())
            starts += [Start(seeds[i % len(seeds)], options) for i, options in cases]
        if self.simulation is None or self.simulation.has_its_own_reset:
            return starts
        low, high = np.asarray(known.start_low), np.asarray(known.start_high)
        wide = np.flatnonzero(high > low)
        if 2 ** len(wide) <= _MOST_CORNERS:
            sides = np.array(list(itertools.product((False, True), repeat=len(wide))))
        else:
            sides = np.random.default_rng(0).random((_MOST_CORNERS, len(wide))) < 0.5
        corners = np.tile(low, (len(sides) * bool(len(wide)), 1))
        corners[:, wide] = np.where(sides, high[wide], low[wide])[: len(corners)]
        return starts + [Start(seeds[0], {"state": corner}) for corner in corners]

    @contextmanager
    def disturbed(self, wrap: Callable[[Any], gym.Env[Any, Any]]) -> Iterator["Bench"]:
        """The same, with each plant wrapped."""
        with ExitStack() as stack:
            plants = [
                stack.enter_context(closing(AdaptedPlant(wrap(plant.env), owned=False)))
                for plant in self.plants
            ]
            for plant in plants:
                plant.end_at(self.plant.ends_at)
            yield dataclasses.replace(self, plants=plants)

    def play(
        self,
        starts: Sequence[Start],
        steps: int,
        blocks: int = BLOCKS,
        more: Callable[[Stretch], np.ndarray] | None = None,
    ) -> Played:
        """The record has the target's columns, and after them any that `more` gives."""
        return self._play(self.acts, self.target, starts, steps, blocks, more)

    @np.errstate(all="ignore")  # divergence is a result here, not an accident
    def _play(
        self,
        acts: ControlLaw | PlainController,
        target: Target,
        starts: Sequence[Start],
        steps: int,
        blocks: int = BLOCKS,
        more: Callable[[Stretch], np.ndarray] | None = None,
    ) -> Played:
        for plant in self.plants:
            plant.max_steps = steps
        count, fit, angles = len(starts), self.plant.fit, np.flatnonzero(target.angles)
        margin, shape, played = _AT_LIMIT * (fit.high - fit.low), (count, self.plant.obs_size), None
        for stretch in play(acts, self.plants, starts, watcher=target.watcher, allow_overflow=True):
            at, wave, seen = stretch.episodes, stretch.wave, target.read(stretch)
            cost, done = self.cost_sign * stretch.signals[..., None], stretch.actions
            values = np.concatenate([seen[1:], done, cost, *([more(stretch)] if more else [])], -1)
            if played is None:
                played = Played(
                    Record(count, values.shape[-1], steps, blocks),
                    *(np.zeros(count, bool), np.zeros(count, bool)),
                    *(np.zeros(shape), np.zeros(shape)),
                    np.zeros(count),
                    np.zeros((count, len(margin))),
                    None if wave.loop is None else np.zeros((count, wave.loop.shape[1])),
                )
            record = played.record
            if not stretch.step:
                record.first[at, : seen.shape[-1]] = np.where(np.isnan(seen[0]), seen[1], seen[0])
                played.first_obs[at], played.first_cost[at] = stretch.obs[0], cost[0, :, 0]
            if len(angles):
                before = (record.recent[-1] if stretch.step else record.first)[None, at, angles]
                turning = np.concatenate([before, values[..., angles]])
                values[..., angles] = np.unwrap(turning, axis=0)[1:]
            record.add(at, stretch.step, values, wave.lengths)
            done = done[: max(self.steps - stretch.step, 0)]
            played.saturated[at] += ((done <= fit.low + margin) | (done >= fit.high - margin)).sum(
                0
            )
            played.terminated[at], played.overflowed[at] = wave.terminated, wave.overflowed
            played.last_obs[at] = wave.obs
            if played.loop is not None:
                played.loop[at] = wave.loop
        assert played is not None
        if len(angles):  # so that each ends within half a turn of its goal
            turns = np.zeros_like(record.first)
            turns[:, angles] = np.nan_to_num(np.round(record.recent[-1][:, angles] / (2 * np.pi)))
            record.shift(-2 * np.pi * turns)
        return played


@contextmanager
def bench_for(agent: Controllable, env: Any, episodes: int, criteria: Criteria) -> Iterator[Bench]:
    controller = as_controller(agent)
    with opened(controller, env, episodes) as (acts, plants):
        ends_at = (
            None if criteria.ends_at_goal else plants[0].ends_at or probe_habits(plants[0]).ends_at
        )
        for plant in plants:
            plant.end_at(ends_at)
        steps = criteria.steps or max(2 * plants[0].max_steps, MIN_STEPS)
        cost_sign = plants[0].cost_sign(criteria.opt_type or controller.opt_type)
        yield Bench(controller, acts, plants, criteria, steps, cost_sign)
