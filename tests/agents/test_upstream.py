"""slc6_run/ is a real run of stable-learning-control 6.0: LATC, PyTorch, on a Pendulum-v1 that
returns its cost. expected.json holds the actions, values and score that that library gave for it.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import slc
from slc.errors import RunFolderError, SettingsError
from tests.short_runs import short_run

RUN = Path(__file__).with_name("slc6_run")
EXPECTED = json.loads((RUN / "expected.json").read_text())
OBS, ACTIONS = (np.float32(EXPECTED[key]) for key in ("observations", "deterministic_actions"))
WEIGHTS = Path("torch_save/model_state.pt")


def altered(change):
    folder = shutil.copytree(RUN, Path("altered"))
    torch.save(change(torch.load(RUN / WEIGHTS, weights_only=True)), folder / WEIGHTS)
    return folder


def test_it_gives_the_recorded_actions_values_and_score(backend):
    agent = slc.load(RUN, backend, env="Pendulum-v1")
    assert agent.config.algorithm.name == "latc"
    np.testing.assert_allclose(agent.act(OBS), ACTIONS, atol=4e-5)
    np.testing.assert_allclose(agent.value(OBS), np.maximum(EXPECTED["L"], EXPECTED["L2"]), 1e-5)
    with torch.no_grad():
        np.testing.assert_allclose(agent.module(OBS), ACTIONS, atol=4e-5)
        for name in ("L", "L2"):
            got = getattr(agent.module, name)(OBS, ACTIONS)
            np.testing.assert_allclose(got, EXPECTED[name], rtol=1e-5)
    score = EXPECTED["mean_return_on_pendulum_v1_reset_seeds_0_to_99"]
    assert slc.evaluate(agent, episodes=100).returns.mean() == pytest.approx(score, abs=0.01)


def test_it_exports_a_savedmodel():
    path = slc.load(RUN, env="Pendulum-v1").export("served", "savedmodel")
    import tensorflow as tf

    model = tf.saved_model.load(str(path))
    got = model.signatures["serving_default"](observation=OBS)["action"]
    np.testing.assert_allclose(got, ACTIONS, atol=4e-5)


def test_it_can_start_a_new_run():
    frozen = {
        "lr_a": 0,
        "hidden_sizes": {"actor": [64, 64], "critic": [64, 64, 16]},
        "start_policy": RUN,
    }
    np.testing.assert_allclose(short_run(**frozen).agent.act(OBS), ACTIONS, atol=4e-5)


def test_a_run_with_one_critic_is_lac():
    folder = altered(lambda state: {k: v for k, v in state.items() if ".L2." not in k})
    agent = slc.load(folder, env="Pendulum-v1")
    assert agent.config.algorithm.name == "lac"
    np.testing.assert_allclose(agent.value(OBS), EXPECTED["L"], rtol=1e-5)


def test_a_run_of_sac_is_valued_by_its_smaller_q():
    def as_sac(state):
        """The two critics, cut down to their first output."""
        names = {k: k.replace("L2.L", "Q2.Q").replace("L.L", "Q1.Q") for k in state}
        return {names[k]: v[:1] if ".L.4." in k else v for k, v in state.items()}

    folder = altered(as_sac)
    config = json.loads((RUN / "config.json").read_text()) | {"opt_type": "maximize"}
    (folder / "config.json").write_text(json.dumps(config))
    state, values = torch.load(folder / WEIGHTS, weights_only=True), []
    for name in ("ac.Q1.Q", "ac.Q2.Q"):
        x = torch.tensor(np.hstack([OBS, ACTIONS]))
        for i in (0, 2, 4):
            x = (x.relu() if i else x) @ state[f"{name}.{i}.weight"].T + state[f"{name}.{i}.bias"]
        values.append(x[:, 0].numpy())
    got = slc.load(folder, env="Pendulum-v1").value(OBS)
    np.testing.assert_allclose(got, np.minimum(*values), atol=1e-4)


def test_it_needs_a_plant_that_fits():
    with pytest.raises(SettingsError, match="does not save action bounds"):
        slc.load(RUN)
    with pytest.raises(RunFolderError, match=r"shape \(64, 3\), where \(64, 4\)"):
        slc.load(RUN, env="slc/CartPoleCost-v1")


class MakesAFolder:
    def __reduce__(self):
        return Path.mkdir, (Path("unpickled"),)


def test_pickled_objects_are_never_opened():
    with pytest.raises(RunFolderError, match=r"model_state\.pt is damaged, or holds more"):
        slc.load(altered(lambda state: state | {"extra": MakesAFolder()}), env="Pendulum-v1")
    assert not Path("unpickled").exists()
