"""A plant with setpoints, uncertain parameters, and a real actuator and sensors, in batches."""

import itertools
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from slc.algos.ops import numpy_ops
from slc.errors import PlantError
from slc.models.envelope import Envelope
from slc.models.model import Model
from slc.models.signals import Signal, listed
from slc.models.steady import Steady

MOST_CORNERS = 64


@dataclass(frozen=True, eq=False)
class Declared:
    """What the six keywords say. A range has the rows low and high."""

    commanded: list[int]
    setpoint_range: np.ndarray
    uncertain: tuple[str, ...]
    parameter_range: np.ndarray
    max_change: np.ndarray | None
    """Of each action in one sample."""
    delay: int
    measured: list[int]
    noise: np.ndarray

    @property
    def moves_the_goal(self) -> bool:
        return bool(self.commanded or self.uncertain)

    @property
    def line(self) -> int:
        """How many past commands the actuator keeps."""
        return max(self.delay, self.max_change is not None)

    def actuate(self, line: np.ndarray, command: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The past commands with this one in front, and the action that reaches the plant now."""
        m = command.shape[-1]
        if self.max_change is not None:
            last = line[..., :m]
            command = np.clip(command, last - self.max_change, last + self.max_change)
        line = np.concatenate([command, line], -1)
        return line[..., :-m], line[..., self.delay * m :][..., :m]


class Rows(NamedTuple):
    """The parts of a row of an episode. A target is the steady state and action of a setpoint."""

    state: np.ndarray
    line: np.ndarray
    parameters: np.ndarray
    setpoint: np.ndarray
    target: np.ndarray
    later_parameters: np.ndarray
    later_setpoint: np.ndarray
    later_target: np.ndarray
    countdown: np.ndarray
    """The steps until the later ones take over, or 0 if they do not."""


class Drawn(NamedTuple):
    """How some episodes begin, and what changes in them."""

    state: np.ndarray
    action: np.ndarray
    parameters: np.ndarray
    setpoint: np.ndarray
    later_parameters: np.ndarray
    later_setpoint: np.ndarray
    countdown: np.ndarray


def corners(ranges: np.ndarray, most: int = MOST_CORNERS) -> np.ndarray:
    """Of a box. If there are too many, a fixed random choice of them."""
    if 2 ** ranges.shape[1] > most:
        return np.where(np.random.default_rng(0).random((most, ranges.shape[1])) < 0.5, *ranges)
    return np.array(list(itertools.product(*map(np.unique, ranges.T))))


@dataclass(frozen=True, eq=False)
class ServoModel:
    declared: Declared
    steady: Steady
    model: Model | None = field(repr=False)
    """The equations alone, about the origin. None if they could not be traced."""
    states: tuple[Signal, ...]
    inputs: tuple[Signal, ...]
    max_steps: int

    @property
    def envelope(self) -> Envelope:
        return self.steady.dynamics.envelope

    @property
    def setpoint_names(self) -> tuple[Signal, ...]:
        commanded = (self.states[i] for i in self.declared.commanded)
        return tuple(Signal(f"{name} setpoint", unit) for name, unit in commanded)

    def named(self, setpoint: np.ndarray, parameters: np.ndarray) -> str:
        """A case in words, as in "angle setpoint = 2 rad, load = 0.15"."""
        names = [*self.setpoint_names, *map(Signal, self.declared.uncertain)]
        return listed(names, [*setpoint, *parameters], len(names))

    def options(self, setpoint: np.ndarray, parameters: np.ndarray) -> dict[str, Any]:
        """A case, as the options of `reset`."""
        values = dict(zip(self.declared.uncertain, parameters.tolist(), strict=True))
        return {"setpoint": setpoint.tolist(), "parameters": values}

    def setpoints(self, count: int) -> np.ndarray:
        """A grid over their range. It has this many along one setpoint, and fewer along several."""
        ranges = self.declared.setpoint_range
        if ranges.shape[1] > 3:
            inside = np.random.default_rng(0).uniform(
                ranges[0], ranges[1], (4 * count, ranges.shape[1])
            )
            return np.vstack([corners(ranges, 2 * count), inside])
        count = max((count // max(ranges.shape[1], 1)) | 1, 3)
        return np.array(
            list(itertools.product(*map(np.unique, np.linspace(ranges[0], ranges[1], count).T)))
        )

    def cases(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Each of those setpoints, at the nominal parameters and at each of their corners."""
        setpoints, values = self.setpoints(count), self.steady.nominal[None]
        if self.declared.uncertain:
            values = np.vstack([values, corners(self.declared.parameter_range)])
        return setpoints.repeat(len(values), 0), np.tile(values, (len(setpoints), 1))

    def hard_starts(self) -> list[dict[str, Any]]:
        """Options of `reset` for each case. Its setpoint is stepped to from the far end."""
        low, high = self.declared.setpoint_range[0], self.declared.setpoint_range[1]
        starts = []
        for setpoint, parameters in zip(*self.cases(5), strict=True):
            far: np.ndarray = np.where(setpoint > (low + high) / 2, low, high)
            change = {"change": {"setpoint": setpoint.tolist()}} if len(far) else {}
            starts.append(self.options(far, parameters) | change)
        return starts if self.declared.moves_the_goal else []

    def targets(self, setpoints: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        """Where there is no steady state, the origin with the setpoints in place stands for it."""
        plain = np.tile(self.steady.origin, (len(setpoints), 1))
        plain[:, self.declared.commanded] = setpoints
        if not (self.declared.moves_the_goal and len(plain)):
            return plain
        found = self.steady.solve(setpoints, parameters)
        found[:, self.declared.commanded] = setpoints
        return np.where(np.isnan(found).any(axis=1, keepdims=True), plain, found)

    @cached_property
    def span(self) -> np.ndarray:
        """The lowest and the highest of all targets."""
        targets = self.targets(*self.cases(5))
        return np.array([targets.min(axis=0), targets.max(axis=0)])

    @cached_property
    def scale(self) -> np.ndarray:
        """For each state, half of the starts' range or else of the targets'."""
        return np.maximum(self.envelope.scale, np.ptp(self.span, axis=0)[: len(self.states)] / 2)

    @cached_property
    def widths(self) -> np.ndarray:
        """Of the setpoints' ranges. One that has none takes that of its state's starts."""
        widths = np.ptp(self.declared.setpoint_range, axis=0)
        return np.where(widths > 0, widths, 2 * self.envelope.scale[self.declared.commanded])

    def scaled(self, setpoints: np.ndarray) -> np.ndarray:
        """So that their ranges are ±1."""
        return np.asarray((setpoints - self.declared.setpoint_range.mean(0)) * (2 / self.widths))

    def require_holdable(self) -> None:
        (setpoints, parameters), box = self.cases(9), self.envelope
        targets = self.steady.solve(setpoints, parameters)
        low, high = np.r_[box.limit_low, box.action_low], np.r_[box.limit_high, box.action_high]
        excess = np.maximum(low - targets, targets - high) / self.steady.sizes
        if (excess <= 1e-9).all():
            return
        case, i = map(int, np.unravel_index(excess.argmax(), excess.shape))  # NaN comes first
        signal, value = [*self.states, *self.inputs][i], targets[case, i]
        cause = "no constant action makes that a steady state. Check the equations and the ranges"
        if not np.isnan(value):
            bound = "its limit" if i < len(self.states) else "the actuator's bound"
            cause = (
                f"it takes {signal.name} = {signal.amount(value)}, which is beyond {bound} of "
                f"{signal.amount(np.clip(value, low[i], high[i]))}. Narrow the ranges"
            )
        named = self.named(setpoints[case], parameters[case])
        raise PlantError(f"The plant cannot be held at {named}: {cause}.")

    @property
    def draws(self) -> int:
        return len(self.states) + len(self.declared.uncertain) + 2 * len(self.declared.commanded)

    @property
    def change_at(self) -> int:
        """The step at which an episode's setpoint changes, or 0 if it has none."""
        return self.max_steps // 2 * bool(self.declared.commanded)

    def draw(self, shares: np.ndarray) -> Drawn:
        """From rows of `draws` uniform numbers."""
        declared, box, count = self.declared, self.envelope, len(shares)
        starts = np.array([box.start_low, box.start_high])
        ranges = starts, declared.parameter_range, *[declared.setpoint_range] * 2
        (low, high), ends = np.hstack(ranges), np.cumsum([r.shape[1] for r in ranges[:-1]])
        state, parameters, first, later = np.hsplit(low + (high - low) * shares, ends)
        action = np.tile(self.steady.origin[len(self.states) :], (count, 1))
        countdown = np.full((count, 1), float(self.change_at))
        return Drawn(state, action, parameters, first, parameters.copy(), later, countdown)

    def begin(self, drawn: Drawn) -> np.ndarray:
        now, later = drawn[2:4], drawn[4:6]
        parameters, setpoints = map(np.vstack, zip(now, later, strict=True))
        first, then = np.split(self.targets(setpoints, parameters), 2)
        line = np.tile(drawn.action, self.declared.line)
        return np.hstack([drawn.state, line, *now, first, *later, then, drawn.countdown])

    def split(self, rows: np.ndarray) -> Rows:
        return Rows(*(rows[..., part] for part in self.parts))

    @cached_property
    def parts(self) -> list[slice]:
        n, m, declared = len(self.states), len(self.inputs), self.declared
        sizes = n, m * declared.line, *[len(declared.uncertain), len(declared.commanded), n + m] * 2
        return [slice(*ends) for ends in itertools.pairwise(np.cumsum([0, *sizes, 1]).tolist())]

    def observe(self, rows: np.ndarray) -> np.ndarray:
        """Without noise."""
        parts = self.split(rows)
        return np.hstack([parts.state[:, self.declared.measured], parts.setpoint])

    def cost(self, action: np.ndarray, end: np.ndarray, target: np.ndarray) -> np.ndarray:
        """The plant's own cost, with its equilibrium moved to the target."""
        assert self.model is not None
        x, u = np.hsplit(np.hstack([end, action]) - target + self.steady.origin, [end.shape[1]])
        return np.asarray(self.model.outcome.on_columns(x.T, u.T, x.T)[0])

    def step(
        self, rows: np.ndarray, command: np.ndarray, push: Any = None, exactly: bool = True
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The next rows, the costs, and which have failed. The commands are within their bounds."""
        assert self.model is not None
        rows = rows.copy()
        now = self.split(rows)
        now.line[:], action = self.declared.actuate(now.line, command)
        values = dict(zip(self.declared.uncertain, now.parameters.T, strict=True))
        pushed = action if push is None else action + push
        advance = self.model.simulate if exactly else partial(self.model.step, xp=numpy_ops)
        now.state[:], _, excess = advance(now.state, pushed, values)
        cost = self.cost(action, now.state, now.target)
        if now.countdown.any():
            due = now.countdown[:, 0] == 1
            for present, later in zip(now[2:5], now[5:8], strict=True):
                present[due] = later[due]
            now.countdown[:] = np.maximum(now.countdown - 1, 0)
        return rows, cost, ~(excess <= 0)
