"""Training until the whole start box is proved."""

import subprocess
import sys
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

import slc.proof
from slc.agents.agent import Agent
from slc.agents.result import Run
from slc.api.trainer import Callback, Trainer
from slc.proof.partition import PROVED
from slc.proof.proving import keep, search, stored_proof
from slc.proof.result import Proof
from slc.proof.subject import Subject, subject_of
from slc.runs.history import STEPS
from slc.training.homecoming import Trial
from slc.training.selection import Candidate
from slc.training.through_model import ModelLoop

_SECONDS = 10.0
"""For the proof after a round of training."""
_GLANCE = 1.0
"""For the proof after each epoch, of an algorithm that has no rounds."""
_GENTLER, _LEAST_GENTLENESS = 3.0, 3e-5
_DEARER = 0.05
"""How much more than the first round's policy a later one may cost, unless it is wholly proved."""
_BETTER = 0.8
"""A round counts as progress if it leaves less than this share of what was unproved."""
_IDLE_ROUNDS = 2
_COMPILERS: list[subprocess.Popen[bytes]] = []


@dataclass(frozen=True)
class ProvedRun(Run):
    """A run with until="proved". `proof` is about its agent."""

    proof: Proof

    @property
    def proved(self) -> bool:
        return self.proof.proved


class _Round(NamedTuple):
    proof: Proof
    candidate: Candidate | None


def compile_meanwhile() -> None:
    """The first time, compile the proof's code on another core while the policy trains."""
    package = Path(slc.proof.__file__).parent
    if not any(package.glob("__pycache__/kernels*.nbi")):
        code = "from slc.proof.kernels import prepare; prepare()"
        quiet = subprocess.DEVNULL
        _COMPILERS.append(
            subprocess.Popen([sys.executable, "-c", code], cwd=package.parents[1], stderr=quiet)
        )


class UntilProved:
    """After each round of mlac, prove its policy, and train again on the starts that resist.

    Any other algorithm simply stops at the first epoch whose policy is proved.
    """

    def __init__(self, trainer: Trainer, env: object) -> None:
        self.trainer, self.env = trainer, env
        self.best: _Round | None = None
        self.latest: Proof | None = None
        self.first_trial: Trial | None = None
        self.idle = 0
        self._subject(trainer.kept_agent())  # refuses now what could not be proved later

    def __call__(self, metrics: dict[str, float], agent: Agent) -> bool:
        trainer, loop = self.trainer, self.trainer.loop
        is_last = metrics[STEPS] >= trainer.settings.steps
        if not isinstance(loop, ModelLoop):
            return not is_last and self._prove(agent, _GLANCE).proved
        if not (loop.finished or is_last):
            return False
        proof = self._prove(agent, _SECONDS)
        trainer.display.say(proof.summary)
        if proof.proved or proof.interrupted:
            return proof.proved
        self._weigh(proof)
        assert self.best is not None
        if is_last or proof.obstacle or self.idle >= _IDLE_ROUNDS:
            trainer.selection.best = self.best.candidate
            return True
        if proof.counterexample is None:  # the policy may be right, but too rough to bound
            loop.gentleness = max(_GENTLER * loop.gentleness, _LEAST_GENTLENESS)
        starts = loop.rng.uniform(*proof.bounds, (50_000, len(proof.bounds[0])))
        unproved = starts[proof.partition.status_at(starts) != PROVED][:1000, : proof.size]
        known = [] if proof.counterexample is None else [proof.counterexample]
        loop.emphasise(np.array([*unproved, *known]))
        if trainer.selection.best is not None:
            trainer.selection.begin()  # or the policy that failed would stay, as the cheapest
        return False

    def train(self, callbacks: Sequence[Callback]) -> ProvedRun:
        run = self.trainer.train(callbacks, until=self)
        subject = self._subject(run.agent)
        known = (self.latest, self.best and self.best.proof, stored_proof(run.agent, self.env))
        fitting = [p for p in known if p and p.controller == subject.controller]
        proof = max(fitting, key=lambda proof: proof.share, default=None)
        if proof is None or not (proof.proved or proof.seconds > 2 * _GLANCE):
            self.latest = None
            proof = self._prove(run.agent, _SECONDS)
        proof = proof if proof.certificate else keep(subject, proof)
        if proof.proved:
            self.trainer.display.say(f"{proof.summary} Certificate: {proof.certificate}")
        else:
            warnings.warn(
                f"The run ended without a proof of all its starts. {proof.summary} "
                "`slc prove` can search for longer.",
                stacklevel=3,
            )
        return ProvedRun(**vars(run), proof=proof)

    def _weigh(self, proof: Proof) -> None:
        """Remember the policy that is proved furthest, among those that cost little more."""
        selection, best = self.trainer.selection, self.best
        trial = (selection.comparison() or [None])[0]
        self.first_trial = self.first_trial or trial
        dear = trial and self.first_trial and trial.gain_over(self.first_trial)[0] < -_DEARER
        self.idle += 1
        if best is None or (proof.share > best.proof.share and not dear):
            self.best = _Round(proof, selection.best)
            if best is None or 1 - proof.share < _BETTER * (1 - best.proof.share):
                self.idle = 0

    def _prove(self, agent: Agent, seconds: float) -> Proof:
        subject = self._subject(agent)
        if self.latest is None or self.latest.controller != subject.controller:
            while _COMPILERS:
                _COMPILERS.pop().wait()
            stop = self.trainer.stop
            self.latest = search(subject, subject.box(None), seconds, stopped=stop.is_set)
        return self.latest

    def _subject(self, agent: Agent) -> Subject:
        return subject_of(agent, self.env)
