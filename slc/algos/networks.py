"""The built-in networks as functions of flat parameter vectors.

Everything here is in network units: scaled observations, actions and values (see scaling.py).
A flat vector per network makes Adam and target averaging a few operations each, and twin
critics are stacked so that one product serves both.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from slc.algos import gaussian
from slc.algos.core import Core, Pinning
from slc.algos.ops import ACTIVATIONS, Arithmetic, Array, Arrays, Ops, numpy_ops

Actor = Callable[[Array, Array | None, Arithmetic], Array]
"""(observations, standard normal noise or None for the deterministic policy, xp) -> actions."""


class Networks(Protocol):
    """What the updates, the loops and an agent need from an actor and its critics."""

    PURE: ClassVar[bool]
    """Whether they are functions over `xp` and nothing else, and so can be compiled and bounded."""

    def initial(self, rng: np.random.Generator) -> Arrays:
        """Fresh flat vectors under "actor" and "critic"."""

    def named(self, parameters: Mapping[str, np.ndarray]) -> Arrays:
        """The flat vectors as weights under their `state_dict` names."""

    def flat(self, weights: Mapping[str, np.ndarray]) -> Arrays:
        """The inverse of `named`."""

    def actor(self, parameters: np.ndarray) -> Actor:
        """The policy with these weights. Unless the networks are pure, it takes only NumPy."""

    def sample(self, parameters: Array, obs: Array, noise: Array, xp: Ops) -> tuple[Array, Array]:
        """What stands for the actions in an expectation, and log π. Both have gradients."""

    def worst(self, parameters: Array, obs: Array, sampled: Array, xp: Ops) -> Array:
        """The more pessimistic critic's value, expected over what `sample` gave."""

    def values(self, parameters: Array, obs: Array, action: Array, xp: Ops) -> Array:
        """One row of values for each critic."""


@dataclass(frozen=True)
class Stack:
    """Dense layers: the input's size and each layer's, and the activation after each layer."""

    sizes: tuple[int, ...]
    activations: tuple[str, ...]

    def shapes(self, copies: int | None = None) -> list[tuple[int, ...]]:
        weight, bias = ((), ()) if copies is None else ((copies,), (copies, 1))
        return [s for n, m in pairwise(self.sizes) for s in ((*weight, n, m), (*bias, m))]

    def __call__(self, weights: Sequence[Array], x: Array, xp: Arithmetic) -> Array:
        for layer, activation in enumerate(self.activations):
            x = xp.linear(x, weights[2 * layer], weights[2 * layer + 1])
            x = ACTIVATIONS[activation](x, xp)
        return x


def silenced(weights: Mapping[str, np.ndarray]) -> Arrays:
    """The weights with the actor's mean at zero, so that a policy with a core is the bare core."""
    return {k: np.zeros_like(v) if k.startswith("pi.mu_layer.") else v for k, v in weights.items()}


def is_silent(weights: Mapping[str, np.ndarray]) -> bool:
    return not any(v.any() for k, v in weights.items() if k.startswith("pi.mu_layer."))


def unpack(flat: Array, shapes: Sequence[tuple[int, ...]], xp: Ops) -> list[Array]:
    """Views of a flat vector in these shapes."""
    pieces = xp.cut(flat, [math.prod(shape) for shape in shapes], 0)
    return [p if len(s) == 1 else xp.reshape(p, s) for p, s in zip(pieces, shapes, strict=True)]


@dataclass(frozen=True)
class Perceptrons:
    """What the built-in networks share.

    The methods that take `weights` are the forward passes. Training gives them views of its flat
    vectors, and a Keras or PyTorch module gives them its layers' own tensors.
    """

    action_size: int
    body: Stack
    critic: Stack
    critics: tuple[str, ...]
    squares: bool = False
    """Whether a critic is Σh², and so never negative. If not, it has one output unit."""
    reach: tuple[Any, Any] | None = None
    """The centre and half-width of squashed actions, where network units are not [-1, 1]."""
    pinning: Pinning | None = None
    """For an actor that corrects a core."""

    PURE: ClassVar[bool] = True
    SPAN: ClassVar[float] = 1.0
    """The correction that an action of 1 stands for, in halves of the actuator's range."""

    @property
    def head_shapes(self) -> list[tuple[int, ...]]:
        raise NotImplementedError

    def head_views(self, head: Sequence[np.ndarray]) -> Arrays:
        raise NotImplementedError

    def about(self, core: Core) -> Self:
        """These networks as a correction to a core, whose features they were sized for."""
        return replace(self, reach=None, pinning=core.pinning)

    @cached_property
    def shapes(self) -> dict[str, list[tuple[int, ...]]]:
        return {
            "actor": self.body.shapes() + self.head_shapes,
            "critic": self.critic.shapes(len(self.critics)),
        }

    @cached_property
    def sizes(self) -> dict[str, int]:
        return {group: sum(map(math.prod, shapes)) for group, shapes in self.shapes.items()}

    def gaussian(self, weights: Sequence[Array], obs: Array, xp: Arithmetic) -> tuple[Array, Array]:
        """The mean and the log standard deviation of the sample that becomes the action."""
        raise NotImplementedError

    def squash(self, sample: Array, xp: Arithmetic) -> Array:
        return sample

    def log_density(self, sample: Array, noise: Array, log_std: Array, xp: Ops) -> Array:
        return gaussian.log_density(noise, log_std, xp)

    def head(self, weights: Sequence[Array], obs: Array, xp: Arithmetic) -> Array:
        """The actor's last layer, which begins with the means."""
        depth = 2 * len(self.body.activations)
        return xp.linear(self.body(weights, obs, xp), weights[depth], weights[depth + 1])

    def mean(self, weights: Sequence[Array], obs: Array, xp: Arithmetic) -> Array:
        return self.pinned(self.head(weights, obs, xp), weights, obs, xp)

    def pinned(self, head: Array, weights: Sequence[Array], obs: Array, xp: Arithmetic) -> Array:
        """The means in `head`, made zero at a core's goal."""
        n = self.action_size
        mean = head if head.shape[-1] == n else head[:, :n]
        if self.pinning == "gate":
            return mean * obs[:, -1:]
        if self.pinning == "anchor":
            return mean - self.head(weights, 0.0 * obs, xp)[:, :n]
        return mean

    def action(
        self, weights: Sequence[Array], obs: Array, noise: Array | None, xp: Arithmetic
    ) -> Array:
        if noise is None:
            return self.squash(self.mean(weights, obs, xp), xp)
        mean, log_std = self.gaussian(weights, obs, xp)
        return self.squash(mean + xp.exp(log_std) * noise, xp)

    def draw(
        self, weights: Sequence[Array], obs: Array, noise: Array, xp: Ops
    ) -> tuple[Array, Array]:
        """Actions and their log-densities."""
        mean, log_std = self.gaussian(weights, obs, xp)
        sample = mean + xp.exp(log_std) * noise
        return self.squash(sample, xp), self.log_density(sample, noise, log_std, xp)

    def likelihood(
        self, weights: Sequence[Array], obs: Array, action: Array, xp: Ops
    ) -> tuple[Array, Array]:
        """For PPO: the log-probabilities of these actions, and the policy's mean entropy."""
        raise NotImplementedError

    def value(self, weights: Sequence[Array], obs: Array, action: Array | None, xp: Ops) -> Array:
        x = obs if action is None else xp.concatenate([obs, action], axis=-1)
        features = self.critic(weights, x, xp)
        return xp.sum(xp.square(features) if self.squares else features, axis=-1)

    def weights(self, group: str, parameters: Array, xp: Ops) -> list[Array]:
        return unpack(parameters, self.shapes[group], xp)

    def actor(self, parameters: np.ndarray) -> Actor:
        weights = self.weights("actor", parameters.astype(float), numpy_ops)

        def act(obs: Array, noise: Array | None, xp: Arithmetic) -> Array:
            own = weights if xp is numpy_ops else [xp.asarray(weight) for weight in weights]
            return self.action(own, obs, noise, xp)

        return act

    def sample(self, parameters: Array, obs: Array, noise: Array, xp: Ops) -> tuple[Array, Array]:
        return self.draw(self.weights("actor", parameters, xp), obs, noise, xp)

    def values(self, parameters: Array, obs: Array, action: Array, xp: Ops) -> Array:
        return self.value(self.weights("critic", parameters, xp), obs, action, xp)

    def worst(self, parameters: Array, obs: Array, sampled: Array, xp: Ops) -> Array:
        return xp.max(self.values(parameters, obs, sampled, xp), axis=0)

    def initial(self, rng: np.random.Generator) -> Arrays:
        """Uniform in ±1/√(inputs), as `torch.nn.Linear` starts."""
        parameters = self._zeros()
        views = self._views(parameters)
        for name, view in views.items():
            weight = views.get(name.rpartition(".")[0] + ".weight")
            if weight is not None:
                view[...] = rng.uniform(-1, 1, view.shape) / math.sqrt(weight.shape[1])
        return parameters if self.pinning is None else self.flat(silenced(views))

    def named(self, parameters: Mapping[str, np.ndarray]) -> Arrays:
        return {name: view.copy() for name, view in self._views(parameters).items()}

    def flat(self, weights: Mapping[str, np.ndarray]) -> Arrays:
        parameters = self._zeros()
        for name, view in self._views(parameters).items():
            view[...] = weights[name]
        return parameters

    def _zeros(self) -> Arrays:
        return {group: np.zeros(size, np.float32) for group, size in self.sizes.items()}

    def _views(self, parameters: Mapping[str, np.ndarray]) -> Arrays:
        """Writable views in PyTorch's layout, (outputs, inputs), under the modules' names."""
        actor = self.weights("actor", parameters["actor"], numpy_ops)
        critic = self.weights("critic", parameters["critic"], numpy_ops)
        depth = 2 * len(self.body.activations)
        views: Arrays = {}
        for i in range(0, depth, 2):
            views |= {f"pi.net.{i}.weight": actor[i].T, f"pi.net.{i}.bias": actor[i + 1]}
        views |= self.head_views(actor[depth:])
        for k, name in enumerate(self.critics):
            for i in range(0, len(critic), 2):
                layer = f"{name}.{name[0]}.{i}"
                views |= {f"{layer}.weight": critic[i][k].T, f"{layer}.bias": critic[i + 1][k, 0]}
        return views


@dataclass(frozen=True)
class SquashedNetworks(Perceptrons):
    """A tanh-squashed Gaussian actor, and critics of (observation, action): LAC, LATC and SAC."""

    SPAN: ClassVar[float] = 2.0  # enough to turn one limit into the other

    @property
    def head_shapes(self) -> list[tuple[int, ...]]:
        return [(self.body.sizes[-1], 2 * self.action_size), (2 * self.action_size,)]

    def head_views(self, head: Sequence[np.ndarray]) -> Arrays:
        (weight, bias), n = head, self.action_size
        return {
            "pi.mu_layer.weight": weight[:, :n].T,
            "pi.mu_layer.bias": bias[:n],
            "pi.log_std_layer.weight": weight[:, n:].T,
            "pi.log_std_layer.bias": bias[n:],
        }

    def gaussian(self, weights: Sequence[Array], obs: Array, xp: Arithmetic) -> tuple[Array, Array]:
        head = self.head(weights, obs, xp)
        log_std = xp.clip(head[:, self.action_size :], *gaussian.LOG_STD_RANGE)
        return self.pinned(head, weights, obs, xp), log_std

    def log_density(self, sample: Array, noise: Array, log_std: Array, xp: Ops) -> Array:
        """Of the action mapped to [-1, 1]."""
        return gaussian.squashed_log_density(sample, noise, log_std, xp)

    def squash(self, sample: Array, xp: Arithmetic) -> Array:
        if self.reach is None:
            return xp.tanh(sample)
        return xp.asarray(self.reach[0]) + xp.asarray(self.reach[1]) * xp.tanh(sample)


@dataclass(frozen=True)
class GaussianNetworks(Perceptrons):
    """A Gaussian actor whose spread does not depend on the state, and a critic V(s): PPO."""

    @property
    def head_shapes(self) -> list[tuple[int, ...]]:
        n = self.action_size
        return [(self.body.sizes[-1], n), (n,), (n,)]

    def head_views(self, head: Sequence[np.ndarray]) -> Arrays:
        return {"pi.mu_layer.weight": head[0].T, "pi.mu_layer.bias": head[1], "pi.log_std": head[2]}

    def gaussian(self, weights: Sequence[Array], obs: Array, xp: Arithmetic) -> tuple[Array, Array]:
        return self.mean(weights, obs, xp), weights[-1]

    def likelihood(
        self, weights: Sequence[Array], obs: Array, action: Array, xp: Ops
    ) -> tuple[Array, Array]:
        mean, log_std = self.gaussian(weights, obs, xp)
        return gaussian.log_probability(action, mean, log_std, xp), gaussian.entropy(log_std, xp)
