"""The Gymnasium side of a plant with setpoints, uncertainty, or a real actuator and sensors."""

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from slc.algos.fields import Size, valid
from slc.errors import PlantError, unknown
from slc.models.dynamics import Dynamics
from slc.models.linearisation import holding_action
from slc.models.servo import Declared, Drawn, ServoModel
from slc.models.signals import Signal
from slc.models.steady import Steady
from slc.plants.arguments import box, indices, vector
from slc.plants.parameters import set_parameter

MAX_DELAY = 50
OPTIONS = ("state", "setpoint", "parameters", "action", "change")
_STREAM = 0x5E45


def declared(
    setpoints: Any,
    uncertain: Any,
    rate: Any,
    delay: Any,
    measured: Any,
    noise: Any,
    states: Sequence[Signal],
    actions: tuple[np.ndarray, np.ndarray],
    parameters: Mapping[str, Any],
    dt: float,
) -> Declared | None:
    """What the six keywords say. None if they leave the plant as it would be without them."""
    setpoints, uncertain = _ranges("setpoints", setpoints), _ranges("uncertain", uncertain)
    commanded, m = _distinct("setpoints", list(setpoints), states), len(actions[0])
    if len(commanded) > m:
        raise PlantError(
            f"There are {len(commanded)} setpoints, but only {m} input{'s' * (m > 1)}. "
            "Each setpoint needs an input of its own."
        )
    for name in uncertain:
        if name not in parameters:
            raise PlantError(f"{unknown('parameter in uncertain', name, parameters)} Give its "
                             "nominal value in parameters.")  # fmt: skip
        if not isinstance(parameters[name], numbers.Real):
            raise PlantError(f"An uncertain parameter is one number, but {name} is not.")
    measured = _distinct("measured", range(len(states)) if measured is None else measured, states)
    if isinstance(noise, Mapping):
        noise = dict(zip(_distinct("noise", list(noise), states), noise.values(), strict=True))
        for i in noise.keys() - measured:
            raise PlantError(f"noise names {states[i].name}, which is not measured.")
        noise = [noise.get(i, 0.0) for i in measured]
    noise = vector("noise", 0.0 if noise is None else noise, len(measured))
    if not (measured and (noise >= 0).all() and np.isfinite(noise).all()):
        raise PlantError("measured needs at least one state, and noise cannot be negative.")
    if np.ndim(delay) or delay not in range(MAX_DELAY + 1):
        raise PlantError(
            f"delay is a whole number of samples from 0 to {MAX_DELAY}, but is {delay!r}."
        )
    rate = vector("rate_limit", np.inf if rate is None else rate, m)
    if not (rate > 0).all():
        raise PlantError(f"rate_limit is a positive change per second, but is {rate.tolist()}.")
    widest = actions[1] - actions[0]
    change = np.minimum(rate * dt, widest) if (rate * dt < widest).any() else None
    is_ideal = change is None and measured == list(range(len(states))) and not noise.any()
    if is_ideal and not (setpoints or uncertain or delay):
        return None
    ranges = [np.reshape(list(r.values()), (-1, 2)).T for r in (setpoints, uncertain)]
    return Declared(
        commanded, ranges[0], tuple(uncertain), ranges[1], change, int(delay), measured, noise
    )


def _ranges(name: str, given: Any) -> dict[Any, np.ndarray]:
    if not isinstance(given, Mapping | None):
        raise PlantError(f"{name} should be a dict of (low, high) by name, but is {given!r}.")
    return {key: np.ravel(box(f"{name}[{key!r}]", v, 1)) for key, v in (given or {}).items()}


def _distinct(name: str, given: Any, states: Sequence[Signal]) -> list[int]:
    found = indices(name, given, states)
    if len(set(found)) < len(found):
        raise PlantError(f"{name} names a state twice: {given!r}.")
    return found


def steady_states(plant: Any, dynamics: Dynamics, origin: np.ndarray) -> Steady:
    """Inputs that no setpoint needs hold the states that matter most, measured ones first."""
    spec, box, n = plant._declared, dynamics.envelope, len(plant.states)
    steady = Steady(dynamics, spec.uncertain, plant.angles, origin, np.zeros(0))
    if not spec.moves_the_goal:
        return replace(steady, held=np.eye(len(origin))[n:])
    worth = np.ones(n) if plant.Q is None else np.diag(plant.Q) * box.scale**2
    prices = np.ones(len(box.reach)) if plant.R is None else np.diag(plant.R) * box.reach**2
    others = sorted(
        range(n), key=lambda i: (i not in plant.tracked, i not in spec.measured, -worth[i])
    )
    return steady.holding(spec.commanded, others, prices + 1e-6 * (prices.max() or 1))


def nominal_point(plant: Any, dynamics: Dynamics, is_given: bool) -> np.ndarray:
    """A steady state for a plant whose `equilibrium` is none, as near to that as there is one."""
    spec, box = plant._declared, dynamics.envelope
    middle = np.r_[box.start_low + box.start_high, box.action_low + box.action_high] / 2
    guesses = [np.r_[plant.equilibrium, holding_action(dynamics, plant.angles)], middle]
    for guess in guesses[: 2 - is_given]:
        steady = steady_states(plant, dynamics, guess)
        setpoint = np.clip(guess[spec.commanded], *spec.setpoint_range)
        found = steady.solve(setpoint[None], steady.nominal[None])[0]
        if np.isfinite(found).all():
            break
    found[np.abs(found) < 1e-12 * steady.sizes] = 0  # a state's scale may come from its goal
    return np.where(np.isnan(found), guesses[0], found)


class Episode:
    """What one such plant keeps besides its state. `std` and `stream` are of its noise."""

    def __init__(self, spec: Declared) -> None:
        self.spec, self.std = spec, np.append(spec.noise, np.zeros(len(spec.commanded)))
        self.rng = np.random.default_rng()
        self.targets: dict[bytes, np.ndarray] = {}

    def stream(self, seed: int) -> np.random.Generator:
        """One of its own, so that the plant's starts are the same with any noise."""
        return np.random.default_rng([seed, _STREAM])

    def begin(self, plant: Any, seed: int | None, options: Mapping[str, Any]) -> np.ndarray:
        """Set the plant's setpoints and parameters, and return its first state."""
        servo = plant._servo()
        self.drawn = drawn = drawn_with(servo, plant.np_random.random(servo.draws), options)
        self._set(plant, drawn.parameters, drawn.setpoint)
        self.line, self.targets = np.tile(drawn.action, self.spec.line), {}
        self.rng = self.rng if seed is None else self.stream(seed)
        return drawn.state

    def _set(self, plant: Any, parameters: np.ndarray, setpoint: np.ndarray) -> None:
        plant.setpoint = setpoint
        for name, value in zip(self.spec.uncertain, parameters.tolist(), strict=False):
            set_parameter(plant, name, value)

    def read(self, plant: Any) -> np.ndarray:
        values = np.append(plant.state[self.spec.measured], plant.setpoint)
        return values + self.std * self.rng.standard_normal(len(values))

    def actuate(self, plant: Any, command: np.ndarray) -> np.ndarray:
        command = np.clip(np.ravel(command), plant.action_space.low, plant.action_space.high)
        self.line, action = self.spec.actuate(self.line, command)
        return action

    def target(self, plant: Any) -> np.ndarray:
        values = plant.parameters
        now = np.append(plant.setpoint, [values[name] for name in self.spec.uncertain])
        numbers = np.append(now, [v for v in values.values() if isinstance(v, float | int)])
        if (key := numbers.tobytes()) not in self.targets:
            cases = np.hsplit(now[None], [len(self.spec.commanded)])
            self.targets = {key: plant._servo().targets(*cases)[0]}
        return self.targets[key]

    def relative(self, plant: Any) -> np.ndarray:
        """The state, as if the equilibrium were the target."""
        return np.asarray(plant.state - self.target(plant)[: len(plant.state)] + plant.equilibrium)

    def judged(self, plant: Any, action: np.ndarray) -> list[np.ndarray]:
        """A step's state and action as if the equilibrium were the target. It ends the step."""
        state, rest = self.relative(plant), self.target(plant)[len(plant.state) :]
        drawn = self.drawn
        if plant.time_step == drawn.countdown[0]:  # what the user has set meanwhile stays
            same = np.array_equal(drawn.parameters, drawn.later_parameters)
            later = drawn.later_setpoint if plant.setpoint is drawn.setpoint else plant.setpoint
            self._set(plant, drawn.later_parameters[: 0 if same else None], later)
        return [state, action - rest + plant.equilibrium_action]


def episode_of(env: Any) -> Episode | None:
    found = getattr(env.unwrapped, "_episode", None)
    return found if isinstance(found, Episode) else None


def drawn_with(servo: ServoModel, shares: np.ndarray, options: Mapping[str, Any]) -> Drawn:
    """One episode's draw, with the options of `reset` in its place."""
    drawn, box = Drawn(*(row[0] for row in servo.draw(shares[None]))), servo.envelope
    given = _options("reset", options, OPTIONS)
    change = _options("change", given.get("change", {}), ("at", "setpoint", "parameters"))
    if "action" in given:
        action = vector("action", given["action"], len(servo.inputs))
        drawn.action[:] = np.clip(action, box.action_low, box.action_high)
    _put(servo, given, drawn.setpoint, drawn.parameters)
    drawn.later_parameters[:] = drawn.parameters
    if "setpoint" in given or change:
        drawn.later_setpoint[:] = drawn.setpoint
        at = change.get("at", servo.max_steps // 2)
        drawn.countdown[:] = valid("at", at, Size) if change else 0
        _put(servo, change, drawn.later_setpoint, drawn.later_parameters)
    return drawn._replace(state=np.array(given.get("state", drawn.state), float, ndmin=1))


def _options(owner: str, options: Any, known: Sequence[str]) -> dict[str, Any]:
    if not isinstance(options, Mapping) or options.keys() - known:
        raise PlantError(f"{owner} takes a dict with any of {', '.join(known)}, not {options!r}.")
    return {name: value for name, value in options.items() if value is not None}


def _put(
    servo: ServoModel, given: Mapping[str, Any], setpoint: np.ndarray, parameters: np.ndarray
) -> None:
    spec, value = servo.declared, given.get("setpoint", setpoint)
    if isinstance(value, Mapping):
        named = dict(zip(indices("setpoint", value, servo.states), value.values(), strict=True))
        value = [*(named.pop(i, r) for i, r in zip(spec.commanded, setpoint, strict=True)), *named]
    if np.size(value) != len(setpoint) or not np.isfinite(value).all():
        names = ", ".join(servo.states[i].name for i in spec.commanded) or "no state"
        raise PlantError(f"There is a setpoint for {names}, but {given['setpoint']!r} was given.")
    setpoint[:] = np.ravel(value)
    for name, value in given.get("parameters", {}).items():
        if name not in spec.uncertain:
            raise PlantError(f"{name!r} is not in `uncertain`. Change it with set_parameter.")
        parameters[spec.uncertain.index(name)] = vector(name, value, 1)[0]
