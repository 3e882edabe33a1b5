"""One self-contained HTML page with the evidence about one run, or several side by side."""

import base64
import dataclasses
import io
import os
from collections.abc import Callable, Sequence
from functools import partial
from importlib import metadata, resources
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from slc.agents.loading import load
from slc.agents.result import Run
from slc.algos.fields import Whole, valid
from slc.analysis import figures
from slc.analysis.attraction import Points
from slc.analysis.criteria import criteria_from
from slc.analysis.evaluation import MAX_EPISODES, seeds_for
from slc.analysis.ledger import criteria_of
from slc.analysis.verdict import CAVEAT
from slc.errors import SettingsError
from slc.ownership import replaceable, write_sealed
from slc.plants.phi import stored_phi
from slc.reporting import curves
from slc.reporting.evidence import MAX_PANELS, Dossier, Trace, gather
from slc.runs.folder import runs_within

MAX_RUNS = 12
_STYLE = {
    "font.size": 9,
    "axes.formatter.limits": (-3, 4),
    "svg.fonttype": "none",
    "svg.hashsalt": "slc",
    "lines.markersize": 5,
}
_CURVES = {
    "Return": {"AverageTestEpRet": "test", "AverageEpRet": "training"},
    "Episode length": {"AverageTestEpLen": "test", "AverageEpLen": "training"},
}
_LOG_RANGE = 1e8


def report(
    folders: str | Path | Run | Sequence[str | Path | Run],
    out: str | Path | None = None,
    *,
    env: Any = None,
    episodes: int = 100,
    seed: int = 0,
    points: int = 11,
    bounds: Any = None,
    sweep_episodes: int = 10,
    lyapunov: Any = None,
    phi: Any = None,
    actor_critic: Any = None,
    **criteria: Any,
) -> Path:
    """Write the page, and return its path.

    Args:
        folders: One run or its folder, or several, or a sweep's folder.
        out: An .html file. By default report.html, in the folder if only one is given.
        env: The plant, if not the run's own.
        episodes: For the stability check.
        seed: Episode i resets with seed + i.
        points: Along each axis of the region of attraction.
        bounds: (low, high) of the state, for the region of attraction of your own plant.
        sweep_episodes: At each magnitude of each disturbance.
        lyapunov: As for `check_stability`.
        phi: As for `load`.
        actor_critic: As for `load`.
        **criteria: As for `check_stability`.
    """
    listed = [folders] if isinstance(folders, str | Path | Run) else folders
    places = [one.dir if isinstance(one, Run) else Path(one).expanduser() for one in listed]
    paths = runs_within(places, MAX_RUNS)
    if not 1 <= len(paths) <= MAX_RUNS:
        raise SettingsError(f"A report takes 1 to {MAX_RUNS} runs, not {len(paths)}.")
    target = Path(out or (places[0] if len(places) == 1 else Path()) / "report.html").expanduser()
    if target.suffix.lower() not in (".html", ".htm") or target.is_dir():
        raise SettingsError(f"The report is a web page, so give it an .html file, not {target}.")
    replaceable(target)
    count = valid("sweep_episodes", sweep_episodes, Annotated[Whole, Field(ge=1, le=MAX_EPISODES)])
    seeds = seeds_for(episodes, seed)
    asked = [criteria_from(criteria_of(path) | criteria) for path in paths]
    detail = ({"points": valid("points", points, Points), "bounds": bounds}, seeds_for(count, seed))
    agents = [load(path, env=env, phi=phi, actor_critic=actor_critic) for path in paths]
    dossiers = [
        gather(path, agent, seeds, own, lyapunov, *detail)
        for path, agent, own in zip(paths, agents, asked, strict=True)
    ]
    page = _render(_names(paths), dossiers, seed, count)
    write_sealed(target, page.encode(errors="replace"), "html")
    return target


def _names(paths: list[Path]) -> list[str]:
    """Enough of each path to tell the runs apart. The rest is no business of the page's reader."""
    whole = [path.resolve() for path in paths]
    if len({path.name for path in whole}) == len(set(whole)):
        return [path.name for path in whole]
    return [str(path.relative_to(os.path.commonpath(whole))) for path in whole]


def _render(names: list[str], dossiers: list[Dossier], seed: int, sweep_episodes: int) -> str:
    import jinja2  # slow to import
    import matplotlib

    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    source = resources.files("slc.reporting").joinpath("report.html").read_text(encoding="utf-8")
    with matplotlib.rc_context(_STYLE), np.errstate(all="ignore"):  # type: ignore[arg-type]
        runs = [
            {"name": name, **vars(dossier), "images": _images(dossier)}
            for name, dossier in zip(names, dossiers, strict=True)
        ]
    return environment.from_string(source).render(
        runs=runs,
        settings=_settings(dossiers),
        seed=seed,
        sweep_episodes=sweep_episodes,
        caveat=CAVEAT,
        max_panels=MAX_PANELS,
        version=metadata.version("slc-rl"),
    )


def _settings(dossiers: list[Dossier]) -> dict[str, list[str]]:
    """For each setting, its value in each run."""
    tables = []
    for dossier in dossiers:
        config = dossier.agent.config
        values = {
            f.name: getattr(config.settings, f.name) for f in dataclasses.fields(config.settings)
        }
        if "phi" in values:
            values["phi"] = stored_phi(values["phi"])
        values |= {f"check: {k}": v for k, v in vars(dossier.stability.criteria).items()}
        tables.append({"algorithm": config.algorithm.name, "backend": config.backend} | values)
    names = dict.fromkeys(name for table in tables for name in table)
    return {name: [str(table.get(name, "")) for table in tables] for name in names}


def _images(dossier: Dossier) -> dict[str, Any]:
    """Each is a (description, data URL)."""
    images: dict[str, Any] = {
        part: [_image(t.label, partial(_draw_trace, dossier, t)) for t in traces]
        for part, traces in dossier.traces.items()
    }
    images["learning"] = [
        _image(label, partial(_draw_learning, dossier, label))
        for label in _CURVES
        if dossier.history
    ]
    region = dossier.region
    if not isinstance(region, str):
        images["region"] = _image(repr(region), partial(figures.draw_region, region=region), 3.3)
    images["robustness"] = [
        None
        if isinstance(s, str)
        else _image(s.label, partial(figures.draw_robustness, sweep=s), 3.0, rows=2)
        for s in dossier.robustness
    ]
    return images


def _image(
    description: str, draw: Callable[[Any], None], height: float = 2.3, rows: int = 1
) -> tuple[str, str]:
    svg = io.BytesIO()
    figure = figures.picture(draw, rows=rows, size=(3.9, height))
    # Fixed margins line the panels up, and take half the time of a computed layout.
    figure.set_layout_engine(None)
    figure.subplots_adjust(0.2, 0.46 / height, 0.94, 1 - (0.2 + 0.1 * (height > 2.5)) / height)
    figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return description, "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def _draw_learning(dossier: Dossier, label: str, axes: Any) -> None:
    for (column, name), color in zip(
        _CURVES[label].items(), (figures.GOOD, figures.UNSETTLED), strict=True
    ):
        line = curves.curve([dossier.history], column)
        if line.runs:
            curves.draw(axes, line, name, color=color)
    is_cost = label == "Return" and dossier.agent.config.cost_sign > 0
    axes.set(xlabel="Plant steps", ylabel="Episode cost" if is_cost else label)
    axes.locator_params("x", nbins=4)
    axes.grid(alpha=0.25)
    if axes.get_lines():
        axes.legend(frameon=False)


def _draw_trace(dossier: Dossier, trace: Trace, axes: Any) -> None:
    lines = [np.clip(line, -1e100, 1e100) for line in trace.lines]  # an axis cannot span more
    figures.draw_traces(axes, lines, dossier.bad_traces, dossier.dt, trace.label)
    guide = {"color": figures.GUIDE, "linestyle": "--", "linewidth": 0.9}
    for reference in {line.tobytes(): line for line in trace.references or ()}.values():
        axes.plot(reference[0] * (dossier.dt or 1), reference[1], **guide)
    for limit in filter(np.isfinite, trace.limits):
        axes.axhline(limit, **guide)
    values = np.concatenate(lines, axis=1)[1]
    values = values[~np.isnan(values)]
    if trace.logarithmic and len(values) and 0 <= 100 * values.min() < values.max():
        start = np.nanmax([line[1, 0] for line in lines if line.size]) or values.max()
        axes.set_yscale("log")
        axes.set_ylim(max(axes.get_ylim()[0], start / _LOG_RANGE), 3 * values.max())
        axes.yaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()
