"""`lac`, `latc` and `sac` with the signatures of stable-learning-control, for either backend."""

from collections.abc import Callable
from typing import Any

from slc.agents.agent import Agent
from slc.api.run import run
from slc.training.experience import Experience

Result = tuple[Agent, Experience]
EntryPoint = Callable[..., Result]


def entry_points(backend: str, twin_critic: type) -> tuple[EntryPoint, EntryPoint, EntryPoint]:
    def train(algo: str, env_fn: Any, **keywords: Any) -> Result:
        result = run(algo, backend, env_fn, **keywords)
        return result.agent, result.replay_buffer

    def lac(
        env_fn: Any,
        actor_critic: Any = None,
        ac_kwargs: dict[str, Any] | None = None,
        opt_type: str = "minimize",
        **settings: Any,
    ) -> Result:
        """Train LAC on a plant that returns a cost. Returns (policy, replay buffer)."""
        return train(
            "lac",
            env_fn,
            actor_critic=actor_critic,
            ac_kwargs=ac_kwargs,
            opt_type=opt_type,
            **settings,
        )

    def latc(env_fn: Any, actor_critic: Any = None, *args: Any, **kwargs: Any) -> Result:
        """`lac` with twin critics."""
        return lac(env_fn, actor_critic or twin_critic, *args, **kwargs)

    def sac(
        env_fn: Any,
        actor_critic: Any = None,
        ac_kwargs: dict[str, Any] | None = None,
        opt_type: str = "maximize",
        **settings: Any,
    ) -> Result:
        """Train SAC on a plant that returns a reward. Returns (policy, replay buffer)."""
        return train(
            "sac",
            env_fn,
            actor_critic=actor_critic,
            ac_kwargs=ac_kwargs,
            opt_type=opt_type,
            **settings,
        )

    return lac, latc, sac
