"""Learning curves: a column of progress.csv, as its mean and spread over seeds."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from slc.algos.settings import INCIDENTAL
from slc.analysis.figures import save
from slc.errors import RunFolderError, SettingsError, unknown
from slc.plants.phi import CUSTOM
from slc.runs.config import ADDED_SETTINGS, CONFIG, read_json
from slc.runs.folder import VARIANT_FOLDER
from slc.runs.history import HISTORY, STEPS
from slc.runs.progress import PROGRESS, as_columns, read_progress

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MAX_POINTS = 2000
_TITLES = {
    STEPS: "Plant steps",
    "Time": "Seconds",
    "AverageTestEpRet": "Test return",
    "AverageEpRet": "Training return",
}

History = Mapping[str, np.ndarray]
Folders = str | Path | Iterable[str | Path]


@dataclass(frozen=True)
class Curve:
    """`std` is the sample standard deviation over the runs, and 0 where there is only one."""

    x: np.ndarray
    mean: np.ndarray
    std: np.ndarray
    runs: int


def curve(histories: Iterable[History], column: str, x: str = STEPS, smooth: int = 1) -> Curve:
    """Each run is averaged over its last `smooth` rows, and counts only where it has data."""
    lines = []
    for history in histories:
        if column in history and x in history:
            known = np.isfinite(history[column]) & np.isfinite(history[x])
            if known.any():
                order = np.argsort(history[x][known], kind="stable")
                values = _trailing_mean(history[column][known], smooth)
                lines.append((history[x][known][order], values[order]))
    if not lines:
        return Curve(np.empty(0), np.empty(0), np.empty(0), 0)
    grid = np.unique(np.concatenate([xs for xs, _ in lines]))
    if len(grid) > _MAX_POINTS:
        grid = grid[np.linspace(0, len(grid) - 1, _MAX_POINTS).astype(int)]
    table = np.array([np.interp(grid, xs, ys, left=np.nan, right=np.nan) for xs, ys in lines])
    mean, count = np.nanmean(table, axis=0), np.isfinite(table).sum(axis=0)
    variance = np.nansum((table - mean) ** 2, axis=0) / np.maximum(count - 1, 1)
    return Curve(grid, mean, np.sqrt(variance), len(lines))


def _trailing_mean(values: np.ndarray, window: int) -> np.ndarray:
    window = min(window, len(values))
    sums = np.convolve(values, np.ones(window))[: len(values)]
    return np.asarray(sums / np.minimum(np.arange(1, len(values) + 1), window))


def draw(axes: "Axes", line: Curve, label: str, **style: Any) -> None:
    """The mean, in a band of one standard deviation each way."""
    marker = "o" if len(line.x) == 1 else None
    (drawn,) = axes.plot(line.x, line.mean, label=label, marker=marker, **style)
    low, high = line.mean - line.std, line.mean + line.std
    axes.fill_between(line.x, low, high, color=drawn.get_color(), alpha=0.18, linewidth=0)


def variants_under(folders: Folders) -> dict[str, dict[str, list[History]]]:
    """{plant: {label: a history for each seed}}, for all the runs in or below these folders."""
    groups: dict[tuple[str, str], dict[str, list[History]]] = defaultdict(lambda: defaultdict(list))
    for folder in _run_folders(folders):
        if rows := read_progress(folder):
            plant, name, settings = _description(folder)
            groups[plant, name][json.dumps(settings, sort_keys=True)].append(as_columns(rows))
    plants: dict[str, dict[str, list[History]]] = defaultdict(dict)
    for (plant, name), variants in groups.items():
        settings_of = {key: _flat(json.loads(key)) for key in variants}
        names = sorted({name for settings in settings_of.values() for name in settings})
        varied = [n for n in names if len({str(s.get(n)) for s in settings_of.values()}) > 1]
        for key, histories in variants.items():
            label = " ".join([name, *(f"{n}={settings_of[key].get(n)}" for n in varied)])
            plants[plant].setdefault(label, []).extend(histories)
    return dict(plants)


def _run_folders(folders: Folders) -> list[Path]:
    found: dict[Path, Path] = {}
    for given in [folders] if isinstance(folders, str | Path) else folders:
        path = Path(given).expanduser()
        logs = (PROGRESS, HISTORY)
        below = sorted(file for name in logs for file in path.rglob(name))
        files = [path] if path.name in logs and path.is_file() else below
        if not files:
            reason = f"it holds no {PROGRESS}" if path.exists() else "there is no such folder"
            raise RunFolderError(f"There is no run to plot in {path}: {reason}.")
        found |= {file.parent.resolve(): file.parent for file in files}
    return list(found.values())


def _description(folder: Path) -> tuple[str, str, dict[str, Any]]:
    """The plant, the algorithm and the settings, from our config.json or upstream's."""
    if not (folder / CONFIG).is_file():
        return "", folder.resolve().name, {}
    data = read_json(folder)
    if isinstance(data.get("settings"), dict):
        plant, name = data.get("plant_name"), data.get("algorithm")
        settings = ADDED_SETTINGS | data["settings"]
        settings |= {k: data.get(k) for k in ("backend", "actor_critic")}
        variant = re.fullmatch(VARIANT_FOLDER, folder.resolve().parent.name)
        settings["plant_version"] = int((variant and variant["plant"]) or 1)
        has_code = data.get("env", "") is None or settings.get("phi") == CUSTOM
        if has_code and folder.name.startswith("seed_"):
            # config.json cannot tell two functions apart, but a sweep's folders do.
            settings["variant"] = folder.resolve().parent.name
    else:
        plant, name, settings = data.get("env"), data.get("exp_name") or folder.name, data
    return str(plant or ""), str(name), {k: v for k, v in settings.items() if k not in INCIDENTAL}


def _flat(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        inner = isinstance(value, dict)
        flat |= _flat(value, f"{prefix}{key}.") if inner else {prefix + key: value}
    return flat


def plot(
    folders: Folders,
    columns: str | Sequence[str] = (),
    *,
    x: str = STEPS,
    smooth: int = 1,
    out: str | Path | None = None,
) -> "Figure":
    """Learning curves, with a panel for each plant and column and a band over seeds.

    Args:
        folders: Runs, or folders with runs below them, of ours or of stable-learning-control.
        columns: Columns of progress.csv. By default the test return, or else the training return.
        x: The column along the horizontal axis.
        smooth: Average each run over this many epochs.
        out: A .png, .svg or .pdf file to save the figure in.
    """
    from matplotlib.figure import Figure  # slow to import

    if not isinstance(smooth, int) or smooth < 1:
        raise SettingsError(f"smooth should be a whole number from 1, not {smooth!r}.")
    plants = variants_under(folders)
    histories = [h for variants in plants.values() for runs in variants.values() for h in runs]
    if not histories:
        raise RunFolderError("There is nothing to plot: no run has finished an epoch yet.")
    tested = all(np.isfinite(h.get("AverageTestEpRet", np.nan)).any() for h in histories)
    asked = [columns] if isinstance(columns, str) else columns
    x, *names = (
        _column(name, histories)
        for name in (x, *(asked or ["AverageTestEpRet" if tested else "AverageEpRet"]))
    )
    figure = Figure(figsize=(6.4 * len(plants), 4.2 * len(names)), layout="constrained")
    panels = figure.subplots(len(names), len(plants), squeeze=False)
    for row, column in zip(panels, names, strict=True):
        for axes, (plant, variants) in zip(row, plants.items(), strict=True):
            _panel(axes, {k: curve(runs, column, x, smooth) for k, runs in variants.items()})
            axes.set_title(plant, parse_math=False)
            axes.set_xlabel(_TITLES.get(x, x), parse_math=False)
            axes.set_ylabel(_TITLES.get(column, column), parse_math=False)
    if out is not None:
        save(figure, out)
    return figure


def _column(name: str, histories: Sequence[History]) -> str:
    known = {column.lower(): column for history in histories for column in history}
    wanted = name.strip().lower()
    if (column := known.get(wanted) or known.get(f"average{wanted}")) is None:
        raise unknown("column", name, known.values())
    if not any(np.isfinite(history.get(column, np.nan)).any() for history in histories):
        raise SettingsError(f"The column {column} is empty in all these runs.")
    return column


def _panel(axes: "Axes", curves: Mapping[str, Curve]) -> None:
    labels = []
    for i, (label, line) in enumerate(curves.items()):
        if line.runs:
            labels.append(f"{label} ({line.runs} runs)" if line.runs > 1 else label)
            draw(axes, line, label, color=f"C{i % 10}", linestyle=("-", "--", ":")[i // 10 % 3])
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    if labels:
        legend = axes.legend(
            axes.get_lines(), labels, fontsize="small", ncols=1 + len(labels) // 16
        )
        for text in legend.get_texts():
            text.set_parse_math(False)
