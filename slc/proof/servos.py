"""A servo's loop as a model for the proof: the plant and the estimator, round the inner law."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from slc.algos.controller import NO_MEMORY
from slc.algos.ops import numpy_ops
from slc.errors import ProofError
from slc.models.derivatives import differences
from slc.models.envelope import Envelope
from slc.models.estimator import Estimator, Servo
from slc.models.graph import apply
from slc.models.model import Model
from slc.models.motion import Motion
from slc.models.program import Program
from slc.models.servo import ServoModel
from slc.models.signals import numbered
from slc.plants.servo import drawn_with


@dataclass(frozen=True, eq=False, repr=False)
class LoopModel(Model):
    """Its state is the plant's and then the memory, and its observation is the view."""

    first_memory: np.ndarray
    scope: str
    """The case that it stands for, in words."""


def loop_model(servo: ServoModel, law: Servo, case: Mapping[str, Any]) -> LoopModel:
    """`case` may give the setpoint and the parameters. By default they are the nominal ones."""
    assert servo.model is not None
    spec, estimator, steady, box = servo.declared, law.estimator, servo.steady, servo.envelope
    n, m, first = len(servo.states), len(servo.inputs), law.first_memory
    _require_provable(servo, estimator)
    nominal = servo.options(steady.origin[spec.commanded], steady.nominal)
    nominal["parameters"] |= case.get("parameters") or {}
    nominal["setpoint"] = nominal["setpoint"] if case.get("setpoint") is None else case["setpoint"]
    drawn = drawn_with(servo, np.full(servo.draws, 0.5), nominal)
    target = servo.targets(drawn.setpoint[None], drawn.parameters[None])[0]
    low, high = np.minimum(box.start_low, target[:n]), np.maximum(box.start_high, target[:n])
    plant = servo.model.motion.varied(nominal["parameters"])
    plant = replace(plant, envelope=replace(box, start_low=low, start_high=high))
    waiting = np.tile(steady.origin[n:], spec.delay)

    def sensed(x: list[Any], memory: list[Any]) -> list[Any]:
        readings = [x[i] for i in spec.measured]
        return estimator.program.on_symbols([*memory, *readings, *drawn.setpoint])

    def step(x: list[Any], memory: list[Any], line: list[Any], choice: list[Any]) -> list[Any]:
        command = choice
        if len(estimator.max_change):
            parts = zip(
                memory, choice, estimator.low.tolist(), estimator.high.tolist(), strict=False
            )
            command = [apply("minimum", apply("maximum", a + v, lo), hi) for a, v, lo, hi in parts]
        line = [*command, *line]
        end = plant.program.on_symbols([*x, *line[-m:], plant.dt])[:n]
        return [*end, *command, *sensed(x, memory)[: len(first) - m], *line[:-m]]

    sizes, kept = (n, len(first), len(waiting)), np.append(first, waiting)
    equations = Program.build(step, *sizes, m)
    view = Program.build(lambda x, memory, _: sensed(x, memory)[len(first) - m :], *sizes)

    def moved(state: np.ndarray) -> np.ndarray:
        choice = law.inner(NO_MEMORY, view.on_columns(state[:, None]).T, numpy_ops)[1]
        return np.asarray(equations.on_columns(state[:, None], choice.T)[:, 0] - state)

    readings = np.append(target[spec.measured], drawn.setpoint)
    memory = estimator.resting_memory(readings[None], target[n:])[0]
    goal = np.r_[target[:n], memory, np.tile(target[n:], spec.delay)]
    scale = np.r_[servo.scale, estimator.memory_scale, np.tile(box.reach, spec.delay)]
    for _ in range(5):
        slopes = np.nan_to_num(differences(moved, goal, 1e-6 * scale)) * scale / scale[:, None]
        goal = goal - scale * np.linalg.lstsq(slopes, np.nan_to_num(moved(goal)) / scale)[0]
    held = spec.commanded
    if not (np.abs(goal[held] - drawn.setpoint) <= 1e-9 * scale[held]).all():
        raise ProofError(
            f"The loop has no rest at {servo.named(drawn.setpoint, drawn.parameters)}."
        )
    free = np.full(len(kept), np.inf)
    envelope = Envelope(
        *(np.append(box.start_low, kept), np.append(box.start_high, kept)),
        *(np.append(box.limit_low, -free), np.append(box.limit_high, free)),
        *(*estimator.choices, goal),
    )
    vars(envelope)["scale"] = scale  # the memory starts at one point, which gives it no size
    named = servo.named(drawn.setpoint, drawn.parameters) or "the plant's own parameters"
    method = replace(servo.model, motion=plant).method
    return LoopModel(
        Motion(equations, {}, plant.dt, True, envelope),
        Program(2 * len(goal) + m, (), (0.0,)),
        view,
        *(goal, view.on_columns(goal[:, None])[-m:, 0], ()),
        *(servo.states + numbered("memory", len(kept)), servo.inputs, kept),
        f"The loop includes the controller's memory, from its reset. This holds for {named} only, "
        f"and without noise. The plant's sample is {method}, and no error of integration is "
        "bounded.",
    )


def _require_provable(servo: ServoModel, estimator: Estimator) -> None:
    spec, box, n, m = servo.declared, servo.envelope, len(servo.states), len(servo.inputs)
    assert servo.model is not None
    if servo.model.motion.matrix is None and (len(spec.measured) < n or spec.noise.any()):
        raise ProofError(
            "This plant is nonlinear and its state is estimated, so the controller's memory holds "
            "the covariance of an extended Kalman filter. Proofs do not cover that. They cover "
            "linear plants, and those whose whole state is measured. Use slc.check_stability."
        )
    if servo.model.motion.sticking:
        raise ProofError(
            "This plant can stick at a jump in its equations, as under dry friction, and proofs do "
            "not cover sticking. Use slc.check_stability."
        )
    fits = (box.action_low <= estimator.low).all() and (estimator.high <= box.action_high).all()
    if spec.max_change is not None:
        fits &= (estimator.choices[1] <= spec.max_change).all() & (len(estimator.max_change) > 0)
        fits &= np.array_equal(estimator.first_memory[:m], servo.steady.origin[n:])
    if not fits:
        raise ProofError("The controller was made for another actuator than this plant has.")
