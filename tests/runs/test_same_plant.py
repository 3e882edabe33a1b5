"""A run is resumed and judged on the plant that it trained on, and notices when that changes."""

import json
import sys
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from click.testing import CliRunner

import slc
from slc.cli import main
from slc.plants import CartPoleCost
from slc.plants.source import PlantSource
from slc.runs.plant_sample import same_behaviour, take_sample
from tests.short_runs import short_run

MODULE = """
import gymnasium as gym
import slc

RATE = -5.0


def make(gain=0.0):
    return slc.Plant(
        lambda x, u: [RATE * x[0] + gain * u[0]], dt=0.1, action_bounds=(-1, 1),
        start_bounds=([-1], [1]), Q=[1], R=[1e-9],
    )


gym.register("Own-v0", make)
gym.register("Strong-v0", make, kwargs={"gain": 9.0})
"""


@pytest.fixture
def own(tmp_path, monkeypatch):
    Path("own_plant.py").write_text(MODULE)
    monkeypatch.syspath_prepend(tmp_path)
    yield __import__("own_plant")
    del sys.modules["own_plant"], gym.registry["Own-v0"], gym.registry["Strong-v0"]


def score(agent, env=None):
    return slc.evaluate(agent, env, episodes=1).returns[0]


def test_env_kwargs_override_a_partial_in_training_and_in_every_check():
    plant = partial(CartPoleCost, length=1)
    agent = short_run(env=plant, env_kwargs={"length": 2}, out="run").agent
    trained = score(agent, lambda: CartPoleCost(length=2))
    assert score(agent) == score(agent, plant) == score(slc.load("run", env=plant)) == trained
    assert score(slc.resume("run", env=plant).agent) == trained
    another = score(agent, partial(CartPoleCost, length=3))
    assert another == score(agent, lambda: CartPoleCost(length=3)) != trained


@pytest.mark.parametrize("first", ["own_plant:Own-v0", "own_plant:make", None])
def test_env_kwargs_apply_however_the_plant_is_named(own, first):
    agent = short_run(env=first or own.make, env_kwargs={"gain": 2}, out="run").agent
    trained = score(agent, lambda: own.make(2))
    assert trained != score(agent, lambda: own.make())
    for name in ("Own-v0", "own-V0", "Own", "own_plant:make", "own_plant.py:make", own.make):
        assert score(agent, name) == trained
    assert score(agent, "Strong-v0") == score(agent, lambda: own.make(9))
    assert score(slc.resume("run", env="own-v0").agent) == score(slc.load("run")) == trained


def test_a_run_that_trains_on_under_another_id_is_judged_on_that_plant(own):
    short_run(env="Own-v0", out="run")
    agent = slc.resume("run", 300, env="Strong-v0").agent
    assert score(slc.load("run")) == score(agent, lambda: own.make(9))


def test_a_run_that_trains_on_with_a_function_keeps_its_id_only_for_the_same_plant(own):
    short_run(env="Own-v0", env_kwargs={"gain": 2}, out="run")
    assert slc.resume("run", env=own.make).agent.config.env == "Own-v0"
    slc.resume("run", 300, env=lambda: own.make(9))
    with pytest.raises(slc.SlcError, match="again as env"):
        score(slc.load("run"))


def test_a_function_that_is_named_is_recorded_with_the_run(own):
    short_run(env="own_plant:make", env_kwargs={"gain": 2}, out="run")
    for command in ("resume run --steps 300", "eval run --episodes 1"):
        assert CliRunner().invoke(main, command.split()).exit_code == 0
    with pytest.raises(slc.SlcError, match="functions and classes: make"):
        PlantSource("own_plant:maek")


@pytest.mark.parametrize(
    ("name", "message"), [("os:mkdir", "part of Python"), ("numpy:save", "pass it again as env")]
)
def test_a_runs_folder_cannot_have_an_installed_function_called(name, message):
    path = short_run().dir / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"env": name}))
    with pytest.raises(slc.SlcError, match=message):
        slc.evaluate(slc.load(path.parent))


def test_a_bundled_plant_stands_in_where_stable_gym_cannot_be_imported(tmp_path, monkeypatch):
    Path("stable_gym.py").write_text("raise AttributeError('no such wrapper')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.warns(UserWarning, match="no such wrapper.*stands in"):
        assert PlantSource("stable_gym:CartPoleCost-v1").make().name == "slc/CartPoleCost-v1"


def ledger():
    return json.loads(Path("run/stability.json").read_bytes())


def test_a_verdict_falls_with_a_sign_in_the_equations(own):
    assert short_run(env="own_plant:make", until="stable", out="run", steps=1000).stable
    looks = ledger()["looks"]
    assert (slc.resume("run").stable, ledger()["looks"]) == (True, looks)
    own.RATE = -4.0
    with pytest.warns(UserWarning, match="plant has changed"):
        assert slc.resume("run").stable
    assert [look["at_step"] for look in ledger()["looks"][len(looks) :]] == [looks[-1]["at_step"]]
    own.RATE = 0.5
    with pytest.warns(UserWarning, match="plant has changed|without passing"):
        assert not slc.resume("run").stable
    assert not ledger()["stable"]


def sample(make):
    source = PlantSource(make)
    return take_sample(source, source.make())


def pendulum(noise=None, **keywords):
    plant = gym.make("Pendulum-v1", **keywords)
    return gym.wrappers.TransformObservation(plant, noise, None) if noise else plant


def test_a_small_change_shows_and_rounding_does_not():
    assert not same_behaviour(sample(pendulum), sample(partial(pendulum, g=10.01)))
    assert same_behaviour(sample(pendulum), sample(partial(pendulum, g=10 + 1e-9)))
    assert not same_behaviour(sample(pendulum), sample(partial(pendulum, max_episode_steps=99)))


@pytest.mark.parametrize("kind", ["normal", "quantised", "rare"])
def test_noise_that_no_seed_controls_raises_no_alarm_and_hides_no_sign(kind):
    rng = np.random.default_rng(0)
    noise = {
        "normal": lambda obs: obs + rng.normal(0, 0.02, 3),
        "quantised": lambda obs: np.round(obs + rng.normal(0, 0.01, 3), 1),
        "rare": lambda obs: obs + 0.5 * (rng.random(3) < 0.003),
    }[kind]
    first, *others = (sample(partial(pendulum, noise)) for _ in range(10))
    assert all(same_behaviour(first, other) for other in others)
    assert not same_behaviour(first, sample(partial(pendulum, noise, g=-10)))
