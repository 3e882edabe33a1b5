"""What every loop shares: it gathers data, runs a block of updates on it, and keeps the state."""

import math
import threading
from dataclasses import asdict, dataclass, field, replace
from typing import Any, ClassVar, Generic

import numpy as np

from slc.algos.networks import Networks
from slc.algos.ops import Arrays, numpy_ops
from slc.algos.policy import Frame
from slc.algos.priors import Prior
from slc.algos.scaling import Scaling
from slc.algos.settings import S
from slc.algos.update import Learner
from slc.errors import DivergenceError
from slc.training.experience import Experience
from slc.training.homecoming import Trial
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


@dataclass(kw_only=True)
class Loop(Generic[S]):
    """Alternates between the plants and the learner. It knows no algorithm and no backend."""

    settings: S
    networks: Networks
    learner: Learner
    experience: Experience
    cost_sign: float
    state: Arrays
    frame: Frame
    rng: np.random.Generator
    episode_limit: int
    prior: Prior | None = None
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

    @property
    def scaling(self) -> Scaling:
        return self.frame.scaling

    @scaling.setter
    def scaling(self, scaling: Scaling) -> None:
        self.frame = replace(self.frame, scaling=scaling)

    @property
    def steps(self) -> int:
        """The plant's steps so far."""
        raise NotImplementedError

    @property
    def stride(self) -> int:
        """How many steps are taken at once, and so how far a run may pass its total."""
        return self.settings.num_envs

    @property
    def finished(self) -> bool:
        """Whether it has stopped improving, and so ends before its steps are spent."""
        return False

    def due(self) -> int:
        """The step count at which the next block runs."""
        raise NotImplementedError

    def advance(self, until: int, stop: threading.Event) -> None:
        """Take the steps up to the next block or to `until`, and learn what is due."""
        raise NotImplementedError

    def restart(self) -> None:
        """Something else has stepped the plant, so the episodes under way are gone."""

    def hear(self, trial: Trial) -> None:
        """How the latest policy did on the run's common starts."""

    def ended_episodes(self) -> list[tuple[float, int]]:
        """The return and the length of each training episode that has ended in this epoch."""
        return []

    def next_epoch(self) -> None:
        self.counters.blocks = []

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
            "counters": asdict(self.counters),
            "rng": self.rng.bit_generator.state,
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.state = {name: snapshot["state"][name] for name in self.state}
        self.scaling = Scaling(**snapshot["scaling"])
        self.counters = Counters(**snapshot["counters"])
        self.rng.bit_generator.state = snapshot["rng"]
