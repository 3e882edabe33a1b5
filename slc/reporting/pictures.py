"""A dossier's plots, as images that a page can hold."""

import base64
import io
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from slc.analysis import figures
from slc.analysis.loop_figures import draw_bode, draw_nyquist
from slc.analysis.margins import Margins
from slc.reporting import curves
from slc.reporting.evidence import Dossier
from slc.reporting.traces import Trace

_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.formatter.limits": (-3, 4),
    "legend.fontsize": 7.5,
    "svg.fonttype": "none",
    "svg.hashsalt": "slc",
    "lines.markersize": 5,
}
_CURVES = {
    "Return": {"AverageTestEpRet": "test", "AverageEpRet": "training"},
    "Episode length": {"AverageTestEpLen": "test", "AverageEpLen": "training"},
}
_LOG_RANGE, _LONGEST_LABEL = 1e8, 42


class Image(NamedTuple):
    description: str
    url: str


@np.errstate(all="ignore")
def images_of(dossier: Dossier) -> dict[str, Any]:
    import matplotlib  # slow to import

    def along(traces: list[Trace]) -> list[Image]:
        return [_image(trace.label, partial(_draw_trace, dossier, trace)) for trace in traces]

    region, proof, history = dossier.region, dossier.headline.proof, dossier.history
    with matplotlib.rc_context(_STYLE):
        images: dict[str, Any] = {
            "signals": along(dossier.traces.signals),
            "decay": along(dossier.traces.decay),
            "margins": _margins(dossier),
            "learning": [
                _image(label, partial(_draw_learning, dossier, label))
                for label, columns in _CURVES.items()
                if any(_varies(history.get(name, np.zeros(0))) for name in columns)
            ],
            "robustness": {
                name: _image(sweep.label, partial(figures.draw_robustness, sweep=sweep), 2.7, 2)
                for name, sweep in dossier.robustness.items()
                if not isinstance(sweep, str)
            },
        }
        if not isinstance(region, str):
            images["region"] = _image(
                repr(region), partial(figures.draw_region, region=region), 3.3
            )
        if not isinstance(proof, str) and not proof.proved and proof.share + proof.failed > 0:
            states = None if isinstance(region, str) else region.axes
            images["proof"] = _image("The proved set", partial(proof.draw, states=states), 3.6)
    return images


def _varies(column: np.ndarray) -> bool:
    return len(np.unique(column[np.isfinite(column)])) > 1


def _margins(dossier: Dossier) -> list[Image]:
    margins, lqr = dossier.headline.margins, dossier.lqr and dossier.lqr.margins
    if isinstance(margins, str):
        return []
    loops, inputs, unit = margins.curves()
    if isinstance(lqr, Margins) and not np.isclose(lqr.disk, margins.disk, rtol=1e-3):
        loops["LQR"] = lqr.curves()[0]["nominal"]
    return [
        _image("Bode plot", lambda axes: draw_bode(axes, loops, inputs, unit), 3.3, 2),
        _image("Nyquist plot", lambda axes: draw_nyquist(axes, loops, inputs, unit), 3.3),
    ]


def _image(
    description: str, draw: Callable[[Any], None], height: float = 2.3, rows: int = 1
) -> Image:
    svg = io.BytesIO()
    figure = figures.picture(draw, rows=rows, size=(3.9, height))
    if height < 3.5:  # fixed margins line the panels up, and take half a computed layout's time
        figure.set_layout_engine(None)
        figure.subplots_adjust(0.2, 0.46 / height, 0.94, 1 - (0.2 + 0.1 * (height > 2.5)) / height)
    for label in (figure.axes[-1].xaxis.label, figure.axes[0].yaxis.label):
        if len(label.get_text()) > _LONGEST_LABEL:
            label.set_text(f"{label.get_text()[:16]}…{label.get_text()[17 - _LONGEST_LABEL :]}")
    figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return Image(
        description, f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
    )


def _draw_learning(dossier: Dossier, label: str, axes: Any) -> None:
    colors, config = (figures.GOOD, figures.UNSETTLED), dossier.controller.config
    for (column, name), color in zip(_CURVES[label].items(), colors, strict=True):
        line = curves.curve([dossier.history], column)
        if line.runs:
            curves.draw(axes, line, name, color=color)
    is_cost = label == "Return" and config is not None and config.cost_sign > 0
    axes.set(xlabel="Plant steps", ylabel="Episode cost" if is_cost else label)
    axes.locator_params("x", nbins=4)
    axes.grid(alpha=0.25)
    if axes.get_lines():
        axes.legend(frameon=False)


def _draw_trace(dossier: Dossier, trace: Trace, axes: Any) -> None:
    lines = [np.clip(line, -1e100, 1e100) for line in trace.lines]  # an axis cannot span more
    figures.draw_traces(axes, lines, dossier.traces.bad, dossier.dt, trace.label)
    dt, guide = dossier.dt or 1, {"color": figures.GUIDE, "linewidth": 0.9}
    for steps, values in {line.tobytes(): line for line in trace.references}.values():
        axes.plot(steps * dt, values, linestyle=":", **guide)
    for limit in filter(np.isfinite, trace.limits):
        axes.axhline(limit, linestyle="--", **guide)
    if trace.starts:
        axes.plot(
            (0, 0), trace.starts, color="#9aa3ad", linewidth=6, solid_capstyle="butt", zorder=1
        )
    values = np.concatenate(lines, axis=1)[1]
    values = values[~np.isnan(values)]
    if not trace.logarithmic:
        end = dossier.traces.shown_steps * dt
        axes.set_xlim(-0.03 * end, end)
    elif len(values) and 0 <= 100 * values.min() < values.max():
        start = np.nanmax([line[1, 1] for line in lines if line.shape[1] > 1]) or values.max()
        axes.set_yscale("log")
        floor = max(axes.get_ylim()[0], start / _LOG_RANGE)
        end = max(line[0, line[1] > floor].max(initial=1) for line in lines) * dt
        axes.set(xlim=(-0.03 * end, 1.05 * end), ylim=(floor, 3 * values.max()))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()
