"""One or many plants, stepped together. The caller resets each, so no step spans a reset."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pickle import PicklingError
from typing import Any, Protocol

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from slc.errors import PlantError
from slc.plants.adapter import AdaptedPlant
from slc.plants.processes import GRACE_SECONDS, kill_family, lead_family
from slc.plants.source import PlantSource

Step = tuple[np.ndarray, Sequence[float], Sequence[bool], Sequence[bool]]
_NO_WORKERS = (
    "A plant's worker process did not start, and has printed why. Workers import your script, "
    'so it must call slc.run under `if __name__ == "__main__":`.'
)


class Fleet(Protocol):
    def reset(self, seeds: Sequence[int | None]) -> np.ndarray:
        """Reset each plant that has a seed. Returns the observations of all."""

    def step(self, actions: np.ndarray) -> Step:
        """Observations, signals, terminations and truncations."""

    def close(self) -> None: ...


class Solo:
    """One plant. A vector environment's bookkeeping would take longer than most plants' steps."""

    def __init__(self, plant: AdaptedPlant) -> None:
        self.plant = plant

    def reset(self, seeds: Sequence[int | None]) -> np.ndarray:
        return self.plant.reset(seed=seeds[0])[0][None]

    def step(self, actions: np.ndarray) -> Step:
        obs, reward, terminated, truncated, _ = self.plant.step(actions[0])
        return obs[None], (reward,), (terminated,), (truncated,)

    def close(self) -> None:
        self.plant.close()


class Vector:
    """Several plants in one of Gymnasium's vector environments."""

    def __init__(self, envs: VectorEnv) -> None:
        self.envs = envs

    def reset(self, seeds: Sequence[int | None]) -> np.ndarray:
        options = {"reset_mask": np.array([seed is not None for seed in seeds])}
        obs, _ = self._call(self.envs.reset, seed=list(seeds), options=options)
        return np.asarray(obs)

    def step(self, actions: np.ndarray) -> Step:
        obs, rewards, terminated, truncated, _ = self._call(self.envs.step, actions)
        return obs, rewards.tolist(), terminated.tolist(), truncated.tolist()

    def close(self) -> None:
        self.envs.close()

    def _call(self, method: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            result = method(*args, **kwargs)
        except (EOFError, ConnectionError) as error:
            raise PlantError("A plant's worker process died.") from error
        infos = result[-1]
        if "error" in infos:
            raise PlantError(infos["error"][infos["_error"]][0])
        return result


class _Member(gym.Wrapper[Any, Any, Any, Any]):
    """Drops `info`, which is slow to gather, and reports errors in it so that workers live on."""

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        try:
            return self.env.reset(seed=seed)[0], {}
        except PlantError as error:
            return self.observation_space.sample(), {"error": str(error)}

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        try:
            return *self.env.step(action)[:4], {}
        except PlantError as error:
            return self.observation_space.sample(), 0.0, False, False, {"error": str(error)}


def _in_worker(source: PlantSource, index: int, parent: int) -> _Member:
    if os.getpid() != parent:
        lead_family()
    return _Member(source.make(index))


class _Workers(AsyncVectorEnv):
    def __init__(self, source: PlantSource, count: int) -> None:
        self.parent_pipes, self.processes = [], []
        makers = [partial(_in_worker, source, i, os.getpid()) for i in range(count)]
        try:
            super().__init__(makers, context="spawn", autoreset_mode=AutoresetMode.DISABLED)
        except BaseException:
            self.close()
            raise

    def close_extras(self, timeout: float | None = None, terminate: bool = False) -> None:
        """Gymnasium would first wait for every worker's answer, and one may never come."""
        for pipe in filter(None, self.parent_pipes):
            with suppress(OSError):
                pipe.send(("close", None))
        deadline = time.monotonic() + GRACE_SECONDS
        for process in self.processes:
            if process.pid is not None:
                process.join(max(deadline - time.monotonic(), 0))
                kill_family(process.pid)
                process.kill()
                process.join()


def launch(source: PlantSource, count: int, in_workers: bool) -> Fleet:
    """Start `count` plants, in this process or each in a spawned one."""
    if in_workers:
        try:
            return Vector(_Workers(source, count))
        except (EOFError, ConnectionError) as error:
            raise PlantError(_NO_WORKERS) from error
        except (TypeError, PicklingError) as error:
            raise PlantError(
                f"The function that makes the plant cannot be sent to a worker: {error}."
            ) from error
    plants = source.copies(count)
    if count == 1:
        return Solo(plants[0])
    members = [partial(_Member, plant) for plant in plants]
    return Vector(SyncVectorEnv(members, autoreset_mode=AutoresetMode.DISABLED))
