"""What slc knows about a plant beyond its spaces."""

from dataclasses import dataclass, field

import numpy as np

from slc.models.servo import ServoModel
from slc.models.signals import Signal

TRACKING = ("state_of_interest", "reference")
"""The keys of `info` under which a plant reports what it tracks."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Description:
    """Each field is empty or None where it is not known."""

    states: tuple[Signal, ...] = ()
    inputs: tuple[Signal, ...] = ()
    observations: tuple[Signal, ...] = ()
    tracked: tuple[int, ...] = ()
    """The states that reports treat as outputs."""
    angles: tuple[int, ...] = ()
    dt: float | None = None
    goal: np.ndarray | None = None
    goal_action: np.ndarray | None = None
    """The action that the cost counts from. With a parameter changed, it may not hold the goal."""
    is_timed: bool = False
    """Whether the dynamics depend on the time. The goal is then no equilibrium."""
    start_low: np.ndarray | None = None
    start_high: np.ndarray | None = None
    limits: tuple[np.ndarray, np.ndarray] | None = None
    scale: np.ndarray | None = None
    """A positive size for each state: half the start box, where that has a width."""
    low: np.ndarray | None = None
    high: np.ndarray | None = None
    """A box of states that is worth exploring."""
    center: np.ndarray | None = None
    """The goal, or else the middle of the starts."""
    axes: tuple[int, ...] = (0, 1)
    """The states to draw against each other."""
    parameters: dict[str, float] = field(default_factory=dict)
    """The physical parameters that are single numbers, the one most worth changing first."""
    servo: ServoModel | None = None
    """For a plant with setpoints, uncertainty, a rate limit, a delay, or sensors of its own."""

    @property
    def parameter(self) -> str | None:
        return next(iter(self.parameters), None)

    @property
    def outputs(self) -> tuple[Signal, ...]:
        return tuple(self.states[i] for i in self.tracked)
