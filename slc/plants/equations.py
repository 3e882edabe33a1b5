"""A plant from its equations."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from slc.errors import PlantError
from slc.models.dynamics import Dynamics, returned
from slc.models.linearisation import curvature, holding_action, require_whole_turns, turning_states
from slc.models.model import Model
from slc.models.servo import ServoModel
from slc.models.signals import listed, numbered
from slc.models.tracing import OUTSIDE_THE_DOMAIN, Trace, trace
from slc.plants import arguments
from slc.plants.arguments import Bounds, box, indices, named, vector, weights
from slc.plants.base import NoModelError
from slc.plants.description import Description
from slc.plants.regulation import Lqr, RegulatedPlant
from slc.plants.servo import Episode, declared, nominal_point, steady_states
from slc.plants.systems import system_of


class Plant(RegulatedPlant):
    """A Gymnasium environment for dx/dt = f(x, u), or for x' = f(x, u) if `discrete`.

    Args:
        dynamics: f(x, u) or f(t, x, u), on one state and one action (1-D arrays), with
            `parameters` as keywords. Or a system of python-control or SciPy.
        dt: The sample time. Each action is held for this long. A discrete system brings its own.
        action_bounds: (low, high) of the actuators.
        start_bounds: (low, high) of the box that start states are drawn from.
        limits: (low, high) of the safe states; use infinity for none. Leaving them is a failure.
        cost: cost(x, u) of a step, on the state that it led to. Or give Q and R.
        Q: Weights on x - equilibrium, as a matrix or its diagonal.
        R: Weights on u - equilibrium_action.
        equilibrium: The state to hold. Zero by default.
        equilibrium_action: The action that holds it. Solved for by default.
        max_steps: The length of an episode.
        substeps: The fewest Runge-Kutta steps in a sample. By default, as many as accuracy needs.
        parameters: Physical constants. They become attributes, which `set_parameter` can change.
        tracked: The states that reports treat as outputs, by index or name. All by default.
        states: Their names, each with its unit if it has one, as in "speed [rad/s]".
        inputs: The same for the actions.
        angles: The states, by index or name, in which a whole turn of 2π is no error.
        setpoints: For each state that follows a command, by index or name, its (low, high).
        uncertain: For each parameter that is not known exactly, by name, its (low, high).
        rate_limit: The most that each action can change in a second.
        delay: The samples that an action takes to reach the plant.
        measured: The states that have a sensor. An observation is those, then the setpoints.
        noise: The standard deviation of each sensor's noise.
    """

    setpoint: np.ndarray
    """The present ones, if the plant has any. They may be changed within an episode."""
    _served: ServoModel | None

    def __init__(
        self,
        dynamics: Any,
        *,
        dt: float | None = None,
        action_bounds: Bounds,
        start_bounds: Bounds,
        limits: Bounds | None = None,
        cost: Callable[[np.ndarray, np.ndarray], float] | None = None,
        Q: ArrayLike | None = None,
        R: ArrayLike | None = None,
        equilibrium: ArrayLike | None = None,
        equilibrium_action: ArrayLike | None = None,
        discrete: bool | None = None,
        max_steps: int = 200,
        substeps: int | None = None,
        parameters: Mapping[str, Any] | None = None,
        tracked: Sequence[int | str] | None = None,
        states: Sequence[str] | None = None,
        inputs: Sequence[str] | None = None,
        angles: Sequence[int | str] = (),
        setpoints: Mapping[Any, tuple[float, float]] | None = None,
        uncertain: Mapping[str, tuple[float, float]] | None = None,
        rate_limit: ArrayLike | None = None,
        delay: int = 0,
        measured: Sequence[int | str] | None = None,
        noise: ArrayLike | Mapping[Any, float] | None = None,
    ) -> None:
        system = system_of(dynamics)
        state_names = named("states", system.state_names if states is None else states)
        input_names = named("inputs", system.input_names if inputs is None else inputs)
        start = box("start_bounds", start_bounds, system.states, len(state_names))
        actions = box("action_bounds", action_bounds, system.inputs, len(input_names))
        n, m = len(start[0]), len(actions[0])
        super().__init__(start, actions, obs_size=n)
        self.states, self.inputs = state_names or numbered("x", n), input_names or numbered("u", m)
        for name, given, count in (("states", self.states, n), ("inputs", self.inputs, m)):
            if len(given) != count:
                raise PlantError(
                    f"{name} has {len(given)} names, but the plant has {count} {name}."
                )
        self.dt, self.discrete = system.sampling(dt, discrete)
        if not (0 < self.dt < np.inf and (substeps is None or substeps >= 1) and max_steps >= 1):
            raise PlantError("dt should be positive, and substeps and max_steps at least 1.")
        if cost is None and (Q is None or R is None):
            raise PlantError("A plant needs a cost: pass cost=, or both Q= and R=.")
        self.dynamics, self.substeps = system.function, substeps
        self.cost, self.max_steps = cost, max_steps
        self.limits = box("limits", (-np.inf, np.inf) if limits is None else limits, n)
        for i in np.flatnonzero((start[0] < self.limits[0]) | (start[1] > self.limits[1])):
            raise PlantError(
                f"start_bounds reach outside the limits of {self.states[i]}, "
                "so some starts have failed."
            )
        self.Q = None if Q is None else weights("Q", Q, n)
        self.R = None if R is None else weights("R", R, m)
        self.tracked = indices("tracked", range(n) if tracked is None else tracked, self.states)
        self.angles = tuple(sorted(set(indices("angles", angles, self.states))))
        self.equilibrium = vector("equilibrium", 0.0 if equilibrium is None else equilibrium, n)
        self._told_the_goal = equilibrium is not None or cost is None or Q is not None
        parameters = system.parameters | dict(parameters or {})
        self._declared = spec = declared(
            *(setpoints, uncertain, rate_limit, delay, measured, noise),
            *(self.states, actions, parameters, self.dt),
        )
        self._nominal = {name: float(parameters[name]) for name in spec.uncertain} if spec else {}
        self._episode = spec and Episode(spec)
        if spec:
            self.setpoint = spec.setpoint_range.mean(axis=0)
            shape = (len(spec.measured) + len(spec.commanded),)
            self.observation_space = gym.spaces.Box(-np.inf, np.inf, shape, np.float64)
            self.tracked = (tracked is None and spec.commanded) or self.tracked
        self._adopt(parameters)
        if cost is not None:
            arguments.require_arguments("cost", cost, {})
        require_whole_turns(self._called_directly(), self.angles, self.states)
        if equilibrium_action is not None:
            self.equilibrium_action = vector("equilibrium_action", equilibrium_action, m)
        if self.discrete and self.equilibrium.any():
            turning = turning_states(self._called_directly(), (actions[0] + actions[1]) / 2)
            self.angles = tuple(sorted({*self.angles, *turning}))
        if spec and spec.moves_the_goal:
            self._settle(is_given=equilibrium is not None)
        if cost is None:
            # Solved now, so that changing a parameter later does not change the cost.
            _ = self.equilibrium_action
        if substeps is not None and self._make_dynamics().too_coarse():
            warnings.warn(
                f"substeps={substeps} is too coarse for this plant, so slc integrates it more "
                "finely. Leave substeps out.",
                stacklevel=2,
            )

    def _settle(self, is_given: bool) -> None:
        """Make the equilibrium a steady state, and see that there is one for every case."""
        dynamics = self._make_dynamics()
        if (reason := self._why_not_held(dynamics)) and (self.cost or dynamics.depends_on_time):
            raise PlantError(reason)
        if reason:
            point = nominal_point(self, dynamics, is_given)
            self.equilibrium, self.equilibrium_action = np.split(point, [len(self.states)])
        self._servo().require_holdable()

    def _servo(self) -> ServoModel:
        """Kept for as long as nothing that it was made from has changed."""
        assert self._declared is not None
        try:
            model: Model | None = self._model()
        except NoModelError:
            model = None
        known, dynamics = self._served, self._make_dynamics()
        if known is None or known.model is not model or known.steady.dynamics is not dynamics:
            steady = steady_states(self, dynamics, np.r_[self.equilibrium, self.equilibrium_action])
            names, steps = (self.states, self.inputs), known.max_steps if known else self.max_steps
            self._served = known = ServoModel(self._declared, steady, model, *names, steps)
        return known

    def describe(self) -> Description:
        known = super().describe()
        if self._make_dynamics().depends_on_time and not self._why_no_aim():
            action = self.equilibrium_action
            known = replace(known, goal=self.equilibrium, goal_action=action, is_timed=True)
        if self._declared is None:
            return known
        servo = self._servo()
        readings = (*(self.states[i] for i in servo.declared.measured), *servo.setpoint_names)
        nominal = known.parameters | self._nominal
        return replace(known, observations=readings, parameters=nominal, servo=servo)

    def lqr(self, Q: ArrayLike | None = None, R: ArrayLike | None = None) -> Lqr:
        """The LQR, with an estimator and offset removal if the plant declares what needs them."""
        plain = super().lqr(Q, R)
        if self._declared is None:
            return plain
        try:
            self._model()
        except NoModelError as error:
            raise PlantError(f"An estimator needs the plant's equations, but {error}.") from None
        return plain.for_servo(self._servo())

    def _adopt(self, parameters: dict[str, Any]) -> None:
        """Parameters become attributes, unless the plant uses that name itself."""
        self._now: tuple[Any, Dynamics] | None = None
        self._known: tuple[Any, Trace | None, Model] | None = None
        self._live: tuple[Any, Dynamics] | None = None
        self._served = None
        self._retraced, self._strayed, self.time_step = False, False, 0
        self.parameter_names = tuple(parameters)
        taken = {*dir(self), "state", "shadowed_parameters"}
        self.shadowed_parameters = {k: v for k, v in parameters.items() if k in taken}
        vars(self).update({k: v for k, v in parameters.items() if k not in taken})
        arguments.takes_time(self.dynamics, parameters)

    @property
    def parameters(self) -> dict[str, Any]:
        shadowed = self.shadowed_parameters
        return {k: shadowed[k] if k in shadowed else getattr(self, k) for k in self.parameter_names}

    def __getstate__(self) -> dict[str, Any]:
        """A copy reads its own surroundings, so it traces for itself."""
        return vars(self) | {"_now": None, "_known": None, "_live": None, "_served": None}

    def _called_directly(self, opaque: str = "it is called directly") -> Dynamics:
        parameters = self.parameters | self._nominal
        timed = arguments.takes_time(self.dynamics, parameters)
        settings = self.dt, self.discrete, self.envelope(), int(self.substeps or 1), timed, opaque
        return Dynamics(self.dynamics, parameters, *settings)

    def _settings(self) -> list[Any]:
        """All that a step depends on, besides what the function reads for itself."""
        parameters = (self.parameters | self._nominal).values()
        values = [v if isinstance(v, float | int) else (id(v),) for v in parameters]
        low, high = map(np.asarray, self.limits)
        fixed = self.dynamics, self.dt, self.discrete, self.substeps
        return [*fixed, low.tobytes(), high.tobytes(), *values]

    def _is_current(self) -> bool:
        now = self._now
        return now is not None and now[0] == self._settings() and now[1].unchanged()

    def _make_dynamics(self) -> Dynamics:
        if self._now is None or not self._is_current() or self._now[1].envelope != self.envelope():
            self._now = self._settings(), self._called_directly(opaque="")
        return self._now[1]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        self._retraced, self._live = False, None
        (self._now[1] if self._now and self._is_current() else self._make_dynamics()).prepare()
        if self._episode:
            gym.Env.reset(self, seed=seed)
            return super().reset(options={"state": self._episode.begin(self, seed, options or {})})
        return super().reset(seed=seed, options=options)

    def observe(self) -> np.ndarray:
        return self._episode.read(self) if self._episode else super().observe()

    def advance(self, state: np.ndarray, action: np.ndarray) -> np.ndarray:
        if self._now is not None and self._is_current():
            dynamics = self._now[1]
        elif not self._retraced:
            self._retraced, dynamics = True, self._make_dynamics()
        else:  # what changes at every step is quicker to call than to trace
            fixed = self._settings()[: -len(self.parameter_names) or None]
            if self._live is None or self._live[0] != fixed:
                self._live = fixed, self._called_directly()
            dynamics = self._live[1]
            dynamics.parameters.update(self.parameters)
        time = self.time_step * self.dt
        if self._nominal:
            values = {name: self.parameters[name] for name in sorted(self._nominal)}
            end, self._strayed = dynamics.advance_with(values, state, action, time)
        else:
            end, self._strayed = dynamics.advance(state, action, time)
        return end

    def judge(self, action: np.ndarray) -> tuple[float, bool]:
        failed, self._strayed = self._strayed, False
        if type(self) is not Plant:  # a subclass may have moved the state since
            failed |= bool(((self.state < self.limits[0]) | (self.state > self.limits[1])).any())
        state = self.state
        if self._episode:
            state, action = self._episode.judged(self, action)
        if self.cost is None:
            return float(self._quadratic_cost(state, action)), failed
        return self._own_cost(state, action), failed

    def _own_cost(self, state: np.ndarray, action: np.ndarray) -> float:
        assert self.cost is not None
        return float(returned("cost", self.cost(self._unwound(state), action), 1)[0])

    def _unwound(self, state: np.ndarray) -> np.ndarray:
        """A copy, with each angle within half a turn of its equilibrium."""
        state = state.copy()
        if angles := list(self.angles):
            state[angles] = (self.equilibrium + self._error(state))[angles]
        return state

    def tracking(self) -> tuple[np.ndarray, np.ndarray]:
        if self._episode:
            goal = self._episode.target(self)[: len(self.state)]
            state = goal + self._error(self._episode.relative(self))
            return state[self.tracked], goal[self.tracked]
        state = self._unwound(self.state) if self.angles else self.state
        return state[self.tracked], self.equilibrium[self.tracked]

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if self._episode:
            action = self._episode.actuate(self, action)
        obs, reward, failed, _, info = super().step(action)
        return obs, reward, failed, self.time_step >= self.max_steps, info

    @cached_property
    def equilibrium_action(self) -> np.ndarray:  # type: ignore[override]
        """The action that moves the equilibrium least."""
        subclassed = "advance" in self.overridden()
        return holding_action(
            self._dynamics() if subclassed else self._called_directly(), self.angles
        )

    def _traced_cost(self) -> Trace:
        def call(seen: Callable[[Any], Any], x: Any, u: Any) -> Any:
            return seen(self.cost)(self._unwound(x), u)

        return trace(call, self.envelope().trial_points(), 1)

    def _model(self) -> Model:
        """Kept for as long as nothing that it was made from has changed."""
        arrays = self.Q, self.R, self.equilibrium_action
        key: list[Any] = [self._make_dynamics(), self.cost, self.angles, self.states, self.inputs]
        key += [np.asarray(array, float).tobytes() for array in arrays]
        known = self._known
        if known is None or known[0] != key or (known[1] and not known[1].unchanged()):
            self._known = known = key, self.cost and self._traced_cost(), super()._model()
        return known[2]

    def _symbolic_cost(self, before: Any, action: Any, after: Any) -> Any:
        if self.cost is None:
            return self._quadratic_cost(after, action)
        traced = self._traced_cost()
        if traced.program is None:
            raise NoModelError(f"its cost could not be traced, since {traced.obstacle}")
        return traced.program.on_symbols([*after, *action])[0]

    def _joined_cost(self, point: np.ndarray) -> float:
        try:
            return self._own_cost(*np.split(point, [len(self.states)]))
        except OUTSIDE_THE_DOMAIN as error:
            if isinstance(error, PlantError):
                raise
            return np.nan

    def _why_no_goal(self) -> str:
        if self._make_dynamics().depends_on_time:
            return "This plant's dynamics depend on the time t, so it has no equilibrium."
        return self._why_no_aim()

    def _why_no_aim(self) -> str:
        """Empty if `equilibrium` is where the user wants the plant, whether or not it can stay."""
        if self._told_the_goal or self.equilibrium.any():
            return ""
        x, u, scale = self.equilibrium, self.equilibrium_action, self.envelope().scale
        with np.errstate(all="ignore"):
            nudges = np.vstack([np.diag(scale), -np.diag(scale)]) * 1e-3
            here, *beside = (self._joined_cost(np.r_[y, u]) for y in (x, *(x + nudges)))
        if min(beside) >= here - 1e-12 * abs(here) and (max(beside) > here or self.cost is None):
            return ""
        return (
            f"This plant's cost is not least at {listed(self.states, x)} alone, so its "
            "equilibrium is not known. Pass equilibrium=."
        )

    def _own_weights(self) -> tuple[np.ndarray, np.ndarray]:
        at = np.r_[self.equilibrium, self.equilibrium_action]
        return curvature(self._joined_cost, self._traced_cost().program, at, self.envelope())
