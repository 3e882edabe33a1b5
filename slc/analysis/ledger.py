"""stability.json: the checks that a run has spent, and whether it passed."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from slc.analysis.criteria import Criteria
from slc.errors import RunFolderError
from slc.runs.folder import LEDGER, RESULT


@dataclass
class Look:
    at_step: int
    first_seed: int
    episodes: int
    confidence: float
    verdict: str | None = None
    """None if the run was killed during the look. It is spent all the same."""


@dataclass
class Ledger:
    """What stability.json holds."""

    criteria: Criteria
    looks: list[Look] = field(default_factory=list)
    stable: bool = False
    """Whether the policy now in the folder is one that passed."""
    reasons: list[str] = field(default_factory=list)


def read_ledger(folder: Path) -> Ledger:
    path = folder / LEDGER
    try:
        return TypeAdapter(Ledger).validate_python(json.loads(path.read_bytes()))
    except (OSError, ValueError) as error:
        problem = "it is damaged" if isinstance(error, ValidationError) else error
        raise RunFolderError(
            f"Cannot tell from {path} how many stability checks this run has spent: {problem}."
        ) from error


def criteria_of(folder: Path) -> dict[str, Any]:
    """The criteria that a run was trained until, or else those that its sweep judged it by."""
    if (folder / LEDGER).exists():
        return vars(read_ledger(folder).criteria)
    with suppress(OSError, ValueError, KeyError, TypeError):
        return dict(json.loads((folder / RESULT).read_bytes())["criteria"])
    return {}
