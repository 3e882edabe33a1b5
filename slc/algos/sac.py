"""Soft actor-critic (Haarnoja et al. 2018) in terms of cost: Q is minus the usual one."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from slc.algos.adam import Adam, adam_state
from slc.algos.networks import Networks
from slc.algos.ops import Array, Arrays, Ops
from slc.algos.soft import critic_gradient, critic_target, temperature_loss


@dataclass(frozen=True)
class SacUpdate:
    """Critics, actor, α, then the target critics. A batch is as for `LacUpdate`."""

    METRICS: ClassVar[tuple[str, ...]] = (
        "LossQ",
        "LossPi",
        "LossAlpha",
        "Alpha",
        "Q1Vals",
        "LogPi",
        "Entropy",
    )

    networks: Networks
    gamma: float
    polyak: float
    target_entropy: float
    alpha: float = field(compare=False)

    def initial(self, parameters: Arrays) -> Arrays:
        multipliers = np.log([self.alpha]).astype(np.float32)
        target = {"critic_target": parameters["critic"]}
        return adam_state({**parameters, "multipliers": multipliers}) | target

    def __call__(self, state: Arrays, batch: Arrays, xp: Ops) -> tuple[Arrays, Arrays]:
        rates, adam = batch["rates"], Adam(state, xp)
        alpha = xp.exp(state["multipliers"][0])

        def soft_value(
            actor: Array, critic: Array, obs: Array, noise: Array
        ) -> tuple[Array, Array]:
            """max Q(s, a) + α log π(a|s) for a ~ π, and log π. Entropy lowers the cost."""
            action, log_prob = self.networks.sample(actor, obs, noise, xp)
            return self.networks.worst(critic, obs, action, xp) + alpha * log_prob, log_prob

        next_value, _ = soft_value(
            state["actor"], state["critic_target"], batch["next_obs"], batch["noise"][0]
        )
        target = critic_target(batch["owed"], next_value, batch["terminated"], self.gamma)
        gradient, critic_loss, value = critic_gradient(
            self.networks, state["critic"], batch["obs"], batch["action"], target, xp
        )
        critic = adam.step("critic", gradient, rates[1])

        def objective(actor: Array) -> tuple[Array, tuple[Array, Array]]:
            values, log_probs = soft_value(actor, critic, batch["obs"], batch["noise"][1])
            loss = xp.mean(values)
            return loss, (loss, log_probs)

        (gradient,), (actor_loss, log_probs) = xp.gradient(objective, [state["actor"]])
        adam.step("actor", gradient, rates[0])

        log_prob = xp.mean(log_probs)
        alpha_loss = temperature_loss(alpha, log_prob, self.target_entropy)
        adam.step("multipliers", xp.stack([alpha_loss]), rates[2:])
        adam.state["critic_target"] = xp.lerp(state["critic_target"], critic, 1 - self.polyak)
        return adam.state, {
            "LossQ": critic_loss,
            "LossPi": actor_loss,
            "LossAlpha": alpha_loss,
            "Alpha": alpha,
            "Q1Vals": value,
            "LogPi": log_prob,
            "Entropy": -log_prob,
        }
