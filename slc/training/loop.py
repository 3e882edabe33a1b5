"""What the two loops share: gather steps, fit the scaling, run a block of updates, keep state."""

import math
import threading
from dataclasses import asdict, dataclass, field, replace
from typing import Any, ClassVar, Generic

import numpy as np

from slc.algos.networks import Actor, Networks
from slc.algos.ops import Arrays, numpy_ops
from slc.algos.policy import Frame
from slc.algos.priors import Prior
from slc.algos.scaling import Moments, Scaling
from slc.algos.settings import S
from slc.algos.update import Learner
from slc.errors import DivergenceError
from slc.training.collector import Collector, Tally
from slc.training.failure import FailureCharge
from slc.training.schedules import learning_rate


@dataclass
class Counters:
    """The loop's plain numbers, all of which a checkpoint keeps."""

    learned_at: int = 0
    """The step count at the latest block of updates."""
    fitted_ticks: int = 0
    value_scale_fixed: bool = False
    blocks: list[dict[str, float]] = field(default_factory=list)
    """The metrics of each block since the last log."""
    decreases: dict[str, float] = field(default_factory=dict)
    """For the decrease reward: its sum so far in each episode under way, by episode number."""


@dataclass
class Loop(Generic[S]):
    """Alternates between the plants and the learner. It knows no algorithm and no backend."""

    settings: S
    networks: Networks
    learner: Learner
    collector: Collector
    state: Arrays
    frame: Frame
    rng: np.random.Generator
    episode_limit: int
    prior: Prior | None = None
    moments: Moments = field(default_factory=Moments)
    failure: FailureCharge = field(default_factory=FailureCharge)
    counters: Counters = field(default_factory=Counters)

    RATES: ClassVar[tuple[str, ...]] = ("lr_a", "lr_c", "lr_alpha", "lr_labda")

    def __post_init__(self) -> None:
        """For what a loop must set up before its first step."""

    @staticmethod
    def capacity(settings: S) -> int:
        """How many transitions the loop needs kept."""
        raise NotImplementedError

    @staticmethod
    def block_size(settings: S) -> int:
        """The updates in one block."""
        raise NotImplementedError

    def due(self) -> int:
        """The step count at which the next block runs."""
        raise NotImplementedError

    def learn(self) -> None:
        """Run the block that is due, and move `counters.learned_at` on."""
        raise NotImplementedError

    @property
    def scaling(self) -> Scaling:
        return self.frame.scaling

    @scaling.setter
    def scaling(self, scaling: Scaling) -> None:
        self.frame = replace(self.frame, scaling=scaling)

    @property
    def steps(self) -> int:
        experience = self.collector.experience
        return experience.ticks * experience.plants

    @property
    def horizon(self) -> float:
        """How many steps a value adds up: 1 / (1 - γ), or an episode if nothing is discounted."""
        gamma = self.settings.gamma
        return float(1 / (1 - gamma) if gamma < 1 else self.episode_limit)

    def advance(self, until: int, stop: threading.Event) -> None:
        """Step the plants up to the next block or to `until`, and learn what is due."""
        end, actor = self.behaviour(min(until, self.due()))
        ticks = math.ceil((end - self.steps) / self.collector.experience.plants)
        decide = self.frame.decide
        self.collector.collect(lambda obs: decide(actor, obs, None, numpy_ops)[:2], ticks, stop)
        while self.steps >= self.due():
            self.learn()

    def behaviour(self, until: int) -> tuple[int, Actor]:
        """The step (at most `until`) to explore up to, and an actor that draws its own noise."""
        actor, normal = self.networks.actor(self.state["actor"]), self.rng.standard_normal
        shape = (self.collector.experience.plants, len(self.scaling.action_low))
        return until, lambda obs, _, xp: actor(obs, normal(shape), xp)

    def features(self, obs: np.ndarray) -> np.ndarray:
        """What the networks see of raw observations, with any leading axes."""
        rows = self.frame.features(obs.reshape(-1, obs.shape[-1]), numpy_ops)
        return np.asarray(rows.reshape(*obs.shape[:-1], -1))

    def extra_columns(self) -> dict[str, float]:
        """What this loop adds to a row of progress.csv."""
        return {}

    def rates(self) -> dict[str, float]:
        settings = self.settings
        names = [name for name in self.RATES if hasattr(settings, name)]
        return {name: learning_rate(settings, name, self.steps) for name in names}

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
        experience, counters = self.collector.experience, self.counters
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

    def run_block(self, batches: Arrays) -> dict[str, float]:
        """Update the state once for each row of `batches`, unless that breaks it."""
        rates = np.tile(list(self.rates().values()), (len(batches["obs"]), 1))
        with np.errstate(over="ignore"):
            arrays = {k: np.asarray(v, np.float32) for k, v in (batches | {"rates": rates}).items()}
        state, metrics = self.learner(self.state, arrays)
        broken = [name for name, value in metrics.items() if not math.isfinite(value)]
        broken = broken or [name for name, value in state.items() if not np.isfinite(value).all()]
        if broken:
            raise DivergenceError(
                f"Training diverged at step {self.steps:,}: {', '.join(broken)} turned NaN or "
                "infinite. Try lower learning rates, normalize=True, or limits on the state."
            )
        self.state = state
        self.counters.blocks.append(metrics)
        return metrics

    def snapshot(self) -> dict[str, Any]:
        """Everything but the experience, as a tree of arrays and plain values."""
        return {
            "state": self.state,
            "scaling": asdict(self.scaling),
            "moments": asdict(self.moments),
            "counters": asdict(self.counters),
            "failure": asdict(self.failure),
            "tally": asdict(self.collector.tally),
            "rng": self.rng.bit_generator.state,
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.state = {name: snapshot["state"][name] for name in self.state}
        self.scaling, self.moments = Scaling(**snapshot["scaling"]), Moments(**snapshot["moments"])
        self.counters = Counters(**snapshot["counters"])
        self.failure = FailureCharge(**snapshot["failure"])
        self.collector.tally = Tally(**snapshot["tally"])
        self.rng.bit_generator.state = snapshot["rng"]
