"""Testing the policy after each epoch, and remembering the best one."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from slc.algos.ops import numpy_ops
from slc.plants.adapter import AdaptedPlant
from slc.training.episodes import Evaluation, play
from slc.training.loop import Loop

Candidate = dict[str, Any]
"""As a checkpoint keeps it: weights, scaling, its epoch, and the best rank of any test so far."""

MARGIN = 0.02
"""A few test episodes cannot tell close policies apart, and the later one is usually the better."""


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
        actor = loop.networks.actor(loop.state["actor"])
        return Evaluation.of(
            play(
                lambda obs: loop.frame.decide(actor, obs, None, numpy_ops).action,
                self.plants,
                seeds,
            )
        )

    def consider(self, test: Evaluation | None, epoch: int) -> None:
        """Keep the latest policy with the fewest failures and a cost within MARGIN of the best."""
        settings = self.loop.settings
        if test is None or not settings.keep_best:
            return
        failures = test.terminated.sum() if settings.termination == "failure" else 0
        rank = [int(failures), float(self.loop.collector.cost_sign * test.returns.mean())]
        fewest, lowest = record = min(rank, self.best["rank"]) if self.best else rank
        if rank <= [fewest, lowest + MARGIN * abs(lowest)]:
            self.best = self.latest(epoch) | {"rank": record}

    def latest(self, epoch: int) -> Candidate:
        loop = self.loop
        weights, scaling = loop.networks.named(loop.state), asdict(loop.scaling)
        return {"weights": weights, "scaling": scaling, "epoch": epoch, "rank": None}

    def kept(self, epoch: int) -> Candidate:
        """The one that the run would end on now."""
        return self.best or self.latest(epoch)

    def restore(self, kept: Candidate) -> None:
        self.best = None if kept["rank"] is None else kept
