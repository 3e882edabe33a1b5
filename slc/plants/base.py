"""What all our plants share: a float64 state, clipped actions, and a reward of minus the cost."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from slc.errors import PlantError


class CostPlant(gym.Env[np.ndarray, np.ndarray]):
    """A plant whose signal is known to be minus a cost."""

    action_space: gym.spaces.Box
    state: np.ndarray
    time_step: int

    dt: float = 1.0
    """Seconds, or the plant's own unit of time, in one step."""
    action_disturbance: Any = 0.0
    """Added to each action after it is clipped, so that it can exceed the actuator's limit."""

    def __init__(
        self,
        start: tuple[np.ndarray, np.ndarray],
        actions: tuple[np.ndarray, np.ndarray],
        obs_size: int,
    ) -> None:
        self.start_low, self.start_high = start
        self.action_space = gym.spaces.Box(*actions, dtype=np.float64)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (obs_size,), np.float64)

    def advance(self, state: np.ndarray, action: np.ndarray) -> np.ndarray:
        """The state one step later."""
        raise NotImplementedError

    def judge(self, action: np.ndarray) -> tuple[float, bool]:
        """The cost of the step that led to the present state, and whether that is a failure."""
        raise NotImplementedError

    def tracking(self) -> tuple[np.ndarray, np.ndarray]:
        """The tracked quantities, and their references."""
        raise NotImplementedError

    def observe(self) -> np.ndarray:
        return self.state.copy()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Start from a random state, or from `options["state"]`."""
        super().reset(seed=seed)
        for name in (options or {}).keys() - {"state"}:
            raise PlantError(f"reset has no option {name!r}. Its one option is 'state'.")
        state = (options or {}).get("state")
        if state is None:
            state = self.np_random.uniform(self.start_low, self.start_high)
        self.state, self.time_step = np.array(state, float, ndmin=1), 0
        if self.state.shape != self.start_low.shape or not np.isfinite(self.state).all():
            raise PlantError(f"The state should be {len(self.start_low)} finite numbers: {state!r}")
        return self.observe(), self._info()

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        action = np.minimum(np.maximum(action, self.action_space.low), self.action_space.high)
        self.state = self.advance(self.state, action + self.action_disturbance)
        self.time_step += 1
        cost, failed = self.judge(action)
        return self.observe(), -cost, failed, False, self._info()

    def _info(self) -> dict[str, Any]:
        value, reference = self.tracking()
        return {
            "reference": reference,
            "state_of_interest": value,
            "reference_error": value - reference,
        }


def jacobian(
    function: Callable[[np.ndarray], np.ndarray], at: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    """Central differences, with steps in proportion to each variable's usual size."""
    steps = 1e-5 * np.where(sizes > 0, sizes, 1.0)
    columns = [(function(at + d) - function(at - d)) / (2 * d.sum()) for d in np.diag(steps)]
    return np.stack(columns, axis=1)
