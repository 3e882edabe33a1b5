"""Discrete actions through training, loading, resuming, the modules and the exports."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete

import slc
from slc.backends import backend_part
from slc.deployment import comparing
from slc.errors import ExportError
from slc.plants.disturbances import ActionNoise
from tests.algos.steps import array
from tests.plants.probes import Probe
from tests.short_runs import short_run

SPACES = {
    "sac": Discrete(3, start=-1),
    "latc": MultiDiscrete([[2, 3], [1, 3]], start=[[0, 4], [7, -1]]),
    "ppo": MultiBinary(2),
}
OBS = np.random.default_rng(0).uniform(-1, 1, (40, 2)).astype(np.float32)


@pytest.fixture(scope="module", params=SPACES)
def run(request, tmp_path_factory):
    """The probe itself asserts that each action is in its space."""
    space = SPACES[request.param]
    out = tmp_path_factory.mktemp("discrete")
    return short_run(request.param, env=lambda: Probe(actions=space), out=out, lr_a=0.03)


def test_a_loaded_agent_gives_the_same_members_of_the_space(run):
    loaded = slc.load(run.dir)
    assert (loaded.act(OBS) == run.agent.act(OBS)).all()
    for obs in OBS:
        assert loaded.config.action_space.contains(loaded.act(obs, deterministic=False))


def test_a_module_agrees_with_the_agent_and_with_its_framework(run, backend):
    agent, xp = run.agent, backend_part(backend, "layers").Layers.xp
    module, obs = agent.new_module(backend), xp.asarray(OBS)
    assert (array(module(obs)) == agent.act(OBS).reshape(len(OBS), -1)).all()
    assert array(module.value(obs)) == pytest.approx(agent.value(OBS), rel=1e-3, abs=1e-4)
    actions, log_probs = map(array, module.pi(obs))
    numbers = (actions[:, None] == module.pi.actions).all(-1).argmax(1)
    theirs = module.pi.distribution(obs).log_prob(xp.asarray(numbers.astype(np.float32)))
    assert log_probs == pytest.approx(array(theirs), abs=1e-5)


def test_the_c_code_passes_its_self_test(run, tmp_path):
    assert run.agent.export(tmp_path / "relay.c").exists()


@pytest.mark.parametrize("run", ["latc"], indirect=True)
@pytest.mark.parametrize("format", ["savedmodel", "pt2", "state_dict"])
def test_the_frameworks_formats_pass_their_check(run, format, tmp_path):
    assert run.agent.export(tmp_path / "relay", format).exists()


def test_an_export_that_is_off_by_one_is_no_near_miss(run):
    agent, probes = run.agent, comparing.probes_for(run.agent)
    wrong = comparing.actions_of(agent.law, probes)
    wrong[0, 0, 0] += 1
    with pytest.raises(ExportError, match="differ"):
        comparing.require_same_actions(
            "onnx", wrong, lambda x: comparing.actions_of(agent.law, x), probes, agent.interface
        )


class Switchboard(gym.Env):
    """Action 1 costs least when x = 0, and action 3 when x = 1. It looks them up by key."""

    observation_space, action_space = Box(0, 1, (1,)), Discrete(3, start=1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.integers(2)
        return np.float32([self.x]), {}

    def step(self, action):
        cost = {1: (1, 3), 2: (2, 2), 3: (3, 1)}[action][self.x]
        return self.reset()[0], -cost, False, False, {}


@pytest.mark.parametrize("algo", ["lac", "latc", "sac", "ppo"])
def test_each_algorithm_learns_the_known_values(algo):
    settings = {"steps": 1500, "steps_per_epoch": 1500, "gamma": 0.5, "lr_a": 1e-2, "lr_c": 2e-2}
    if algo != "ppo":
        settings |= {"steps_per_update": 10, "polyak": 0.8, "start_steps": 1000}
        settings |= {"alpha": 1e-3, "adaptive_temperature": False}
    agent = short_run(algo, env=Switchboard, **settings).agent
    assert agent.act([[0], [1]]).tolist() == [1, 3]
    assert np.abs(agent.value([[0], [1]])) == pytest.approx([2, 2], rel=0.1)
    if algo != "ppo":
        assert np.abs(agent.value([[0]] * 3, [1, 2, 3])) == pytest.approx([2, 3, 4], rel=0.1)


def test_a_resumed_run_and_the_other_backend_end_on_the_same_weights(tmp_path):
    keywords = {"env": Switchboard, "lr_decay_type": "constant", "persistence": 5}
    whole = short_run("sac", **keywords).agent.weights
    short_run("sac", steps=100, out=tmp_path / "half", **keywords)
    resumed = slc.resume(tmp_path / "half", 200, env=Switchboard, backend="tf2").agent.weights
    for name, weight in whole.items():
        assert resumed[name] == pytest.approx(weight, abs=2e-3), name


def test_what_discrete_actions_cannot_have_is_refused():
    with pytest.raises(slc.SlcError, match=r"between 0 and 1\.1"):
        short_run("sac", env=Switchboard, target_entropy=-1)
    with pytest.raises(slc.SlcError, match="needs continuous actions"):
        short_run("sac", env=Switchboard, actor_critic=dict)
    with pytest.raises(slc.SlcError, match="within a band"):
        short_run("latc", env=Switchboard, until="stable")
    with pytest.raises(slc.SlcError, match="not in Discrete"):
        short_run("sac", env=Switchboard, steps=1).agent.value([0], 7)
    with pytest.raises(slc.SlcError, match="are choices"):
        ActionNoise(Switchboard(), 0.1)
