"""Drawing the evidence, on Matplotlib axes."""

import io
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from slc.errors import SettingsError
from slc.ownership import write_sealed

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Blue against orange and red stays distinct for colour-blind readers.
GOOD, UNSETTLED, FAILED, GUIDE = "#2a6fbb", "#eeb24a", "#b8322a", "#444b54"


def picture(
    draw: Callable[[Any], None],
    path: Any = None,
    rows: int = 1,
    size: tuple[float, float] = (5.6, 4.4),
) -> "Figure":
    """A figure that `draw` fills. It gets one axes, or a column of them."""
    from matplotlib.figure import Figure  # slow to import

    figure = Figure(figsize=size, layout="constrained")
    draw(figure.subplots(rows, sharex=True))
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        keys = legend.get_texts() if (legend := axes.get_legend()) else []
        for text in (axes.title, axes.xaxis.label, axes.yaxis.label, *keys):
            text.set_parse_math(False)  # names may hold dollar signs
    if path is not None:
        save(figure, path)
    return figure


def draw_region(axes: "Axes", region: Any) -> None:
    from matplotlib.colors import ListedColormap
    from matplotlib.patches import Patch, Rectangle

    kinds = {"attracted": GOOD, "not settled": UNSETTLED, "terminated": FAILED}
    kind = np.where(region.attracted, 0, np.where(region.terminated, 2, 1))
    style: dict[str, Any] = {"cmap": ListedColormap([*kinds.values()]), "vmin": 0, "vmax": 2}
    x, *rest = region.states[:, region.axes].T
    if region.on_grid and rest:
        shape = (round(len(x) ** 0.5), -1)
        cells = (a.reshape(shape) for a in (x, rest[0], kind))
        axes.pcolormesh(*cells, edgecolors="white", linewidth=0.4, **style)
    else:
        axes.scatter(x, rest[0] if rest else np.zeros(len(x)), c=kind, s=16, **style)
    axes.set_xlabel(region.names[region.axes[0]])
    if rest:
        axes.set_ylabel(region.names[region.axes[1]])
    else:
        axes.set_yticks([])
    keys = [Patch(color=color, label=label) for label, color in kinds.items()]
    if rest and region.start_box is not None:
        corner, far = region.start_box[:, region.axes]
        outline = Rectangle(corner, *(far - corner), fill=False, color="black", linewidth=2)
        axes.add_patch(outline).set_label("starts")
        keys.append(outline)
    legend_above(axes, keys)


def draw_robustness(panels: Sequence["Axes"], sweep: Any) -> None:
    (top, bottom), x = panels, sweep.magnitudes
    top.plot(x, 100 * sweep.failure_rate, "o-", color=UNSETTLED, label="not good", clip_on=False)
    top.plot(
        x, 100 * sweep.termination_rate, ".--", color=FAILED, label="terminated", clip_on=False
    )
    top.set(ylim=(-4, 104), yticks=(0, 50, 100), ylabel="Episodes, %")
    legend_above(top, top.get_lines())
    bottom.plot(x, sweep.cost, "o-", color=GOOD)
    bottom.set(xlabel=sweep.label, ylabel="Survivors' cost")
    for axes in panels:
        axes.grid(alpha=0.25)
        if sweep.survived:
            axes.axvspan(*sweep.survived, color=GOOD, alpha=0.1, linewidth=0)


def draw_traces(
    axes: "Axes", traces: Sequence[np.ndarray], bad: Sequence[bool], dt: float | None, label: str
) -> None:
    """A line for each episode, from rows of steps and of values. A bad episode's is red."""
    for (steps, trace), is_bad in zip(traces, bad, strict=True):
        time = steps * (dt or 1)
        axes.plot(time, trace, color=FAILED if is_bad else GOOD, linewidth=1.1, alpha=0.8)
    axes.set(xlabel="Steps" if dt is None else "Time, s", ylabel=label)
    axes.grid(alpha=0.25)


def legend_above(axes: "Axes", handles: Any) -> None:
    axes.legend(
        handles=handles,
        ncols=len(handles),
        loc="lower left",
        bbox_to_anchor=(0, 1),
        frameon=False,
        borderaxespad=0,
        handlelength=1.0,
        handletextpad=0.4,
        columnspacing=0.8,
    )


def save(figure: "Figure", path: str | Path) -> None:
    path = Path(path).expanduser()
    kind = path.suffix.lower().removeprefix(".")
    if kind not in ("png", "svg", "pdf"):
        raise SettingsError(f"Cannot save a plot as {path}: end its name with .png, .svg or .pdf.")
    image = io.BytesIO()
    figure.savefig(image, format=kind, dpi=130)
    write_sealed(path, image.getvalue(), kind)
