"""The signals of a closed loop in the plant's own values: along some episodes, and their peaks."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from slc.analysis.bench import Bench, Played
from slc.analysis.lyapunov import candidate_for
from slc.analysis.record import Record
from slc.errors import SlcError
from slc.training.episodes import Start, Stretch
from slc.training.simulation import ServoSimulation

MAX_PANELS = 12
"""Of each kind, so that a plant with hundreds of observations still gives a page."""
_POINTS = 1000
_STILL = 0.005
"""A signal within this share of its swing from where it ends has nothing more to show."""


@dataclass(frozen=True)
class Trace:
    """One quantity along a few episodes."""

    label: str
    lines: list[np.ndarray]
    """For each episode, a row of steps and a row of values."""
    references: Sequence[np.ndarray] = ()
    limits: tuple[float, ...] = ()
    starts: tuple[float, float] | None = None
    logarithmic: bool = False


@dataclass(frozen=True)
class Traces:
    signals: list[Trace]
    decay: list[Trace]
    bad: list[bool]
    """For each episode."""
    shown_steps: int
    """After these, every signal is still."""
    left_out: int


class Peak(NamedTuple):
    label: str
    lowest: float
    highest: float
    limits: tuple[float, ...]
    rate: float | None = None
    """For an action: its largest change from one sample to the next, per unit of time."""
    saturated: float | None = None


def _limits(bench: Bench, column: int) -> tuple[float, ...]:
    target, fit, about = bench.target, bench.plant.fit, bench.plant.description
    kind = target.columns[column].kind
    if kind == "action":
        return fit.low[column - target.actions.start], fit.high[column - target.actions.start]
    if kind == "state" and about.limits is not None and not _is_relative(bench, column):
        return about.limits[0][column], about.limits[1][column]
    return ()


def _is_relative(bench: Bench, column: int) -> bool:
    """Whether a state is known only as its distance from a setpoint."""
    own = bench.target.columns[column]
    has_setpoint = bool(bench.target.constant) and not bench.plant.description.servo
    return own.kind == "state" and has_setpoint and own.is_output


def _label(bench: Bench, column: int) -> str:
    signal = bench.target.columns[column].signal
    is_error = _is_relative(bench, column)
    return str(signal._replace(name=f"error in {signal.name}") if is_error else signal)


def _level(bench: Bench, column: int) -> float:
    """What a record leaves out of a signal."""
    own = bench.target.columns[column]
    is_whole = _is_relative(bench, column) or isinstance(bench.simulation, ServoSimulation)
    return own.level if own.kind == "state" and not is_whole else 0.0


def _play(
    bench: Bench,
    starts: Sequence[Start],
    steps: int,
    blocks: int,
    more: Callable[[Stretch], np.ndarray],
) -> Played:
    """As `Bench.play`, but a servo's states are not errors, and its last columns are goals."""
    simulation = bench.simulation
    if not isinstance(simulation, ServoSimulation):
        return bench.play(starts, steps, blocks, more)
    n, rows = simulation.size, simulation.servo.split(simulation.started(starts))

    def with_goals(stretch: Stretch) -> np.ndarray:
        at, now = stretch.episodes, stretch.step + 1 + np.arange(len(stretch.actions))
        is_later = (rows.countdown[at] > 0) & (now[:, None, None] >= rows.countdown[at])
        goals = np.where(is_later, rows.later_target[at, :n], rows.target[at, :n])
        states = stretch.watched[1:] - simulation.servo.steady.origin[:n] + goals
        return np.concatenate([more(stretch), states, goals], -1)

    played = bench.play(starts, steps, blocks, with_goals)
    record = played.record
    record.first[:, -2 * n :] = np.hstack([rows.state, rows.target[:, :n]])
    for values in (record.first, record.low, record.high):
        values[..., :n] = values[..., -2 * n : -n]
    return played


def peaks(bench: Bench, starts: Sequence[Start], steps: int) -> list[Peak]:
    """At the samples."""
    target = bench.target
    last: dict[int, np.ndarray] = {}

    def changes(stretch: Stretch) -> np.ndarray:
        before = last[stretch.episodes.start] if stretch.step else stretch.actions[:1]
        last[stretch.episodes.start] = stretch.actions[-1:]
        return np.abs(np.diff(stretch.actions, axis=0, prepend=before))

    played = _play(bench, starts, steps, 1, changes)
    record, dt = played.record, bench.plant.description.dt or 1
    low = np.fmin.reduce(np.fmin(record.low[0], record.first))
    high = np.fmax.reduce(np.fmax(record.high[0], record.first))
    shares = played.saturated.sum(0) / np.clip(record.lengths, 1, bench.steps).sum()
    found = []
    for i in np.flatnonzero(target.readings | target.of_kind("action")).tolist():
        level, action = _level(bench, i), i - target.actions.start
        own = (high[len(target.columns) + action] / dt, shares[action]) if action >= 0 else ()
        found.append(
            Peak(_label(bench, i), low[i] + level, high[i] + level, _limits(bench, i), *own)
        )
    return found


def traces(bench: Bench, starts: list[Start], bad: list[bool], steps: int, lyapunov: Any) -> Traces:
    target, candidate = bench.target, candidate_for(bench, lyapunov)

    def values(stretch: Stretch) -> np.ndarray:
        obs, found = stretch.obs[1:], np.full((*stretch.signals.shape, 1), np.nan)
        played = ~np.isnan(stretch.signals)
        if candidate is not None and played.any():
            with suppress(SlcError):
                found[played, 0] = candidate.function(obs[played])
        return found

    record = _play(bench, starts, steps, _POINTS, values).record
    value = len(target.columns)
    others = np.setdiff1d(np.flatnonzero(target.readings), target.outputs)
    readings = _once([_trace(bench, record, i) for i in (*target.outputs, *others)])
    actions = [_trace(bench, record, i) for i in range(len(target.columns))[target.actions]]
    limits = (target.cost_tolerance,) if target.aimed[-1] else ()
    decay = [Trace("Cost", _lines(record, value - 1), limits=limits, logarithmic=True)]
    if candidate is not None and np.isfinite(record.sample[..., value]).any():
        name = candidate.name.removeprefix("the ")
        decay.append(Trace(name, _lines(record, value), logarithmic=True))
    signals = readings[:MAX_PANELS] + actions[:MAX_PANELS]
    moving = max((_last_motion(line) for trace in signals for line in trace.lines), default=steps)
    shown = min(max(round(1.2 * moving), 10), steps)
    return Traces(signals, decay, bad, shown, len(readings) + len(actions) - len(signals))


def _trace(bench: Bench, record: Record, i: int) -> Trace:
    target, about = bench.target, bench.plant.description
    column, lines, box = target.columns[i], _lines(record, i), None
    goals = [np.array([line[0], np.full(line.shape[1], _level(bench, i))]) for line in lines]
    if column.kind == "action":  # it is applied a sample before the state that it leads to
        lines = [line - [[1], [0]] for line in lines]
    if column.kind == "error":
        goals = _lines(record, np.flatnonzero(target.references)[list(target.outputs).index(i)])
    if column.kind == "state" and isinstance(bench.simulation, ServoSimulation):
        goals = _lines(record, i - bench.simulation.size)
    else:
        lines = [line + goal * [[0], [1]] for line, goal in zip(lines, goals, strict=True)]
    if column.kind == "state" and not _is_relative(bench, i):
        box = np.asarray(about.start_low)[i], np.asarray(about.start_high)[i]
    has_goal = column.kind == "error" or column.share is not None
    return Trace(_label(bench, i), lines, goals if has_goal else (), _limits(bench, i), box)


def _once(traces: list[Trace]) -> list[Trace]:
    """A simulator's tracked quantity is often one of its observations too."""
    kept: list[Trace] = []
    for trace in traces:
        twins = (other for other in kept if other.references and not trace.references)
        if trace.starts or not any(_alike(trace, other) for other in twins):
            kept.append(trace)
    return kept


def _alike(a: Trace, b: Trace) -> bool:
    x, y = (np.concatenate([line[1] for line in trace.lines]) for trace in (a, b))
    return bool(np.nanmax(np.abs(x - y), initial=0) <= 1e-5 * np.nanmax(np.abs(x), initial=0))


def _last_motion(line: np.ndarray) -> float:
    steps, values = line[:, np.isfinite(line[1])]
    if not len(steps):
        return 0
    return float(steps[np.abs(values - values[-1]) > _STILL * np.ptp(values)].max(initial=0))


def _lines(record: Record, signal: int) -> list[np.ndarray]:
    """Each block gives its lowest and its highest value, so that chatter shows as a band."""
    blocks = np.stack([record.low, record.high][: min(record.stride, 2)], axis=1)[..., signal]
    values = np.vstack([record.first[:, signal], blocks.reshape(-1, blocks.shape[-1])])
    steps = np.r_[0, 1 + record.stride * np.repeat(np.arange(len(blocks)), blocks.shape[1])]
    return [
        np.array([steps, line])[:, steps <= n]
        for line, n in zip(values.T, record.lengths, strict=True)
    ]
