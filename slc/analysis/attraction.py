"""An empirical region of attraction: the start states from which an episode is good."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from slc.algos.fields import Count, Whole, valid
from slc.analysis.bench import Bench, bench_for
from slc.analysis.controller import Controllable
from slc.analysis.criteria import criteria_from
from slc.analysis.evaluation import Episodes, seeds_for
from slc.analysis.figures import draw_region, picture
from slc.analysis.outcomes import judge
from slc.errors import PlantError, SettingsError
from slc.models.signals import numbered
from slc.plants.description import Description
from slc.training.episodes import MAX_PLANTS, Start

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Points = Annotated[Whole, Field(ge=2, le=1000)]


@dataclass(frozen=True, repr=False)
class Region:
    """One row or entry for each start."""

    states: np.ndarray
    attracted: np.ndarray
    terminated: np.ndarray
    names: Sequence[str]
    axes: tuple[int, ...]
    on_grid: bool
    start_box: np.ndarray | None
    """The low and high corners of the plant's own starts, if they are known."""

    @property
    def share(self) -> float:
        return float(self.attracted.mean())

    def plot(self, path: Any = None) -> "Figure":
        """A picture of it, which is also saved if a path is given."""
        return picture(lambda axes: draw_region(axes, self), path)

    def __repr__(self) -> str:
        text = (
            f"{self.attracted.sum()} of {len(self.states)} starts ({self.share:.1%}) are "
            f"attracted, and {self.terminated.sum()} terminate"
        )
        if self.start_box is not None:
            own = ((self.states >= self.start_box[0]) & (self.states <= self.start_box[1])).all(1)
            if 0 < own.sum() < len(own):
                text += f"; within the start box, {self.attracted[own].mean():.1%}"
        return text


def region_of_attraction(
    agent: Controllable,
    env: Any = None,
    *,
    bounds: tuple[ArrayLike, ArrayLike] | None = None,
    axes: Sequence[int | str] | None = None,
    points: int = 21,
    samples: int | None = None,
    states: ArrayLike | None = None,
    seed: int = 0,
    **criteria: Any,
) -> Region:
    """Start one episode from each of many states, and judge it as the stability check does.

    The plant must start from `reset(options={"state": state})`; Pendulum is made to.

    Args:
        agent: An agent, an LQR, or a function from one observation to one action.
        env: The plant. By default, the one that the controller was made for.
        bounds: (low, high) of the whole state. Known for Pendulum and slc's plants.
        axes: The one or two states that the grid spans and the picture shows. The others then stay
            at the equilibrium, or in the middle of `bounds` if those are given. With neither, they
            are drawn from the start box, so that the grid covers all of it.
        points: Along each axis of the grid.
        samples: Draw this many states from the whole box instead.
        states: Or start from just these, one in each row.
        seed: Of the sample, and of the first episode.
        **criteria: As for `check_stability`.
    """
    rng = np.random.default_rng(seeds_for(1, seed)[0])
    with bench_for(agent, env, MAX_PLANTS, criteria_from(criteria)) as bench:
        known = bench.plant.description
        if states is None:
            low, high, center = _box(bounds, known, bench.plant.name)
            shown = _axes(axes, known, len(low))
            if samples is not None:
                starts = rng.uniform(low, high, (valid("samples", samples, Episodes), len(low)))
            else:
                count = valid("points", points, Points) ** len(shown)
                starts = np.tile(np.asarray(center, float), (count, 1))
                if bounds is None and axes is None:
                    box = np.array([known.start_low, known.start_high])
                    starts = rng.uniform(box[0], box[1], starts.shape)
                starts[:, shown] = _grid(low, high, shown, points)
        else:
            starts = _rows("states", states, known)
            shown = _axes(axes, known, starts.shape[1])
        _require_settable(bench, starts)
        seeds = seeds_for(len(starts), seed)
        chosen = [Start(i, {"state": state}) for i, state in zip(seeds, starts, strict=True)]
        outcomes = judge(bench, chosen).required()
    return Region(
        *(starts, outcomes.good, outcomes.terminated),
        list(map(str, known.states or numbered("state", starts.shape[1]))),
        shown,
        states is None and samples is None,
        None if known.start_low is None else np.array([known.start_low, known.start_high]),
    )


def _rows(name: str, value: Any, known: Description) -> np.ndarray:
    try:
        rows = np.asarray_chkfinite(value, float)
        rows = rows.reshape(len(rows), -1)
    except (TypeError, ValueError):
        raise SettingsError(f"{name} should be whole states, in finite numbers.") from None
    if known.states and rows.shape[1] != len(known.states):
        names = ", ".join(signal.name for signal in known.states)
        raise SettingsError(f"A state is ({names}), but {name} has size {rows.shape[1]}.")
    return rows


def _box(bounds: Any, known: Description, plant: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    if bounds is not None:
        rows = _rows("bounds", bounds, known)
        if len(rows) != 2 or np.any(rows[0] > rows[1]):
            raise SettingsError(f"bounds should be (low, high) with low ≤ high, not {bounds!r}.")
        return rows[0], rows[1], rows.mean(axis=0)
    if known.low is None or known.high is None or known.center is None:
        raise SettingsError(
            f"slc does not know the states of {plant}. Pass bounds=(low, high) in Python, "
            'and let its reset start from options["state"].'
        )
    turn = np.full(len(known.center), np.inf)
    turn[list(known.angles)] = np.pi
    middle = (known.low + known.high) / 2
    return np.maximum(known.low, middle - turn), np.minimum(known.high, middle + turn), known.center


def _axes(axes: Any, known: Description, size: int) -> tuple[int, ...]:
    names = [signal.name for signal in known.states]
    if axes is not None:
        listed = [axes] if isinstance(axes, str) else axes
        listed = (
            [names.index(a) if a in names else a for a in listed] if np.iterable(listed) else axes
        )
        shown = valid("axes", listed, tuple[Count, ...])
    elif known.angles and size > 2 and not set(known.angles) & set(known.axes):
        shown = (known.angles[0], (known.angles[0] + 1) % size)
    else:
        shown = known.axes[:size]
    if not 1 <= len(set(shown)) == len(shown) <= 2 or max(shown) >= size:
        raise SettingsError(f"axes should be one or two indices from 0 to {size - 1}: {axes!r}.")
    return tuple(shown)


def _grid(low: np.ndarray, high: np.ndarray, axes: tuple[int, ...], points: int) -> np.ndarray:
    """The centres of equal cells, so that the share of points estimates the share of the area."""
    points = valid("points", points, Points)
    lines = [low[i] + (high[i] - low[i]) * (np.arange(points) + 0.5) / points for i in axes]
    return np.array(list(itertools.product(*lines)))


def _require_settable(bench: Bench, starts: np.ndarray) -> None:
    """A plant that ignored the state would give a region that only looks right."""
    asked = starts[:: max(len(starts) // 8, 1)]
    usual = bench.plant.reset(seed=0)[0]
    seen = [bench.plant.reset(seed=0, options={"state": state.copy()})[0] for state in asked]
    if all(np.array_equal(obs, usual) for obs in seen):
        raise PlantError(
            f'{bench.plant.name} ignores reset(options={{"state": ...}}), so its start cannot be '
            'set. In its reset, start from options["state"] when that is given.'
        )
