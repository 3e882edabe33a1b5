"""What a proof is about: one controller and one model."""

import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from slc.agents.loading import load
from slc.agents.result import Run
from slc.algos.controller import ControlLaw
from slc.algos.ops import numpy_ops
from slc.analysis.controller import Controllable, as_controller
from slc.deployment.c_export import controller_hash
from slc.errors import PlantError, ProofError, SettingsError
from slc.models.estimator import Servo
from slc.models.model import Model
from slc.proof.servos import LoopModel, loop_model

MOST_STATES = 24
Provable = Controllable | Run | str | os.PathLike[str]


@dataclass(frozen=True, eq=False)
class Subject:
    model: Model
    law: ControlLaw
    lqr: ControlLaw | None = None
    """The law of the plant's own LQR, to compare with."""
    folder: Path | None = None
    """Of the controller's run."""
    own_plant: bool = True
    """Whether the plant is, as far as is known, the one that the run trained on."""
    whole: str | None = None
    """The hash of a servo's whole controller, of which `law` is the inner one."""

    @cached_property
    def controller(self) -> str:
        observed = self.model.observe(self.model.start_low[None], numpy_ops)
        return self.whole or controller_hash(self.law, observed.shape[1])

    def box(self, bounds: Any) -> tuple[np.ndarray, np.ndarray]:
        """The corners of the box that was asked for, which by default is the start box."""
        model, n = self.model, len(self.model.states)
        try:
            given = (model.start_low, model.start_high) if bounds is None else bounds
            if isinstance(given, str):
                raise TypeError
            if isinstance(model, LoopModel):
                size, memory = n - len(model.first_memory), model.first_memory
                given = [
                    np.append(
                        np.broadcast_to(np.ravel(end)[: size if np.size(end) == n else None], size),
                        memory,
                    )
                    for end in given
                ]
            low, high = (np.broadcast_to(np.asarray(end, float), n) + 0.0 for end in given)
        except (TypeError, ValueError):
            raise SettingsError(
                f"bounds should be (low, high), each with {n} number(s), but is {bounds!r}."
            ) from None
        if not ((low <= high).all() and (np.abs([low, high]) < 1e50).all()):
            raise SettingsError(f"bounds should be finite, with low ≤ high, but is {bounds!r}.")
        outside = (low < model.limits[0]) | (high > model.limits[1])
        if outside.any():
            name = model.states[int(outside.argmax())].name
            raise SettingsError(
                f"bounds reach outside the limits of {name}, where a start has failed."
            )
        return low, high

    def model_for(self, low: np.ndarray, high: np.ndarray) -> Model:
        """A box beyond the plant's own starts may need a finer integration."""
        motion, envelope = self.model.motion, self.model.motion.envelope
        if motion.exact or ((envelope.start_low <= low) & (high <= envelope.start_high)).all():
            return self.model
        wider = replace(
            envelope,
            start_low=np.minimum(low, envelope.start_low),
            start_high=np.maximum(high, envelope.start_high),
        )
        substeps = len(replace(motion, envelope=wider).scheme.shares)
        if substeps <= len(motion.scheme.shares):
            return self.model
        return replace(self.model, motion=replace(motion, substeps=substeps))


def subject_of(given: Provable, env: Any, **case: Any) -> Subject:
    if isinstance(given, str | os.PathLike):
        given = load(Path(given), env=env)
    given = given.agent if isinstance(given, Run) else given
    controller = as_controller(given)
    if controller.law is None:
        raise ProofError(
            "A proof needs the controller's operations, which a custom network or a Python "
            "function does not show. It takes an agent with built-in networks, or plant.lqr()."
        )
    law, whole, is_nominal = controller.law, None, all(v is None for v in case.values())
    with controller.plant(env) as plant:
        model = plant.require_model("A proof")
        servo = plant.description.servo
        try:
            lqr = plant.lqr().law
        except PlantError:
            lqr = None
        if servo and isinstance(law, Servo):
            whole = controller_hash(law, plant.obs_size)
            model, law, lqr = loop_model(servo, law, case), law.inner, None
        elif servo or len(law.first_memory):
            raise ProofError(
                "A proof covers a memory, or a plant with setpoints, sensors or an actuator of its "
                "own, only where slc's estimator joins the two. Use slc.check_stability."
            )
        elif not is_nominal:
            raise SettingsError(f"{plant.name} declares no setpoints and no uncertain parameters.")
        if len(model.states) > MOST_STATES:
            raise ProofError(
                f"The loop round {plant.name} has {len(model.states)} states, and a proof takes "
                f"at most {MOST_STATES}: its work grows exponentially with their number."
            )
        if model.goal is None:
            raise ProofError(
                f"{plant.name} has no goal to converge to: no action within its bounds is known "
                "to hold it at one state."
            )
    named = None if controller.config is None else controller.config.env
    own = named is None or controller.source(env).id == named
    return Subject(model, law, lqr, controller.folder, own and is_nominal, whole)
