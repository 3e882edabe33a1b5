"""The Lyapunov actor-critic that trains through the plant's model."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import ClassVar, Self

import numpy as np

from slc.algos.adam import Adam, adam_state, clip_norm
from slc.algos.core import Core
from slc.algos.gaussian import LOG_STD_RANGE
from slc.algos.networks import GaussianNetworks
from slc.algos.ops import Array, Arrays, Ops

_BLEND = 0.1
"""The ‖z‖² at which the critic's network has half of its say."""
_MOST_EXPONENT = 30.0
_LONGEST_GRADIENT = 0.1
_SHARPNESS = 3.0
"""A factor on the first layers' weights: an optimal policy switches sharply."""


@dataclass(frozen=True)
class LyapunovNetworks(GaussianNetworks):
    """A deterministic actor, and the critic V = Φ · exp(g f), which is zero only at the goal.

    Φ = zᵀWz is the LQR's cost-to-go, and g = ‖z‖² / (‖z‖² + 0.1) leaves V equal to it nearby.
    """

    phi_matrix: np.ndarray | None = field(default=None, compare=False)

    def about(self, core: Core) -> Self:
        return replace(super().about(core), phi_matrix=core.phi_matrix())

    def initial(self, rng: np.random.Generator) -> Arrays:
        weights = self.named(super().initial(rng))
        weights["pi.log_std"][:] = LOG_STD_RANGE[0]
        first = [name for name in weights if ".0." in name]
        return self.flat(weights | {name: _SHARPNESS * weights[name] for name in first})

    def structure(self, obs: Array, xp: Ops) -> tuple[Array, Array]:
        """Φ and g."""
        matrix = np.eye(obs.shape[-1]) if self.phi_matrix is None else self.phi_matrix
        z = obs[:, : len(matrix)]
        size = xp.sum(xp.square(z), -1)
        return xp.sum((z @ xp.asarray(matrix)) * z, -1), size / (size + _BLEND)

    def residual(self, weights: Sequence[Array], obs: Array, xp: Ops) -> Array:
        """f."""
        return super().value(weights, obs, None, xp)

    def value(self, weights: Sequence[Array], obs: Array, action: Array | None, xp: Ops) -> Array:
        phi, blend = self.structure(obs, xp)
        exponent = blend * self.residual(weights, obs, xp)
        return phi * xp.exp(xp.clip(exponent, -_MOST_EXPONENT, _MOST_EXPONENT))


def action_loss(choice: Array, target: Array, curvature: Array, xp: Ops) -> Array:
    """Mean of ½ dᵀHd, for d = choice - target: the cost-to-go's quadratic model, less its least."""
    miss = choice - target
    return 0.5 * xp.mean(xp.sum(xp.sum(curvature * miss[:, None, :], -1) * miss, -1))


def steepness(matrices: Sequence[Array], xp: Ops) -> Array:
    """Σ |W₁| |W₂| ⋯, which bounds a network's slope as a proof does: with nothing cancelling."""
    return xp.sum(reduce(operator.matmul, [xp.abs(matrix) for matrix in matrices]))


@dataclass(frozen=True)
class MlacUpdate:
    """One step for the actor and one for the critic.

    A batch holds obs; the `target` choice and the `curvature` of the cost-to-go about it; the `low`
    and `high` beyond which a choice makes no difference; g as `blend`; the `log_ratio` of the
    rollout's cost-to-go to Φ; the `gentleness`; and the `rates` (a, c).
    """

    METRICS: ClassVar[tuple[str, ...]] = ("LossPi", "LossV")

    networks: LyapunovNetworks

    def initial(self, parameters: Arrays) -> Arrays:
        return adam_state(parameters)

    def __call__(self, state: Arrays, batch: Arrays, xp: Ops) -> tuple[Arrays, Arrays]:
        networks, obs = self.networks, batch["obs"]

        def objective(actor: Array, critic: Array) -> tuple[Array, Arrays]:
            weights = networks.weights("actor", actor, xp)
            choice = networks.mean(weights, obs, xp)
            # The slope on a bound is one half. That of `clip` differs between the frameworks.
            low, high = batch["low"], batch["high"]
            free = xp.where(choice < low, low, xp.where(choice > high, high, choice))
            held = xp.where(choice <= low, low, xp.where(choice >= high, high, choice))
            choice = 0.5 * (free + held)
            actor_loss = action_loss(choice, batch["target"], batch["curvature"], xp)
            residual = networks.residual(networks.weights("critic", critic, xp), obs, xp)
            critic_loss = xp.mean(xp.square(batch["blend"] * residual - batch["log_ratio"]))
            charge = batch["gentleness"] * steepness(weights[:-1:2], xp)
            return actor_loss + critic_loss + charge, {"LossPi": actor_loss, "LossV": critic_loss}

        gradients, metrics = xp.gradient(objective, [state["actor"], state["critic"]])
        adam = Adam(state, xp)
        for i, group in enumerate(("actor", "critic")):
            adam.step(group, clip_norm(gradients[i], _LONGEST_GRADIENT, xp), batch["rates"][i])
        return adam.state, metrics
