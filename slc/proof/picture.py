"""Drawing a slice of a proved set."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from slc.analysis import figures
from slc.errors import SettingsError, unknown
from slc.models.model import Model
from slc.proof.partition import PROVED, Partition

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PIXELS = 400
_COLOURS = {"undecided": figures.UNSETTLED, "proved": figures.GOOD, "shown to fail": figures.FAILED}
"""In the order of the statuses' numbers."""


def draw_slice(
    axes: "Axes",
    model: Model,
    partition: Partition,
    lqr: Partition | None,
    states: Sequence[int | str] | None,
) -> None:
    """Two states vary, and the rest are at the goal, or as near to it as the box reaches."""
    from matplotlib.colors import ListedColormap  # slow to import
    from matplotlib.lines import Line2D
    from matplotlib.patches import Patch, Rectangle

    assert model.goal is not None
    low, high, shown = partition.low, partition.high, _chosen(model, partition, states)
    # A single state is drawn as a strip.
    extent = np.array([*([low[i], high[i]] for i in shown), [0, 1]][:2])
    extent += np.array([-1e-3, 1e-3]) * (extent[:, :1] == extent[:, 1:]) * model.scale[shown, None]
    grid = [np.linspace(a, b, 2 * _PIXELS + 1)[1::2] for a, b in extent]
    points = np.tile(model.goal, (_PIXELS**2, 1))
    for i, values in zip(shown, np.meshgrid(*grid), strict=False):
        points[:, i] = values.ravel()
    points = np.clip(points, low, high)

    status = partition.status_at(points).reshape(_PIXELS, -1)
    style: dict[str, Any] = {"origin": "lower", "aspect": "auto", "interpolation": "nearest"}
    colours = ListedColormap([*_COLOURS.values()])
    axes.imshow(status, colours, vmin=0, vmax=2, extent=tuple(extent.ravel()), **style)
    keys: list[Any] = [Patch(color=colour, label=label) for label, colour in _COLOURS.items()]
    keys[:2] = keys[1::-1]
    if lqr is not None:
        inside = np.pad((lqr.status_at(points) == PROVED).reshape(_PIXELS, -1), 1)
        padded = [
            np.r_[ends[0], values, ends[1]] for ends, values in zip(extent, grid, strict=True)
        ]
        if inside.any():
            axes.contour(*padded, inside, [0.5], colors="#7fe0d0", linewidths=1.5)
        keys.append(Line2D([], [], color="#7fe0d0", label="proved for the LQR"))

    starts = np.array([*([model.start_low[i], model.start_high[i]] for i in shown), [0, 1]][:2])
    box = Rectangle(tuple(starts[:, 0]), *np.ptp(starts, axis=1), fill=False, label="start box")
    keys.append(axes.add_patch(box))
    box.set(color="black", linestyle="--", zorder=3)
    lines, views = (axes.axvline, axes.axhline), (axes.set_xlim, axes.set_ylim)
    for k, i in enumerate(shown):
        seen = [*extent[k], *starts[k], model.goal[i]]
        width = np.ptp(seen)
        for limit in (bound[i] for bound in model.limits):
            if min(seen) - 2 * width <= limit <= max(seen) + 2 * width:
                keys.append(lines[k](limit, color=figures.GUIDE, linewidth=2, label="limits"))
                seen.append(limit)
        views[k](min(seen) - 0.05 * width, max(seen) + 0.05 * width)
        (axes.set_xlabel, axes.set_ylabel)[k](str(model.states[i]))
    if len(shown) == 1:
        axes.set_yticks([])
    axes.plot(*[*model.goal[shown], 0.5][:2], "+", color="white")
    once = {key.get_label(): key for key in keys}.values()
    axes.legend(handles=list(once), loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False)


def _chosen(model: Model, partition: Partition, states: Sequence[int | str] | None) -> list[int]:
    names = [signal.name for signal in model.states]
    if states is None:
        return np.flatnonzero(partition.high > partition.low)[:2].tolist() or [0]
    states = [states] if isinstance(states, int | str) else states
    for state in states:
        if isinstance(state, str) and state not in names:
            raise unknown("state", state, names)
    indices = [names.index(state) if isinstance(state, str) else state for state in states]
    if not (0 < len(indices) == len(set(indices)) <= 2 and set(indices) <= set(range(len(names)))):
        raise SettingsError(
            f"states should be one or two of {', '.join(names)}, or their indices, not {states!r}."
        )
    return indices
