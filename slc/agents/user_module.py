"""Calling a user's actor-critic on flat weights, whichever framework it is written in."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar

import numpy as np

from slc.algos.networks import Actor, unpack
from slc.algos.ops import Arithmetic, Array, Arrays, Ops, numpy_ops
from slc.errors import NetworkError


class UserModule:
    """The class is built on flat, scaled spaces. A backend's subclass moves its weights.

    The module's random draws are seeded from the run's own noise, so a resumed run repeats them.
    """

    xp: ClassVar[Ops]
    kinds: ClassVar[tuple[type, ...]]
    kind_names: ClassVar[str]
    PURE: ClassVar[bool] = False

    name: str
    obs_size: int
    module: Any
    critics: tuple[str, ...]
    takes_flag: bool
    """Whether `pi` has the argument `deterministic`."""
    take_lists: set[str]
    weights: dict[str, list[Any]]
    """The trainable ones of each part."""
    groups: dict[str, list[Any]]
    shapes: dict[str, list[tuple[int, ...]]]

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

    def policy(self, obs: Array, deterministic: bool) -> Any:
        """`pi`'s actions and log-probabilities."""
        with self.noiseless() if deterministic else nullcontext():
            return self.module.pi(obs, **self.keywords("pi", deterministic))

    def critic(self, name: str, obs: Array, action: Array) -> Array:
        return getattr(self.module, name)(*self.arguments(name, [obs, action]))

    def arguments(self, part: str, inputs: Sequence[Array]) -> tuple[Any, ...]:
        """Keras critics often take their two inputs as one list."""
        return (list(inputs),) if part in self.take_lists else tuple(inputs)

    def keywords(self, part: str, deterministic: bool) -> dict[str, bool]:
        return {"deterministic": deterministic} if part == "pi" and self.takes_flag else {}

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

        def act(obs: np.ndarray, noise: np.ndarray | None, xp: Arithmetic) -> np.ndarray:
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

    def worst(self, parameters: Array, obs: Array, sampled: Array, xp: Ops) -> Array:
        return xp.max(self.values(parameters, obs, sampled, xp), axis=0)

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
