"""The loop of PPO: a rollout, its advantages, then several passes over it as one block."""

import math
from dataclasses import replace

import numpy as np

from slc.algos.networks import Perceptrons
from slc.algos.ops import Arrays, numpy_ops
from slc.algos.ppo import accumulate, td_residuals
from slc.algos.settings import PpoSettings
from slc.training.stepping import SteppingLoop


class OnPolicyLoop(SteppingLoop[PpoSettings]):
    """Plain PPO. Values here are sums of rewards, in the plant's units."""

    networks: Perceptrons

    @staticmethod
    def capacity(settings: PpoSettings) -> int:
        return settings.rollout_steps

    @staticmethod
    def block_size(settings: PpoSettings) -> int:
        return settings.update_epochs * math.ceil(settings.rollout_steps / settings.batch_size)

    def due(self) -> int:
        # The run's last steps make a short rollout, if they are enough to learn from.
        start, rollout = self.counters.learned_at, self.settings.rollout_steps
        left = self.settings.steps - start
        enough = self.settings.batch_size if start == 0 else rollout / 2
        return start + (left if enough <= left < rollout else rollout)

    def learn(self) -> None:
        settings, behaviour = self.settings, self.frame
        rows = self.absorb()
        obs, action = _flat(rows["obs"]), _flat(rows["action"])
        weights = self.networks.weights("actor", self.state["actor"], numpy_ops)
        seen = behaviour.features(obs, numpy_ops)
        reward = self._rewards(rows)
        if not settings.bootstrap_time_limit:
            rows["terminated"] = rows["terminated"] | rows["truncated"]
        advantage, target = self._advantages_and_targets(rows, reward)
        rollout = {
            "obs": self.features(obs),
            "action": action,
            "log_prob": self.networks.likelihood(weights, seen, action, numpy_ops)[0],
            "advantage": _flat(advantage - advantage.mean()) / (advantage.std() or 1.0),
            "target": _flat(target) / self.scaling.value_scale,
        }
        # Each pass wraps around to fill its last minibatch, so that all have one shape.
        shape = (math.ceil(len(obs) / settings.batch_size), settings.batch_size)
        passes = [
            np.resize(self.rng.permutation(len(obs)), shape) for _ in range(settings.update_epochs)
        ]
        order = np.concatenate(passes)
        metrics = self.run_block({name: column[order] for name, column in rollout.items()})
        metrics["LossV"] *= self.scaling.value_scale**2
        if settings.reward == "decrease" and (ended := self._episode_sums(rows, reward)):
            metrics["EpDecrease"] = float(np.mean(ended))
        self.counters.learned_at = self.steps

    def extra_columns(self) -> dict[str, float]:
        if self.settings.reward != "decrease":
            return {}
        means = [block["EpDecrease"] for block in self.counters.blocks if "EpDecrease" in block]
        return {"AverageEpDecrease": float(np.mean(means)) if means else math.nan}

    def _episode_sums(self, rows: Arrays, reward: np.ndarray) -> list[float]:
        """The returns of the episodes that end in this rollout, some of which began in the last."""
        before, episode = self.counters.decreases, rows["episode"]
        sums = {
            str(n): before.get(str(n), 0.0) + float(reward[episode == n].sum())
            for n in np.unique(episode)
        }
        ended = [sums.pop(str(n)) for n in episode[rows["terminated"] | rows["truncated"]]]
        self.counters.decreases = sums
        return ended

    def _rewards(self, rows: Arrays) -> np.ndarray:
        if self.settings.reward == "decrease":
            before = self._phi(rows["obs"])
            reward, size = before - self._phi(rows["next_obs"]), np.abs(before).mean()
        else:
            reward = -self.owed(rows)
            size = self.usual_cost(rows) * self.horizon
        self.fix_value_scale(size)
        return np.asarray(reward)

    def _advantages_and_targets(
        self, rows: Arrays, reward: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The advantages, and what the critic's network should give, in the plant's units."""
        learned = [self._learned(rows[name]) for name in ("obs", "next_obs")]
        advantage = self._advantages(rows, reward, *learned)
        return advantage, learned[0] + advantage

    def _advantages(
        self, rows: Arrays, reward: np.ndarray | float, value: np.ndarray, next_value: np.ndarray
    ) -> np.ndarray:
        gamma = self.settings.gamma
        residuals = td_residuals(reward, value, next_value, rows["terminated"], gamma)
        return accumulate(residuals, rows["episode"], gamma * self.settings.gae_lambda)

    def _learned(self, obs: np.ndarray) -> np.ndarray:
        scaled = self.features(_flat(obs)).astype(np.float32)
        values = self.networks.values(self.state["critic"], scaled, None, numpy_ops)
        return np.asarray(self.scaling.value_scale * values.reshape(obs.shape[:2]).astype(float))

    def _phi(self, obs: np.ndarray) -> np.ndarray:
        assert self.prior is not None
        return self.prior(_flat(obs)).reshape(obs.shape[:2])


class StructuredLoop(OnPolicyLoop):
    """PPO whose critic is V = scale · Φ + f."""

    def __post_init__(self) -> None:
        if self.settings.phi_scale is not None:
            scale = self.scaling.value_sign * self.settings.phi_scale
            self.scaling = replace(self.scaling, prior_scale=scale)

    def _advantages_and_targets(
        self, rows: Arrays, reward: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        # Advantages are linear in V, so each part of V has its own share of them.
        plain, _ = super()._advantages_and_targets(rows, reward)
        phi, next_phi = self._phi(rows["obs"]), self._phi(rows["next_obs"])
        one = np.ones_like(phi)
        shares = np.stack(
            [self._advantages(rows, 0.0, *v) for v in ((phi, next_phi), (one, one))], -1
        )
        if self.settings.phi_scale is None:
            # The scale and offset that leave the least advantage. For a useless Φ, the scale is 0.
            scale, shift = np.linalg.lstsq(_flat(shares), -_flat(plain))[0].tolist()
            self.scaling = replace(self.scaling, prior_scale=scale, value_shift=shift)
        advantage = plain + shares @ [self.scaling.prior_scale, self.scaling.value_shift]
        return advantage, self._learned(rows["obs"]) + advantage


def _flat(rows: np.ndarray) -> np.ndarray:
    """(ticks, plants, ...) as (ticks × plants, ...)."""
    return rows.reshape(-1, *rows.shape[2:])
