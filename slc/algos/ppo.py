"""Proximal policy optimisation (Schulman et al. 2017), with or without a Φ in the critic."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from slc.algos.adam import Adam, adam_state, clip_norm
from slc.algos.networks import Perceptrons
from slc.algos.ops import Array, Arrays, Ops

ADAM_EPSILON = 1e-5


def td_residuals(
    reward: Array, value: Array, next_value: Array, terminated: Array, gamma: float
) -> Array:
    """δ = r + γ (1 - terminated) V(s') - V(s)."""
    return reward + gamma * (1.0 - terminated) * next_value - value


def accumulate(terms: np.ndarray, episode: np.ndarray, decay: float) -> np.ndarray:
    """Σₖ decayᵏ terms[t + k] within each episode, along the first axis.

    Of TD residuals, with decay γλ, these are the generalised advantage estimates. The reach of
    each partial sum doubles on every pass, so 2,048 steps take 11 array operations.
    """
    total, reach = np.array(terms, float), 1
    while reach < len(total):
        same = episode[reach:] == episode[:-reach]
        same = same.reshape(same.shape + (1,) * (total.ndim - same.ndim))
        total[:-reach] += decay**reach * same * total[reach:]
        reach *= 2
    return total


def clipped_objective(ratio: Array, advantage: Array, clip_ratio: float, xp: Ops) -> Array:
    """-mean min(ρA, clip(ρ, 1 - ε, 1 + ε) A)."""
    clipped = xp.clip(ratio, 1 - clip_ratio, 1 + clip_ratio)
    return -xp.mean(xp.minimum(ratio * advantage, clipped * advantage))


@dataclass(frozen=True)
class PpoUpdate:
    """One minibatch step for the actor and for the critic's trainable part f.

    A batch holds obs, action, log_prob, advantage, the `rates` (a, c), and f's `target`: the
    return less the fixed part of V. So the loss below is the mean squared error of V itself.
    """

    METRICS: ClassVar[tuple[str, ...]] = ("LossV", "LossPi", "Entropy", "KL")

    networks: Perceptrons
    clip_ratio: float
    entropy_coef: float
    max_grad_norm: float | None

    def initial(self, parameters: Arrays) -> Arrays:
        return adam_state(parameters)

    def __call__(self, state: Arrays, batch: Arrays, xp: Ops) -> tuple[Arrays, Arrays]:
        def objective(actor: Array, critic: Array) -> tuple[Array, tuple[Array, ...]]:
            weights = self.networks.weights("actor", actor, xp)
            log_prob, entropy = self.networks.likelihood(weights, batch["obs"], batch["action"], xp)
            log_ratio = log_prob - batch["log_prob"]
            surrogate = clipped_objective(
                xp.exp(log_ratio), batch["advantage"], self.clip_ratio, xp
            )
            actor_loss = surrogate - self.entropy_coef * entropy
            values = self.networks.values(critic, batch["obs"], None, xp)
            critic_loss = xp.mean(xp.square(values - batch["target"]))
            return actor_loss + critic_loss, (actor_loss, critic_loss, entropy, log_ratio)

        gradients, (actor_loss, critic_loss, entropy, log_ratio) = xp.gradient(
            objective, [state["actor"], state["critic"]]
        )
        adam = Adam(state, xp, ADAM_EPSILON)
        for i, (group, gradient) in enumerate(zip(("actor", "critic"), gradients, strict=True)):
            if self.max_grad_norm is not None:
                gradient = clip_norm(gradient, self.max_grad_norm, xp)
            adam.step(group, gradient, batch["rates"][i])
        kl = 0.5 * xp.mean(xp.square(log_ratio))
        return adam.state, {
            "LossV": critic_loss,
            "LossPi": actor_loss,
            "Entropy": entropy,
            "KL": kl,
        }
