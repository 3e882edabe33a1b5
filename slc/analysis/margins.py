"""Gain, phase, delay and disk margins at the plant's input, where the loop comes to rest."""

import math
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from slc.analysis.bench import Bench, bench_for
from slc.analysis.controller import Controllable
from slc.analysis.criteria import Criteria
from slc.analysis.equilibrium import Equilibrium
from slc.analysis.figures import picture
from slc.analysis.frequency import LoopMargins, loop_margins
from slc.analysis.loop_figures import draw_bode, draw_nyquist
from slc.analysis.outcomes import Outcomes, equilibrium_of
from slc.analysis.setpoints import rests
from slc.analysis.verdict import NOT_SHOWN, NOT_STABLE, STABLE, Finding
from slc.errors import PlantError
from slc.models.signals import listed

if TYPE_CHECKING:
    from control import StateSpace
    from matplotlib.figure import Figure

NOMINAL = "the nominal plant"
KINDS = ("gain", "phase", "delay", "disk")
_TRIAL_POINTS = np.exp((1 + 5j) * np.geomspace(1e-4, 0.5, 5))
_AT_A_BOUND = 1e-4
"""Of the actuator's range."""


def _size(margins: "LoopMargins | Margins", kind: str) -> float:
    """One number for each kind. For the gain, the smaller of the factors up and down."""
    low, high = margins.gain
    return min(1 / low if low else math.inf, high) if kind == "gain" else getattr(margins, kind)


@dataclass(frozen=True, repr=False)
class Margins:
    """The worst of each margin over all the cases. They are zero if a loop is not stable."""

    cases: Mapping[str, LoopMargins]
    """The nominal plant, and then any declared setpoints and corners, by name."""
    where: str
    """The nominal loop's state at rest."""
    inputs: tuple[str, ...]
    time_unit: str

    @property
    def loop(self) -> "StateSpace":
        """The nominal loop, cut at the plant's input, for negative feedback."""
        return self.cases[NOMINAL].loop

    @property
    def stable(self) -> bool:
        return all(case.stable for case in self.cases.values())

    @property
    def gain(self) -> tuple[float, float]:
        """The loop is stable for every factor on the action between these."""
        lows, highs = zip(*(case.gain for case in self.cases.values()), strict=True)
        return max(lows), min(highs)

    @property
    def phase(self) -> float:
        """In degrees."""
        return min(case.phase for case in self.cases.values())

    @property
    def delay(self) -> float:
        """In seconds."""
        return min(case.delay for case in self.cases.values())

    @property
    def disk(self) -> float:
        return min(case.disk for case in self.cases.values())

    @property
    def nominal(self) -> "Margins":
        """Those of the nominal plant alone."""
        return replace(self, cases={NOMINAL: self.cases[NOMINAL]})

    def worst(self, kind: str = "disk") -> str:
        """The name of the case with the least margin of this kind."""
        return min(self.cases, key=lambda name: _size(self.cases[name], kind))

    def words(self, kind: str) -> str:
        """One margin, with its unit."""
        case = self.cases[self.worst(kind)]
        if not self.stable:
            return "none"
        if kind == "gain":
            with np.errstate(divide="ignore"):
                down, up = 20 * np.log10(self.gain)
            text = "× {:.3g} to × {:.3g}".format(*self.gain) + f" ({down:+.1f} to {up:+.1f} dB)"
        elif kind == "disk":
            low, high = case.disk_gain
            text = f"{case.disk:.3g} (× {low:.3g} to × {high:.3g}, or ±{case.disk_phase:.1f}°)"
        elif case.phase == math.inf:
            text = "unlimited"
        elif kind == "phase":
            text = f"{case.phase:.1f}° at {case.crossover:.3g} rad/{self.time_unit}"
        else:
            text = f"{case.delay:.3g} {self.time_unit} ({case.delay / case.loop.dt:.3g} samples)"
        return text.replace("inf", "∞")

    def scope(self) -> str:
        """What the margins are about."""
        text = f"Margins at the plant's input, for small motions about {self.where}."
        if len(self.cases) > 1:
            text += f" Each is the worst of {len(self.cases)} cases of setpoints and parameters."
        if len(self.inputs) > 1:
            text += " The disk is for all inputs at once, and the others for one at a time."
        if not self.stable:
            text += f" The loop is not stable with {self.worst()}."
        return text

    def bode(self, path: Any = None) -> "Figure":
        """The loop's gain and phase. It is also saved if a path is given."""
        return picture(lambda axes: draw_bode(axes, *self.curves()), path, rows=2)

    def nyquist(self, path: Any = None) -> "Figure":
        """The loop near -1, and the disk that it keeps out of. Also saved if a path is given."""
        return picture(lambda axes: draw_nyquist(axes, *self.curves()), path)

    def curves(self) -> tuple[dict[str, LoopMargins], tuple[str, ...], str]:
        worst = {} if self.worst() == NOMINAL else {"worst case": self.cases[self.worst()]}
        return {"nominal": self.cases[NOMINAL]} | worst, self.inputs, self.time_unit

    def as_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("stable", *KINDS)} | {"worst": self.worst()}

    def __repr__(self) -> str:
        lines = [textwrap.fill(self.scope(), 100)]
        for kind in KINDS:
            case = f", with {self.worst(kind)}" * (len(self.cases) > 1)
            lines.append(f"  {kind.capitalize():7}{self.words(kind)}{case}")
        return "\n".join(lines)


def margins(agent: Controllable, env: Any = None, near: ArrayLike | None = None) -> Margins:
    """How much gain, phase lag and delay the loop can take before it turns unstable.

    Args:
        agent: An agent, an LQR, or a function from one observation to one action.
        env: The plant. By default, the one that the controller was made for.
        near: A state near the equilibrium to linearise at. By default, the plant's goal.
    """
    with bench_for(agent, env, 1, Criteria()) as bench:
        return margins_on(bench, near)


def margins_on(bench: Bench, near: ArrayLike | None = None) -> Margins:
    about, rest = bench.plant.description, equilibrium_of(bench, near)
    cases = {NOMINAL: _at(rest, bench, [])}
    for name, found in rests(bench).items():
        if found is None:
            raise PlantError(f"Found no equilibrium of the closed loop with {name}.")
        cases[name] = _at(found, bench, [*dict.fromkeys(cases.values())])
    return Margins(
        cases,
        listed(about.states, list(rest.closed.state)),
        tuple(signal.name for signal in about.inputs),
        "s" if about.dt else "step",
    )


def _at(rest: Equilibrium, bench: Bench, known: list[LoopMargins]) -> LoopMargins:
    import control  # slow to import

    about, low, high = bench.plant.description, bench.plant.fit.low, bench.plant.fit.high
    room = np.minimum(rest.action - low, high - rest.action)
    if len(stuck := np.flatnonzero(room < _AT_A_BOUND * (high - low))):
        raise PlantError(
            f"At the loop's equilibrium, {about.inputs[stuck[0]].name} rests at a bound. It cannot "
            "answer in both directions there, so the loop has no linear margins."
        )
    A, B, C = rest.opened()
    loop = control.ss(A, B, -C, np.zeros((len(low), len(low))), about.dt or 1.0)
    stable, response = rest.closed.time_constant < math.inf, loop(_TRIAL_POINTS)
    for other in known:  # a linear plant's loop is the same at every setpoint and load
        if other.stable == stable and np.allclose(other.loop(_TRIAL_POINTS), response, 1e-6, 0):
            return other
    return loop_margins(loop, stable)


def required_margins(bench: Bench, outcomes: Outcomes) -> list[Finding]:
    """One finding for each margin that the specification asks for."""
    asked = {kind: getattr(bench.criteria, f"{kind}_margin") for kind in KINDS}
    if not any(asked.values()):
        return []
    try:
        found = margins_on(bench, outcomes.equilibrium.state if outcomes.equilibrium else None)
    except PlantError as error:
        return [Finding(NOT_SHOWN, f"The margins that are required cannot be measured. {error}")]
    units = {"gain": " up and down", "phase": "°", "delay": f" {found.time_unit}", "disk": ""}
    return [
        Finding(
            STABLE if _size(found, kind) >= least else NOT_STABLE,
            f"The {kind} margin is {found.words(kind)}"
            + f", with {found.worst(kind)}" * (len(found.cases) > 1)
            + f". The specification asks for {least:.3g}{units[kind]}.",
        )
        for kind, least in asked.items()
        if least
    ]
