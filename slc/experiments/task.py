"""One run of a sweep, wherever it is carried out: start or resume it, then judge the result."""

import json
import math
import traceback
from contextlib import closing
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import cloudpickle
import gymnasium as gym
from pydantic import TypeAdapter

from slc.agents.result import Run
from slc.algos.overriding import overlay
from slc.analysis.evaluation import evaluate
from slc.analysis.stability import check_stability
from slc.analysis.verdict import STABLE
from slc.api.run import resume, run
from slc.api.trainer import Callback
from slc.atomic import atomic_file
from slc.errors import SlcError
from slc.experiments.plan import PlannedRun
from slc.experiments.variant import Variant
from slc.runs.checkpoint import STATE, saved_steps
from slc.runs.config import CONFIG
from slc.runs.folder import RESULT
from slc.runs.keywords import NETWORK_KEYS
from slc.runs.plant_sample import SAMPLE, take_sample, write_sample

ERROR = "error.txt"
SCORE_EPISODES = 20
ATTEMPTS = 3
"""How often a run is started before the deaths of its workers count as its own fault."""


@dataclass(frozen=True)
class Result:
    """What a finished run achieved."""

    score: float
    """The mean return of fresh episodes, which played no part in choosing the policy."""
    terminated: int
    """How many of those episodes ended before their time limit."""
    verdict: str
    """The stability check's: "stable", "not stable" or "not shown"."""
    steps: int
    seconds: float
    criteria: dict[str, Any] = field(default_factory=dict)
    """The keywords that the check was given."""

    @property
    def stable(self) -> bool:
        return self.verdict == STABLE


_RESULT = TypeAdapter(Result)


def stored_result(planned: PlannedRun) -> Result | None:
    """None unless the run is finished, and has been judged as it stands and by these criteria."""
    folder = planned.dir
    try:
        result = _RESULT.validate_python(json.loads((folder / RESULT).read_bytes()))
        can_go_on = (folder / STATE).exists()
        if can_go_on and saved_steps(folder) != result.steps:
            return None
    except (OSError, ValueError):
        return None
    # Without a sample of the plant, nothing says that the verdict is about today's plant.
    unproven = result.stable and can_go_on and not (folder / SAMPLE).exists()
    return None if unproven or result.criteria != planned.variant.criteria else result


def packed(planned: PlannedRun) -> bytes:
    """The run for another process, with the plant's registration if only this one has it."""
    env = planned.variant.env
    return bytes(
        cloudpickle.dumps((planned, gym.registry.get(env) if isinstance(env, str) else None))
    )


def carry_out(
    task: bytes, folder: Path, callback: Callback | None = None, **changes: Any
) -> str | None:
    """Bring a packed run to its end in `folder`. Returns what went wrong, if anything did."""
    try:
        planned, spec = cloudpickle.loads(task)
        if spec is not None:
            gym.registry[spec.id] = spec
        result = _judged(_trained(planned, folder, callback, changes), planned.variant)
        (folder / ERROR).unlink(missing_ok=True)
        with atomic_file(folder / RESULT) as file:
            file.write(json.dumps(asdict(result), indent=2).encode() + b"\n")
    except Exception as error:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / ERROR).write_text(traceback.format_exc(), encoding="utf-8")
        return str(error) if isinstance(error, SlcError) else f"{type(error).__name__}: {error}"
    return None


def _trained(
    planned: PlannedRun, folder: Path, callback: Callback | None, changes: dict[str, Any]
) -> Run:
    variant = planned.variant
    keywords = overlay(variant.defaults, variant.keywords)
    keywords |= {"seed": planned.seed, "quiet": True} | changes
    if not (folder / CONFIG).exists():
        keywords["criteria"] = variant.criteria if variant.settings.until == "stable" else None
        return run(
            variant.algo, variant.backend, variant.env, out=folder, callback=callback, **keywords
        )
    again: dict[str, Any] = {
        key: keywords[key] for key in ("actor_critic", "phi") if key in keywords
    }
    if "actor_critic" in again:
        again["ac_kwargs"] = {key: keywords[key] for key in NETWORK_KEYS if key in keywords}
    device = keywords.get("device", "cpu")
    return resume(folder, env=variant.env, callback=callback, device=device, quiet=True, **again)


def _judged(finished: Run, variant: Variant) -> Result:
    source = finished.agent.config.plant_source(variant.env)
    with closing(source.make()) as plant:
        sample = take_sample(source, plant)
    (finished.dir / RESULT).unlink(missing_ok=True)  # or the sample would vouch for it
    write_sample(finished.dir, sample)
    episodes = evaluate(finished.agent, episodes=SCORE_EPISODES)
    return Result(
        score=float(episodes.returns.mean()),
        terminated=int(episodes.terminated.sum()),
        verdict=check_stability(finished.agent, **variant.criteria).verdict,
        steps=saved_steps(finished.dir),
        seconds=float(finished.history.get("Time", [math.nan])[-1]),
        criteria=variant.criteria,
    )
