"""One self-contained HTML page with the evidence about a controller, or several side by side."""

import os
import platform
from collections.abc import Sequence
from contextlib import closing
from datetime import UTC, datetime
from importlib import metadata, resources
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from slc.agents.loading import load
from slc.agents.result import Run
from slc.algos.fields import NonNegative, Whole, valid
from slc.analysis.attraction import Points
from slc.analysis.controller import Controllable
from slc.analysis.criteria import criteria_from
from slc.analysis.evaluation import MAX_EPISODES, seeds_for
from slc.analysis.ledger import criteria_of
from slc.analysis.margins import KINDS
from slc.errors import SettingsError
from slc.ownership import replaceable, write_sealed
from slc.reporting.evidence import Dossier, Request, gather
from slc.reporting.pictures import images_of
from slc.reporting.scope import span
from slc.runs.config import read_config, stored_settings
from slc.runs.folder import runs_within
from slc.runs.plant_sample import read_sample, same_behaviour, take_sample

MAX_RUNS = 12
_PACKAGES = ("slc-rl", "numpy", "scipy", "gymnasium", "control")
Reportable = str | Path | Run | Controllable


def report(
    folders: Reportable | Sequence[Reportable],
    out: str | Path | None = None,
    *,
    env: Any = None,
    episodes: int = 100,
    seed: int = 0,
    points: int = 11,
    bounds: Any = None,
    sweep_episodes: int = 10,
    proof_seconds: float = 5,
    lyapunov: Any = None,
    phi: Any = None,
    actor_critic: Any = None,
    **criteria: Any,
) -> Path:
    """Write the page, and return its path.

    Args:
        folders: A run, its folder, a sweep's folder, an agent, an LQR or a function; or several.
        out: An .html file. By default report.html, in the folder if only one is given.
        env: The plant, if not the controller's own.
        episodes: For the stability check.
        seed: Episode i resets with seed + i.
        points: Along each axis of the region of attraction.
        bounds: (low, high) of the state, for the region of attraction of your own plant.
        sweep_episodes: At each magnitude of each disturbance.
        proof_seconds: The time to search for a proof, where there is no certificate. 0 for none.
        lyapunov: As for `check_stability`.
        phi: As for `load`.
        actor_critic: As for `load`.
        **criteria: As for `check_stability`.
    """
    is_several = isinstance(folders, Sequence) and not isinstance(folders, str)
    listed: list[Any] = list(folders) if is_several else [folders]  # type: ignore[arg-type]
    listed = [one.dir if isinstance(one, Run) else one for one in listed]
    places = [Path(one).expanduser() for one in listed if isinstance(one, str | Path)]
    paths = runs_within(places, MAX_RUNS, lambda run: _has_its_plant(run, env))
    others = [one for one in listed if not isinstance(one, str | Path)]
    if not 1 <= (count := len(paths) + len(others)) <= MAX_RUNS:
        raise SettingsError(f"A report takes 1 to {MAX_RUNS} runs, not {count}.")
    home = places[0] if len(places) == len(listed) == 1 else Path()
    target = Path(out or home / "report.html").expanduser()
    if target.suffix.lower() not in (".html", ".htm") or target.is_dir():
        raise SettingsError(f"The report is a web page, so give it an .html file, not {target}.")
    replaceable(target)
    each = valid("sweep_episodes", sweep_episodes, Annotated[Whole, Field(ge=1, le=MAX_EPISODES)])
    request = Request(
        seeds_for(episodes, seed),
        seeds_for(each, seed),
        {"points": valid("points", points, Points), "bounds": bounds},
        lyapunov,
        valid("proof_seconds", proof_seconds, NonNegative),
    )
    asked = [criteria_from(criteria_of(path) | criteria) for path in paths]
    agents = [load(path, env=env, phi=phi, actor_critic=actor_critic) for path in paths]
    runs = zip(agents, paths, asked, strict=True)
    dossiers = [gather(agent, None, path, own, request) for agent, path, own in runs]
    dossiers += [gather(one, env, None, criteria_from(criteria), request) for one in others]
    names = _names(paths) + [dossier.controller.name for dossier in dossiers[len(paths) :]]
    names = [f"{name} {i + 1}" if names.count(name) > 1 else name for i, name in enumerate(names)]
    page = _render(names, dossiers, request)
    write_sealed(target, page.encode(errors="replace"), "html")
    return target


def _names(paths: list[Path]) -> list[str]:
    """Enough of each path to tell the runs apart. The rest is no business of the page's reader."""
    whole = [path.resolve() for path in paths]
    if len({path.name for path in whole}) == len(set(whole)):
        return [path.name for path in whole]
    return [str(path.relative_to(os.path.commonpath(whole))) for path in whole]


def _has_its_plant(run: Path, env: Any) -> bool:
    """Whether the plant still behaves as it did when the run was judged."""
    source, stored = read_config(run).plant_source(env), read_sample(run)
    with closing(source.make()) as plant:
        return stored is None or same_behaviour(stored, take_sample(source, plant))


def _render(names: list[str], dossiers: list[Dossier], request: Request) -> str:
    import jinja2  # slow to import

    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"span": span}
    source = resources.files("slc.reporting").joinpath("report.html").read_text(encoding="utf-8")
    runs = [
        {
            "name": name,
            "kind": dossier.controller.kind,
            **vars(dossier),
            "images": images_of(dossier),
        }
        for name, dossier in zip(names, dossiers, strict=True)
    ]
    versions = [f"{name.removesuffix('-rl')} {metadata.version(name)}" for name in _PACKAGES]
    return environment.from_string(source).render(
        runs=runs,
        rows=_summary(names, dossiers),
        settings=_settings(dossiers),
        request=request,
        margin_kinds=KINDS,
        date=datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC"),
        versions=", ".join([*versions, f"Python {platform.python_version()}"]),
    )


def _summary(names: list[str], dossiers: list[Dossier]) -> list[dict[str, Any]]:
    """A row for each controller, and then one for each different LQR."""
    rows = [
        {"name": n, "is_baseline": False, **vars(d.headline)}
        for n, d in zip(names, dossiers, strict=True)
    ]
    shown = {(d.headline.hash, str(d.examined.facts)) for d in dossiers if d.lqr is None}
    for name, dossier in zip(names, dossiers, strict=True):
        if dossier.lqr and (key := (dossier.lqr.hash, str(dossier.examined.facts))) not in shown:
            shown.add(key)
            label = "The plant's LQR" if len(dossiers) == 1 else f"The LQR of {name}'s plant"
            rows.append({"name": label, "is_baseline": True, **vars(dossier.lqr)})
    return rows


def _settings(dossiers: list[Dossier]) -> dict[str, list[str]]:
    """For each setting, its value for each controller."""
    tables = []
    for dossier in dossiers:
        criteria = vars(dossier.headline.stability.criteria)
        table = {f"check: {name}": value for name, value in criteria.items() if value is not None}
        if config := dossier.controller.config:
            table |= {"algorithm": config.algorithm.name, "backend": config.backend}
            table |= stored_settings(config.settings)
        tables.append(table)
    names = dict.fromkeys(name for table in tables for name in table)
    return {name: [str(table.get(name, "")) for table in tables] for name in names}
