"""Training until the stability check passes, without wearing out its confidence."""

import dataclasses
import json
import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from slc.agents.agent import Agent
from slc.agents.result import Run
from slc.analysis.bench import bench_for
from slc.analysis.confidence import episodes_needed
from slc.analysis.criteria import Criteria
from slc.analysis.ledger import LEDGER, Ledger, Look
from slc.analysis.outcomes import judge
from slc.analysis.stability import weigh
from slc.analysis.verdict import NOT_STABLE, STABLE, Stability
from slc.api.trainer import Callback, Trainer
from slc.atomic import atomic_file
from slc.runs.config import Config

_REHEARSAL = 20
_HEADROOM = 5 / 3
"""Episodes in a look over the fewest that could pass: 100 to 59, as in the default check."""


@dataclass(frozen=True)
class CheckedRun(Run):
    """A run with until="stable". `stable` says whether its agent passed."""

    stable: bool


class UntilStable:
    """A callback that ends a run as soon as the policy that it would keep passes.

    Look k gets 1 / (k (k + 1)) of the error, which sums to the whole over any number of looks,
    and episodes that nothing else has seen. A policy must first do well on a few fixed starts.
    Those only pick it, and so cost no confidence.
    """

    def __init__(self, folder: Path, config: Config, ledger: Ledger) -> None:
        self.folder, self.first_seed, self.ledger = folder, config.first_seed("check"), ledger
        self.passed = False

    def __call__(self, metrics: dict[str, float], agent: Agent) -> bool:
        ledger = self.ledger
        ledger.is_outdated = False
        rehearsal = self._check(agent, self.first_seed, _REHEARSAL, ledger.criteria)
        ledger.reasons = rehearsal.reasons
        allowed = (ledger.criteria.max_failure_rate or 0) / 2
        if (
            rehearsal.obstacle
            or rehearsal.verdict == NOT_STABLE
            or rehearsal.failure_rate > allowed
        ):
            return False
        look = self._next_look(int(metrics["TotalEnvInteracts"]))
        ledger.looks.append(look)
        self.save()  # before the result is known, so that no interruption can take a look back
        stricter = dataclasses.replace(ledger.criteria, confidence=look.confidence)
        result = self._check(agent, look.first_seed, look.episodes, stricter)
        look.verdict, ledger.reasons = result.verdict, result.reasons
        self.save()
        self.passed = look.verdict == STABLE
        return self.passed

    def train(self, trainer: Trainer, callbacks: Sequence[Callback]) -> CheckedRun:
        """Train, then record and say how it ended."""
        ledger = self.ledger
        ledger.stable = ledger.is_outdated = False
        self.save()
        run = trainer.train(callbacks, until=self)
        ledger.stable = self.passed  # only now does the folder hold the policy that passed
        self.save()
        if not self.passed:
            latest = (
                " The last policy checked: " + " ".join(ledger.reasons) if ledger.reasons else ""
            )
            warnings.warn(
                f"The run ended without passing the stability check.{latest}", stacklevel=3
            )
        else:
            look = ledger.looks[-1]
            trainer.display.say(f"Stable at step {look.at_step:,}. {ledger.reasons[0]}")
        return CheckedRun(**vars(run), stable=self.passed)

    def save(self) -> None:
        with atomic_file(self.folder / LEDGER) as file:
            text = json.dumps(dataclasses.asdict(self.ledger), indent=2, ensure_ascii=False)
            file.write(text.encode() + b"\n")

    def _next_look(self, step: int) -> Look:
        criteria, looks = self.ledger.criteria, self.ledger.looks
        number = len(looks) + 1
        confidence = 1 - (1 - criteria.confidence) / (number * (number + 1))
        episodes = math.ceil(_HEADROOM * episodes_needed(criteria.failure_bound, confidence))
        if not looks:
            return Look(step, self.first_seed + _REHEARSAL, episodes, confidence)
        last = looks[-1]
        return Look(
            step, last.first_seed + last.episodes, max(episodes, last.episodes + 1), confidence
        )

    @staticmethod
    def _check(agent: Agent, first: int, episodes: int, criteria: Criteria) -> Stability:
        with bench_for(agent, None, episodes, criteria) as bench:
            return weigh(bench, judge(bench, bench.starts(range(first, first + episodes))))
