"""stability.json: the checks that a run has spent, and whether it passed."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, TypeAdapter

from slc.analysis.criteria import Criteria
from slc.errors import RunFolderError
from slc.runs.folder import LEDGER, RESULT

FORMAT = 2
_DEFAULTS_OF_FORMAT_1 = {"max_failure_rate": 0.05, "cost_share": 0.05}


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
    is_outdated: bool = False
    """Whether that policy passed only a weaker check, and so is due for this one."""
    format: Annotated[int, Field(le=FORMAT)] = FORMAT


def read_ledger(folder: Path) -> Ledger:
    path = folder / LEDGER
    try:
        return TypeAdapter(Ledger).validate_python(_migrated(json.loads(path.read_bytes())))
    except (OSError, ValueError, TypeError, KeyError) as error:
        problem = error if isinstance(error, OSError) else "it is damaged, or from a later slc"
        raise RunFolderError(
            f"Cannot tell from {path} how many stability checks this run has spent: {problem}."
        ) from error


def _migrated(stored: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had no number. Its looks stay spent, but its check let offsets and chatter pass."""
    if "format" in stored:
        return stored
    criteria = dict(stored["criteria"])
    for name, default in _DEFAULTS_OF_FORMAT_1.items():
        if criteria.get(name) == default:
            del criteria[name]
    return stored | {"criteria": criteria, "stable": False, "is_outdated": stored["stable"]}


def criteria_of(folder: Path) -> dict[str, Any]:
    """The criteria that a run was trained until, or else those that its sweep judged it by."""
    if (folder / LEDGER).exists():
        return vars(read_ledger(folder).criteria)
    with suppress(OSError, ValueError, KeyError, TypeError):
        return dict(json.loads((folder / RESULT).read_bytes())["criteria"])
    return {}
