"""The built-in networks as functions of flat parameter vectors.

Everything here is in network units: scaled observations, actions and values (see scaling.py).
A flat vector per network makes Adam and target averaging a few operations each, and twin
critics are stacked so that one product serves both.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Protocol

import numpy as np

from slc.algos import gaussian
from slc.algos.ops import ACTIVATIONS, Array, Arrays, Ops, numpy_ops

Actor = Callable[[np.ndarray, np.ndarray | None], np.ndarray]
"""(observations, standard normal noise or None for the deterministic policy) -> actions."""


class Networks(Protocol):
    """What the updates, the loops and an agent need from an actor and its critics."""

    def initial(self, rng: np.random.Generator) -> Arrays:
        """Fresh flat vectors under "actor" and "critic"."""

    def named(self, parameters: Mapping[str, np.ndarray]) -> Arrays:
        """The flat vectors as weights under their `state_dict` names."""

    def flat(self, weights: Mapping[str, np.ndarray]) -> Arrays:
        """The inverse of `named`."""

    def actor(self, parameters: np.ndarray) -> Actor:
        """The policy on NumPy arrays, for acting."""

    def sample(self, parameters: Array, obs: Array, noise: Array, xp: Ops) -> tuple[Array, Array]:
        """Actions and their log-probabilities, both differentiable."""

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

    def __call__(self, weights: Sequence[Array], x: Array, xp: Ops) -> Array:
        for layer, activation in enumerate(self.activations):
            x = xp.linear(x, weights[2 * layer], weights[2 * layer + 1])
            x = ACTIVATIONS[activation](x, xp)
        return x


def critic_head(features: Array, squares: bool, xp: Ops) -> Array:
    """Σh² for a Lyapunov critic, which is therefore never negative; else the one output unit."""
    return xp.sum(xp.square(features) if squares else features, axis=-1)


def unpack(flat: Array, shapes: Sequence[tuple[int, ...]], xp: Ops) -> list[Array]:
    """Views of a flat vector in these shapes."""
    pieces = xp.cut(flat, [math.prod(shape) for shape in shapes], 0)
    return [p if len(s) == 1 else xp.reshape(p, s) for p, s in zip(pieces, shapes, strict=True)]


@dataclass(frozen=True)
class Perceptrons:
    """What both kinds of built-in network share: the critics, and the names of the weights."""

    action_size: int
    body: Stack
    critic: Stack
    critics: tuple[str, ...]
    squares: bool = False

    @property
    def head_shapes(self) -> list[tuple[int, ...]]:
        raise NotImplementedError

    def head_views(self, head: Sequence[np.ndarray]) -> Arrays:
        raise NotImplementedError

    @cached_property
    def shapes(self) -> dict[str, list[tuple[int, ...]]]:
        return {
            "actor": self.body.shapes() + self.head_shapes,
            "critic": self.critic.shapes(len(self.critics)),
        }

    @cached_property
    def sizes(self) -> dict[str, int]:
        return {group: sum(map(math.prod, shapes)) for group, shapes in self.shapes.items()}

    def values(self, parameters: Array, obs: Array, action: Array, xp: Ops) -> Array:
        x = obs if action is None else xp.concatenate([obs, action], axis=-1)
        weights = unpack(parameters, self.shapes["critic"], xp)
        return critic_head(self.critic(weights, x, xp), self.squares, xp)

    def initial(self, rng: np.random.Generator) -> Arrays:
        """Uniform in ±1/√(inputs), as `torch.nn.Linear` starts."""
        parameters = self._zeros()
        views = self._views(parameters)
        for name, view in views.items():
            weight = views.get(name.rpartition(".")[0] + ".weight")
            if weight is not None:
                view[...] = rng.uniform(-1, 1, view.shape) / math.sqrt(weight.shape[1])
        return parameters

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
        actor = unpack(parameters["actor"], self.shapes["actor"], numpy_ops)
        critic = unpack(parameters["critic"], self.shapes["critic"], numpy_ops)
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

    reach: tuple[tuple[float, ...], tuple[float, ...]] | None = None
    """The centre and half-width of the actions, where network units are not [-1, 1]."""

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

    def sample(self, parameters: Array, obs: Array, noise: Array, xp: Ops) -> tuple[Array, Array]:
        mean, log_std = self._gaussian(unpack(parameters, self.shapes["actor"], xp), obs, xp)
        sample = mean + xp.exp(log_std) * noise
        return self._squash(sample, xp), gaussian.squashed_log_density(sample, noise, log_std, xp)

    def actor(self, parameters: np.ndarray) -> Actor:
        weights = unpack(parameters.astype(float), self.shapes["actor"], numpy_ops)

        def act(obs: np.ndarray, noise: np.ndarray | None) -> np.ndarray:
            mean, log_std = self._gaussian(weights, obs, numpy_ops)
            sample = mean if noise is None else mean + np.exp(log_std) * noise
            return self._squash(sample, numpy_ops)

        return act

    def _gaussian(self, weights: Sequence[Array], obs: Array, xp: Ops) -> tuple[Array, Array]:
        head = xp.linear(self.body(weights, obs, xp), weights[-2], weights[-1])
        n = self.action_size
        return head[:, :n], xp.clip(head[:, n:], *gaussian.LOG_STD_RANGE)

    def _squash(self, sample: Array, xp: Ops) -> Array:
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

    def gaussian(self, parameters: Array, obs: Array, xp: Ops) -> tuple[Array, Array]:
        """The mean of each action, and the log standard deviation that all share."""
        weights = unpack(parameters, self.shapes["actor"], xp)
        return self._mean(weights, obs, xp), weights[-1]

    def sample(self, parameters: Array, obs: Array, noise: Array, xp: Ops) -> tuple[Array, Array]:
        mean, log_std = self.gaussian(parameters, obs, xp)
        return mean + xp.exp(log_std) * noise, gaussian.log_density(noise, log_std, xp)

    def actor(self, parameters: np.ndarray) -> Actor:
        weights = unpack(parameters.astype(float), self.shapes["actor"], numpy_ops)
        std = np.exp(weights[-1])

        def act(obs: np.ndarray, noise: np.ndarray | None) -> np.ndarray:
            mean = self._mean(weights, obs, numpy_ops)
            return mean if noise is None else mean + std * noise

        return act

    def _mean(self, weights: Sequence[Array], obs: Array, xp: Ops) -> Array:
        return xp.linear(self.body(weights, obs, xp), weights[-3], weights[-2])
