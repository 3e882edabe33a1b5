"""A sweep's folder keeps the defaults that it began with, as a resumed run keeps its settings.

Otherwise an upgrade would turn finished runs into runs of other settings, and new seeds or values
could not be compared with the old ones.
"""

import json
from collections.abc import Iterable, Mapping
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from slc.algos.overriding import overlay
from slc.atomic import atomic_file
from slc.errors import RunFolderError
from slc.registry import REGISTRY, Algorithm
from slc.runs.config import ADDED_SETTINGS, CONFIG, stored_settings

NOTES = "sweep.json"


class Defaults(BaseModel):
    settings: dict[str, Any]
    presets: dict[str, dict[str, Any]]

    def under(self, preset: str) -> dict[str, Any]:
        return overlay(self.settings, self.presets.get(preset, {}))


class SweepNotes(BaseModel, extra="forbid"):
    """What sweep.json holds."""

    defaults: dict[str, Defaults] = {}
    """For each algorithm."""
    summary_sha256: str | None = None
    """Tells the summary that slc wrote from one that has been edited."""

    def outdated(self, algorithm: Algorithm, preset: Any) -> dict[str, Any]:
        """The defaults of the folder that are not today's."""
        preset, today = str(preset).strip().lower(), _today(algorithm.name)
        kept = self.defaults.get(algorithm.name, today)
        if preset not in kept.presets and preset in today.presets:
            return {}
        now, then = today.under(preset), ADDED_SETTINGS | kept.under(preset)
        known = {*today.settings, "epochs"}
        return {k: v for k, v in then.items() if k in known and (k not in now or now[k] != v)}

    def including(self, algorithms: Iterable[str]) -> "SweepNotes":
        defaults = {name: _today(name) for name in algorithms} | self.defaults
        return self.model_copy(update={"defaults": defaults})


def read_notes(folder: Path) -> SweepNotes:
    path = folder / NOTES
    if not path.exists():
        if next(folder.glob(f"*-*/seed_*/{CONFIG}"), None) is None:
            return SweepNotes()
        first = resources.files("slc.experiments").joinpath("first_defaults.json")
        return SweepNotes.model_validate_json(first.read_bytes())
    try:
        return SweepNotes.model_validate(json.loads(path.read_bytes()))
    except ValueError as error:
        problem = error.errors()[0]["msg"] if isinstance(error, ValidationError) else error
        raise RunFolderError(f"{path} is damaged, or is not slc's: {problem}.") from error


def write_notes(folder: Path, notes: SweepNotes) -> None:
    with atomic_file(folder / NOTES) as file:
        file.write(notes.model_dump_json(indent=2).encode() + b"\n")


@cache
def _today(name: str) -> Defaults:
    family = REGISTRY[name].family
    table: Mapping[str, Any] = {
        "settings": stored_settings(family.settings()),
        "presets": family.presets,
    }
    return Defaults.model_validate_json(json.dumps(table))
