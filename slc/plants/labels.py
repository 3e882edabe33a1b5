"""What an export says of its plant. A run stores it, so that exporting needs no plant."""

from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from slc.deployment.exportable import Interface, Port
from slc.models.signals import Signal, numbered
from slc.plants.description import Description
from slc.plants.spaces import action_bounds, is_discrete, is_whole


@dataclass(frozen=True)
class Labels:
    """Each field is empty or None where it is not known."""

    observations: tuple[Signal, ...] = ()
    inputs: tuple[Signal, ...] = ()
    dt: float | None = None
    goal_action: tuple[float, ...] | None = None
    limits: tuple[tuple[float | None, float | None], ...] = ()
    """Of each observation."""

    @classmethod
    def of(cls, about: Description) -> "Labels":
        limits = {}
        if about.limits is not None:
            spans = np.where(np.isfinite(about.limits), about.limits, np.array(None)).T.tolist()
            limits = dict(zip(about.states, map(tuple, spans), strict=False))
        return cls(
            about.observations,
            about.inputs,
            None if about.dt is None else float(about.dt),
            None if about.goal_action is None else tuple(map(float, about.goal_action)),
            tuple(limits.get(signal, (None, None)) for signal in about.observations),
        )

    def interface(
        self, title: str, observation_space: gym.Space[Any], action_space: gym.Space[Any]
    ) -> Interface:
        readings = gym.spaces.flatten_space(observation_space)
        assert isinstance(readings, gym.spaces.Box)
        return Interface(
            title,
            _ports(self.observations, "observation", readings, self.limits),
            _ports(self.inputs, "action", action_space),
            self.dt,
            None if self.goal_action is None else np.array(self.goal_action),
            is_whole(action_space),
            readings.dtype == np.float32,
            is_discrete(action_space),
        )


def _ports(
    signals: tuple[Signal, ...], kind: str, space: gym.Space[Any], limits: tuple[Any, ...] = ()
) -> tuple[Port, ...]:
    low, high = action_bounds(space)
    if len(limits) == len(low):
        lower, upper = np.array(limits, float).T  # None is NaN, which fmax and fmin pass over
        low, high = np.fmax(low, lower), np.fmin(high, upper)
    named = signals if len(signals) == len(low) else numbered(kind, len(low))
    spans = zip(named, low.tolist(), high.tolist(), strict=True)
    return tuple(Port(*signal, *span) for signal, *span in spans)
