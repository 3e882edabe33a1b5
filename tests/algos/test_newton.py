import control
import numpy as np
import pytest

from slc.algos.newton import Expansion, newton_steps


def expansion(A, B, Q, R, state, action, bound=np.inf):
    """One step of x' = Ax + Bu at a cost of x'ᵀQx' + uᵀRu."""
    jacobian, after = np.hstack([A, B]), A @ state + B @ action
    slope = 2 * after @ Q @ jacobian + np.append(0 * state, 2 * R @ action)
    parts = jacobian, slope, 0 * state, 0 * state, -bound - action, bound - action, np.array(0.0)
    return after, parts


def steps_for(A, B, Q, R, P, state, actions, bound=np.inf, radius=1e9):
    rows = []
    for action in actions:
        state, parts = expansion(A, B, Q, R, state, action, bound)
        rows.append(parts)
    local = Expansion(*(np.array(column)[:, None] for column in zip(*rows, strict=True)))
    final = 2 * (P - Q)
    return newton_steps(local, (2 * Q, 2 * R), ((final @ state)[None], final[None]), 1.0, radius)


@pytest.mark.parametrize("seed", range(5))
def test_from_any_actions_one_step_leads_to_the_lqr(seed):
    rng, inputs = np.random.default_rng(seed), 1 + seed % 2
    A, B, Q, R = rng.normal(size=(3, 3)), rng.normal(size=(3, inputs)), np.eye(3), np.eye(inputs)
    K, P, _ = control.dlqr(A, B, Q, R)
    state, actions = rng.normal(size=3), rng.normal(size=(6, inputs))
    changes, curvatures = steps_for(A, B, Q, R, P, state, actions)
    for action, change, curvature in zip(actions, changes[:, 0], curvatures[:, 0], strict=True):
        assert action + change == pytest.approx(-K @ state, rel=1e-4, abs=1e-4)
        assert curvature == pytest.approx(2 * (R + B.T @ P @ B), rel=1e-5)
        state = A @ state + B @ action


def test_a_long_step_is_shortened_and_keeps_its_gradient():
    one = np.eye(1)
    arguments = one, one, one, one, one, np.array([10.0]), np.zeros((1, 1))
    change, curvature = steps_for(*arguments, radius=1.0)
    assert (change.item(), -(curvature * change).item()) == (-1, 20)  # the slope of (10 + u)² + u²
