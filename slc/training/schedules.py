"""Learning-rate schedules."""

import math
from dataclasses import dataclass

from slc.algos.settings import Settings

_FLOOR = 1e-10  # an exponential never reaches zero
_LEAST_GAIN = 0.01


def learning_rate(settings: Settings, name: str, steps: int) -> float:
    """The rate `name` (lr_a, lr_c, ...) once `steps` steps of the run have been taken."""
    first: float = getattr(settings, name)
    last: float = getattr(settings, f"{name}_final")
    kind = getattr(settings, f"{name}_decay_type") or settings.lr_decay_type
    # The step that has just been taken is not yet spent: the last update still has a rate.
    spent = max(steps - 1, 0)
    if settings.lr_decay_ref == "epoch":
        spent -= spent % settings.steps_per_epoch
    progress = min(spent / settings.steps, 1.0)
    if kind == "constant" or first == 0:
        return first
    if kind == "linear":
        return first + (last - first) * progress
    return float(first * ((last or _FLOOR) / first) ** progress)


@dataclass
class Plateau:
    """Full rates while the policy improves. They then fall to zero."""

    total: int
    """The run's steps, by which the fall must be over."""
    began: int = 0
    improved: int = 0
    falls_from: int | None = None
    falls_for: int = 0
    caution: float = 1.0
    """A factor on the rates."""

    def improves(self, gain: float, steps: int) -> bool:
        """Note a gain over the best policy so far, and say whether it is one that counts."""
        if gain > _LEAST_GAIN:
            self.improved = steps
        return gain > _LEAST_GAIN

    def wait(self, steps: int, patience: int, stretch: float) -> None:
        """Begin the fall if there has been no gain for this long, nor in the last third.

        The fall takes `stretch` times as many steps as have been taken.
        """
        waited = steps - self.improved
        if self.falls_from is None and waited >= max(patience, (steps - self.began) / 3):
            self.falls_from, self.falls_for = steps, round(stretch * (steps - self.began))

    def share(self, steps: int) -> float:
        """Of the full rates."""
        start = min(self.falls_from or math.inf, (self.began + self.total) / 2)
        end = min(start + self.falls_for, self.total) if self.falls_from else self.total
        progress = (steps - start) / max(end - start, 1)
        return (
            0.0 if progress >= 1 else self.caution * math.cos(math.pi / 2 * max(progress, 0)) ** 2
        )
