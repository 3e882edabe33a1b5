"""The loop of mlac: rollouts through the model, then a block of updates on what they teach."""

import math
import threading
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from slc.algos.mlac import LyapunovNetworks
from slc.algos.ops import Arrays, numpy_ops
from slc.algos.settings import MlacSettings
from slc.models.model import Model
from slc.training.homecoming import Trial
from slc.training.loop import Loop
from slc.training.memory import require_memory
from slc.training.rollouts import RUNAWAY, Lessons, Planner, Rollouts
from slc.training.schedules import Plateau

_OVERHANG = 1.04
"""Starts are drawn from a box this much wider, so that its corners are learned too."""
_STIFFEN, _STIFFEST = 1.2, 600.0
"""While the rates fall and starts still fail, the charge for nearing a limit rises."""
_RETRY = 0.9
"""The chance that a failed rollout is tried again, so that rare failures are not drowned."""
_MUCH = 0.05
_COLLAPSE = 1.0
"""A policy that costs this much more than the best is dropped, and the rates are halved."""
_HEAVIEST = 30.0
"""The most that a step may weigh, over the median. Where the plant is unstable, weights explode."""


@dataclass(kw_only=True)
class ModelLoop(Loop[MlacSettings]):
    """Each rollout carries on from where the last one ended, until it is home or lost."""

    model: Model
    networks: LyapunovNetworks
    blocks: int = 0
    emphasised: np.ndarray = field(default_factory=lambda: np.zeros(0))

    def __post_init__(self) -> None:
        assert self.frame.core is not None
        self.core, self.plateau = self.frame.core, Plateau(self.settings.steps)
        size = len(self.model.scale) + len(self.model.action_low)
        what = f"Differentiating {self.stride:,} steps of the model"
        require_memory(40 * self.stride * size**2, what, "Lower num_envs or horizon.")
        self.planner = Planner(self.model, self.core, self.settings.gamma)
        self.gentleness = self.settings.gentleness
        self.first: Trial | None = None
        self.best: Trial | None = None
        self.best_state = self.state
        self.states = self._uniform(self.settings.num_envs)
        if self.core.kind == "goal" and self.settings.start_policy is None:
            # Φ is then ‖z‖², which has no unit.
            self.scaling = replace(self.scaling, value_scale=10 * self.planner.usual_cost)

    @staticmethod
    def capacity(settings: MlacSettings) -> int:
        return 1

    @staticmethod
    def block_size(settings: MlacSettings) -> int:
        return settings.steps_per_update

    @property
    def stride(self) -> int:
        return self.settings.num_envs * self.settings.horizon

    @property
    def steps(self) -> int:
        return self.blocks * self.stride

    @property
    def finished(self) -> bool:
        return self.plateau.share(self.steps) == 0

    def due(self) -> int:
        return self.steps + self.stride

    def rates(self) -> dict[str, float]:
        share = self.plateau.share(max(self.steps - self.stride, 0))
        return {name: share * rate for name, rate in super().rates().items()}

    def hear(self, trial: Trial) -> None:
        self.first = self.first or trial
        gain = math.inf if self.best is None else trial.gain_over(self.best)[0]
        if self.plateau.improves(gain, self.steps):
            self.best, self.best_state = trial, self.state
        elif gain < -_COLLAPSE:
            self.state = self.best_state
            self.plateau.caution /= 2
        assert self.best is not None
        if trial.failed.any() and self.plateau.share(self.steps) < self.plateau.caution:
            self.planner.wall = min(_STIFFEN * self.planner.wall, _STIFFEST)
        # Where much was gained over the core, the policy has much to get right, in every state.
        hard = self.best.gain_over(self.first)[0] > _MUCH or not self.best.home.all()
        patience = self.settings.steps_per_epoch * (
            2 if not hard else 3 if self.best.home.mean() > 0.9 else 8
        )
        stretch = min(len(self.core.scale) - 1, 3) if hard else 1
        self.plateau.wait(self.steps, patience, max(stretch, 1))

    def emphasise(self, states: np.ndarray) -> None:
        """Train for another round, with half of the rollouts starting from these states."""
        self.emphasised = np.array(states, float)
        self.plateau = Plateau(self.settings.steps, self.steps, self.steps)

    @np.errstate(all="ignore")
    def advance(self, until: int, stop: threading.Event) -> None:
        settings, planner = self.settings, self.planner
        rollouts = planner.roll(self.states, settings.horizon, self._act, self._value, self.rng)
        rows = self._rows(rollouts, planner.improve(rollouts, self._value))
        self.blocks += 1
        self.counters.learned_at = self.steps
        if len(rows["obs"]):
            shape = settings.steps_per_update, settings.batch_size
            order = self.rng.integers(len(rows["obs"]), size=shape)
            batches = {name: column.astype(np.float32)[order] for name, column in rows.items()}
            self.run_block(batches | {"gentleness": np.full(len(order), self.gentleness)})
        last = self._features(rollouts.states[-1])
        distance = np.linalg.norm(last[:, : len(self.core.scale)], axis=1)
        over = rollouts.failed.any(axis=0) | ~(distance < RUNAWAY) | (last[:, -1] == 0)
        over |= self.rng.random(len(over)) < settings.horizon / self.episode_limit
        self.states = rollouts.states[-1]
        self.states[over] = self._starts(int(over.sum()))
        again = rollouts.failed.any(axis=0) & (self.rng.random(len(over)) < _RETRY)
        again &= np.cumsum(again) <= len(over) / 4
        self.states[again] = rollouts.states[0, again]

    def _rows(self, rollouts: Rollouts, lessons: Lessons) -> Arrays:
        """The steps that the networks can learn from, as the update takes them."""
        states, action, curvature, cost_to_go = (
            x.reshape(-1, *x.shape[2:]) for x in (rollouts.states[:-1], *lessons)
        )
        frame = self.frame
        obs, baseline = frame.sense(self.model.observe(states, numpy_ops), numpy_ops)
        bounds = frame.bounds(numpy_ops)
        target, low, high = (frame.choice(baseline, u, numpy_ops) for u in (action, *bounds))
        phi, blend = self.networks.structure(obs, numpy_ops)
        log_ratio = np.log(cost_to_go / (self.scaling.value_scale * phi))
        size = np.trace(curvature, axis1=1, axis2=2)
        useful = np.isfinite(size + log_ratio + target.sum(-1)) & (size > 0)
        useful &= np.abs(obs).max(-1) < 10 * RUNAWAY
        if self.core.pinning == "gate":
            useful &= obs[:, -1] > 0
        if not useful.any():
            return {"obs": obs[useful]}
        # Halfway to a relative error: the cost's own weights neglect the goal's surroundings.
        weight = size / np.sqrt(cost_to_go + 0.02 * np.median(cost_to_go[useful]))
        weight = np.minimum(weight, _HEAVIEST * np.median(weight[useful]))
        rows = {
            "obs": obs,
            "target": target,
            "curvature": curvature * (weight / weight[useful].mean() / size)[:, None, None],
            "low": np.where(target < low, low, -1e9),
            "high": np.where(target > high, high, 1e9),
            "blend": blend,
            "log_ratio": log_ratio,
        }
        return {name: column[useful] for name, column in rows.items()}

    def _features(self, states: np.ndarray) -> np.ndarray:
        return np.asarray(self.frame.features(self.model.observe(states, numpy_ops), numpy_ops))

    def _act(self, states: np.ndarray) -> np.ndarray:
        weights = self.networks.weights("actor", self.state["actor"], numpy_ops)

        def actor(features: np.ndarray, noise: None, xp: Any) -> Any:
            return self.networks.action(weights, features.astype(np.float32), None, xp)

        obs = self.model.observe(states, numpy_ops)
        return np.asarray(self.frame.decide(actor, obs, None, numpy_ops).action)

    def _value(self, states: np.ndarray) -> np.ndarray:
        features = self._features(states).astype(np.float32)
        values = self.networks.values(self.state["critic"], features, None, numpy_ops)
        return np.asarray(self.scaling.value_scale * values[0])

    def _uniform(self, count: int) -> np.ndarray:
        low, high = self.model.start_low, self.model.start_high
        offsets = _OVERHANG * self.rng.uniform(-0.5, 0.5, (count, len(low)))
        return np.asarray(np.clip((low + high) / 2 + (high - low) * offsets, *self.model.limits))

    def _starts(self, count: int) -> np.ndarray:
        """The dearer of two draws, since that is where there is most to gain."""
        first, second = self._uniform(count), self._uniform(count)
        starts = np.where((self._value(first) > self._value(second))[:, None], first, second)
        if len(self.emphasised):
            starts[: count // 2] = self.rng.choice(self.emphasised, count // 2)
        return starts

    def snapshot(self) -> dict[str, Any]:
        return super().snapshot() | {
            "blocks": self.blocks,
            "states": self.states,
            "emphasised": self.emphasised,
            "gentleness": self.gentleness,
            "best_state": self.best_state,
            "wall": self.planner.wall,
            "plateau": asdict(self.plateau),
            "first": self.first and self.first._asdict(),
            "best": self.best and self.best._asdict(),
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        super().restore(snapshot)
        self.gentleness = snapshot["gentleness"]
        self.blocks, self.states = snapshot["blocks"], snapshot["states"]
        self.emphasised, self.plateau = snapshot["emphasised"], Plateau(**snapshot["plateau"])
        self.planner.wall = snapshot["wall"]
        self.best_state = {name: snapshot["best_state"][name] for name in self.state}
        self.first, self.best = (snapshot[k] and Trial(**snapshot[k]) for k in ("first", "best"))
        if self.plateau.total != self.settings.steps:
            self.emphasise(self.emphasised)
