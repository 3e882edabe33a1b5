"""The loop of LAC, LATC and SAC: blocks of updates on batches from a replay buffer."""

import math

import numpy as np

from slc.algos.categorical import CategoricalNetworks
from slc.algos.networks import Actor
from slc.algos.ops import numpy_ops
from slc.algos.settings import SacSettings
from slc.training.stepping import SteppingLoop


class OffPolicyLoop(SteppingLoop[SacSettings]):
    @staticmethod
    def capacity(settings: SacSettings) -> int:
        """A run holds no more than it takes. A resume with more steps makes a larger ring."""
        horizon = getattr(settings, "horizon_length", 0) * settings.num_envs
        return min(settings.replay_size, max(settings.steps, horizon))

    @staticmethod
    def block_size(settings: SacSettings) -> int:
        return settings.steps_per_update

    def due(self) -> int:
        every = self.settings.update_every
        earliest = max(self.settings.update_after, self.counters.learned_at + 1)
        return math.ceil(earliest / every) * every

    def behaviour(self, until: int) -> tuple[int, Actor]:
        if self.steps >= self.settings.start_steps:
            return super().behaviour(until)
        centre, half = self.frame.reach(numpy_ops)
        low, high = centre - half, centre + half
        uniform = self.noise.shares(self.rng, self.action_shape, self.settings.persistence or 0.0)
        end = min(until, self.settings.start_steps)
        if isinstance(self.networks, CategoricalNetworks):
            return end, lambda *_: np.minimum(np.floor(low + (high - low + 1) * uniform()), high)
        return end, lambda *_: low + (high - low) * uniform()

    def rates(self) -> dict[str, float]:
        return super().rates() | ({} if self.settings.adaptive_temperature else {"lr_alpha": 0.0})

    def learn(self) -> None:
        settings, experience = self.settings, self.experience
        self.counters.learned_at = self.due()
        horizon = getattr(settings, "horizon_length", 0)
        if experience.ticks - experience.oldest < horizon:
            return
        self.fix_value_scale(self.usual_cost(self.absorb()))

        shape = (settings.steps_per_update, settings.batch_size)
        positions = experience.draw(self.rng, shape, max(horizon, 1))
        batches = experience.take(positions, ["obs", "action", "cost", "next_obs", "terminated"])
        if horizon:
            failing = self.failure.worst_step if settings.termination == "failure" else -math.inf
            owed = experience.horizon_cost(positions, horizon, failing)
        else:
            owed = self.owed(batches)
        noise_shape = (shape[0], 3, *batches["action"].shape[1:])
        scaled = {
            "obs": self.features(batches["obs"]),
            "next_obs": self.features(batches["next_obs"]),
            "cost": (batches["cost"] if horizon else np.minimum(batches["cost"], owed))
            / self.scaling.value_scale,
            "owed": owed / self.scaling.value_scale,
            "noise": self.rng.standard_normal(noise_shape, np.float32),
        }
        metrics = self.run_block(batches | scaled)
        # Logged in the plant's units, like `agent.value`.
        for name in metrics.keys() & {"LVals", "Q1Vals"}:
            metrics[name] *= self.scaling.value_sign * self.scaling.value_scale
