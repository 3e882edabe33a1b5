"""A user's actor-critic behind the `Networks` interface."""

# A user's code may use NumPy's global generator.
# ruff: noqa: NPY002

import inspect
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np

from slc.agents.custom_checks import Contract
from slc.algos.networks import Actor, unpack
from slc.algos.ops import Array, Arrays, Ops, numpy_ops
from slc.errors import NetworkError
from slc.runs.config import Config
from slc.runs.keywords import CustomClass


@contextmanager
def _seeded_python_and_numpy(seed: int) -> Iterator[None]:
    """A user's constructor may draw its weights from either global generator."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    random.seed(seed)
    np.random.seed(seed)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def _parameters(part: Any) -> Mapping[str, inspect.Parameter]:
    entry = getattr(part, "forward", None) or getattr(part, "call", part)
    return inspect.signature(entry).parameters


class CustomNetworks:
    """The class is built on flat, scaled spaces. A backend's subclass moves its weights.

    The module's random draws are seeded from the run's own noise, so a resumed run repeats them.
    """

    xp: ClassVar[Ops]
    kinds: ClassVar[tuple[type, ...]]
    kind_names: ClassVar[str]

    def seeded(self, seed: int) -> AbstractContextManager[None]:
        """Seed the framework's random numbers for a while, and then put them back."""
        raise NotImplementedError

    def noiseless(self) -> AbstractContextManager[Any]:
        """For a while, every Gaussian draw is its mean."""
        raise NotImplementedError

    def trainable(self, part: Any) -> list[Any]:
        raise NotImplementedError

    def all_weights(self) -> dict[str, Any]:
        """Every weight, trainable or not, under a name that is the same each time."""
        raise NotImplementedError

    def read(self, x: Any) -> np.ndarray:
        raise NotImplementedError

    def write(self, weight: Any, value: np.ndarray) -> None:
        raise NotImplementedError

    def apply(
        self, part: str, weights: Sequence[Array], inputs: Sequence[Array], noise: Array
    ) -> Any:
        """Call a part with these trainable weights, differentiably. `noise` seeds its draws."""
        raise NotImplementedError

    def act(self, obs: np.ndarray, seed: int, deterministic: bool) -> Any:
        """`policy`'s actions under the module's present weights."""
        raise NotImplementedError

    def as_in_training(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """The function, compiled if updates are."""
        return function

    def build(self, constructor: Callable[[], Any]) -> Any:
        return constructor()

    def __init__(self, custom: CustomClass, config: Config) -> None:
        self.name, self.obs_size = custom.name, config.obs_size
        seed = config.settings.seed % 2**31
        low, high = config.action_bounds
        if config.settings.normalize:
            low, high = -np.ones_like(low), np.ones_like(high)
        observations = gym.spaces.Box(-np.inf, np.inf, (config.obs_size,), np.float32)
        actions = gym.spaces.Box(low.astype(np.float32), high.astype(np.float32))
        self.contract = contract = Contract(self, low, high)
        constructor = partial(custom.constructor, observations, actions, **custom.kwargs)
        # Layers that build on their first call draw their weights during the check.
        with _seeded_python_and_numpy(seed), self.seeded(seed):
            self.module = contract.attempt("its constructor", partial(self.build, constructor))
            self.critics = contract.find_critics(config.algorithm.critics)
            self.takes_flag = "deterministic" in _parameters(self.module.pi)
            self._take_lists = {name for name in self.critics if self._takes_list(name)}
            contract.check_outputs()
        self.weights = {
            part: self.trainable(getattr(self.module, part)) for part in ("pi", *self.critics)
        }
        self.groups = {
            "actor": self.weights["pi"],
            "critic": [w for c in self.critics for w in self.weights[c]],
        }
        self.shapes = {group: [tuple(w.shape) for w in ws] for group, ws in self.groups.items()}
        contract.check_weights()
        self.has_deterministic = contract.has_deterministic()
        """False for a `pi` that has no `deterministic` argument, and noise that is not Gaussian."""

    def policy(self, obs: Array, deterministic: bool) -> Any:
        """`pi`'s actions and log-probabilities."""
        with self.noiseless() if deterministic else nullcontext():
            return self.module.pi(obs, **self.keywords("pi", deterministic))

    def critic(self, name: str, obs: Array, action: Array) -> Array:
        return getattr(self.module, name)(*self.arguments(name, [obs, action]))

    def arguments(self, part: str, inputs: Sequence[Array]) -> tuple[Any, ...]:
        """Keras critics often take their two inputs as one list."""
        return (list(inputs),) if part in self._take_lists else tuple(inputs)

    def keywords(self, part: str, deterministic: bool) -> dict[str, bool]:
        return {"deterministic": deterministic} if part == "pi" and self.takes_flag else {}

    def initial(self, rng: np.random.Generator) -> Arrays:
        """The weights that the constructor drew, once they are shown to be trainable."""
        weights = {name: self.read(weight) for name, weight in self.all_weights().items()}
        self.contract.check_training()
        return self.flat(weights)  # the check may have moved running statistics

    def vectors(self) -> Arrays:
        return {
            group: np.concatenate([self.read(w).ravel() for w in weights], dtype=np.float32)
            for group, weights in self.groups.items()
        }

    def named(self, parameters: Mapping[str, np.ndarray]) -> Arrays:
        for group in self.groups:
            self._load(group, parameters[group])
        return {name: self.read(weight) for name, weight in self.all_weights().items()}

    def flat(self, weights: Mapping[str, np.ndarray]) -> Arrays:
        own = self.all_weights()
        if {k: tuple(v.shape) for k, v in own.items()} != {k: v.shape for k, v in weights.items()}:
            raise NetworkError(f"{self.name} does not have the weights that this run trained.")
        for name, weight in own.items():
            self.write(weight, weights[name])
        return self.vectors()

    def actor(self, parameters: np.ndarray) -> Actor:
        self._load("actor", parameters)

        def act(obs: np.ndarray, noise: np.ndarray | None) -> np.ndarray:
            seed = 0 if noise is None else hash(noise.item(0)) % (2**31 - 1)
            action = self.read(self.act(obs.astype(np.float32), seed, noise is None))
            if not np.isfinite(action).all():
                raise NetworkError(
                    f"{self.name}'s pi returned the actions {action.tolist()!s:.100}."
                )
            return action.astype(float)

        return act

    def sample(self, parameters: Array, obs: Array, noise: Array, xp: Ops) -> tuple[Array, Array]:
        weights = unpack(parameters, self.shapes["actor"], xp)
        action, log_prob = self.apply("pi", weights, [obs], noise)
        return action, log_prob

    def values(self, parameters: Array, obs: Array, action: Array, xp: Ops) -> Array:
        if xp is numpy_ops:
            self._load("critic", parameters)
            inputs = [self.xp.asarray(np.asarray(x, np.float32)) for x in (obs, action)]
            with self.seeded(0):
                return np.stack([self.read(self.critic(name, *inputs)) for name in self.critics])
        weights, rows = iter(unpack(parameters, self.shapes["critic"], xp)), []
        for name in self.critics:
            own = [next(weights) for _ in self.weights[name]]
            rows.append(self.apply(name, own, [obs, action], action))
        return xp.stack(rows)

    def _load(self, group: str, parameters: np.ndarray) -> None:
        values = unpack(parameters, self.shapes[group], numpy_ops)
        for weight, value in zip(self.groups[group], values, strict=True):
            self.write(weight, value)

    def _takes_list(self, critic: str) -> bool:
        parameters = _parameters(getattr(self.module, critic)).values()
        inputs = [p for p in parameters if p.name not in ("training", "mask", "kwargs")]
        return len(inputs) == 1 and inputs[0].kind is not inspect.Parameter.VAR_POSITIONAL
