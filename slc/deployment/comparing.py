"""Holding what was written to the controller that it came from."""

from collections.abc import Callable

import numpy as np

from slc.deployment.exportable import Exportable, Interface
from slc.errors import ExportError, PrecisionError

PROBES = 256
_FAULT = 1e-4
"""Of the action range. Rounding inside a network stays well below it, and any fault far above."""
_COARSE = 1e-3
"""Of the action range: the most that the rounding of readings to float32 may cost."""
_EPSILON = float(np.finfo(np.float32).eps)


def probes_for(controller: Exportable) -> np.ndarray:
    """Observations with all the digits that the plant gives them."""
    rows = controller.typical_observations(PROBES)
    return rows.astype(np.float32).astype(float) if controller.interface.reads_float32 else rows


def require_same_actions(
    format: str,
    got: np.ndarray,
    act: Callable[[np.ndarray], np.ndarray],
    probes: np.ndarray,
    interface: Interface,
) -> None:
    """Raises `PrecisionError` if float32's few digits explain a difference that matters."""
    low, high, expected = interface.low, interface.high, act(probes)
    rounding = 4 * _EPSILON * np.maximum(abs(low), abs(high)) + 1e-20 + 0.5 * interface.whole
    allowed = _FAULT * (high - low) + rounding
    if got.shape == expected.shape and np.all(abs(got - expected) <= allowed):
        return
    # What each reading's last float32 digit does to the actions: (reading, probe, action).
    effects = np.array([_last_digit(act, probes, expected, i) for i in range(probes.shape[1])])
    require_close(format, "actions", got, expected, allowed + 2 * effects.sum(0).max(0))
    share = ((abs(got - expected) - rounding) / np.maximum(high - low, 1e-300)).max()
    if share > _COARSE:
        column = int(effects.sum((1, 2)).argmax())
        readings = probes[:, column]
        raise PrecisionError(
            f"The {format} model computes in float32, which holds 7 digits. Observation {column} "
            f"is {readings.mean():.9g} ± {readings.std():.2g}, so the model's actions are off by "
            f"up to {share:.1%} of their range. Subtract the operating point in the plant, or "
            "export to C, which computes in double precision."
        )


def _last_digit(
    act: Callable[[np.ndarray], np.ndarray], probes: np.ndarray, actions: np.ndarray, column: int
) -> np.ndarray:
    step = np.zeros_like(probes)
    step[:, column] = _EPSILON * probes[:, column]
    return np.maximum(abs(act(probes + step) - actions), abs(act(probes - step) - actions))


def require_close(
    format: str, what: str, got: np.ndarray, expected: np.ndarray, allowed: np.ndarray | float
) -> None:
    if got.shape != expected.shape or not np.all(np.abs(got - expected) <= allowed):
        raise ExportError(
            f"The {format} export's {what} differ from the controller's, so it was not kept."
        )
