"""Holding what was written to the controller that it came from.

Probes and their actions have the shape (step, run, signal). Each run starts from the first memory.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from slc.algos.controller import ControlLaw
from slc.algos.ops import numpy_ops
from slc.deployment.exportable import Exportable, Interface
from slc.errors import ExportError, PrecisionError

Step = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
"""(memory, observation) -> (memory, action), on batches."""

PROBES = 256
FLOAT32_TOLERANCE = 1e-4
"""Of the action range. Rounding inside a network stays well below it, and any fault far above."""
TOO_COARSE = 1e-3
"""Of the action range: the most that float32's few digits may cost."""
_STEPS_WITH_MEMORY = 8
_EPSILON = float(np.finfo(np.float32).eps)
_FLOAT32_OPS = replace(numpy_ops, asarray=lambda x: np.asarray(x, np.float32))


def probes_for(controller: Exportable) -> np.ndarray:
    """Observations with all the digits that the plant gives them. In a run, they drift slowly."""
    law = controller.law
    steps = _STEPS_WITH_MEMORY if law is not None and len(law.first_memory) else 1
    rows = controller.typical_observations(PROBES // steps)
    probes = rows + 0.01 * np.arange(steps)[:, None, None] * (np.roll(rows, 1, 0) - rows)
    if controller.interface.reads_float32:
        probes = probes.astype(np.float32).astype(float)
    if law is None:
        return np.asarray(probes)
    # An estimator's model need not be defined at a state that was drawn at random.
    finite = np.isfinite(actions_of(law, probes)).all((0, 2))
    if not finite.any():
        raise ExportError("This controller's actions are not finite, so it cannot be exported.")
    if controller.interface.discrete:
        finite &= _clear_of_switches(law, probes)
    return np.asarray(probes[:, finite])


def _clear_of_switches(law: ControlLaw, probes: np.ndarray) -> np.ndarray:
    """The runs whose choices do not hang on rounding, and so must come out exactly."""
    actions, nudges = actions_of(law, probes), np.diag(1e-3 * probes.std((0, 1)))
    moved = [actions_of(law, probes + nudge) for nudge in (*nudges, *-nudges)]
    return np.asarray((np.array(moved) == actions).all((0, 1, 3)))


def played(step: Step, first_memory: np.ndarray, probes: np.ndarray) -> np.ndarray:
    memory, actions = np.tile(first_memory, (probes.shape[1], 1)).astype(probes.dtype), []
    for observation in probes:
        memory, action = step(memory, observation)
        actions.append(action)
    return np.array(actions)


def actions_of(law: ControlLaw, probes: np.ndarray) -> np.ndarray:
    """Worked out in the probes' own precision."""
    xp = _FLOAT32_OPS if probes.dtype == np.float32 else numpy_ops
    with np.errstate(all="ignore"):
        return played(partial(law, xp=xp), law.first_memory, probes)


def float32_slack(interface: Interface) -> np.ndarray:
    """What an action may be off by through its own rounding, at a tie between whole numbers too."""
    rounded = interface.whole and not interface.discrete
    return np.asarray(4 * _EPSILON * np.abs(interface.bounds).max(0) + 1e-20 + rounded)


def share_off(got: np.ndarray, expected: np.ndarray, interface: Interface) -> float:
    """The largest difference beyond that slack, as a share of the action's range."""
    low, high = interface.bounds
    excess = np.nan_to_num(abs(got - expected), nan=np.inf) - float32_slack(interface)
    return float(np.clip(excess / np.maximum(high - low, 1e-30), 0, 1).max())


def require_same_actions(
    format: str,
    got: np.ndarray,
    act: Callable[[np.ndarray], np.ndarray],
    probes: np.ndarray,
    interface: Interface,
) -> None:
    """Raises `PrecisionError` if float32's few digits explain a difference that matters."""
    (low, high), expected = interface.bounds, act(probes)
    if got.shape == expected.shape and share_off(got, expected, interface) <= FLOAT32_TOLERANCE:
        return
    effects = np.array([_last_digit(act, probes, expected, i) for i in range(probes.shape[-1])])
    allowed = FLOAT32_TOLERANCE * (high - low) + float32_slack(interface)
    require_close(format, "actions", got, expected, allowed + 4 * effects.sum(0).max((0, 1)))
    if (share := share_off(got, expected, interface)) > TOO_COARSE:
        column = int(effects.sum((1, 2, 3)).argmax())
        readings = probes[..., column]
        raise PrecisionError(
            f"The {format} model computes in float32, which holds 7 digits. Observation {column} "
            f"is {readings.mean():.9g} ± {readings.std():.2g}, so the model's actions are off by "
            f"up to {share:.1%} of their range. Subtract the operating point in the plant, or "
            "export to C, which computes in double precision."
        )


def _last_digit(
    act: Callable[[np.ndarray], np.ndarray], probes: np.ndarray, actions: np.ndarray, column: int
) -> np.ndarray:
    """How far the actions move with the last float32 digit of one reading."""
    step = np.zeros_like(probes)
    step[..., column] = _EPSILON * probes[..., column]
    step[1::2] *= -1  # an estimator makes a speed out of the differences
    return np.maximum(abs(act(probes + step) - actions), abs(act(probes - step) - actions))


def require_close(
    format: str, what: str, got: np.ndarray, expected: np.ndarray, allowed: np.ndarray | float
) -> None:
    if got.shape != expected.shape or not np.all(np.abs(got - expected) <= allowed):
        raise ExportError(
            f"The {format} export's {what} differ from the controller's, so it was not kept."
        )
