"""What slc knows about a plant beyond its spaces: its states, outputs and parameters."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.envs.classic_control.pendulum import PendulumEnv

from slc.errors import PlantError
from slc.plants import CartPoleCost, Oscillator, Plant
from slc.plants.adapter import AdaptedPlant
from slc.plants.base import CostPlant
from slc.training.episodes import Episode

TRACKING = ("state_of_interest", "reference")
"""The keys of `info` under which a plant reports what it tracks."""


@dataclass(frozen=True)
class Landmarks:
    """Each field is empty or None where it is not known."""

    states: Sequence[str] = ()
    low: np.ndarray | None = None
    high: np.ndarray | None = None
    """A box of states that is worth exploring."""
    center: np.ndarray | None = None
    axes: tuple[int, ...] = (0, 1)
    """The states to draw against each other."""
    outputs: Sequence[str] = ()
    parameter: str | None = None
    """A physical parameter that is worth changing."""
    dt: float | None = None
    observations: Sequence[str] = ()

    def output_names(self, count: int) -> list[str]:
        known = len(self.outputs) == count
        return list(self.outputs) if known else [f"output[{i}]" for i in range(count)]


def landmarks(adapted: AdaptedPlant) -> Landmarks:
    plant = adapted.env.unwrapped
    if isinstance(plant, PendulumEnv):
        high = np.array([math.pi, plant.max_speed])
        seen = ("cos θ", "sin θ", "ω")
        return Landmarks(("θ", "ω"), -high, high, np.zeros(2), (0, 1), ("θ",), "m", plant.dt, seen)
    if isinstance(plant, CartPoleCost):
        high, names = np.array([10, 3, math.pi / 9, 1.5]), ("x", "v", "θ", "ω")
        return Landmarks(
            names, -high, high, np.zeros(4), (0, 2), names[::2], "length", plant.dt, names
        )
    if not isinstance(plant, CostPlant):
        return Landmarks()
    low, high = plant.start_low, plant.start_high
    middle, width = (low + high) / 2, high - low
    if isinstance(plant, Oscillator):
        genes = [f"{kind}{i + 1}" for kind in "mp" for i in range(plant.genes)]
        return Landmarks(
            genes,
            low,
            4 * high,
            middle,
            (0, plant.genes),
            ("p1",),
            "input_gain",
            None,
            [*genes, "reference", "error"],
        )
    states, axes = [f"x[{i}]" for i in range(len(low))], (0, 1)[: len(low)]
    if not isinstance(plant, Plant):
        return Landmarks(states, middle - width, middle + width, middle, axes, dt=plant.dt)
    return Landmarks(
        states,
        np.maximum(middle - width, plant.limits[0]),
        np.minimum(middle + width, plant.limits[1]),
        plant.equilibrium,
        axes,
        [states[i] for i in plant.tracked],
        next((n for n in plant.parameter_names if isinstance(getattr(plant, n), float)), None),
        plant.dt,
        states,
    )


def tracked(adapted: AdaptedPlant, episode: Episode) -> tuple[np.ndarray, np.ndarray] | None:
    """The tracked quantities and their references, a row for each moment, if the plant has any."""
    columns = [episode.infos[key] for key in TRACKING]
    moments = min(map(len, columns))  # a reset need not report them
    if moments and moments >= len(episode.signals):
        try:
            value, reference = (np.array(c[-moments:], float).reshape(moments, -1) for c in columns)
            return value, np.broadcast_to(reference, value.shape)
        except (TypeError, ValueError) as error:
            raise PlantError(
                f"{' and '.join(TRACKING)} in the info of {adapted.name} should be numbers "
                f"of one shape: {error}"
            ) from None
    plant = adapted.env.unwrapped
    if isinstance(plant, PendulumEnv) and adapted.env.observation_space == plant.observation_space:
        obs = np.array(episode.obs)
        wrapped = np.arctan2(obs[:, 1], obs[:, 0])
        angle = np.unwrap(wrapped[::-1])[::-1, None]  # from the end, so that it ends within ±π
        return angle, np.zeros_like(angle)
    return None


@contextmanager
def settable(plants: Sequence[AdaptedPlant]) -> Iterator[None]:
    """For a while, Pendulum too starts from `reset(options={"state": ...})`, under any wrappers."""
    pendulums: list[Any] = [p for a in plants if isinstance(p := a.env.unwrapped, PendulumEnv)]
    for pendulum in pendulums:
        pendulum.reset = _reset_to_state(pendulum)
    try:
        yield
    finally:
        for pendulum in pendulums:
            del pendulum.reset


def _reset_to_state(pendulum: Any) -> Any:
    usual = pendulum.reset

    def reset(*, seed: int | None = None, options: Any = None) -> Any:
        obs, info = usual(seed=seed)
        if options:
            pendulum.state = np.array(options["state"], float)
            obs = pendulum._get_obs()
        return obs, info

    return reset
