"""What the model-free loops share: they step the plants, and fit the scaling to what they see."""

import math
import threading
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from slc.algos.networks import Actor
from slc.algos.ops import Arrays, numpy_ops
from slc.algos.scaling import WILD, Moments
from slc.algos.settings import S
from slc.training.collector import Collector, Tally
from slc.training.exploration import Noise
from slc.training.failure import FailureCharge
from slc.training.loop import Loop


@dataclass(kw_only=True)
class SteppingLoop(Loop[S]):
    collector: Collector
    moments: Moments = field(default_factory=Moments)
    failure: FailureCharge = field(default_factory=FailureCharge)
    noise: Noise = field(default_factory=Noise)

    def learn(self) -> None:
        """Run the block that is due, and move `counters.learned_at` on."""
        raise NotImplementedError

    @property
    def steps(self) -> int:
        experience = self.experience
        return experience.ticks * experience.plants

    @property
    def horizon(self) -> float:
        """How many steps a value adds up: 1 / (1 - γ), or an episode if nothing is discounted."""
        gamma = self.settings.gamma
        return float(1 / (1 - gamma) if gamma < 1 else self.episode_limit)

    def advance(self, until: int, stop: threading.Event) -> None:
        """Step the plants up to the next block or to `until`, and learn what is due."""
        end, actor = self.behaviour(min(until, self.due()))
        ticks = math.ceil((end - self.steps) / self.experience.plants)
        decide = self.frame.decide
        self.collector.collect(lambda obs: decide(actor, obs, None, numpy_ops)[:2], ticks, stop)
        while self.steps >= self.due():
            self.learn()

    def behaviour(self, until: int) -> tuple[int, Actor]:
        """The step (at most `until`) to explore up to, and an actor that draws its own noise."""
        actor, normal = self.networks.actor(self.state["actor"]), self.normal()
        return until, lambda obs, _, xp: actor(obs, normal(), xp)

    @property
    def action_shape(self) -> tuple[int, int]:
        return self.experience.plants, len(self.scaling.action_low)

    def normal(self) -> Callable[[], np.ndarray]:
        """Gives the exploration noise of each step in turn."""
        return self.noise.source(self.rng, self.action_shape, self.settings.persistence or 0.0)

    def features(self, obs: np.ndarray) -> np.ndarray:
        """A glitch stays in the buffer, where it must not swamp the batches that it is in."""
        features = super().features(obs)
        return np.clip(features, -WILD, WILD, features) if self.settings.normalize else features

    def owed(self, rows: Arrays) -> np.ndarray:
        """Each step's cost, or on termination the failure's, if that is charged for."""
        cost: np.ndarray = rows["cost"]
        if self.settings.termination != "failure":
            return cost
        return np.where(rows["terminated"], self.failure.owed(cost, self.horizon), cost)

    @staticmethod
    def usual_cost(rows: Arrays) -> float:
        """The mean size of a step's cost, without the last steps (which can be wild) if it can."""
        sizes = np.abs(rows["cost"])
        ongoing = sizes[~rows["terminated"]]
        return float(ongoing.mean() if ongoing.any() else sizes.mean() if sizes.any() else 0.0)

    def fix_value_scale(self, size: float) -> None:
        """Set the unit of value, once, from the first steps that cost anything."""
        if size > 0 and not self.counters.value_scale_fixed:
            self.scaling = replace(self.scaling, value_scale=float(size))
            self.counters.value_scale_fixed = True

    def absorb(self) -> Arrays:
        """Fit the scaling and the failure charge to the newest transitions, and return those."""
        experience, counters = self.experience, self.counters
        rows = experience.since(counters.fitted_ticks)
        counters.fitted_ticks = experience.ticks
        self.failure.note(rows, experience, self.settings.gamma, self.episode_limit)
        # Borrowed weights only make sense under the scaling that they came with.
        # A core's scaling is fixed, so that its goal stays where it is.
        fixed = self.settings.start_policy is not None or self.frame.core is not None
        if self.settings.normalize and not fixed and len(rows["obs"]):
            self.moments = self.moments.including(rows["obs"].reshape(-1, rows["obs"].shape[-1]))
            self.scaling = self.scaling.fitted(self.moments)
        return rows

    def restart(self) -> None:
        self.collector.restart()

    def ended_episodes(self) -> list[tuple[float, int]]:
        return self.collector.tally.ended

    def next_epoch(self) -> None:
        super().next_epoch()
        self.collector.tally.ended = []

    def snapshot(self) -> dict[str, Any]:
        return super().snapshot() | {
            "moments": asdict(self.moments),
            "failure": asdict(self.failure),
            "noise": asdict(self.noise),
            "tally": asdict(self.collector.tally),
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        super().restore(snapshot)
        self.moments = Moments(**snapshot["moments"])
        self.failure = FailureCharge(**snapshot["failure"])
        self.noise = Noise(**snapshot.get("noise", {}))
        self.collector.tally = Tally(**snapshot["tally"])
