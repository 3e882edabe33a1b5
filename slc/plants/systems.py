"""The systems of python-control and SciPy, as equations."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from slc.errors import PlantError


@dataclass(frozen=True)
class System:
    """What the `dynamics` of a plant says about it. A plain function says nothing more."""

    function: Callable[..., Any]
    dt: float | None = None
    discrete: bool | None = None
    states: int | None = None
    inputs: int | None = None
    state_names: list[str] | None = None
    input_names: list[str] | None = None
    parameters: dict[str, Any] = field(default_factory=dict)

    def sampling(self, dt: float | None, discrete: bool | None) -> tuple[float, bool]:
        """The sample time and whether it is discrete, given what the user asked for."""
        if None not in (discrete, self.discrete) and discrete != self.discrete:
            kind = "discrete" if self.discrete else "continuous"
            raise PlantError(f"The system is {kind}, so leave out discrete={discrete}.")
        if dt is None and self.dt is None:
            raise PlantError("A plant needs its sample time: pass dt=.")
        if dt is not None and self.dt is not None and not math.isclose(dt, self.dt):
            raise PlantError(f"The system is sampled every {self.dt}, so leave out dt={dt}.")
        return self.dt or dt or 0.0, bool(discrete or self.discrete)


def system_of(dynamics: Any) -> System:
    homes = {kind.__module__.partition(".")[0] for kind in type(dynamics).__mro__}
    if "control" in homes:
        return _from_control(dynamics)
    if "scipy" in homes and hasattr(dynamics, "to_ss"):
        try:
            system = dynamics.to_ss()
        except ValueError as error:
            raise PlantError(f"This system has no state-space form: {error}") from None
        return System(_linear_function(system), *_timebase(system.dt or 0), *system.B.shape)
    return System(dynamics)


def _from_control(system: Any) -> System:
    import control  # slow to import

    parameters = {}
    if isinstance(system, control.LTI):
        try:
            system = system if isinstance(system, control.StateSpace) else control.ss(system)
        except (ValueError, TypeError, NotImplementedError) as error:
            raise PlantError(f"This system has no state-space form: {error}") from None
        function = _linear_function(system)
    else:
        joined = isinstance(system, control.InterconnectedSystem)
        function = partial(_updated, system.dynamics if joined else system.updfcn)
        parameters = dict(system.params)
    names = system.state_labels or None, system.input_labels or None
    sizes = system.nstates, system.ninputs
    return System(function, *_timebase(system.dt), *sizes, *names, parameters)


def _timebase(dt: Any) -> tuple[float | None, bool | None]:
    """Both libraries write True for a discrete system whose sample time is left open."""
    if dt is None:
        return None, None
    return (None if dt is True or dt == 0 else float(dt)), bool(dt)


def _linear_function(system: Any) -> Callable[..., Any]:
    if not len(system.A):
        raise PlantError("This system is a plain gain: it has no state to control.")
    return partial(_linear, np.array(system.A, float), np.array(system.B, float))


def _linear(A: np.ndarray, B: np.ndarray, x: np.ndarray, u: np.ndarray) -> Any:
    return A @ x + B @ u


def _updated(update: Callable[..., Any], t: float, x: Any, u: Any, /, **parameters: Any) -> Any:
    return update(t, x, u, parameters)
