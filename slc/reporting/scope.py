"""What a report examined, and what it did not."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from slc.analysis.bench import Bench
from slc.errors import SlcError
from slc.models.model import Model
from slc.models.servo import ServoModel
from slc.plants.wrappers import changes_nothing, known_plant, layers

_LONGEST = 6000
"""Characters of equations."""
ALWAYS_LEFT_OUT = (
    "Whether the real plant behaves as this one does. Every result here is from simulation or from "
    "equations.",
    "Failed or quantised sensors, jitter in the sample time, and any behaviour of the actuator "
    "that the plant does not include.",
    "Different kinds of disturbance at the same time.",
    "The exported code on its target. Its self-test is for that.",
)


@dataclass(frozen=True)
class Examined:
    """The plant, as it was examined."""

    facts: dict[str, str]
    states: list[list[str]]
    """For each, its name, goal, start box and limits."""
    inputs: list[list[str]]
    """For each, its name, value at the goal, and bounds."""
    parameters: dict[str, str]
    equations: str | None
    cost: str | None


def span(ends: Any) -> str:
    return (
        "{:.6g} to {:.6g}".format(*ends).replace("inf", "∞") if np.isfinite(ends).any() else "none"
    )


def examined(bench: Bench) -> Examined:
    plant, about = bench.plant, bench.plant.description
    inner, model = known_plant(plant.env), None
    with suppress(SlcError):
        model = inner.find_model() if inner else None
    *outer, _ = layers(plant.env)
    facts = {
        "Plant": plant.name,
        "Wrappers": ", ".join(type(w).__name__ for w in outer if not changes_nothing(w)),
        "Model's hash": model.fingerprint[:16] if model else "",
        "Sample time": f"{about.dt:g} s" if about.dt else "not stated by the plant",
        "Each sample by": model.method if model else "the plant's own simulator",
    } | (_declared(about.servo, about.dt or 1) if about.servo else {})
    limits = np.full((2, len(about.states)), np.inf) if about.limits is None else about.limits
    states = [
        [
            str(signal) + ", wraps" * (i in about.angles),
            _entry(about.goal, i),
            span((np.asarray(about.start_low)[i], np.asarray(about.start_high)[i])),
            span((limits[0][i], limits[1][i])),
        ]
        for i, signal in enumerate(about.states if about.start_low is not None else ())
    ]
    actions = bench.target.columns[bench.target.actions]
    rest = about.goal_action if len(about.inputs) == len(actions) else None
    inputs = [
        [str(column.signal), _entry(rest, i), span((plant.fit.low[i], plant.fit.high[i]))]
        for i, column in enumerate(actions)
    ]
    given = about.parameters | dict(getattr(inner, "parameters", {}))
    return Examined(
        {name: value for name, value in facts.items() if value},
        states,
        inputs,
        {name: _shortened(str(np.asarray(value).tolist()), 200) for name, value in given.items()},
        _shortened(model.equations().split("\n", len(model.parameters))[-1]) if model else None,
        _shortened("\n".join(_cost(inner, model))) or None,
    )


def _declared(servo: ServoModel, dt: float) -> dict[str, str]:
    own = servo.declared
    setpoints = zip((servo.states[i] for i in own.commanded), own.setpoint_range.T, strict=True)
    uncertain = zip(own.uncertain, own.parameter_range.T, strict=True)
    sensors = zip((servo.states[i] for i in own.measured), own.noise, strict=True)
    rates = () if own.max_change is None else zip(servo.inputs, own.max_change / dt, strict=True)
    return {
        "Setpoints": "; ".join(f"{s.name} from {span(ends)} {s.unit}" for s, ends in setpoints),
        "Uncertain parameters": "; ".join(f"{name} from {span(ends)}" for name, ends in uncertain),
        "Sensors": "; ".join(
            f"{s.name}, with {f'noise of {s.amount(std)}' if std else 'no noise'}"
            for s, std in sensors
        ),
        "Rate limit": "; ".join(f"{s.name}, {s.amount(rate)} a second" for s, rate in rates),
        "Delay": f"{own.delay} sample(s)" * bool(own.delay),
        "Goal": "the steady state of each setpoint and case; the nominal one is listed below"
        * own.moves_the_goal,
    }


def _entry(vector: np.ndarray | None, index: int) -> str:
    return "none" if vector is None else f"{vector[index] + 0.0:.6g}"


def _shortened(text: str, longest: int = _LONGEST) -> str:
    return text if len(text) <= longest else f"{text[:longest]} … ({len(text):,} characters in all)"


def _cost(plant: Any, model: Model | None) -> Iterator[str]:
    weights = {name: w for name in "QR" if (w := getattr(plant, name, None)) is not None}
    if len(weights) == 2 and hasattr(plant, "cost") and plant.cost is None:
        yield "cost = (x - goal)ᵀ Q (x - goal) + (u - u at the goal)ᵀ R (u - u at the goal)"
    elif model is not None:
        before = [signal.name for signal in (*model.states, *model.inputs)]
        names = [*before, *(f"next {signal.name}" for signal in model.states)]
        yield model.outcome.text(names, ["cost", "excess"][: len(model.outcome.outputs)])
    for name, matrix in weights.items():
        is_diagonal = np.array_equal(matrix, np.diag(np.diag(matrix)))
        diagonal = ", ".join(f"{weight:.6g}" for weight in np.diag(matrix))
        yield f"{name} = diag({diagonal})" if is_diagonal else f"{name} = {matrix.tolist()}"


def left_out(bench: Bench) -> Iterator[str]:
    """What this plant and these criteria leave unexamined."""
    about, criteria = bench.plant.description, bench.criteria
    if bench.simulation is None:
        yield "The plant's equations, and its behaviour between samples. slc only stepped it."
    if about.limits is not None and not np.isfinite(about.limits).all():
        free = zip(about.states, np.isfinite(about.limits).T, strict=True)
        if names := [signal.name for signal, finite in free if not finite.any()]:
            yield f"Safe limits on {_shortened(', '.join(names), 200)}: the plant states none."
    if about.servo and about.servo.declared.moves_the_goal:
        yield "Setpoints and parameters other than the declared cases and the random draws."
    stated = ("settling_time", "overshoot", "gain_margin", "phase_margin", "delay_margin")
    if not any(getattr(criteria, name) for name in (*stated, "disk_margin")):
        yield "Whether it is fast or robust enough: no settling time or margin was required."
    yield "Starts other than the plant's own, apart from the grid of the region of attraction."
