"""Playing whole episodes with a fixed controller, several plants at a time."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from slc.errors import PlantError
from slc.plants.adapter import AdaptedPlant, NotFiniteError

MAX_PLANTS = 20
"""Enough to spread the cost of a policy's call, and few enough for a heavy simulator."""

BatchPolicy = Callable[[np.ndarray], np.ndarray]
"""Flat observations to flat actions in the plant's units, one row for each plant."""


@dataclass
class Episode:
    """One episode. `obs` begins at the reset, so it has one entry more."""

    obs: list[np.ndarray]
    infos: dict[str, list[Any]]
    """For each key that was asked for, its value in each `info` that had it."""
    actions: list[np.ndarray] = field(default_factory=list)
    """As the controller asked for them, before the plant's bounds."""
    signals: list[float] = field(default_factory=list)
    terminated: bool = False
    overflowed: bool = False
    """Whether the plant's numbers stopped being finite. That step is not recorded."""

    def note(self, info: dict[str, Any]) -> None:
        for key, values in self.infos.items():
            if key in info:
                values.append(copy.copy(info[key]))  # the plant may change it in place


@dataclass(frozen=True)
class PlainController:
    """A function from one of the plant's own observations to one action."""

    function: Callable[[Any], Any]

    @property
    def reset(self) -> Callable[[], Any] | None:
        """Its own `reset`, or that of the object whose method it is. It implies a memory."""
        reset = getattr(getattr(self.function, "__self__", self.function), "reset", None)
        return reset if callable(reset) else None

    def __call__(self, plant: AdaptedPlant) -> np.ndarray:
        returned = self.function(copy.copy(plant.raw))
        try:
            action = np.array(returned, float).ravel()
        except (TypeError, ValueError):
            action = np.array([math.nan])
        if action.shape != plant.fit.low.shape or any(map(math.isnan, action.tolist())):
            raise PlantError(
                f"The controller returned {returned!r}, but {plant.name} takes "
                f"{len(plant.fit.low)} finite number(s)."
            )
        return action


def play(
    controller: BatchPolicy | PlainController,
    plants: Sequence[AdaptedPlant],
    seeds: Sequence[int],
    options: Sequence[dict[str, Any] | None] | None = None,
    *,
    allow_overflow: bool = False,
    keep: Sequence[str] = (),
) -> Iterator[Episode]:
    """One episode for each seed, in order. `options[i]` goes to episode i's reset.

    With `allow_overflow`, a step that gives NaN or infinity ends its episode instead of raising.
    `keep` names the entries of `info` to record.
    """
    # A function may have a memory that it does not declare, so its episodes never interleave.
    plain = controller if isinstance(controller, PlainController) else None
    width = 1 if plain else len(plants)
    for first in range(0, len(seeds), width):
        if plain and plain.reset:
            plain.reset()
        wave = []
        for plant, i in zip(plants[:width], range(first, len(seeds)), strict=False):
            obs, info = plant.reset(seed=int(seeds[i]), options=options[i] if options else None)
            episode = Episode([obs], {key: [] for key in keep})
            episode.note(info)
            wave.append((plant, episode))
        running = wave
        while running:
            running = _step(controller, running, allow_overflow)
        yield from (episode for _, episode in wave)


def _step(
    controller: BatchPolicy | PlainController,
    running: list[tuple[AdaptedPlant, Episode]],
    allow_overflow: bool,
) -> list[tuple[AdaptedPlant, Episode]]:
    if isinstance(controller, PlainController):
        actions = np.array([controller(plant) for plant, _ in running])
    else:
        actions = controller(np.array([episode.obs[-1] for _, episode in running]))
    fitted, still_running = running[0][0].fit(actions), []
    # A plant whose action has the shape () takes an array too, not the scalar that a row would be.
    rows = fitted if fitted.ndim > 1 else map(np.asarray, fitted)
    for pair, asked, action in zip(running, actions, rows, strict=True):
        plant, episode = pair
        try:
            obs, signal, episode.terminated, truncated, info = plant.step_fitted(action)
        except NotFiniteError:
            if not allow_overflow:
                raise
            episode.overflowed = True
            continue
        episode.obs.append(obs)
        episode.actions.append(asked)
        episode.signals.append(signal)
        if episode.infos:
            episode.note(info)
        if not (episode.terminated or truncated):
            still_running.append(pair)
    return still_running


@dataclass(frozen=True)
class Evaluation:
    """For each episode: the sum of the plant's signal, its length, and whether it terminated."""

    returns: np.ndarray
    lengths: np.ndarray
    terminated: np.ndarray

    @classmethod
    def of(cls, episodes: Iterator[Episode]) -> "Evaluation":
        rows = [(sum(e.signals), len(e.signals), e.terminated) for e in episodes]
        return cls(*map(np.array, zip(*rows, strict=True)))

    def __str__(self) -> str:
        return (
            f"return {self.returns.mean():.5g} ± {self.returns.std():.3g} over {len(self.returns)} "
            f"episodes, mean length {self.lengths.mean():.4g}, {self.terminated.sum()} ended early"
        )
