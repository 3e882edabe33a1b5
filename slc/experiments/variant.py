"""A sweep's variant, and the folder that holds its runs and no others."""

import copy
import dataclasses
import hashlib
import json
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle

from slc.algos.settings import INCIDENTAL
from slc.errors import SettingsError
from slc.plants.source import PlantSource
from slc.runs.config import ADDED_SETTINGS
from slc.runs.folder import VARIANT_FOLDER, safe_name
from slc.runs.plant_sample import SAMPLE, Sample, read_sample, same_behaviour, take_sample


@dataclass(frozen=True)
class Variant:
    """What the runs of several seeds share. `keywords` are those of `slc.run`, as given."""

    label: str
    algo: str
    backend: str
    env: Any
    keywords: dict[str, Any] = dataclasses.field(repr=False)
    settings: Any = dataclasses.field(repr=False)
    criteria: dict[str, Any] = dataclasses.field(repr=False)
    defaults: dict[str, Any] = dataclasses.field(repr=False)
    """Those of the sweep's folder that are not today's."""

    def source(self) -> PlantSource:
        # On a copy, since using an instance would change its fingerprint.
        env, settings = copy.deepcopy(self.env), self.settings
        return PlantSource(env, settings.env_kwargs, settings.max_ep_len)


def fingerprint(variant: Variant) -> str:
    """Differs whenever the results could, so that a rerun never passes old runs off as new.

    A setting that a later release added counts only where it changes how a run trains.
    """
    settings = {
        name: value
        for name, value in vars(variant.settings).items()
        if name not in INCIDENTAL and (name, value) not in ADDED_SETTINGS.items()
    }
    if "actor_critic" in variant.keywords:
        settings["network"] = {k: v for k, v in variant.keywords.items() if k not in INCIDENTAL}
    if variant.settings.until == "stable" and variant.criteria:
        settings["criteria"] = variant.criteria
    env = variant.env.lower() if isinstance(variant.env, str) else variant.env
    try:
        text = json.dumps(
            [variant.algo, variant.backend, env, settings],
            sort_keys=True,
            default=lambda v: str(v) if isinstance(v, Path) else cloudpickle.dumps(v).hex(),
        )
    except TypeError as error:
        raise SettingsError(
            f"The plant or a setting cannot be sent to a worker: {error}."
        ) from None
    return hashlib.sha256(text.encode()).hexdigest()[:10]


def folders_for(sweep: Path, variants: Mapping[str, Variant]) -> dict[str, Path]:
    """By fingerprint. A variant keeps its folder as the grid grows, until its plant changes."""
    existing: dict[str, dict[int, Path]] = defaultdict(dict)
    for path in sweep.glob("*-*"):
        if path.is_dir() and (name := re.fullmatch(VARIANT_FOLDER, path.name)):
            existing[name["mark"]][int(name["plant"] or 1)] = path
    folders, changed = {}, []
    samples: dict[str, Sample] = {}
    for mark, variant in variants.items():
        newest_first = [path for _, path in sorted(existing[mark].items(), reverse=True)]
        same = next((p for p in newest_first if _is_of_plant(p, variant, samples)), None)
        suffix = f".{max(existing[mark]) + 1}" if newest_first else ""
        folders[mark] = same or sweep / f"{safe_name(variant.label)}-{mark}{suffix}"
        changed += newest_first[:1] if same is None else []
    if changed:
        warnings.warn(
            f"The plant has changed since {changed[0]} was judged. The earlier results of "
            f"{len(changed)} variant(s) no longer stand: they stay, and new runs get new folders.",
            stacklevel=5,
        )
    return folders


def _is_of_plant(folder: Path, variant: Variant, samples: dict[str, Sample]) -> bool:
    case = repr((variant.env, variant.settings.env_kwargs, variant.settings.max_ep_len))
    for stored in _distinct_samples(folder):
        if case not in samples:
            source = variant.source()
            with closing(source.make()) as plant:
                samples[case] = take_sample(source, plant)
        if not same_behaviour(stored, samples[case]):
            return False
    return True


def _distinct_samples(folder: Path) -> Iterator[Sample]:
    files = {hash(path.read_bytes()): path for path in folder.glob(f"seed_*/{SAMPLE}")}
    return filter(None, (read_sample(path.parent) for path in files.values()))
