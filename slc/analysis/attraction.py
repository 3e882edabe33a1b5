"""An empirical region of attraction: the start states from which an episode is good."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from slc.algos.fields import Count, Whole, valid
from slc.analysis.criteria import criteria_from
from slc.analysis.evaluation import MAX_EPISODES, seeds_for
from slc.analysis.figures import draw_region, picture
from slc.analysis.landmarks import Landmarks, landmarks, settable
from slc.analysis.outcomes import Bench, bench_for
from slc.errors import PlantError, SettingsError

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

    @property
    def share(self) -> float:
        return float(self.attracted.mean())

    def plot(self, path: Any = None) -> "Figure":
        """A picture of it, which is also saved if a path is given."""
        return picture(lambda axes: draw_region(axes, self), path)

    def __repr__(self) -> str:
        return (
            f"{self.attracted.sum()} of {len(self.states)} starts ({self.share:.1%}) are "
            f"attracted, and {self.terminated.sum()} terminate"
        )


def region_of_attraction(
    agent: Any,
    env: Any = None,
    *,
    bounds: tuple[ArrayLike, ArrayLike] | None = None,
    axes: Sequence[int] | None = None,
    points: int = 21,
    samples: int | None = None,
    states: ArrayLike | None = None,
    seed: int = 0,
    **criteria: Any,
) -> Region:
    """Start one episode from each of many states, and judge it as the stability check does.

    The plant must start from `reset(options={"state": state})`; Pendulum is made to.

    Args:
        agent: An agent, or a function from one observation to one action.
        env: The plant. By default, the one that the agent trained on.
        bounds: (low, high) of the whole state. Known for Pendulum and slc's plants.
        axes: The one or two states that the grid spans and the picture shows. The others stay at
            the equilibrium, or in the middle of `bounds` if those are given.
        points: Along each axis of the grid.
        samples: Draw this many states from the whole box instead.
        states: Or start from just these, one in each row.
        seed: Of the sample, and of the first episode.
        **criteria: As for `check_stability`.
    """
    seeds_for(1, seed)
    with bench_for(agent, env, MAX_EPISODES, criteria_from(criteria)) as bench:
        known = landmarks(bench.plant)
        if states is None:
            low, high, center = _box(bounds, known, bench.plant.name)
            shown = _axes(axes, known, len(low))
            if samples is None:
                starts = _grid(low, high, center, shown, points)
            else:
                count = valid("samples", samples, Annotated[Whole, Field(ge=1, le=MAX_EPISODES)])
                starts = np.random.default_rng(seed).uniform(low, high, (count, len(low)))
        else:
            starts = _rows("states", states, known)
            shown = _axes(axes, known, starts.shape[1])
        seeds, limit = seeds_for(len(starts), seed), bench.usual_cost_limit(seed)
        with settable(bench.plants):
            _require_settable(bench, starts)
            options = [{"state": state.copy()} for state in starts]
            outcomes, bad = bench.judged(bench.play(seeds, options), limit)
    names = known.states or [f"state[{i}]" for i in range(starts.shape[1])]
    return Region(starts, ~bad, outcomes.crashed, names, shown, states is None and samples is None)


def _rows(name: str, value: Any, known: Landmarks) -> np.ndarray:
    try:
        rows = np.asarray_chkfinite(value, float)
        rows = rows.reshape(len(rows), -1)
    except (TypeError, ValueError):
        raise SettingsError(f"{name} should be whole states, in finite numbers.") from None
    if known.states and rows.shape[1] != len(known.states):
        raise SettingsError(
            f"A state is ({', '.join(known.states)}), but {name} has size {rows.shape[1]}."
        )
    return rows


def _box(bounds: Any, known: Landmarks, plant: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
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
    return known.low, known.high, known.center


def _axes(axes: Any, known: Landmarks, size: int) -> tuple[int, ...]:
    shown = known.axes[:size] if axes is None else valid("axes", axes, tuple[Count, ...])
    if not 1 <= len(set(shown)) == len(shown) <= 2 or max(shown) >= size:
        raise SettingsError(f"axes should be one or two indices from 0 to {size - 1}: {axes!r}.")
    return tuple(shown)


def _grid(
    low: np.ndarray, high: np.ndarray, center: np.ndarray, axes: tuple[int, ...], points: int
) -> np.ndarray:
    """The centres of equal cells, so that the share of points estimates the share of the area."""
    points = valid("points", points, Points)
    lines = [low[i] + (high[i] - low[i]) * (np.arange(points) + 0.5) / points for i in axes]
    states = np.tile(np.asarray(center, float), (points ** len(axes), 1))
    states[:, axes] = list(itertools.product(*lines))
    return states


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
