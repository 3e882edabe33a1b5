from pathlib import Path

import numpy as np
import pytest

import slc
from slc.algos.ops import numpy_ops
from slc.errors import NetworkError, SettingsError
from tests.plants.probes import Probe
from tests.short_runs import short_run


@pytest.mark.parametrize(
    ("phi", "message"),
    [
        (lambda obs: obs, r"returned shape \(8, 2\)"),
        (lambda obs: obs.sum(0), r"returned shape \(2,\)"),
        (lambda obs: 1.0, r"returned shape \(\)"),
        (lambda obs: np.log(obs[:, 0] - 9), "returned nan at the observation"),
        (lambda obs: obs[:, 5], "IndexError"),
        (None, "no ready-made Φ for Probe"),
        ("lqr", "no LQR of its own"),
        ("pendulum", "Did you mean 'pendulum_energy'"),
    ],
)
def test_an_unusable_phi_is_refused_before_training(phi, message, tmp_path):
    with pytest.raises(slc.SlcError, match=message):
        short_run("ppo_phi", env=Probe, phi=phi)
    assert not list(tmp_path.iterdir())


def test_a_phi_that_turns_nan_later_stops_the_run_and_the_checkpoint_stays():
    with pytest.raises(NetworkError, match=r"(?s)Φ returned nan.*last good checkpoint"):
        short_run("ppo_phi", env=Probe, phi=lambda obs: np.full(len(obs), 9 - len(obs)) ** 0.5)


def test_a_column_gives_the_same_run_as_a_flat_phi():
    flat, column = (
        short_run("ppo_phi", env=Probe, phi=lambda obs, keep=keep: (obs**2).sum(1, keepdims=keep))
        for keep in (False, True)
    )
    np.testing.assert_array_equal(flat.history["AverageLossV"], column.history["AverageLossV"])


def test_plain_ppo_does_not_ignore_a_phi():
    with pytest.raises(SettingsError, match="use ppo_phi"):
        short_run("ppo", phi="paper")


def test_a_plants_own_lqr_is_its_phi_and_is_stored_with_the_run():
    agent = slc.load(short_run("ppo_phi", env="slc/CartPoleCost-v1").dir)
    obs = np.array([[1, 0, 0.1, 0]])
    assert agent.value_parts(obs).phi == pytest.approx(slc.plants.CartPoleCost().lqr().phi(obs))


def test_phi_can_be_named_as_a_function_in_the_current_folder():
    Path("my_priors.py").write_text("def first(obs):\n    return obs[:, 0]\n")
    assert short_run("ppo_phi", env=Probe, phi="my_priors:first").agent.value_parts([3, 0]).phi == 3


def test_an_lqr_given_as_phi_stands_for_its_cost_to_go():
    lqr, obs = slc.plants.CartPoleCost().lqr(), np.array([[1, 0, 0.1, 0]])
    agent = short_run("ppo_phi", env="slc/CartPoleCost-v1", phi=lqr).agent
    assert agent.prior(obs) == pytest.approx(lqr.phi(obs, numpy_ops))
