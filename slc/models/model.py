"""The model: one pure, batched function of a plant, for training, checks, proofs and exports."""

import hashlib
import json
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from slc.algos.ops import Arithmetic, Array
from slc.algos.regulator import wrapped
from slc.models.derivatives import dense, slopes
from slc.models.envelope import Envelope
from slc.models.graph import apply
from slc.models.motion import Motion, shared
from slc.models.program import Program
from slc.models.signals import Signal

Overrides = Mapping[str, Any] | None
"""Other values for some parameters: each a number, or an array with one for each row."""


class Step(NamedTuple):
    state: Array
    cost: Array
    excess: Array
    """The worst distance past a limit during the sample, over that state's scale.

    It is negative inside the limits. If it is positive or NaN, the episode has failed.
    """


class Slopes(NamedTuple):
    """The next state, and for each row its Jacobians."""

    state: Array
    by_state: Array
    by_action: Array
    by_parameter: Array | None


def _of_envelope(name: str) -> Any:
    return property(lambda model: getattr(model.motion.envelope, name))


@dataclass(frozen=True, eq=False)
class Model:
    motion: Motion
    outcome: Program
    """From the state, the action and the next state: the cost, and any excess of its own."""
    observation: Program | None
    """None if the observation is the state."""
    goal: np.ndarray | None
    goal_action: np.ndarray | None
    """Both are None unless the one holds the plant at the other."""
    angles: tuple[int, ...]
    states: tuple[Signal, ...]
    inputs: tuple[Signal, ...]

    start_low, start_high = _of_envelope("start_low"), _of_envelope("start_high")
    action_low, action_high = _of_envelope("action_low"), _of_envelope("action_high")
    scale = _of_envelope("scale")

    @property
    def limits(self) -> tuple[np.ndarray, np.ndarray]:
        return self.motion.envelope.limit_low, self.motion.envelope.limit_high

    @property
    def dt(self) -> float:
        return self.motion.dt

    @property
    def parameters(self) -> dict[str, float]:
        return dict(self.motion.parameters)

    def step(self, state: Array, action: Array, parameters: Overrides, xp: Arithmetic) -> Step:
        """One sample as a fixed graph with no branches. The action is not clipped.

        The excess errs on the safe side between samples.
        """
        motion, free = self._varied(parameters)
        program = _step_program(motion, self.outcome)
        *columns, cost, excess = program.on_blocks([state, action], free, xp)
        end = xp.stack(columns, -1)
        return Step(end, cost, excess + 0.0 * xp.sum(end, -1))  # NaN if the state is not finite

    def simulate(self, state: np.ndarray, action: np.ndarray, parameters: Overrides = None) -> Step:
        """`step` in NumPy, as the plant itself takes it.

        Each row's error is estimated, and rows beyond the accuracy or near a limit are integrated
        again in as many substeps as they need. The states that come back are finite.
        """
        motion, free = self._varied(parameters)
        x, u = (np.ascontiguousarray(rows.T, float) for rows in (state, action))
        end, excess = motion.checked(x, np.vstack([u, *free]) if free else u)
        cost, *own = self.outcome.on_columns(x, u, end)
        return Step(end.T, cost, np.maximum(excess, own[0]) if own else excess)

    def slopes(
        self,
        state: Array,
        action: Array,
        parameters: Overrides,
        xp: Arithmetic,
        by: Sequence[str] = (),
    ) -> Slopes:
        """The exact Jacobians of `step`'s state, also in the parameters that are named in `by`."""
        values = {name: self.motion.parameters.get(name, 0.0) for name in by} | {
            **(parameters or {})
        }
        motion, free = self._varied(
            values | {name: 0.0 * state[:, 0] + values[name] for name in by}
        )
        columns = _slopes_program(motion, tuple(by)).on_blocks([state, action], free, xp)
        n, m = len(self.states), len(self.inputs)
        jacobian = xp.reshape(xp.stack(columns[n:], -1), (-1, n, n + m + len(by)))
        return Slopes(
            xp.stack(columns[:n], -1),
            jacobian[:, :, :n],
            jacobian[:, :, n : n + m],
            jacobian[:, :, n + m :] if by else None,
        )

    def cost(self, state: Array, action: Array, next_state: Array, xp: Arithmetic) -> Array:
        """A step's cost alone, for when the plant was driven by another action than this."""
        return self.outcome.on_blocks([state, action, next_state], [], xp)[0]

    def observe(self, state: Array, xp: Arithmetic) -> Array:
        if self.observation is None:
            return state
        return xp.stack(self.observation.on_blocks([state], [], xp), -1)

    def error(self, state: Array, xp: Arithmetic) -> Array:
        """From the state that the plant is to be held at, with whole turns taken out."""
        return wrapped(state - xp.asarray(self.motion.envelope.center), self.angles, xp)

    def _varied(self, parameters: Overrides) -> tuple[Motion, list[Array]]:
        given = sorted((parameters or {}).items())
        fixed = {name: float(value) for name, value in given if isinstance(value, numbers.Real)}
        free = {name: value for name, value in given if name not in fixed}
        return self.motion.varied(fixed, list(free)), list(free.values())

    def equations(self) -> str:
        """The traced equations and their parameters, and how they are sampled."""
        motion, names = self.motion, [signal.name for signal in self.states]
        left = [f"next {name}" if motion.discrete else f"d({name})/dt" for name in names]
        inputs = [*names, *(signal.name for signal in self.inputs), *motion.parameters]
        values = [f"{name} = {value!r}" for name, value in motion.parameters.items()]
        return "\n".join([*values, motion.equations.text(inputs, left)])

    @property
    def method(self) -> str:
        """How a sample is worked out, in words."""
        if self.motion.exact:
            return "the discrete equations" if self.motion.discrete else "the exact zero-order hold"
        stiff, shares = self.motion.scheme
        name = "a stiff Rosenbrock method" if stiff else "Runge-Kutta (RK4)"
        return f"{len(shares)} substep{'s' * (len(shares) > 1)} of {name}"

    @property
    def doubtful(self) -> float:
        """The share of trial states at which `step` is less accurate than `simulate`. Mostly 0."""
        return 0.0 if self.motion.exact else self.motion.steps.chosen[1]

    def to_json(self) -> dict[str, Any]:
        motion = self.motion
        return {
            "equations": motion.equations.to_json(),
            "parameters": [[name, repr(value)] for name, value in motion.parameters.items()],
            "dt": motion.dt,
            "discrete": motion.discrete,
            "substeps": motion.substeps,
            "envelope": {
                f.name: _texts(getattr(motion.envelope, f.name)) for f in fields(Envelope)
            },
            "outcome": self.outcome.to_json(),
            "observation": self.observation and self.observation.to_json(),
            "goal": _texts(self.goal),
            "goal_action": _texts(self.goal_action),
            "angles": list(self.angles),
            "states": list(map(list, self.states)),
            "inputs": list(map(list, self.inputs)),
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Model":
        motion = Motion(
            Program.from_json(data["equations"]),
            {name: float(value) for name, value in data["parameters"]},
            float(data["dt"]),
            bool(data["discrete"]),
            Envelope(**{name: np.array(v, float) for name, v in data["envelope"].items()}),
            int(data["substeps"]),
        )
        goal, action = (data[key] and np.array(data[key], float) for key in ("goal", "goal_action"))
        return cls(
            shared(motion),
            Program.from_json(data["outcome"]),
            data["observation"] and Program.from_json(data["observation"]),
            goal,
            action,
            tuple(data["angles"]),
            tuple(Signal(*signal) for signal in data["states"]),
            tuple(Signal(*signal) for signal in data["inputs"]),
        )

    @cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256(json.dumps(self.to_json()).encode()).hexdigest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Model) and self.fingerprint == other.fingerprint

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def __repr__(self) -> str:
        return f"<Model of {len(self.states)} states, by {self.method}>"


def _texts(vector: np.ndarray | None) -> list[str] | None:
    """JSON has no infinity."""
    return None if vector is None else list(map(repr, vector.tolist()))


@lru_cache(maxsize=64)
def _step_program(motion: Motion, outcome: Program) -> Program:
    def step(x: list[Any], u: list[Any]) -> list[Any]:
        *end, excess, _ = motion.program.on_symbols([*x, *u, motion.dt])
        cost, *own = outcome.on_symbols([*x, *u[: len(u) - len(motion.free)], *end])
        return [*end, cost, apply("maximum", excess, own[0]) if own else excess]

    return Program.build(step, *motion.sizes)


@lru_cache(maxsize=16)
def _slopes_program(motion: Motion, by: tuple[str, ...]) -> Program:
    n, size = motion.sizes[0], sum(motion.sizes) - len(motion.free)
    wanted = [*range(size), *(size + motion.free.index(name) for name in by)]

    def jacobian(inputs: list[Any]) -> list[Any]:
        end, rows = slopes(motion.program, [*inputs, motion.dt], wanted)
        return [*end[:n], *dense(rows[:n], len(wanted), object).ravel()]

    return Program.build(jacobian, sum(motion.sizes))
