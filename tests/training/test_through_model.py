"""mlac, against optima that are known."""

from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import minimize

import slc
from slc.errors import Interrupted, PlantError
from slc.training.schedules import Plateau
from tests.lopsided import Lopsided
from tests.short_runs import short_run

SMALL = {
    "num_envs": 128,
    "steps_per_epoch": 10_240,
    "hidden_sizes": [32, 32],
    "seed": 0,
    "quiet": True,
}


def cubic(unit=1.0):
    """x' = x + 0.2 (x³ + u), where the LQR is far too gentle."""
    return slc.Plant(
        lambda x, u: x + 0.2 * (x**3 / unit**2 + u * unit),
        dt=1,
        discrete=True,
        action_bounds=(-8, 8),
        start_bounds=(-1.5 * unit, 1.5 * unit),
        limits=(-3 * unit, 3 * unit),
        Q=unit**-2,
        R=1,
        max_steps=40,
    )


def least_cost(start):
    """By SciPy, over the states that the plant passes through."""

    def cost(path):
        before = np.append(start, path[:-1])
        return np.sum(path**2 + ((path - before) / 0.2 - before**3) ** 2)

    return minimize(cost, start * 0.7 ** np.arange(1, 41)).fun


@pytest.mark.parametrize("unit", [1.0, 1e-5])
def test_it_reaches_the_optimum_where_the_lqr_fails_and_stops_by_itself(unit):
    plant, run = cubic(unit), slc.run("mlac", "pytorch", lambda: cubic(unit), **SMALL)
    starts = [plant.reset(seed=seed)[0] / unit for seed in range(20)]
    best = np.array([least_cost(start) for start in starts])
    result = slc.evaluate(run.agent, episodes=20)
    assert slc.evaluate(plant.lqr(), plant, 20).terminated.any()
    assert not result.terminated.any()
    assert -result.returns.sum() == pytest.approx(best.sum(), rel=0.01)
    assert run.agent.value(np.array(starts) * unit).sum() == pytest.approx(best.sum(), rel=0.15)
    assert run.history["TotalEnvInteracts"][-1] < run.agent.config.settings.steps / 4


def test_it_keeps_to_a_speed_limit_that_the_lqr_breaks():
    def plant():
        box = {"start_bounds": ([-3, -0.1], [3, 0.1]), "limits": ([-9, -1], [9, 1])}
        return slc.Plant(
            lambda x, u: [x[1], u[0]],
            dt=0.1,
            action_bounds=(-5, 5),
            Q=[1, 0.01],
            R=0.01,
            max_steps=60,
            **box,
        )

    assert slc.evaluate(plant().lqr(), plant, 100).terminated.mean() > 0.5
    agent = slc.run("mlac", "pytorch", plant, **SMALL).agent
    assert not slc.evaluate(agent, episodes=100).terminated.any()


def test_its_value_is_zero_at_the_goal_alone():
    agent = short_run("mlac").agent
    assert agent.value([1, 0, 0]) == 0
    assert (agent.value([[-1, 0, 0], *agent.typical_observations(200)]) > 0).all()


def test_a_run_that_is_stopped_and_resumed_equals_an_unbroken_one():
    def interrupt(metrics, agent):
        raise KeyboardInterrupt

    whole = short_run("mlac", steps=400)
    with pytest.raises(Interrupted):
        short_run("mlac", steps=400, out="run", callback=interrupt)
    for name, weight in slc.resume("run").agent.weights.items():
        np.testing.assert_array_equal(weight, whole.agent.weights[name])
    assert slc.resume("run", 600).history["TotalEnvInteracts"][-1] == 600


@pytest.mark.parametrize(
    ("env", "reason"), [(Lopsided, "equations"), ("slc/Oscillator-v1", "equilibrium")]
)
def test_a_plant_that_it_cannot_train_on_is_refused_before_anything_is_written(env, reason):
    with pytest.raises(PlantError, match=f"{reason}.*Use latc"):
        slc.run("mlac", "pytorch", env)
    assert not list(Path().iterdir())


def test_the_rates_fall_over_as_many_steps_as_they_were_held():
    plateau = Plateau(total=1000)
    for steps, gain in ((10, 0.5), (20, 0.001), (30, -1)):
        plateau.improves(gain, steps)
        plateau.wait(steps, patience=20, stretch=1)
    assert [plateau.share(steps) for steps in (30, 45, 60)] == pytest.approx([1, 0.5, 0])
    assert [Plateau(total=40).share(steps) for steps in (20, 40)] == [1, 0]


def test_a_constant_in_the_cost_changes_nothing():
    def run(constant):
        def plant():
            box = {"action_bounds": (-5, 5), "start_bounds": (-1, 1)}
            return slc.Plant(
                lambda x, u: u + x**3, dt=0.1, cost=lambda x, u: constant + x @ x + u @ u, **box
            )

        return short_run("mlac", env=plant, steps=100).agent

    plain, raised = run(0), run(3)
    assert raised.value([0.8]) == pytest.approx(plain.value([0.8]), rel=0.02)
