"""A plant's model with slc's disturbances round it, stepped for many episodes at once."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from slc.algos.ops import numpy_ops
from slc.models.model import Model
from slc.models.servo import Drawn, ServoModel
from slc.plants.adapter import AdaptedPlant
from slc.plants.base import NoModelError
from slc.plants.disturbances import (
    ActionImpulse,
    ActionNoise,
    ActuatorDelay,
    ActuatorGain,
    ChangedParameter,
    ObservationNoise,
)
from slc.plants.parameters import changed
from slc.plants.pendulum import is_pendulum
from slc.plants.servo import Episode, drawn_with, episode_of
from slc.plants.wrappers import changes_nothing, layers, model_of, regulated

SensorNoise = ObservationNoise | Episode
Noise = ActionNoise | SensorNoise
_KNOWN = (
    ActionImpulse,
    ActionNoise,
    ActuatorDelay,
    ActuatorGain,
    ChangedParameter,
    ObservationNoise,
)
Draws = Mapping[Noise | ActionImpulse, np.ndarray]
"""What each noise or impulse adds, with a row for each episode."""


class Moved(NamedTuple):
    inner: np.ndarray
    cost: np.ndarray
    failed: np.ndarray


@dataclass(frozen=True)
class Simulation:
    """Its inner state is the plant's, followed by the actions that a delay holds back."""

    plant: AdaptedPlant
    model: Model | None
    """None for equations that could not be traced. They give next states, and no costs."""
    disturbances: Sequence[Any]
    """From the outside in."""
    parameters: Mapping[str, Any]

    @classmethod
    def of(cls, plant: AdaptedPlant) -> "Simulation | None":
        """None unless slc knows the plant's equations, and what each of its wrappers does."""
        *wrappers, inner = layers(plant.env)
        acting = [wrapper for wrapper in wrappers if not changes_nothing(wrapper)]
        if any(type(wrapper) not in _KNOWN for wrapper in acting):
            return None
        values = {w.name: w.value for w in acting if isinstance(w, ChangedParameter)}
        if episode_of(plant.env):
            return ServoSimulation.of_servo(plant, acting, values)
        try:
            model = model_of(inner)
            if all(name in model.parameters and np.ndim(values[name]) == 0 for name in values):
                return cls(plant, model, acting, values)
        except NoModelError:
            pass
        try:
            return cls(plant, None, acting, values) if regulated(inner) is inner else None
        except NoModelError:
            return None

    @cached_property
    def size(self) -> int:
        """Of the plant's own state."""
        return len((self.model or self.plant.description).states)

    @property
    def width(self) -> int:
        """Of all that the plant itself keeps."""
        return self.size

    @property
    def constant(self) -> range:
        """The entries of the inner state that say which episode it is."""
        return range(0)

    @cached_property
    def has_its_own_reset(self) -> bool:
        """Whether its starts may be other than those of the box that it describes."""
        plant: Any = self.plant.env.unwrapped
        return self.model is None and "reset" in plant.overridden()

    def started(self, starts: Sequence[tuple[int, Any]]) -> np.ndarray:
        """The inner states after resets with these seeds and options."""
        states = np.zeros((len(starts), self.size))  # a clock in the model starts at 0
        for row, (seed, options) in zip(states, starts, strict=True):
            state = options["state"] if options else self.plant.start_state(seed)
            row[: len(state)] = state
        return self.begin(states)

    def watched(self, inner: np.ndarray) -> np.ndarray:
        """The plant's state. A servo's is moved, so that its target is at the equilibrium."""
        return inner[..., : self.size]

    def begin(self, states: np.ndarray) -> np.ndarray:
        delays = [d for d in self.disturbances if isinstance(d, ActuatorDelay)]
        idle = [np.tile(d.idle.ravel(), (len(states), d.steps)) for d in delays]
        return np.hstack([states, *idle])

    def observe(self, inner: np.ndarray, draws: Draws) -> np.ndarray:
        obs = self._sensed(inner[:, : self.width])
        for disturbance, draw in draws.items():
            if isinstance(disturbance, SensorNoise):
                obs = obs + draw
        return np.asarray(obs)

    def _sensed(self, state: np.ndarray) -> Any:
        return state if self.model is None else self.model.observe(state, numpy_ops)

    def step(self, inner: np.ndarray, action: np.ndarray, draws: Draws) -> Moved:
        """With no draws, there is neither noise nor an impulse."""
        fit, size = self.plant.fit, self.width
        action = np.minimum(np.maximum(action, fit.low), fit.high)
        push, waiting, at = None, [], size
        for disturbance in self.disturbances:
            more = None
            if isinstance(disturbance, ActuatorDelay):
                held = disturbance.steps * action.shape[1]
                line = np.hstack([inner[:, at : at + held], action])
                action, at = line[:, : action.shape[1]], at + held
                waiting.append(line[:, action.shape[1] :])
            elif isinstance(disturbance, ActuatorGain):
                more = disturbance.excess * (action - disturbance.idle)
            elif isinstance(disturbance, ActionNoise | ActionImpulse):
                more = draws.get(disturbance)
            if more is not None:
                push = more if push is None else push + more
        moved = self._advance(inner[:, :size], action, push)
        return moved._replace(inner=np.hstack([moved.inner, *waiting])) if waiting else moved

    def _advance(self, state: np.ndarray, action: np.ndarray, push: np.ndarray | None) -> Moved:
        applied = action if push is None else action + push
        if self.model is None:
            plant: Any = self.plant.env.unwrapped
            with ExitStack() as stack:
                for name, value in self.parameters.items():
                    stack.enter_context(changed(plant, name, value))
                ends = np.array([plant.advance(x, u) for x, u in zip(state, applied, strict=True)])
            return Moved(ends, np.full(len(ends), np.nan), np.zeros(len(ends), bool))
        end, cost, excess = self.model.simulate(state, applied, self.parameters)
        if push is not None and not is_pendulum(self.plant.env):  # only Pendulum pays for a push
            cost = self.model.outcome.on_columns(state.T, action.T, end.T)[0]
        return Moved(end, cost, ~(excess <= 0))


@dataclass(frozen=True)
class ServoSimulation(Simulation):
    """Its inner state begins with a row of the servo's model."""

    servo: ServoModel

    @classmethod
    def of_servo(cls, plant: AdaptedPlant, acting: list[Any], values: Mapping[str, Any]) -> Any:
        with ExitStack() as stack:
            for name, value in values.items():
                stack.enter_context(changed(plant.env, name, value))
            servo = plant.description.servo
            inner: Any = plant.env.unwrapped
            if servo is None or servo.model is None or inner.overridden():
                return None
        return cls(plant, servo.model, [*acting, episode_of(plant.env)], values, servo)

    @property
    def width(self) -> int:
        return int(self.servo.parts[-1].stop)

    @property
    def constant(self) -> range:
        return range(self.servo.parts[1].stop, self.width)

    def started(self, starts: Sequence[tuple[int, Any]]) -> np.ndarray:
        servo = self.servo
        each = (
            drawn_with(servo, np.random.default_rng(seed).random(servo.draws), options or {})
            for seed, options in starts
        )
        drawn = Drawn(*map(np.array, zip(*each, strict=True)))
        for i, name in enumerate(servo.declared.uncertain):
            if name in self.parameters:
                drawn.parameters[:, i] = drawn.later_parameters[:, i] = self.parameters[name]
        return super().begin(servo.begin(drawn))

    def begin(self, states: np.ndarray) -> np.ndarray:
        """At the equilibrium's own setpoint, with the nominal parameters."""
        steady = self.servo.steady
        options = self.servo.options(steady.origin[self.servo.declared.commanded], steady.nominal)
        return self.started([(0, options | {"state": state}) for state in states])

    def watched(self, inner: np.ndarray) -> np.ndarray:
        rows, n = self.servo.split(inner), self.size
        return np.asarray(rows.state - rows.target[..., :n] + self.servo.steady.origin[:n])

    def _sensed(self, state: np.ndarray) -> np.ndarray:
        return self.servo.observe(state)

    def _advance(self, state: np.ndarray, action: np.ndarray, push: np.ndarray | None) -> Moved:
        return Moved(*self.servo.step(state, action, push))


class Chance:
    """The disturbances' draws, from the streams that the wrappers would use for these seeds."""

    def __init__(self, disturbances: Sequence[Any], seeds: Sequence[int]) -> None:
        self.noises = {
            d: [d.stream(seed) for seed in seeds]
            for d in disturbances
            if isinstance(d, Noise) and d.std.any()
        }
        self.impulses = {
            d: np.outer([d.sign(d.stream(seed)) for seed in seeds], d.magnitude)
            for d in disturbances
            if isinstance(d, ActionImpulse)
        }

    def at_reset(self) -> Draws:
        return {d: self._noise(d, 1)[0] for d in self.noises if isinstance(d, SensorNoise)}

    def ahead(self, step: int, count: int) -> Draws:
        """For this many steps from `step` on, which is a first axis more."""
        steps = np.arange(step, step + count)[:, None, None]
        pushes: Draws = {
            d: (steps == d.at) * push for d, push in self.impulses.items() if d.at in steps
        }
        return {**pushes, **{d: self._noise(d, count) for d in self.noises}}

    def _noise(self, noise: Noise, count: int) -> np.ndarray:
        shape = (count, noise.std.size)
        return noise.std.ravel() * np.stack(
            [s.standard_normal(shape) for s in self.noises[noise]], 1
        )


def noises_of(plant: AdaptedPlant) -> list[Noise]:
    every = *layers(plant.env), episode_of(plant.env)
    return [layer for layer in every if isinstance(layer, Noise) and layer.std.any()]


@contextmanager
def without_noise(plants: Sequence[AdaptedPlant]) -> Iterator[None]:
    """For a while, slc's own wrappers add none."""
    usual = {noise: noise.std for plant in plants for noise in noises_of(plant)}
    for noise in usual:
        noise.std = np.zeros_like(noise.std)
    try:
        yield
    finally:
        for noise, std in usual.items():
            noise.std = std
