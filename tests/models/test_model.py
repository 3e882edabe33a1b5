import math

import numpy as np
import pytest

import slc
from slc.algos.ops import numpy_ops
from tests.algos.steps import ops_of
from tests.models.cases import model_of

FORMS = [
    "({} + {})",
    "({} - {})",
    "({} * {})",
    "({} / (2 + {} ** 2))",
    "math.sin({})",
    "np.cos({})",
    "np.tanh({})",
    "math.exp(-abs({}))",
    "math.log(1 + {} ** 2)",
    "np.sqrt(0.5 + {} ** 2)",
    "(1 + abs({})) ** -1.3",
    "max({}, {})",
    "np.minimum({}, {})",
    "np.clip({}, -0.7, 0.6)",
    "math.atan2({}, 2 + np.sin({}))",
    "({} if {} > {} + 0.1 else {})",
    "np.where({} <= {} - 0.1, {}, 1)",
    "np.interp({}, [-1, 0.2, 1], [1, -1, 0.5])",
    "(np.sign({} + 0.3) * {})",
]


def expression(rng, depth):
    if depth == 0:
        return rng.choice(["x[0]", "x[1]", "x[2]", "u[0]", "k", f"({rng.normal():.3f})"])
    form = rng.choice(FORMS)
    return form.format(*(expression(rng, depth - 1) for _ in range(form.count("{}"))))


def random_case(seed):
    rng = np.random.default_rng(seed)
    source = f"lambda x, u, k: [{', '.join(expression(rng, 3) for _ in range(3))}]"
    function = eval(source, {"np": np, "math": math})
    model = model_of(function, 3, discrete=True, parameters={"k": 0.4}, equilibrium_action=0)
    points = rng.uniform(-2, 2, (16, 5))

    def true(rows):
        return np.array([function(row[:3], row[3:4], row[4]) for row in rows])

    slopes = [(true(points + d) - true(points - d)) / 2e-6 for d in 1e-6 * np.eye(5)]
    return model, points, true(points), np.stack(slopes, -1)


@pytest.mark.parametrize("seed", range(40))
def test_random_expressions_and_their_slopes_agree_with_the_function(seed):
    model, points, values, slopes = random_case(seed)
    x, u, k = points[:, :3], points[:, 3:4], {"k": points[:, 4]}
    np.testing.assert_allclose(model.step(x, u, k, numpy_ops).state, values, atol=1e-12)
    in_floats = model.simulate(x[:1], u[:1], {"k": k["k"][:1]}).state
    np.testing.assert_allclose(in_floats, values[:1], atol=1e-12)
    exact = model.slopes(x, u, k, numpy_ops, by=["k"])
    np.testing.assert_allclose(np.concatenate(exact[1:], -1), slopes, atol=1e-7)


def test_they_agree_in_each_backend_and_so_do_its_gradients(backend):
    xp = ops_of(backend)
    for seed in range(100, 112):
        model, points, values, slopes = random_case(seed)

        def total(z, model=model):
            state = model.step(z[:, :3], z[:, 3:4], {"k": z[:, 4]}, xp).state
            return xp.sum(state), state

        z = xp.asarray(points)
        (gradient,), state = xp.gradient(total, [z])
        np.testing.assert_allclose(xp.stop_gradient(state), values, atol=2e-5)
        np.testing.assert_allclose(gradient, slopes.sum(axis=1), atol=2e-4)
        exact = model.slopes(z[:, :3], z[:, 3:4], {"k": z[:, 4]}, xp)
        np.testing.assert_allclose(exact.by_state, slopes[:, :, :3], atol=2e-4)


def test_a_branch_not_taken_leaves_gradients_finite(backend):
    def dynamics(x, u):
        return [math.sqrt(x[0]) if x[0] > 0 else 0, 1 / x[1] if x[1] else np.sqrt(max(x[0], 0))]

    xp, model = ops_of(backend), model_of(dynamics, discrete=True)
    x, u = xp.asarray([[-1.0, 0.0], [4.0, 2.0]]), xp.asarray([[0.0], [0.0]])
    (gradient,), _ = xp.gradient(lambda x: (xp.sum(model.step(x, u, None, xp).state), 0), [x])
    np.testing.assert_allclose(gradient, [[0, 0], [0.25, -0.25]])
    np.testing.assert_allclose(xp.sum(model.slopes(x, u, None, xp).by_state, 1), gradient)


def test_parameters_vary_by_row_or_all_at_once():
    model = model_of(lambda x, u, rate: -rate * x, 1, parameters={"rate": 1})
    x, u, rates = np.ones((3, 1)), np.zeros((3, 1)), np.array([0.5, 1, 1e3])
    found = model.simulate(x, u, {"rate": rates}).state[:, 0]
    np.testing.assert_allclose(found, np.exp(-0.1 * rates), atol=1e-4)
    assert model.step(x, u, {"rate": 20}, numpy_ops).state[0] == pytest.approx([math.exp(-2)])
    slope = model.slopes(x, u, None, numpy_ops, by=["rate"]).by_parameter
    assert slope[0, 0, 0] == pytest.approx(-0.1 * math.exp(-0.1), rel=1e-4)
    with pytest.raises(slc.SlcError, match="Did you mean 'rate'"):
        model.step(x, u, {"rat": 1.0}, numpy_ops)


def test_the_excess_is_the_scaled_distance_past_a_limit_or_nan():
    model = model_of(lambda x, u: np.log(x), 1, discrete=True, limits=(-1, 1), start_bounds=(0, 1))
    with np.errstate(all="ignore"):
        step = model.step(np.array([[1], [math.e**2], [-1]]), np.zeros((3, 1)), None, numpy_ops)
    np.testing.assert_allclose(step.excess, [-2, 2, np.nan])
