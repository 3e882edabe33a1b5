"""Small closed loops whose regions of attraction are known."""

import numpy as np

import slc
from slc.algos.ops import numpy_ops
from slc.algos.regulator import Regulator
from slc.analysis.controller import Controller


def scalar(dynamics, reach=1.0, limit=2.0, **more):
    """x' = dynamics(x, u), with |u| ≤ 1."""
    return slc.Plant(
        lambda x, u: [dynamics(x[0], u[0])],
        **{"discrete": True, "dt": 1.0, "equilibrium_action": [0.0]} | more,
        action_bounds=(-1, 1),
        start_bounds=([-reach], [reach]),
        limits=(-limit, limit),
        Q=[1],
        R=[1],
    )


def feedback(*gain):
    """u = clip(-gain · x, ±1)."""
    law = Regulator(
        np.array([gain], float), np.zeros(len(gain)), np.zeros(1), *np.array([[-1.0], [1]])
    )
    return Controller(law, law, law)


def prove(controller, plant=None, seconds=0.3, **more):
    return slc.prove(controller, plant, seconds=seconds, quiet=True, **more)


def starts_in(proof, count, seed=0):
    """Starts from the proved cells, half of them on faces and corners. Small cells count as much
    as large ones, since they lie at the edge of the set."""
    rng, (low, high) = np.random.default_rng(seed), proof.boxes()
    cell = rng.integers(len(low), size=count)
    share = np.clip(rng.uniform(-0.5, 1.5, (count, low.shape[1])), 0, 1)
    return np.clip(low[cell] + share * (high - low)[cell], low[cell], high[cell])


def failures(model, law, states, steps=3000, near=1e-6):
    """How many of these starts pass a limit or do not arrive, on the plant's own simulation."""
    lost = 0
    for step in range(steps):
        action = law(np.zeros((len(states), 0)), model.observe(states, numpy_ops), numpy_ops)[1]
        states, _, excess = model.simulate(states, action)
        safe = excess <= 0
        lost += np.count_nonzero(~safe)
        if step % 10 == 0 or not safe.all():
            away = np.abs(model.error(states, numpy_ops) / model.scale).max(axis=1) > near
            states = states[safe & away]
        if not len(states):
            break
    return lost + len(states)
