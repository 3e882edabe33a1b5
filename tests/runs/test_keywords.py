import gymnasium as gym
import numpy as np
import pytest

import slc
from slc.errors import SettingsError
from slc.registry import REGISTRY
from slc.runs.keywords import settings_for, without_logger
from tests.short_runs import short_run


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"gama": 0.9}, "Did you mean 'gamma'"),
        ({"calback": print}, "Did you mean 'callback'"),
        ({"gamma": 1.5}, "gamma=1.5.*less than or equal to 1"),
        ({"gamma": float("nan")}, "gamma=nan"),
        ({"lr_a": "fast"}, "lr_a='fast'.*a number"),
        ({"steps": 0}, "steps=0"),
        ({"epochs": 1.5}, "epochs=1.5"),
        ({"epochs": 2, "steps": 7}, "Give one"),
        ({"num_envs": 10**6}, "num_envs"),
        ({"opt_type": "best"}, "'minimize' or 'maximize'"),
        ({"preset": "fastest"}, "Unknown preset"),
        ({"ac_kwargs": {"hidden_size": [8]}}, "Did you mean 'hidden_sizes'"),
        ({"ac_kwargs": [8, 8]}, "should be a mapping"),
        ({"logger_kwargs": {"outputdir": "x"}}, "Did you mean 'output_dir'"),
        ({"logger_kwargs": "x"}, "should be a mapping"),
        ({"callback": "stop"}, "callback should be a function"),
        ({"actor_critic": "Mine"}, "should be a class"),
        ({"batch_size": 10**10}, r"would take [\d,.]+ GB, but this machine has"),
    ],
)
def test_a_bad_keyword_is_named_and_nothing_is_written(algo, keywords, message, tmp_path):
    with pytest.raises(SettingsError, match=message):
        slc.run(algo, "pytorch", **keywords)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("algo", "size"), [("latc", "replay_size"), ("ppo", "rollout_steps")])
def test_a_buffer_too_large_for_the_machine_is_refused(algo, size):
    with pytest.raises(SettingsError, match=f"1,000,000,000,000 steps would take.* GB.*{size}"):
        slc.run(algo, "pytorch", steps=1e12, **{size: 1e12})


def test_a_short_run_needs_memory_only_for_its_own_steps():
    class Wide(gym.Env):
        observation_space, action_space = gym.spaces.Box(-1, 1, (2000,)), gym.spaces.Box(-1, 1)

        def reset(self, *, seed=None, options=None):
            return np.zeros(2000), {}

        def step(self, action):
            return np.zeros(2000), -1.0, False, False, {}

    assert len(short_run("sac", env=Wide, replay_size=1e9).replay_buffer) == 200


def test_names_are_forgiving_about_case_and_strict_about_spelling():
    config = slc.run("LATC", "torch", "pendulum-v1", steps=1, quiet=True).agent.config
    assert (config.algorithm.name, config.backend) == ("latc", "pytorch")
    with pytest.raises(SettingsError, match="Did you mean 'ppo_phi'"):
        slc.run("ppo_fi")
    with pytest.raises(SettingsError, match="Did you mean 'pytorch'"):
        slc.run("sac", "pytorh")


def test_another_algorithms_setting_names_its_owners():
    with pytest.raises(SettingsError, match="alpha3 is a setting of lac, latc, not of sac"):
        short_run("sac", alpha3=0.1)


def test_every_preset_is_valid_and_leaves_opt_type_alone(algo):
    for preset in REGISTRY[algo].family.presets:
        assert settings_for(REGISTRY[algo], {"preset": preset.upper()}).opt_type is None


def test_keywords_override_a_preset_piece_by_piece():
    def settings(**keywords):
        return settings_for(REGISTRY["lac"], {"preset": "slc", **keywords})

    assert settings().steps == 100 * 2048
    assert settings(steps=7).steps == 7
    assert settings(epochs=3, steps_per_epoch=10).steps == 30
    assert settings(gamma=None).gamma == 0.99
    sizes = settings(ac_kwargs={"hidden_sizes": {"actor": [8]}}).hidden_sizes
    assert sizes == {"actor": (8,), "critic": (256, 256)}


def test_a_logger_key_that_does_nothing_here_warns():
    with pytest.warns(UserWarning, match="does not act on use_wandb"):
        keywords = without_logger({"logger_kwargs": {"use_wandb": True, "output_dir": "x"}})
    assert keywords == {"out": "x"}
