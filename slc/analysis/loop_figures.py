"""Bode and Nyquist plots of some loops. With several inputs, each is cut with the others closed."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from slc.analysis.figures import FAILED, GOOD, GUIDE, UNSETTLED, legend_above
from slc.analysis.frequency import LoopMargins, complementary, grid

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLORS, _DASHES = (GOOD, UNSETTLED, "#7a7f87"), ("-", "--", ":", "-.")
_THIN: dict[str, Any] = {"color": GUIDE, "linewidth": 0.7}


def _responses(
    loops: Mapping[str, LoopMargins], inputs: Sequence[str]
) -> Iterator[tuple[np.ndarray, np.ndarray, dict[str, Any]]]:
    """The frequencies, L, and the line's style."""
    for (name, margins), color in zip(loops.items(), _COLORS, strict=False):
        angles = grid(margins.loop)
        closed = complementary(margins.loop)(angles)
        for i, (signal, dashes) in enumerate(zip(inputs, _DASHES, strict=False)):
            label = ", ".join([name] * (len(loops) > 1) + [signal] * (len(inputs) > 1))
            style = {"color": color, "linestyle": dashes, "linewidth": 1.3, "label": label}
            with np.errstate(all="ignore"):
                yield angles / margins.loop.dt, closed[:, i, i] / (1 - closed[:, i, i]), style


def _finish(axes: "Axes") -> None:
    if lines := [line for line in axes.get_lines() if str(line.get_label())[:1] not in "_"]:
        legend_above(axes, lines)


def draw_bode(
    panels: Sequence["Axes"], loops: Mapping[str, LoopMargins], inputs: Sequence[str], unit: str
) -> None:
    gain, phase = panels
    for frequency, loop, style in _responses(loops, inputs):
        turn = np.degrees(np.unwrap(np.angle(loop)))
        crossing = np.abs(np.log(np.abs(loop) + 1e-300)).argmin()
        gain.semilogx(frequency, 20 * np.log10(np.abs(loop) + 1e-15), **style)
        phase.semilogx(frequency, turn - 360 * np.round((turn[crossing] + 150) / 360), **style)
    gain.axhline(0, **_THIN)
    phase.axhline(-180, **_THIN)
    gain.set(ylabel="Loop gain [dB]", ylim=np.clip(gain.get_ylim(), -60, 60))
    phase.set(xlabel=f"Frequency [rad/{unit}]", ylabel="Phase [°]")
    phase.locator_params("y", nbins=4, steps=[1, 1.5, 3, 4.5, 9, 10])
    phase.xaxis.set_major_formatter("{x:g}")
    for axes in panels:
        axes.grid(alpha=0.25)
    _finish(gain)


def draw_nyquist(
    axes: "Axes", loops: Mapping[str, LoopMargins], inputs: Sequence[str], unit: str
) -> None:
    """For positive frequencies."""
    circle = np.exp(1j * np.linspace(0, 2 * np.pi, 200))
    for _, loop, style in _responses(loops, inputs):
        near = np.where(np.abs(loop) < 100, loop, np.nan)
        axes.plot(near.real, near.imag, **style)
    disk = min(1.98, *(margins.disk for margins in loops.values())) * circle
    kept_out = -(2 - disk) / (2 + disk)
    axes.fill(kept_out.real, kept_out.imag, color=FAILED, alpha=0.12, linewidth=0)
    axes.plot(circle.real, circle.imag, linestyle=":", **_THIN)
    axes.plot(-1, 0, "+", color=FAILED, markersize=9)
    axes.set(xlim=(-4, 1.5), ylim=(-2.2, 2.2), aspect="equal")
    axes.set(xlabel="Real part of L", ylabel="Imaginary part of L")
    axes.grid(alpha=0.25)
    _finish(axes)
