"""What all our plants share: a float64 state, clipped actions, and a reward of minus the cost."""

from typing import Any

import gymnasium as gym
import numpy as np

from slc.errors import PlantError
from slc.models.envelope import Envelope
from slc.models.model import Model
from slc.models.signals import Signal, numbered
from slc.plants.description import Description

_HARMLESS = frozenset(("__init__", "render", "close", "__repr__", "__str__", "__init_subclass__"))


class NoModelError(PlantError):
    """The plant's equations are not known. The message is the reason, as a clause."""


class CostPlant(gym.Env[np.ndarray, np.ndarray]):
    """A plant whose signal is known to be minus a cost."""

    action_space: gym.spaces.Box
    state: np.ndarray
    time_step: int

    dt: float = 1.0
    """Seconds, or the plant's own unit of time, in one step."""
    action_disturbance: Any = 0.0
    """Added to each action after it is clipped, so that it can exceed the actuator's limit."""
    parameter_names: tuple[str, ...] = ()
    states: tuple[Signal, ...]
    inputs: tuple[Signal, ...]

    def __init__(
        self,
        start: tuple[np.ndarray, np.ndarray],
        actions: tuple[np.ndarray, np.ndarray],
        obs_size: int,
    ) -> None:
        self.start_low, self.start_high = start
        self.action_space = gym.spaces.Box(*actions, dtype=np.float64)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (obs_size,), np.float64)
        self.limits = np.full(len(start[0]), -np.inf), np.full(len(start[0]), np.inf)
        self.states, self.inputs = numbered("x", len(start[0])), numbered("u", len(actions[0]))

    def advance(self, state: np.ndarray, action: np.ndarray) -> np.ndarray:
        """The state one step later."""
        raise NotImplementedError

    def judge(self, action: np.ndarray) -> tuple[float, bool]:
        """The cost of the step that led to the present state, and whether that is a failure."""
        raise NotImplementedError

    def tracking(self) -> tuple[np.ndarray, np.ndarray]:
        """The tracked quantities, and their references."""
        raise NotImplementedError

    def observe(self) -> np.ndarray:
        return self.state.copy()

    @property
    def parameters(self) -> dict[str, Any]:
        """The present values of the physical parameters. Change them with `set_parameter`."""
        return {name: getattr(self, name) for name in self.parameter_names}

    def envelope(self) -> Envelope:
        actions = self.action_space.low, self.action_space.high
        boxes = self.start_low, self.start_high, *self.limits, *actions, self._center()
        return Envelope(*(np.array(box, float) for box in boxes))

    def _center(self) -> np.ndarray:
        return (self.start_low + self.start_high) / 2

    def describe(self) -> Description:
        box = self.envelope()
        middle, width = (box.start_low + box.start_high) / 2, box.start_high - box.start_low
        numeric = {k: v for k, v in self.parameters.items() if isinstance(v, int | float)}
        floats_first = sorted(numeric, key=lambda name: not isinstance(numeric[name], float))
        return Description(
            states=self.states,
            inputs=self.inputs,
            dt=self.dt,
            start_low=box.start_low,
            start_high=box.start_high,
            limits=(box.limit_low, box.limit_high),
            scale=box.scale,
            low=np.maximum(middle - width, box.limit_low),
            high=np.minimum(middle + width, box.limit_high),
            center=box.center,
            axes=(0, 1)[: len(middle)],
            parameters={k: numeric[k] for k in floats_first if not isinstance(numeric[k], bool)},
        )

    def find_model(self) -> Model:
        """The plant's model as it stands now. Without one, a `NoModelError` says why."""
        if overridden := self.overridden():
            raise NoModelError(f"{type(self).__name__} has its own {overridden[0]}")
        if np.any(self.action_disturbance):
            raise NoModelError("its action_disturbance is set")
        return self._model()

    def _model(self) -> Model:
        raise NoModelError("its equations are not known")

    def overridden(self) -> list[str]:
        ours = next(kind for kind in type(self).__mro__ if kind.__module__.startswith("slc."))
        return overrides(self, ours, self.parameter_names)

    def start_state(self, seed: int) -> np.ndarray:
        """The model's state after `reset(seed=seed)`."""
        shares = np.random.default_rng(seed).random(len(self.start_low))
        return np.asarray(self.start_low + (self.start_high - self.start_low) * shares)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Start from a random state, or from `options["state"]`."""
        super().reset(seed=seed)
        for name in (options or {}).keys() - {"state"}:
            raise PlantError(f"reset has no option {name!r}. Its one option is 'state'.")
        state = (options or {}).get("state")
        if state is None:
            state = self.np_random.uniform(self.start_low, self.start_high)
        self.state, self.time_step = np.array(state, float, ndmin=1), 0
        if self.state.shape != self.start_low.shape or not np.isfinite(self.state).all():
            raise PlantError(f"The state should be {len(self.start_low)} finite numbers: {state!r}")
        return self.observe(), self._info()

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        action = np.minimum(np.maximum(action, self.action_space.low), self.action_space.high)
        self.state = self.advance(self.state, action + self.action_disturbance)
        self.time_step += 1
        cost, failed = self.judge(action)
        return self.observe(), -cost, failed, False, self._info()

    def _info(self) -> dict[str, Any]:
        value, reference = self.tracking()
        return {
            "reference": reference,
            "state_of_interest": value,
            "reference_error": value - reference,
        }


def overrides(plant: object, known: type, attributes: tuple[str, ...] = ()) -> list[str]:
    """What a subclass, or the instance itself, has put in place of a known class's behaviour."""
    added = [kind for kind in type(plant).__mro__ if kind not in known.__mro__]
    names = {name for name, value in vars(plant).items() if callable(getattr(known, name, None))}
    for kind in added:
        names |= {
            name
            for name, value in vars(kind).items()
            if (callable(value) or isinstance(value, property))
            and (hasattr(known, name) or name in attributes)
        }
    return sorted(names - _HARMLESS)
