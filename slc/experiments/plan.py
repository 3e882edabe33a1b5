"""The runs that a grid stands for, each checked and given its folder before anything trains."""

import dataclasses
import itertools
import math
import time
import warnings
from collections import Counter
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from slc.algos.fields import valid
from slc.algos.overriding import overlay
from slc.algos.settings import Settings, checked
from slc.analysis.criteria import BY_NAME, criteria_from
from slc.analysis.goals import target_for
from slc.api.run import DEFAULT_ENV
from slc.backends import backend_name
from slc.errors import SettingsError, SlcError
from slc.experiments.defaults import SweepNotes, read_notes
from slc.experiments.grid import MAX_RUNS, UNUSED_KEYS, Grid, grid_of, nested, overridden
from slc.experiments.values import Key, dotted
from slc.experiments.variant import Variant, fingerprint, folders_for
from slc.experiments.yaml_file import read_experiment
from slc.plants.phi import choose_phi
from slc.registry import REGISTRY, Algorithm, algorithm_of_module, find_algorithm
from slc.runs.config import read_json
from slc.runs.folder import safe_name
from slc.runs.keywords import NETWORK_KEYS, choose_networks, setting_names, settings_for
from slc.training.simulation import Simulation


@dataclass(frozen=True)
class PlannedRun:
    variant: Variant
    seed: int
    dir: Path

    def __str__(self) -> str:
        variant = self.variant
        return (
            f"{variant.label} seed={self.seed}  ({variant.backend}, {name_of(variant.env)}, "
            f"{variant.settings.steps:,} steps)  {self.dir}"
        )


def plan(
    experiment: str | Path | Mapping[str, Any] | None, overrides: Mapping[str, Any]
) -> tuple[Path, list[PlannedRun]]:
    """The sweep's folder and its runs. An error names the file, if there is one."""
    if experiment is None or isinstance(experiment, Mapping):
        return _plan(grid_of(experiment or {}, False), grid_of(overrides, False), None)
    path, flags = Path(experiment).expanduser(), grid_of(overrides, False)
    try:
        return _plan(grid_of(read_experiment(path), True), flags, path.stem)
    except SlcError as error:
        raise type(error)(f"{path}: {error}") from error.__cause__


def _plan(base: Grid, flags: Grid, name: str | None) -> tuple[Path, list[PlannedRun]]:
    grid = overridden(base, flags)
    unused = [key for key in UNUSED_KEYS if grid.pop((key,), [None])[0]]
    folder = _sweep_folder(grid, name)
    seeds = grid.pop(("seed",), [0])
    size = math.prod(len({*map(repr, values)}) for values in (seeds, *grid.values()))
    if size > MAX_RUNS:
        raise SettingsError(f"That is {size:,} runs, and a sweep's limit is {MAX_RUNS:,}.")
    seeds = list(dict.fromkeys(checked(Settings, {"seed": s}).seed or 0 for s in seeds))
    variants = _variants(grid, read_notes(folder), backend_is_forced=("backend",) in flags)
    _try_plants(list(variants.values()))
    runs = [
        PlannedRun(variants[mark], seed, parent / f"seed_{seed}")
        for mark, parent in folders_for(folder, variants).items()
        for seed in seeds
    ]
    if kept := {k: v for variant in variants.values() for k, v in variant.defaults.items()}:
        warnings.warn(
            f"{folder} keeps the defaults that it began with: "
            f"{', '.join(f'{k}={name_of(v)}' for k, v in kept.items())}. "
            "For today's, give the sweep another folder.",
            stacklevel=4,
        )
    if unused:
        warnings.warn(f"slc does not act on {', '.join(unused)}.", stacklevel=4)
    return folder, runs


def _sweep_folder(grid: Grid, name: str | None) -> Path:
    """Takes the keys that place the sweep out of the grid."""
    (out,), (stamp,) = grid.pop(("out",), [None]), grid.pop(("datestamp",), [False])
    if ("exp_name",) in grid:
        name = str(grid["exp_name",][0])
        grid["exp_name",] = [name]
    date = time.strftime("%Y-%m-%d_") if valid("datestamp", stamp, bool) else ""
    if out is None:
        return Path("runs") / (date + safe_name(name or "sweep"))
    folder = Path(str(out)).expanduser()
    if folder.is_file():
        raise SettingsError(f"Bad out={str(out)!r}: that is a file, and a sweep needs a folder.")
    return folder


def _variants(grid: Grid, notes: SweepNotes, backend_is_forced: bool) -> dict[str, Variant]:
    """{fingerprint: variant}, so that two spellings of one variant count once."""
    names, backends = grid.pop(("algo",), ["latc"]), grid.pop(("backend",), ["tf2"])
    pairs = {}
    for name, backend in itertools.product(names, backends):
        algorithm, own = _algorithm(name)
        pairs[algorithm.name, own if own and not backend_is_forced else backend_name(backend)] = 0
    used = [REGISTRY[name] for name, _ in pairs]
    axes = {key: [*{repr(v): v for v in values}.values()] for key, values in grid.items()}
    variants: dict[str, Variant] = {}
    for name, backend in pairs:
        algorithm = REGISTRY[name]
        # A setting of some of the sweep's algorithms is not asked of the others.
        foreign = set().union(*map(setting_names, used)) - setting_names(algorithm)
        own_axes = {key: values for key, values in axes.items() if key[0] not in foreign}
        for values in itertools.product(*own_axes.values()):
            choice = dict(zip(own_axes, values, strict=True))
            variant = _variant(algorithm, backend, choice, notes, any(a.has_prior for a in used))
            words = [variant.algo, *[backend] * (len({b for _, b in pairs}) > 1)]
            words += [
                _word(key, value)
                for key, value in choice.items()
                if len(axes[key]) > 1 and (key[0] != "phi" or "phi" in variant.keywords)
            ]
            labelled = dataclasses.replace(variant, label=" ".join(words))
            variants.setdefault(fingerprint(variant), labelled)
    uses = Counter(variant.label for variant in variants.values())  # two lambdas share a name
    return {
        mark: dataclasses.replace(v, label=f"{v.label} #{i}") if uses[v.label] > 1 else v
        for i, (mark, v) in enumerate(variants.items(), 1)
    }


def _algorithm(name: Any) -> tuple[Algorithm, str | None]:
    """The algorithm, and the backend that a name such as lac_tf2 carries."""
    head, _, tail = str(name).rpartition("_")
    try:
        own, name = backend_name(tail) if head else None, head or name
    except SettingsError:
        own = None
    try:
        return find_algorithm(name), own
    except SettingsError as error:
        raise SettingsError(f"Bad alg_name. {error}") from None


def _variant(
    algorithm: Algorithm,
    backend: str,
    choice: Mapping[Key, Any],
    notes: SweepNotes,
    phi_has_owner: bool,
) -> Variant:
    keywords = nested(choice)
    criteria = _criteria(keywords.pop("criteria", {}))
    env, network = keywords.pop("env", None) or DEFAULT_ENV, keywords.pop("actor_critic", None)
    if isinstance(network, str):
        algorithm, network = _built_in(algorithm, network), None
    algorithm, custom, plain = choose_networks(algorithm, network, keywords)
    defaults = notes.outdated(algorithm, plain.get("preset"))
    if plain.get("start_policy"):
        defaults.pop("start_steps", None)  # such a run has a default of its own
    settings = settings_for(algorithm, overlay(defaults, plain))
    if plain.get("phi") is not None and not algorithm.needs_phi(settings):
        if not phi_has_owner:
            raise SettingsError("ppo uses phi only with reward: decrease.")
        del keywords["phi"]
        settings = dataclasses.replace(settings, phi=None)  # type: ignore[call-arg]
    if custom is not None:
        keywords["actor_critic"] = network
    # A custom class, or the run that is started from, has networks of its own.
    shape = (*NETWORK_KEYS, *["normalize"] * bool(settings.start_policy))
    idle = shape if custom or settings.start_policy else ()
    given = overlay(defaults, keywords)
    defaults = {
        name: value
        for name, value in defaults.items()
        if name not in idle and name in given and (given[name] is value or name in NETWORK_KEYS)
    }
    return Variant("", algorithm.name, backend, env, keywords, settings, criteria, defaults)


def _criteria(given: Any) -> dict[str, Any]:
    """Checked, and as JSON gives them back."""
    if not isinstance(given, Mapping):
        raise SettingsError(
            f"Bad criteria={given!r:.200}: should be a mapping, such as {{max_failure_rate: 0.1}}."
        )
    values = to_jsonable_python(criteria_from(dict(given)), inf_nan_mode="constants")
    return {name: values[name] for name in given}


def _built_in(algorithm: Algorithm, class_name: str) -> Algorithm:
    if other := algorithm_of_module(class_name, algorithm.family):
        return other
    raise SettingsError(
        f"Bad actor_critic={class_name!r}: that is no built-in network of {algorithm.name}. "
        "Pass a class of your own to slc.sweep."
    )


def name_of(value: Any) -> str:
    """A value as a label shows it."""
    if isinstance(value, str | int | float | list | tuple | dict | Path | None):
        return str(value).replace(", ", ",")
    return str(getattr(value, "__name__", type(value).__name__))


def _word(key: Key, value: Any) -> str:
    shown = dotted(key[1:] if key[0] == "env_kwargs" and len(key) > 1 else key)
    return name_of(value) if key == ("env",) else f"{shown}={name_of(value)}"


def _try_plants(variants: list[Variant]) -> None:
    """Make each plant once, and try on it what the runs will ask of it."""
    tried = set()
    for variant in variants:
        settings = variant.settings
        phi = [settings.phi] if REGISTRY[variant.algo].needs_phi(settings) else []
        case = repr((variant.env, settings.env_kwargs, phi, settings.start_policy, settings.goal))
        if case in tried:
            continue
        tried.add(case)
        key = "env_name"
        try:
            source = variant.source()
            key = "env_name or env_kwargs" if settings.env_kwargs else key
            with closing(source.make()) as plant:
                key = "phi"
                for function in phi:
                    choose_phi(function, plant)
                key, criteria = "criteria", criteria_from(variant.criteria)
                if variant.criteria.keys() & {*BY_NAME, "may_drift"}:
                    target = target_for(plant, Simulation.of(plant), criteria, 1, settings.goal)
                    target.require_known_names()
            key = "start_policy"
            if settings.start_policy is not None:
                read_json(settings.start_policy.expanduser())
        except SlcError as error:
            raise type(error)(f"Bad {key}. {error}") from error.__cause__
