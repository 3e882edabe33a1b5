"""Adam on flat vectors, so that both backends take exactly the same step."""

import math

import numpy as np

from slc.algos.ops import Array, Arrays, Ops

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8


def adam_state(groups: Arrays) -> Arrays:
    """Each group of parameters with its two moments at zero, and the count of updates."""
    moments = {f"{name}_{m}": np.zeros_like(value) for name, value in groups.items() for m in "mv"}
    return {**groups, **moments, "count": np.zeros((), np.float32)}


class Adam:
    """One update's steps (Kingma and Ba 2015, algorithm 1), gathered in a new `state`.

    Epsilon is added after the bias correction, as in the paper and in PyTorch.
    """

    def __init__(self, state: Arrays, xp: Ops, epsilon: float = EPSILON) -> None:
        count = state["count"] + 1.0
        self.state = {**state, "count": count}
        self.xp = xp
        spread_correction = xp.sqrt(_one_minus_power(BETA2, count, xp))
        self.gain = spread_correction / _one_minus_power(BETA1, count, xp)
        self.epsilon = epsilon * spread_correction

    def step(self, group: str, gradient: Array, rate: Array) -> Array:
        """Move one group against its gradient, and return its new value."""
        xp, state = self.xp, self.state
        m = state[f"{group}_m"] = xp.lerp(state[f"{group}_m"], gradient, 1 - BETA1)
        v = state[f"{group}_v"] = xp.lerp(state[f"{group}_v"], xp.square(gradient), 1 - BETA2)
        state[group] = state[group] - (rate * self.gain) * m / (xp.sqrt(v) + self.epsilon)
        return state[group]


def _one_minus_power(beta: float, count: Array, xp: Ops) -> Array:
    # 1 - βⁿ through tanh: the plain form loses four digits in float32 on the first steps.
    half = xp.tanh(-0.5 * math.log(beta) * count)
    return 2.0 * half / (1.0 + half)


def clip_norm(gradient: Array, limit: float, xp: Ops) -> Array:
    """Shorten a network's whole gradient to at most `limit`."""
    norm = xp.sqrt(xp.sum(xp.square(gradient)))
    return gradient * (limit / xp.clip(norm, limit, math.inf))
