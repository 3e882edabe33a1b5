import math

import numpy as np
import pytest

from slc import priors
from slc.errors import SettingsError
from tests.algos.steps import assert_close

# Upright at rest, hanging at rest, and at the bottom with just the speed to reach the top.
PENDULUM = [[1.0, 0.0, 0.0], [-1.0, 0.0, 0.0], [-1.0, 0.0, math.sqrt(60)]]


def test_the_pendulums_priors_at_known_states(xp):
    obs = xp.asarray(PENDULUM)
    assert_close(priors.paper(obs, xp), [0, 2, 32])
    assert_close(priors.pendulum_energy(obs, xp), [0, math.sqrt(4.01) + 0.4, 0.5])


def test_a_quadratic_form_about_its_centre(xp):
    form = priors.Quadratic([[2, 1], [1, 3]], center=[1, -1])
    assert_close(form(xp.asarray([[1.0, -1.0], [2.0, 1.0]]), xp), [0, 2 + 4 + 12])


def test_the_lqr_prior_solves_the_riccati_equations_of_a_double_integrator():
    form = priors.lqr([[0, 1], [0, 0]], [0, 1], Q=1, R=1, continuous=True)
    assert_close(form.P, [[math.sqrt(3), 1], [1, math.sqrt(3)]], 1e-9)

    A, B, x, cost = np.array([[1, 0.1], [0, 1]]), np.array([[0], [0.1]]), np.array([1.0, -2.0]), 0
    promised = priors.lqr(A, B, [1, 2], 3)(x[None])
    _, gain = priors.solve_lqr(A, B, [1, 2], 3)
    for _ in range(1000):
        u = -gain @ x
        cost, x = cost + x**2 @ [1, 2] + 3 * u @ u, A @ x + B @ u
    assert promised == pytest.approx([cost])


def test_a_plant_that_cannot_be_stabilised_has_no_lqr():
    with pytest.raises(SettingsError, match="stabilisable"):
        priors.lqr(2, 0, 1, 1)
