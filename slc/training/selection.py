"""Testing the policy after each epoch, and remembering the best one."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from slc.algos.networks import is_silent, silenced
from slc.algos.ops import numpy_ops
from slc.plants.adapter import AdaptedPlant
from slc.training.episodes import BatchPolicy, Evaluation, Memoryless, score
from slc.training.homecoming import Course, Trial
from slc.training.loop import Loop

Candidate = dict[str, Any]
"""As a checkpoint keeps it: weights, scaling, its epoch, and the best rank of any test so far."""

MARGIN = 0.02
"""A few test episodes cannot tell close policies apart, and the later one is usually the better."""
LEAST_GAIN = 0.002
"""A correction that saves less of the cost is not worth having over the bare core."""


@dataclass
class Selection:
    loop: Loop[Any]
    plants: Sequence[AdaptedPlant]
    first_seed: int
    best: Candidate | None = None

    def test(self) -> Evaluation | None:
        """The same starts in every epoch, so that the scores compare."""
        loop = self.loop
        seeds = range(self.first_seed, self.first_seed + loop.settings.num_test_episodes)
        if not seeds:
            return None
        return score(Memoryless(self.policy(loop.state["actor"])), self.plants, seeds)

    def policy(self, parameters: np.ndarray) -> BatchPolicy:
        frame, actor = self.loop.frame, self.loop.networks.actor(parameters)
        return lambda obs: frame.decide(actor, obs, None, numpy_ops).action

    def consider(self, test: Evaluation | None, epoch: int) -> None:
        """Keep the latest policy with the fewest failures and a cost within MARGIN of the best."""
        settings = self.loop.settings
        if test is None or not settings.keep_best:
            return
        failures = test.terminated.sum() if settings.termination == "failure" else 0
        rank = [int(failures), float(self.loop.cost_sign * test.returns.mean())]
        fewest, lowest = record = min(rank, self.best["rank"]) if self.best else rank
        if rank <= [fewest, lowest + MARGIN * abs(lowest)]:
            self.best = self.latest(epoch) | {"rank": record}

    def latest(self, epoch: int) -> Candidate:
        loop = self.loop
        weights, scaling = loop.networks.named(loop.state), asdict(loop.scaling)
        return {"weights": weights, "scaling": scaling, "epoch": epoch, "rank": None}

    def begin(self) -> None:
        """Before the first step of a new run."""

    def comparison(self) -> tuple[Trial, Trial] | None:
        """The kept policy and the bare core on the same starts, if they were compared."""
        return None

    def kept(self, epoch: int) -> Candidate:
        """The one that the run would end on now."""
        return self.best or self.latest(epoch)

    def restore(self, kept: Candidate) -> None:
        self.best = None if kept["rank"] is None else kept


@dataclass
class CoreSelection(Selection):
    """For a policy with a core. The bare core is the first candidate, and is hard to displace."""

    def __post_init__(self) -> None:
        core, episodes = self.loop.frame.core, max(3 * self.loop.settings.num_test_episodes, 10)
        assert core is not None
        self.course = Course(core, self.plants, self.first_seed, episodes, self.loop.cost_sign)

    @cached_property
    def bare(self) -> Trial:
        networks = self.loop.networks
        parameters = networks.flat(silenced(networks.named(self.loop.state)))
        return self.course.trial(self.policy(parameters["actor"]))

    def begin(self) -> None:
        self.best = {"epoch": 0, "rank": self.bare._asdict()}
        self.loop.hear(self.bare)
        if self.loop.settings.start_policy is not None:
            self.consider(None, 0)

    def consider(self, test: Evaluation | None, epoch: int) -> None:
        """Keep the latest policy if it costs less, and loses no more starts than the bare core."""
        if self.best is None:
            self.begin()
        trial = self._latest_trial()
        self._weigh(self.latest(epoch), trial)
        self.loop.hear(trial)

    def _latest_trial(self) -> Trial:
        return self.course.trial(self.policy(self.loop.state["actor"]))

    def _weigh(self, candidate: Candidate, trial: Trial) -> None:
        assert self.best is not None
        gain, error = trial.gain_over(Trial(**self.best["rank"]))
        # What the run began with gives way only to a gain that luck does not explain.
        needed = 0.0 if self.best["epoch"] else max(2 * error, LEAST_GAIN)
        if gain > needed and not trial.loses_more_than(self.bare):
            self.best = candidate | {"rank": trial._asdict()}

    def comparison(self) -> tuple[Trial, Trial] | None:
        if self.best is None or not self.loop.settings.keep_best:
            return None
        return Trial(**self.best["rank"]), self.bare

    def kept(self, epoch: int) -> Candidate:
        latest = self.latest(epoch)
        if self.best is None or not self.loop.settings.keep_best:
            return latest
        if not is_silent(self.best.get("weights", {})):
            return self.best
        # The critics are those that have been trained, which know more than the first ones.
        return latest | {
            "weights": silenced(latest["weights"]),
            "epoch": 0,
            "rank": self.best["rank"],
        }
