"""LAC and LATC (Han, Zhang, Wang and Pan 2020). They differ only in the number of critics."""

import math
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from slc.algos.adam import Adam, adam_state
from slc.algos.networks import Networks
from slc.algos.ops import Array, Arrays, Ops
from slc.algos.soft import critic_gradient, critic_target, temperature_loss

# Without a floor, log λ would fall for as long as the constraint holds and take as long to return.
_LOG_MULTIPLIER_RANGE = ((-math.inf, math.log(1e-8)), (math.inf, 0.0))


def lyapunov_decrease(
    next_value: Array, value: Array, cost: Array, alpha3: float, xp: Ops
) -> Array:
    """Mean of L(s', a') - L(s, a) + α₃c, which a stable policy keeps below zero (eq. 11)."""
    return xp.mean(next_value) - xp.stop_gradient(xp.mean(value)) + alpha3 * xp.mean(cost)


@dataclass(frozen=True)
class LacUpdate:
    """Critics, actor, α, λ, then the targets.

    A batch holds obs, action, cost, next_obs, terminated, `owed` (the cost plus any failure
    charge, or the finite-horizon sum), three draws of `noise`, and the `rates` (a, c, α, λ).
    """

    METRICS: ClassVar[tuple[str, ...]] = (
        "ErrorL",
        "LossPi",
        "LossAlpha",
        "LossLambda",
        "Alpha",
        "Lambda",
        "LVals",
        "LogPi",
        "Entropy",
    )

    networks: Networks
    gamma: float
    polyak: float
    alpha3: float
    target_entropy: float
    finite_horizon: bool
    relative_error: bool
    alpha: float = field(compare=False)
    labda: float = field(compare=False)

    def initial(self, parameters: Arrays) -> Arrays:
        multipliers = np.log([self.alpha, self.labda]).astype(np.float32)
        targets = {f"{group}_target": value for group, value in parameters.items()}
        return adam_state({**parameters, "multipliers": multipliers}) | targets

    def __call__(self, state: Arrays, batch: Arrays, xp: Ops) -> tuple[Arrays, Arrays]:
        networks, rates, adam = self.networks, batch["rates"], Adam(state, xp)
        size = batch["obs"].shape[0]
        multipliers = xp.exp(state["multipliers"])
        alpha, labda = multipliers[0], multipliers[1]

        gradient, critic_loss, value = critic_gradient(
            networks,
            state["critic"],
            batch["obs"],
            batch["action"],
            self._target(state, batch, xp),
            xp,
            self.relative_error,
        )
        critic = adam.step("critic", gradient, rates[1])

        both_obs = xp.concatenate([batch["obs"], batch["next_obs"]], axis=0)
        both_noises = xp.reshape(batch["noise"][1:], (2 * size, -1))

        def objective(actor: Array) -> tuple[Array, tuple[Array, Array, Array]]:
            actions, log_probs = networks.sample(actor, both_obs, both_noises, xp)
            next_value = networks.worst(critic, batch["next_obs"], actions[size:], xp)
            decrease = lyapunov_decrease(next_value, value, batch["cost"], self.alpha3, xp)
            log_prob = xp.mean(log_probs[:size])
            loss = labda * decrease + alpha * log_prob
            return loss, (loss, decrease, log_prob)

        (gradient,), (actor_loss, decrease, log_prob) = xp.gradient(objective, [state["actor"]])
        adam.step("actor", gradient, rates[0])

        alpha_loss = temperature_loss(alpha, log_prob, self.target_entropy)
        labda_loss = -state["multipliers"][1] * decrease
        stepped = adam.step("multipliers", xp.stack([alpha_loss, -decrease]), rates[2:])
        new = adam.state
        new["multipliers"] = xp.clip(stepped, *map(xp.asarray, _LOG_MULTIPLIER_RANGE))
        for group in ("actor", "critic"):
            new[f"{group}_target"] = xp.lerp(state[f"{group}_target"], new[group], 1 - self.polyak)
        return new, {
            "ErrorL": critic_loss,
            "LossPi": actor_loss,
            "LossAlpha": alpha_loss,
            "LossLambda": labda_loss,
            "Alpha": alpha,
            "Lambda": labda,
            "LVals": value,
            "LogPi": log_prob,
            "Entropy": -log_prob,
        }

    def _target(self, state: Arrays, batch: Arrays, xp: Ops) -> Array:
        if self.finite_horizon:
            return batch["owed"]
        next_obs = batch["next_obs"]
        action, _ = self.networks.sample(state["actor_target"], next_obs, batch["noise"][0], xp)
        value = self.networks.worst(state["critic_target"], next_obs, action, xp)
        return critic_target(batch["owed"], value, batch["terminated"], self.gamma)
