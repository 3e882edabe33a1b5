"""What an episode owes for ending early, so that failing is never the cheap way out."""

from dataclasses import dataclass, field

import numpy as np

from slc.algos.ops import Arrays
from slc.algos.ppo import accumulate
from slc.training.experience import Experience

_EPISODES = 20
_MARGIN = 2.0


@dataclass
class FailureCharge:
    """Twice the dearest future that a recent episode lived through.

    A charge far above the values that matter drowns them in the critic's squared error, so it
    should be no larger than it must be. Until episodes survive, it is the worst step for ever;
    or the mean step for ever, if the plant has a penalty of its own.
    """

    worst_step: float = 0.0
    total: float = 0.0
    steps: int = 0
    """The largest cost, the summed cost and the count of the steps that did not terminate."""
    recent: list[float | None] = field(default_factory=list)
    """The largest discounted cost-to-go in each of the latest episodes; None if it failed."""

    def owed(self, last_cost: np.ndarray, horizon: float) -> np.ndarray:
        """The total for steps that terminated at this cost. `horizon` is 1 / (1 - γ)."""
        ceiling = self.worst_step * horizon
        survived = [cost for cost in self.recent if cost is not None]
        charge: np.ndarray | float
        if survived:
            charge = min(_MARGIN * max(survived), ceiling)
        else:
            has_penalty = last_cost > _MARGIN * self.worst_step
            charge = np.where(has_penalty, self.total / max(self.steps, 1) * horizon, ceiling)
        # More than the ceiling adds no incentive, and a plant's last step can cost anything.
        return np.clip(last_cost, charge, ceiling or np.inf)

    def note(self, rows: Arrays, experience: Experience, gamma: float, episode_limit: int) -> None:
        """Take in `rows`, the newest of the experience."""
        costs = rows["cost"][~rows["terminated"]]
        self.worst_step = float(costs.max(initial=self.worst_step))
        self.total, self.steps = self.total + float(costs.sum()), self.steps + len(costs)
        ended = np.argwhere(rows["terminated"] | rows["truncated"])[-_EPISODES:]
        if not len(ended):
            return
        past = experience.since(experience.ticks - len(rows["cost"]) - episode_limit)
        to_go = accumulate(past["cost"], past["episode"], gamma)
        for end in map(tuple, ended):
            dearest = float(to_go[past["episode"] == rows["episode"][end]].max())
            self.recent.append(None if rows["terminated"][end] else max(dearest, 0.0))
        del self.recent[:-_EPISODES]
