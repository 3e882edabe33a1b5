"""One run of a sweep, wherever it is carried out: start or resume it, then judge the result."""

import json
import traceback
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import cloudpickle
import gymnasium as gym

from slc.agents.result import Run
from slc.analysis.evaluation import evaluate
from slc.analysis.stability import check_stability
from slc.analysis.verdict import STABLE
from slc.api.run import resume, run
from slc.api.trainer import Callback
from slc.atomic import atomic_file
from slc.errors import SlcError
from slc.experiments.plan import PlannedRun
from slc.plants.source import PlantSource
from slc.runs.config import CONFIG, read_config
from slc.runs.keywords import NETWORK_KEYS
from slc.runs.progress import PROGRESS

RESULT, ERROR = "result.json", "error.txt"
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
    log_bytes: int
    """The size of progress.csv, which shows whether the run has been carried on since."""

    @property
    def stable(self) -> bool:
        return self.verdict == STABLE


def stored_result(folder: Path) -> Result | None:
    """None unless the run is finished."""
    try:
        result = Result(**json.loads((folder / RESULT).read_bytes()))
        return result if result.log_bytes == (folder / PROGRESS).stat().st_size else None
    except (OSError, ValueError, TypeError):
        return None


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
        result = _judged(_trained(planned, folder, callback, changes))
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
    keywords: dict[str, Any] = variant.keywords | {"seed": planned.seed, "quiet": True} | changes
    if not (folder / CONFIG).exists():
        return run(
            variant.algo, variant.backend, variant.env, out=folder, callback=callback, **keywords
        )
    again: dict[str, Any] = {
        key: keywords[key] for key in ("actor_critic", "phi") if key in keywords
    }
    if "actor_critic" in again:
        again["ac_kwargs"] = {key: keywords[key] for key in NETWORK_KEYS if key in keywords}
    env, kwargs = variant.env, variant.settings.env_kwargs
    if read_config(folder).env is None and kwargs:
        # The run's folder could not keep these keywords, so the plant goes in with them applied.
        env = PlantSource(env, kwargs).makers[0]
    device = keywords.get("device", "cpu")
    return resume(folder, env=env, callback=callback, device=device, quiet=True, **again)


def _judged(finished: Run) -> Result:
    episodes = evaluate(finished.agent, episodes=SCORE_EPISODES)
    return Result(
        score=float(episodes.returns.mean()),
        terminated=int(episodes.terminated.sum()),
        verdict=check_stability(finished.agent).verdict,
        steps=int(finished.history["TotalEnvInteracts"][-1]),
        seconds=float(finished.history["Time"][-1]),
        log_bytes=(finished.dir / PROGRESS).stat().st_size,
    )
