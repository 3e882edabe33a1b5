"""What a proof found, in numbers and in words."""

import math
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from slc.algos.controller import NO_MEMORY
from slc.analysis.figures import picture
from slc.errors import SettingsError
from slc.models.model import Model
from slc.proof.ellipsoid import Ellipsoid
from slc.proof.partition import FAILED, PROVED, Partition
from slc.proof.picture import draw_slice

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Proof:
    """From every state of the proved set, the sampled loop keeps its limits and converges."""

    model: Model
    controller: str
    """A digest of the controller's operations and weights, as in its exported C header."""
    partition: Partition
    ellipsoid: Ellipsoid | None
    obstacle: str | None
    """Why nothing could be proved, not even near the goal."""
    counterexample: np.ndarray | None
    """A start that failed in simulation, for `plant.reset(options={"state": ...})`."""
    failure: str | None
    """What became of that start."""
    seconds: float
    interrupted: bool = False
    certificate: Path | None = None
    """The file that holds this proof, if one does."""
    prove_lqr: Callable[[], "Proof | None"] = field(default=lambda: None)

    @property
    def proved(self) -> bool:
        """Whether the whole box is proved."""
        return self.partition.whole

    @property
    def share(self) -> float:
        """The share of the box's volume that is proved."""
        return self.partition.share(PROVED)

    @property
    def failed(self) -> float:
        """The share from which every start is proved to pass a limit."""
        return self.partition.share(FAILED)

    @property
    def undecided(self) -> float:
        return max(1 - self.share - self.failed, 0.0)

    @property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        return self.partition.low, self.partition.high

    @property
    def volume(self) -> float:
        """Of the proved part of the box, in the states' units, over the axes that have a width."""
        widths = self.partition.high - self.partition.low
        return self.share * float(np.prod(widths[widths > 0]))

    def contains(self, states: ArrayLike) -> Any:
        """Whether one state, or each row of states, is in the proved set."""
        given, n = np.asarray(states, float), self.size
        if given.shape[-1:] != (n,):
            raise SettingsError(
                f"A state of this plant has {n} number(s), but the array has shape {given.shape}."
            )
        rows = np.hstack([given.reshape(-1, n), np.tile(self._memory, (given.size // n, 1))])
        inside = self.partition.status_at(rows) == PROVED
        if self.ellipsoid is not None:
            allowed = ((self.model.limits[0] <= rows) & (rows <= self.model.limits[1])).all(axis=1)
            inside |= allowed & self.ellipsoid.contains(rows - self.model.goal)
        return bool(inside[0]) if given.ndim == 1 else inside.reshape(given.shape[:-1])

    def boxes(self) -> tuple[np.ndarray, np.ndarray]:
        """The low and the high corner of every proved cell, one row each."""
        return self.partition.boxes(self.partition.leaves(PROVED))

    @cached_property
    def lqr(self) -> "Proof | None":
        """The same for the plant's LQR, made on first use. None if that is the controller."""
        return self.prove_lqr()

    @property
    def summary(self) -> str:
        if self.proved:
            return f"Proved: all of {self._box_name}."
        if self.obstacle:
            return f"Not proved: {self.obstacle}."
        undecided = _percent(max(self.undecided, 1e-16), ROUND_CEILING)
        return (
            f"Proved for {_percent(self.share)} of {self._box_name}. {_percent(self.failed)} is "
            f"shown to fail, and {undecided} is undecided."
        )

    @property
    def claim(self) -> str:
        """The theorem, or nothing if there is none."""
        if self.ellipsoid is None:
            return ""
        model, (low, high) = self.model, self.bounds
        box = ", ".join(
            f"{s.name} in [{_inward(a, b)}] {s.unit}".rstrip()
            for s, a, b in zip(
                model.states[: self.size],
                low.tolist(),
                high.tolist(),
                strict=False,
            )
        )
        starts = "the box" if self.proved else "the proved part of the box"
        limited = np.isfinite(model.limits).any()
        when = "at every sample" if model.motion.discrete else "at and between samples"
        safe = f"stays within its limits {when}" if limited else "stays defined (it has no limits)"
        turns = ", up to whole turns of its angles" if len(self.ellipsoid.turns) > 1 else ""
        near = _digits(max(float(self.ellipsoid.offset.max()), 1e-16), 1, ROUND_CEILING)
        return (
            f"From every state in {starts} ({box}), the closed loop, sampled with dt = "
            f"{model.dt:g}, {safe} and converges to the goal{turns}. The goal is stored as rounded "
            f"numbers, and the exact equilibrium is proved to lie within {near:g} of it in every "
            f"state. {getattr(model, 'scope', '')}"
        ).rstrip()

    @property
    def size(self) -> int:
        """The number of the plant's own states."""
        return len(self.model.states) - len(self._memory)

    @property
    def _memory(self) -> np.ndarray:
        """The first one of a servo's controller. Its model has it after the plant's own states."""
        return getattr(self.model, "first_memory", NO_MEMORY)

    @property
    def assumptions(self) -> str:
        """What the theorem is about."""
        model = self.model
        values = ", ".join(f"{name} = {value!r}" for name, value in model.parameters.items())
        text = (
            f"This is a theorem about controller {self.controller} and model "
            f"{model.fingerprint[:16]}{f' ({values})' if values else ''}, with each sample worked "
            f"out by {model.method}. Both are taken in exact real arithmetic, on their stored "
            "weights and constants. The proof's own rounding is bounded, given IEEE 754 doubles "
            "and elementary functions accurate to 16 units in the last place. It does not "
            "cover rounding in the running controller, noise, disturbances, other parameters"
        )
        if model.motion.exact:
            return f"{text} or errors in the equations."
        text += ", errors in the equations or the error of that integration."
        if model.doubtful:
            text += (
                f" That error was above its usual bound at {model.doubtful:.1%} of the states "
                "tried, so the continuous plant may behave differently."
            )
        return text

    @property
    def _box_name(self) -> str:
        is_own = np.array_equal(self.bounds, (self.model.start_low, self.model.start_high))
        return "the start box" if is_own else "the given box"

    def __repr__(self) -> str:
        return f"<Proof. {self.summary}>"

    def __str__(self) -> str:
        stopped = " The search was interrupted." if self.interrupted else ""
        parts = [self.summary + stopped]
        if self.counterexample is not None:
            parts.append(f"The start {self.counterexample.tolist()} {self.failure}.")
        if self.ellipsoid is not None:
            parts += [self.claim, self.assumptions]
        lines = [textwrap.fill(part, 100, break_on_hyphens=False) for part in parts]
        return "\n\n".join(lines + [f"Certificate: {self.certificate}"] * bool(self.certificate))

    def as_dict(self) -> dict[str, Any]:
        """Plain values, for JSON."""
        names = "proved share failed undecided volume summary claim assumptions obstacle failure"
        return {name: getattr(self, name) for name in names.split()} | {
            "counterexample": None if self.counterexample is None else self.counterexample.tolist(),
            "bounds": [corner.tolist() for corner in self.bounds],
            "controller": self.controller,
            "model": self.model.fingerprint,
            "seconds": self.seconds,
            "interrupted": self.interrupted,
            "certificate": self.certificate and str(self.certificate),
        }

    def draw(
        self, axes: "Axes", states: Sequence[int | str] | None = None, lqr: bool = True
    ) -> None:
        """`plot`, on these Matplotlib axes."""
        baseline = self.lqr.partition if lqr and self.lqr else None
        draw_slice(axes, self.model, self.partition, baseline, states)

    def plot(
        self,
        path: str | Path | None = None,
        states: Sequence[int | str] | None = None,
        lqr: bool = True,
    ) -> "Figure":
        """The proved set with the start box, the limits and the LQR's proved set.

        Args:
            path: Where to save the figure, if anywhere.
            states: The two states to draw, by index or name. The rest are held at the goal.
            lqr: Whether to prove and outline the LQR's set too, which takes up to 3 s more.
        """
        return picture(lambda axes: self.draw(axes, states, lqr), path)


def _digits(number: float, count: int, rounding: str) -> float:
    return float(Context(count, rounding).create_decimal(Decimal(repr(number))))


def _percent(share: float, rounding: str = ROUND_FLOOR) -> str:
    """Rounded so as to claim no more than is known."""
    count = 4 if rounding == ROUND_FLOOR or share > 0.01 else 2
    return f"{100 * _digits(share, count, rounding):.4g}%"


def _inward(low: float, high: float) -> str:
    """The ends of an interval in few digits, with nothing added to it."""
    if low == high:
        return f"{low!r}, {high!r}"
    count = min(5 + max(0, math.ceil(math.log10(max(-low, high) / (high - low)))), 17)
    ends = _digits(low, count, ROUND_CEILING), _digits(high, count, ROUND_FLOOR)
    return ", ".join(f"{end:.{count}g}" for end in ends)
