"""The shape of an update, which is all that a backend knows about an algorithm."""

from collections.abc import Callable
from typing import ClassVar, Protocol

from slc.algos.networks import Networks
from slc.algos.ops import Arrays, Ops

Shapes = tuple[tuple[str, tuple[int, ...]], ...]
Learner = Callable[[Arrays, Arrays], tuple[Arrays, dict[str, float]]]
"""Runs one update for each row of the batches. Returns the state and the metrics' means."""


class Update(Protocol):
    """One gradient update as a pure function. Equal updates share their compiled code."""

    METRICS: ClassVar[tuple[str, ...]]
    """The metrics' names, as in progress.csv less "Average"."""

    @property
    def networks(self) -> Networks: ...

    def __hash__(self) -> int: ...

    def initial(self, parameters: Arrays) -> Arrays:
        """The whole learner state (float32 arrays), given the "actor" and "critic" vectors."""

    def __call__(self, state: Arrays, batch: Arrays, xp: Ops) -> tuple[Arrays, Arrays]:
        """The next state, and the scalar metrics."""


def shapes_of(state: Arrays, batches: Arrays) -> tuple[Shapes, Shapes]:
    """The names and shapes in the state and in one batch, which compiled code is made for."""
    return (
        tuple((name, value.shape) for name, value in state.items()),
        tuple((name, column.shape[1:]) for name, column in batches.items()),
    )
