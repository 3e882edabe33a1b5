"""Policies with a core: they are the LQR near the goal, and runs end no worse than it."""

import importlib
from functools import cache

import control
import gymnasium as gym
import numpy as np
import pytest
import torch

import slc
from benchmarks.plants import dc_motor
from slc.backends import backend_part
from slc.errors import Interrupted, PlantError, SettingsError
from slc.registry import REGISTRY
from slc.runs.display import comparison_text
from slc.training.homecoming import Trial
from tests.algos.steps import array
from tests.lopsided import Lopsided
from tests.short_runs import short_run

ANGLES, SPEEDS = np.random.default_rng(0).uniform(-1, 1, (2, 50)) * [[3], [6]]


def seen(angle, speed):
    return np.float32(np.c_[np.cos(angle), np.sin(angle), speed])


def wheeled_robot():
    return slc.Plant(
        lambda x, u: [(u[0] - 1) * np.cos(x[2]), (u[0] - 1) * np.sin(x[2]), u[1]],
        dt=0.1,
        action_bounds=([0, -1], [2, 1]),
        start_bounds=([-1, -1, -1], [1, 1, 1]),
        Q=1,
        R=0.1,
        max_steps=50,
    )


@cache
def on_pendulum(algo):
    return short_run(algo).agent


def test_near_the_goal_a_trained_policy_is_pendulums_textbook_lqr(any_algo):
    # ω' = ω + 0.05 (15 θ + 3 u), then θ' = θ + 0.05 ω'.
    A, B = [[1.0375, 0.05], [0.75, 1]], [[0.0075], [0.15]]
    gain = control.dlqr(A, B, np.diag([1, 0.1]), 0.001)[0]
    agent, near = on_pendulum(any_algo), np.c_[ANGLES, SPEEDS] / 100
    np.testing.assert_allclose(agent.act(seen(*near.T)), -near @ gain.T, atol=1e-5)
    assert agent.act([1, 0, 0]) == 0
    far = np.clip(-np.c_[ANGLES, SPEEDS] @ gain.T, -2, 2)
    assert np.abs(agent.act(seen(ANGLES, SPEEDS)) - far).max() > 1e-3


def test_the_released_recipe_loads_a_core_and_then_weights_without_one(any_algo, backend, tmp_path):
    env, obs = gym.make("Pendulum-v1"), seen(ANGLES, SPEEDS)
    kind = getattr(importlib.import_module(f"slc.{backend}"), REGISTRY[any_algo].module)
    phi = {"phi": "pendulum_energy"} if REGISTRY[any_algo].has_prior else {}
    module = kind(env.observation_space, env.action_space, hidden_sizes=[16, 16], **phi)
    plain = [short_run(core=None, steps=60).agent] if any_algo == "latc" else []
    for agent in (on_pendulum(any_algo), *plain):
        if backend == "pytorch":
            module.load_state_dict(torch.load(agent.export("m.pt"), weights_only=True))
        else:
            backend_part("tf2", "export").save_weights(agent.new_module("tf2"), tmp_path)
            module.load_weights("weights_checkpoint.weights.h5")
        np.testing.assert_allclose(array(module(obs)), agent.act(obs), atol=1e-4)
        np.testing.assert_allclose(array(module.value(obs)), agent.value(obs), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("algo", ["latc", "ppo"])
def test_the_distribution_is_about_the_cores_action(algo, backend, monkeypatch):
    agent, obs = on_pendulum(algo), seen(ANGLES / 200, SPEEDS / 200)
    pi = agent.new_module(backend).pi
    monkeypatch.setattr(type(pi), "noise_like", lambda self, x: 0.0 * x + 0.1)
    action, log_density = pi(obs)
    assert (array(action) > agent.act(obs)).all()
    theirs = pi.distribution(obs).log_prob(action + 0.0)
    np.testing.assert_allclose(array(log_density), array(theirs), atol=1e-3)


def test_a_run_that_learns_nothing_good_returns_the_lqr(algo, capsys):
    run = short_run(algo, env=dc_motor, keep_best=True, lr_a=0.3, quiet=False)
    states = run.agent.typical_observations(100)
    for agent in (run.agent, slc.load(run.dir)):
        np.testing.assert_allclose(agent.act(states), dc_motor().lqr()(states), atol=1e-9)
    output = capsys.readouterr().out
    assert "Core: the plant's LQR" in output
    assert "Kept the bare LQR" in output


def test_with_no_lqr_the_policy_gives_the_goals_action_there(any_algo):
    phi = {"phi": slc.priors.Quadratic([1, 1, 1])} if any_algo == "ppo_phi" else {}
    agent = short_run(any_algo, env=wheeled_robot, **phi).agent
    assert agent.config.settings.core == "goal"
    assert agent.act([0, 0, 0]) == pytest.approx([1, 0], abs=1e-12)
    assert np.abs(agent.act([0.05, 0.05, 0.05]) - [1, 0]).max() > 1e-6


@pytest.mark.parametrize(
    ("keywords", "core"),
    [
        ({}, "lqr"),
        ({"core": None}, None),
        ({"core": "none"}, None),
        ({"preset": "slc"}, None),
        ({"env": Lopsided}, None),
    ],
)
def test_which_runs_have_a_core(keywords, core):
    assert short_run(steps=1, **keywords).agent.config.settings.core == core


def test_a_core_that_cannot_be_had_is_refused():
    for env in (Lopsided, wheeled_robot):
        with pytest.raises(PlantError, match="core='lqr' needs"):
            short_run(env=env, core="lqr", out="run")


def test_borrowed_weights_get_the_new_plants_lqr():
    first = short_run(out="first")
    second = short_run(start_policy="first", env_kwargs={"g": 5.0}, steps=1)
    gain = control.dlqr(
        [[1.01875, 0.05], [0.375, 1]], [[0.0075], [0.15]], np.diag([1, 0.1]), 0.001
    )[0]
    assert second.agent.regulator.gain == pytest.approx(gain)
    assert np.array_equal(second.agent.config.core.scale, first.agent.config.core.scale)
    with pytest.raises(SettingsError, match="start_policy has core"):
        short_run(start_policy="first", core=None)


def test_a_resumed_run_keeps_the_policy_that_an_unbroken_one_does(any_algo):
    def interrupt(metrics, agent):
        raise KeyboardInterrupt

    whole = short_run(any_algo, keep_best=True).agent
    with pytest.raises(Interrupted):
        short_run(any_algo, keep_best=True, out="run", callback=interrupt)
    for name, weight in slc.resume("run").agent.weights.items():
        np.testing.assert_array_equal(weight, whole.weights[name])


@pytest.mark.parametrize("cost", [lambda x, u: (x[0] - 3) ** 2, lambda x, u: (u[0] - 0.6) ** 2])
def test_a_cost_that_does_not_ask_for_the_default_goal_gets_no_core(cost):
    box = {"action_bounds": (-5, 5), "start_bounds": (-1, 1)}
    run = short_run(env=lambda: slc.Plant(lambda x, u: u - x, dt=0.1, cost=cost, **box), steps=1)
    assert run.agent.config.core is None


def test_the_summary_compares_costs_only_where_neither_fails():
    ours = Trial(np.array([2.0, 90.0]), np.array([False, False]), np.array([True, True]))
    bare = Trial(np.array([3.0, 1.0]), np.array([False, True]), np.array([True, False]))
    assert comparison_text(ours, bare, "LQR") == (
        "Of 2 starts, 100.0% come home; with the LQR alone, 50.0% come home and 50.0% fail. "
        "On the 1 that neither fails, the mean cost is 2, against 3."
    )
