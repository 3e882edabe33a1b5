"""The signals that are watched in a closed loop, and how near to its goal each must come."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from slc.analysis.criteria import EACH_OUTPUT, Criteria
from slc.errors import SettingsError, unknown
from slc.models.signals import Signal
from slc.training.episodes import Stretch, Watcher

QUIET = 0.25
"""Noise may move a signal by this share of its size, as a root mean square."""
_ROUNDING, _MOST_ROUNDING = 1e-6, 1e-2
"""A controller in float32 cannot tell apart readings that differ by much less than the first."""
USUAL_COST_SHARE = 1e-4
"""Under a quadratic cost, an error of 1% of a typical start."""


@dataclass(frozen=True)
class Column:
    signal: Signal
    kind: str
    """"state" (less its goal), "observation", "error", "reference", "action" or "cost"."""
    scale: float = 0.0
    """A typical size that no controller can change, or 0 if there is none."""
    level: float = 0.0
    """A typical value, before any goal is taken off."""
    least: float = 0.0
    """What stands for its size, if it has no scale and hardly moves."""
    share: float | None = None
    """For a signal whose goal is 0: the share of its size by which it may miss that."""
    is_output: bool = False
    is_angle: bool = False

    @property
    def origin(self) -> float:
        """The plant's own value where this column is 0."""
        return self.level if self.kind == "state" else 0.0


@dataclass(frozen=True, eq=False)
class Target:
    """The plant's columns come first, then the actions, and last the cost."""

    columns: Sequence[Column]
    criteria: Criteria
    read: Callable[[Stretch], np.ndarray]
    """The plant's columns in a stretch."""
    watcher: Watcher | None = None
    may_be_noisy: bool = True
    cost_floor: float = 0.0
    obstacle: str | None = None
    """Why nothing can be judged."""
    notes: Sequence[str] = ()
    errors: Callable[[np.ndarray], np.ndarray] | None = None
    """For a plant given by its equations: from its states to their columns."""
    is_loaded: bool = False
    """Whether no action holds it at its equilibrium."""
    constant: Sequence[int] = field(default_factory=list)
    """The states that never change, such as a setpoint, and so have no goal."""

    def _each(self, name: str) -> np.ndarray:
        return np.array([getattr(column, name) for column in self.columns])

    def of_kind(self, *kinds: str) -> np.ndarray:
        return np.isin(self._each("kind"), kinds)

    @cached_property
    def scale(self) -> np.ndarray:
        return self._each("scale")

    @cached_property
    def least(self) -> np.ndarray:
        return self._each("least")

    @cached_property
    def unexcited(self) -> np.ndarray:
        """The states that every episode starts at their goal."""
        return np.asarray(self.of_kind("state") & (self.scale == 0))

    @cached_property
    def angles(self) -> np.ndarray:
        return self._each("is_angle")

    @cached_property
    def outputs(self) -> np.ndarray:
        return np.flatnonzero(self._each("is_output"))

    @cached_property
    def readings(self) -> np.ndarray:
        return self.of_kind("state", "observation")

    @cached_property
    def references(self) -> np.ndarray:
        return self.of_kind("reference")

    @cached_property
    def actions(self) -> slice:
        return slice(int(self.of_kind("action").argmax()), len(self.columns) - 1)

    @cached_property
    def free(self) -> np.ndarray:
        """Those that need not come to rest."""
        free = self.of_kind("reference", "cost")
        for name in self.criteria.may_drift:
            free[self._named("may_drift", name, np.flatnonzero(self.readings))] = True
        return free

    @cached_property
    def aimed(self) -> np.ndarray:
        """Those that must come to 0."""
        if self.criteria.band:
            return self.stated
        aimed = np.array([c.share is not None for c in self.columns]) & ~self.free
        aimed[-1] = not aimed.any() or self._states_a_cost
        return np.asarray(aimed | self.stated)

    @property
    def rests_on_cost(self) -> bool:
        """Whether the cost is all that shows where the goal is."""
        return not (self.criteria.band or self.aimed[:-1].any())

    @property
    def may_rest_anywhere(self) -> bool:
        return not self.of_kind("state").any()

    @property
    def limits_cost(self) -> bool:
        """Whether the user has said how much cost may remain, with that of noise."""
        return self.criteria.cost_tolerance is not None

    @property
    def _states_a_cost(self) -> bool:
        return self.limits_cost or self.criteria.cost_share is not None

    @property
    def states_its_noise(self) -> bool:
        return self.limits_cost or self.criteria.ripple is not None

    @cached_property
    def cost_tolerance(self) -> float:
        if self.criteria.cost_tolerance is not None:
            return self.criteria.cost_tolerance
        share = self.criteria.cost_share or USUAL_COST_SHARE
        return float(max(share * self.scale[-1], self.cost_floor))

    @cached_property
    def rounding(self) -> np.ndarray:
        """The share of each signal's size below which motion is not told from rounding."""
        sized = [abs(c.level) / c.scale for c in self.columns[:-1] if c.scale]
        share = min(_ROUNDING * max([1, *sized]), _MOST_ROUNDING)
        return np.where(self.of_kind("action"), 10 * share, share)

    @cached_property
    def ripple(self) -> np.ndarray:
        """This and the other limits of the specification are NaN where none is stated."""
        named = np.flatnonzero(~self.of_kind("reference", "cost"))
        each = self.outputs if len(self.outputs) else np.flatnonzero(self.readings)
        return self.limits("ripple", named, each)

    @cached_property
    def band(self) -> np.ndarray:
        """A row of lower ends and a row of upper ones. One pair alone is for each output."""
        ends, readings = np.full((2, len(self.columns)), np.nan), np.flatnonzero(self.readings)
        errors = np.flatnonzero(self.of_kind("error"))
        each = self.outputs if len(self.outputs) else readings
        for name, pair in (self.criteria.band or {}).items():
            among = np.r_[readings, errors]
            for i in each if name == EACH_OUTPUT else self._named("band", name, among)[:1]:
                ends[:, i] = np.subtract(pair, self.columns[int(i)].origin)
        return ends

    @cached_property
    def steady_state_error(self) -> np.ndarray:
        errors = np.flatnonzero(self.of_kind("state", "error"))
        return self.limits("steady_state_error", errors, self.outputs)

    @cached_property
    def transient_limits(self) -> list[np.ndarray]:
        """On the settling time, and on the overshoot."""
        errors = np.flatnonzero(self.of_kind("state", "error"))
        return [self.limits(name, errors, self.outputs) for name in ("settling_time", "overshoot")]

    def require_known_names(self) -> None:
        """Raise if the criteria name a signal that the plant lacks."""
        _ = self.free, self.ripple, self.band, self.steady_state_error, self.transient_limits

    @cached_property
    def stated(self) -> np.ndarray:
        """Those whose offset the user has limited."""
        return np.r_[np.isfinite(self.steady_state_error[:-1]), self._states_a_cost]

    def allowed_offset(self, size: np.ndarray, swing: np.ndarray) -> np.ndarray:
        """For each episode and signal, from their sizes and whole swings. Infinite for any."""
        size = np.maximum(np.where(self.scale > 0, self.scale, size), self.reference_range(swing))
        share = np.maximum([column.share or 0 for column in self.columns], self.rounding)
        allowed = self._loosened(self.steady_state_error, share, size)
        allowed[:, -1] = self.cost_tolerance
        return np.where(self.aimed, allowed, np.inf)

    def allowed_ripple(self, size: np.ndarray) -> np.ndarray:
        """Of a motion that neither dies out nor is noise."""
        if self.criteria.use_eigenvalues:
            return self._loosened(self.ripple, 0.0, size)
        return self._loosened(self.ripple, np.where(self.of_kind("action"), np.inf, 0.02), size)

    def _loosened(
        self, stated: np.ndarray, share: np.ndarray | float, size: np.ndarray
    ) -> np.ndarray:
        """Signals move together, so the others get the same share of their size as those named."""
        named = np.isfinite(stated) & (size > 0) & ~self.of_kind("action")
        loosest = np.max(
            stated / np.where(named, size, 1), 1, where=named, initial=0, keepdims=True
        )
        return np.where(np.isfinite(stated), stated, np.maximum(share, loosest) * size)

    def reference_range(self, swing: np.ndarray) -> np.ndarray:
        """In each error's column, its reference's swing. The other columns are 0."""
        spans, errors = np.zeros_like(swing), self.of_kind("error")
        if errors.any():
            spans[:, errors] = swing[:, self.references]
        return spans

    def limits(self, criterion: str, named: np.ndarray, each: np.ndarray) -> np.ndarray:
        """One limit of the specification. It may name these columns, or else is for `each`."""
        limits = np.full(len(self.columns), np.nan)
        stated: Mapping[str, float] = getattr(self.criteria, criterion) or {}
        if stated and not len(named):
            raise SettingsError(
                f"{criterion} needs to know what the plant tracks. Report that in its info, as "
                "state_of_interest and reference."
            )
        limits[each] = stated.get(EACH_OUTPUT, np.nan)
        for name in stated.keys() - {EACH_OUTPUT}:
            limits[self._named(criterion, name, named)] = stated[name]
        return limits

    def _named(self, criterion: str, name: str, among: np.ndarray) -> list[int]:
        """By its name, with or without its unit, or by its place among them."""
        signals = {int(i): self.columns[i].signal for i in among}
        if found := [i for i, signal in signals.items() if name in (signal.name, str(signal))]:
            return found
        if name.isdecimal() and int(name) < len(among):
            return [int(among[int(name)])]
        raise unknown(f"signal in {criterion}", name, [signal.name for signal in signals.values()])
