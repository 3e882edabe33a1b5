"""The networks for discrete actions: one categorical distribution over all their combinations.

An action is still a row of numbers, here whole ones. A critic values every combination at once,
so the losses take their expectations exactly.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from slc.algos.networks import Perceptrons
from slc.algos.ops import Arithmetic, Array, Arrays, Ops


def log_softmax(logits: Array, xp: Ops) -> Array:
    shifted = logits - xp.stop_gradient(xp.max(logits, axis=-1))[:, None]
    return shifted - xp.log(xp.sum(xp.exp(shifted), axis=-1))[:, None]


def largest(x: Array, xp: Arithmetic) -> Array:
    """Each row's largest entry, as a column. The two halves overlap if the width is odd."""
    while (width := x.shape[-1]) > 1:
        x = xp.maximum(x[:, : (width + 1) // 2], x[:, width // 2 :])
    return x


@dataclass(frozen=True, kw_only=True)
class CategoricalNetworks(Perceptrons):
    """A softmax actor. Its critics take an action or not, as the algorithm has it."""

    lowest: tuple[int, ...]
    levels: tuple[int, ...]
    """The first value of each actuator, and how many it has."""

    @cached_property
    def count(self) -> int:
        return math.prod(self.levels)

    @cached_property
    def table(self) -> np.ndarray:
        """A row for each combination. The last actuator changes fastest."""
        return np.indices(self.levels, float).reshape(self.action_size, -1).T + self.lowest

    @cached_property
    def _numbers(self) -> np.ndarray:
        return np.arange(float(self.count))

    @cached_property
    def _strides(self) -> np.ndarray:
        return self.count / np.cumprod(self.levels)

    @cached_property
    def _running_sum(self) -> np.ndarray:
        """Probabilities times this give the distribution function, without its final 1."""
        return np.triu(np.ones((self.count, self.count - 1)))

    @property
    def head_shapes(self) -> list[tuple[int, ...]]:
        return [(self.body.sizes[-1], self.count), (self.count,)]

    def head_views(self, head: Sequence[np.ndarray]) -> Arrays:
        return {"pi.logits_layer.weight": head[0].T, "pi.logits_layer.bias": head[1]}

    def one_hot(self, action: Array, xp: Arithmetic) -> Array:
        digits = action - xp.asarray(np.array(self.lowest, float))
        number = xp.sum(digits * xp.asarray(self._strides), -1)[:, None]
        return xp.relu(1.0 - xp.abs(number - xp.asarray(self._numbers)))

    def action(
        self, weights: Sequence[Array], obs: Array, noise: Array | None, xp: Arithmetic
    ) -> Array:
        """The likeliest combination (the last, in a tie), or that at the noise's quantile."""
        logits = self.head(weights, obs, xp)
        gaps, numbers = logits - largest(logits, xp), xp.asarray(self._numbers)
        if noise is None:
            number = largest(xp.where(gaps < 0.0, numbers - self.count, numbers), xp)
        else:
            odds = xp.exp(gaps)
            quantile = 0.5 + 0.5 * xp.erf(noise[:, :1] * math.sqrt(0.5))
            passed = quantile * xp.sum(odds, -1)[:, None] - odds @ xp.asarray(self._running_sum)
            number = xp.sum(xp.relu(xp.sign(passed)), -1)[:, None]
        return xp.relu(1.0 - xp.abs(number - numbers)) @ xp.asarray(self.table)

    def likelihood(
        self, weights: Sequence[Array], obs: Array, action: Array, xp: Ops
    ) -> tuple[Array, Array]:
        logs = log_softmax(self.head(weights, obs, xp), xp)
        entropy = -xp.mean(xp.sum(xp.exp(logs) * logs, -1))
        return xp.sum(self.one_hot(action, xp) * logs, -1), entropy

    def sample(self, parameters: Array, obs: Array, noise: Array, xp: Ops) -> tuple[Array, Array]:
        """Nothing is drawn: the probability of each combination, and the expected log π."""
        logs = log_softmax(self.head(self.weights("actor", parameters, xp), obs, xp), xp)
        probabilities = xp.exp(logs)
        return probabilities, xp.sum(probabilities * logs, -1)

    def worst(self, parameters: Array, obs: Array, sampled: Array, xp: Ops) -> Array:
        values = self.every_value(self.weights("critic", parameters, xp), obs, xp)
        return xp.sum(sampled * xp.max(values, axis=0), -1)

    def value(self, weights: Sequence[Array], obs: Array, action: Array | None, xp: Ops) -> Array:
        if action is None:
            return super().value(weights, obs, None, xp)
        return xp.sum(self.every_value(weights, obs, xp) * self.one_hot(action, xp), -1)

    def every_value(self, weights: Sequence[Array], obs: Array, xp: Ops) -> Array:
        """With a last axis for the combinations.

        The last layer has a group of units that they share, and one more for each. Their values
        differ little, and separate outputs would lose that difference in their own errors.
        """
        outputs = self.critic(weights, obs, xp)
        width = self.critic.sizes[-1] // (self.count + 1)
        groups = xp.reshape(outputs, (*outputs.shape[:-2], -1, self.count + 1, width))
        features = groups[..., :1, :] + groups[..., 1:, :]
        return xp.sum(xp.square(features) if self.squares else features, -1)
