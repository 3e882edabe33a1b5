"""Playing whole episodes with a fixed controller: all at once through a model, if there is one."""

import copy
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from slc.algos.controller import NO_MEMORY, ControlLaw
from slc.algos.ops import Arithmetic, Array, numpy_ops
from slc.errors import PlantError
from slc.plants.adapter import AdaptedPlant, NotFiniteError
from slc.plants.wrappers import is_watched
from slc.training.simulation import Chance, Simulation

MAX_PLANTS = 20
"""Enough to spread the cost of a policy's call, and few enough for a heavy simulator."""
_STRETCH = 128
_NUMBERS_AT_ONCE = 2**14
"""In one step of a batch. More would leave the processor's cache."""

Watcher = Callable[[AdaptedPlant, dict[str, Any]], np.ndarray]
"""More to record after each reset and step, from a plant and its `info`."""


BatchPolicy = Callable[[np.ndarray], np.ndarray]
"""Flat observations to flat actions in the plant's units, one row for each plant."""


@dataclass(frozen=True)
class Memoryless:
    """Such a policy as a law, which runs only on NumPy's arrays."""

    policy: BatchPolicy
    first_memory = NO_MEMORY

    def __call__(self, memory: Array, observation: Array, xp: Arithmetic) -> tuple[Array, Array]:
        return memory, self.policy(observation)


class Start(NamedTuple):
    """`plant.reset(seed=seed, options=options)` begins this episode again."""

    seed: int
    options: Mapping[str, Any] | None = None


@dataclass(frozen=True)
class PlainController:
    """A function from one of the plant's own observations to one action."""

    function: Callable[[Any], Any]

    @property
    def owner(self) -> Any:
        """The object whose method it is, or else itself."""
        return getattr(self.function, "__self__", self.function)

    @property
    def reset(self) -> Callable[[], Any] | None:
        """Having one implies a memory."""
        reset = getattr(self.owner, "reset", None)
        return reset if callable(reset) else None

    def __call__(self, obs: Any, plant: AdaptedPlant) -> np.ndarray:
        return checked_action(self.function(copy.copy(obs)), plant)


def checked_action(returned: Any, plant: AdaptedPlant) -> np.ndarray:
    try:
        action = np.array(returned, float).ravel()
    except (TypeError, ValueError):
        action = np.array([math.nan])
    if action.shape != plant.fit.low.shape or any(map(math.isnan, action.tolist())):
        raise PlantError(
            f"The controller returned {returned!r}, but {plant.name} takes "
            f"{len(plant.fit.low)} finite number(s)."
        )
    return action


class Stretch(NamedTuple):
    """Consecutive steps of some episodes, as (step, episode, ...). NaN follows an episode's end."""

    episodes: slice
    step: int
    obs: np.ndarray
    watched: np.ndarray
    """The model's states, or what the watcher gave. Both begin a step before the other arrays."""
    actions: np.ndarray
    """Within the plant's bounds."""
    signals: np.ndarray
    wave: "Wave"


class Wave:
    """Episodes that are played side by side, and how far each has come."""

    loop: np.ndarray | None = None
    """Under a model, all that the next step depends on: the inner state, then the memory."""

    def __init__(self, obs: np.ndarray, watched: np.ndarray) -> None:
        self.obs, self.watched = obs, watched
        self.lengths = np.zeros(len(obs), int)
        self.terminated, self.overflowed = np.zeros((2, len(obs)), bool)
        self.running = np.arange(len(obs))

    def stretches(self, first: int, steps: int, actions: int) -> Iterator[Stretch]:
        count = len(self.obs)
        for step in range(0, steps, _STRETCH):
            if not len(self.running):
                return
            length = min(_STRETCH, steps - step)
            obs, watched = (
                np.concatenate([now[None], np.full((length, *now.shape), np.nan)])
                for now in (self.obs, self.watched)
            )
            done, signals = np.full((length, count, actions), np.nan), obs[1:, :, 0].copy()
            stretch = Stretch(slice(first, first + count), step, obs, watched, done, signals, self)
            self.fill(stretch)
            last = (np.maximum(self.lengths - step, 0), np.arange(count))
            self.obs, self.watched = obs[last], watched[last]
            yield stretch

    def fill(self, stretch: Stretch) -> None:
        raise NotImplementedError


class _ModelWave(Wave):
    def __init__(self, law: ControlLaw, simulation: Simulation, starts: Sequence[Start]) -> None:
        self.law, self.simulation = law, simulation
        self.chance = Chance(simulation.disturbances, [start.seed for start in starts])
        inner = simulation.started(starts)
        self.loop = np.hstack([inner, np.tile(law.first_memory, (len(starts), 1))])
        self.split = inner.shape[1]
        super().__init__(
            simulation.observe(inner, self.chance.at_reset()), simulation.watched(inner)
        )

    def fill(self, stretch: Stretch) -> None:
        assert self.loop is not None
        simulation, live = self.simulation, self.running
        inner, memory = np.hsplit(self.loop[live], [self.split])
        obs, ahead = self.obs[live], self.chance.ahead(stretch.step, len(stretch.signals))
        rows: Any = live if len(live) < len(self.obs) else slice(None)
        self.lengths[live] += len(stretch.signals)
        for t in range(len(stretch.signals)):
            draws = {disturbance: values[t, rows] for disturbance, values in ahead.items()}
            memory, action = self.law(memory, obs, numpy_ops)
            inner, cost, failed = simulation.step(inner, action, draws)
            obs = simulation.observe(inner, draws)
            stretch.obs[t + 1, rows], stretch.watched[t + 1, rows] = obs, simulation.watched(inner)
            stretch.actions[t, rows], stretch.signals[t, rows] = action, -cost
            if failed.any():
                self.terminated[live[failed]] = True
                self.lengths[live[failed]] = stretch.step + t + 1
                live, inner, memory, obs = (a[~failed] for a in (live, inner, memory, obs))
                rows = live
                if not len(live):
                    break
        self.running, self.loop[live] = live, np.hstack([inner, memory])
        np.clip(
            stretch.actions, simulation.plant.fit.low, simulation.plant.fit.high, stretch.actions
        )


class _PlantWave(Wave):
    def __init__(
        self,
        controller: ControlLaw | PlainController,
        plants: Sequence[AdaptedPlant],
        starts: Sequence[Start],
        watcher: Watcher | None,
        allow_overflow: bool,
    ) -> None:
        self.controller, self.plants = controller, plants
        self.watcher, self.allow_overflow = watcher, allow_overflow
        if not isinstance(controller, PlainController):
            self.memory = np.tile(controller.first_memory, (len(starts), 1))
        elif controller.reset:
            controller.reset()
        obs, watched = [], []
        for plant, (seed, options) in zip(plants, starts, strict=False):
            seen, info = plant.reset(seed=int(seed), options=copy.deepcopy(dict(options or {})))
            obs.append(seen)
            watched.append(watcher(plant, info) if watcher else ())
        super().__init__(np.array(obs), np.array(watched, float))

    def fill(self, stretch: Stretch) -> None:
        live, fit, watcher = self.running.tolist(), self.plants[0].fit, self.watcher
        steps: dict[int, list[Any]] = {i: [] for i in live}
        obs = list(self.obs[live])
        for _ in range(len(stretch.signals)):
            fitted, going, obs = fit(self._act(live, obs)), [], []
            # An action of the shape () is an array too, and not the scalar that a row would be.
            rows = fitted if fitted.ndim > 1 else map(np.asarray, fitted)
            for i, action in zip(live, rows, strict=True):
                plant = self.plants[i]
                try:
                    seen, signal, terminated, truncated, info = plant.step_fitted(action.copy())
                except NotFiniteError:
                    if not self.allow_overflow:
                        raise
                    self.overflowed[i] = True
                    continue
                steps[i].append((seen, action, signal, watcher(plant, info) if watcher else ()))
                if terminated:
                    self.terminated[i] = True
                elif not truncated:
                    going.append(i)
                    obs.append(seen)
            if not (live := going):
                break
        self.running = np.array(live, int)
        arrays = (stretch.obs[1:], stretch.actions, stretch.signals, stretch.watched[1:])
        for i, taken in steps.items():
            self.lengths[i] += len(taken)
            for array, values in zip(arrays, zip(*taken, strict=True), strict=False):
                array[: len(taken), i] = np.reshape(values, (len(taken), *array.shape[2:]))

    def _act(self, live: list[int], obs: list[np.ndarray]) -> np.ndarray:
        if isinstance(self.controller, PlainController):
            return self.controller(self.plants[0].raw, self.plants[0])[None]
        self.memory[live], actions = self.controller(self.memory[live], np.array(obs), numpy_ops)
        return np.asarray(actions)


def simulation_for(
    controller: ControlLaw | PlainController, plant: AdaptedPlant
) -> Simulation | None:
    """What `play` would go through in place of the plant, of which one copy is then enough."""
    simulation = None if isinstance(controller, PlainController) else Simulation.of(plant)
    return simulation if simulation and simulation.model and not is_watched(plant.env) else None


def play(
    controller: ControlLaw | PlainController,
    plants: Sequence[AdaptedPlant],
    starts: Sequence[Start],
    *,
    watcher: Watcher | None = None,
    allow_overflow: bool = False,
) -> Iterator[Stretch]:
    """One episode from each start, up to the plants' time limit.

    With `allow_overflow`, a step that gives NaN or infinity ends its episode instead of raising.
    """
    plant, simulation = plants[0], simulation_for(controller, plants[0])
    # A function may have a memory that it does not declare, so its episodes never interleave.
    width = 1 if isinstance(controller, PlainController) else len(plants)
    if simulation:
        width = max(_NUMBERS_AT_ONCE // plant.obs_size, 1)
    for first in range(0, len(starts), width):
        some = starts[first : first + width]
        if simulation and not isinstance(controller, PlainController):
            wave: Wave = _ModelWave(controller, simulation, some)
        else:
            wave = _PlantWave(controller, plants, some, watcher, allow_overflow)
        yield from wave.stretches(first, plant.max_steps, len(plant.fit.low))


@dataclass(frozen=True)
class Evaluation:
    """For each episode: the sum of the plant's signal, its length, and whether it terminated."""

    returns: np.ndarray
    lengths: np.ndarray
    terminated: np.ndarray
    last_obs: np.ndarray | None = None

    def __str__(self) -> str:
        return (
            f"return {self.returns.mean():.5g} ± {self.returns.std():.3g} over {len(self.returns)} "
            f"episodes, mean length {self.lengths.mean():.4g}, {self.terminated.sum()} ended early"
        )


def score(
    controller: ControlLaw | PlainController, plants: Sequence[AdaptedPlant], seeds: Sequence[int]
) -> Evaluation:
    """Play one episode for each seed."""
    count = len(seeds)
    returns, lengths, terminated = np.zeros(count), np.zeros(count, int), np.zeros(count, bool)
    last_obs = np.zeros((count, plants[0].obs_size))
    for stretch in play(controller, plants, [Start(seed) for seed in seeds]):
        at, wave = stretch.episodes, stretch.wave
        returns[at] += np.nansum(stretch.signals, axis=0)
        lengths[at], terminated[at], last_obs[at] = wave.lengths, wave.terminated, wave.obs
    return Evaluation(returns, lengths, terminated, last_obs)
