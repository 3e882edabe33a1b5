"""Replaying suspect starts on the plant and the controller themselves."""

import numpy as np

from slc.algos.controller import NO_MEMORY, ControlLaw
from slc.algos.ops import numpy_ops
from slc.models.model import Model
from slc.models.signals import listed

_STEPS = 2000
_AWAY = 1e-9
"""A start that stays further than this from the goal, over each state's scale, has not arrived."""


def replay(
    model: Model, law: ControlLaw, starts: np.ndarray, steps: int
) -> tuple[np.ndarray, str] | tuple[None, None]:
    """The first start to pass a limit, or else one that stops nearing the goal, and its fate."""
    memory = getattr(model, "first_memory", NO_MEMORY)  # a servo's, after the plant's own states
    own = len(model.states) - len(memory)
    if len(starts):
        starts = np.hstack([starts[:, :own], np.tile(memory, (len(starts), 1))])
    states, distances = starts, []
    for step in range(1, max(steps, _STEPS) * bool(len(starts)) + 1):
        action = law(np.zeros((len(states), 0)), model.observe(states, numpy_ops), numpy_ops)[1]
        states, _, excess = model.simulate(
            states, np.clip(action, model.action_low, model.action_high)
        )
        if not (excess <= 0).all():
            first = int(np.argmin(excess <= 0))
            what = "passes a limit" if excess[first] > 0 else "leaves its equations' domain"
            return starts[first, :own], f"{what} in sample {step:,}"
        distances.append(np.abs(model.error(states, numpy_ops) / model.scale).max(axis=1))
        if distances[-1].max() < _AWAY:
            break
        if step % 500 == 0 and step >= steps:
            _, _, before, last = (part.max(axis=0) for part in np.array_split(distances, 4))
            lost = (last >= before * (1 - 1e-6)) & (last > _AWAY)
            if lost.any():
                first = int(lost.argmax())
                return starts[first, :own], (
                    f"was no longer nearing the goal after {step:,} simulated samples, and ended "
                    f"at {listed(model.states, states[first])}"
                )
    return None, None
