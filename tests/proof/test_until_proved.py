"""until="proved"."""

import numpy as np
import pytest

import slc
from examples.my_plant import ball_on_beam
from slc.algos.mlac import steepness
from slc.algos.ops import numpy_ops
from slc.api import until_proved
from slc.errors import ProofError
from slc.runs.archive import read_tree
from slc.runs.checkpoint import STATE
from tests.proof.loops import scalar

SMALL = {"hidden_sizes": (16, 16), "num_envs": 64, "steps_per_epoch": 1024, "steps_per_update": 5}


def train(plant, folder, algo="mlac", **keywords):
    return slc.run(
        algo, "pytorch", plant, until="proved", out=folder, quiet=True, seed=0, **keywords
    )


def test_a_run_ends_proved_with_a_certificate_that_holds(tmp_path):
    run = train(ball_on_beam, tmp_path, **SMALL)
    assert run.proved
    assert slc.verify(run.agent, quiet=True).proved
    again = slc.resume(tmp_path, env=ball_on_beam)
    assert again.proof.controller == run.proof.controller
    assert len(again.history["Epoch"]) == len(run.history["Epoch"])


def test_it_trains_on_the_starts_that_resist_and_says_when_that_is_not_enough(
    tmp_path, monkeypatch
):
    def plant():  # no controller brings back |x| ≥ 4
        return scalar(lambda x, u: 1.25 * x + u, reach=5, limit=9)

    monkeypatch.setattr(until_proved, "_SECONDS", 0.2)
    with pytest.warns(UserWarning, match="without a proof"):
        run = train(plant, tmp_path, **SMALL)
    assert 0.79 < run.proof.share < 0.8
    assert np.abs(read_tree(tmp_path / STATE)["loop"]["emphasised"]).min() > 3.9
    assert slc.verify(run.agent, quiet=True).share == pytest.approx(run.proof.share)


def test_another_algorithm_stops_at_its_first_proved_epoch(tmp_path):
    run = train(ball_on_beam, tmp_path, "latc", steps=9000, steps_per_epoch=100)
    assert run.proved
    assert run.history["TotalEnvInteracts"][-1] < 9000


def test_what_cannot_be_proved_is_refused_before_training(tmp_path):
    def wide():
        box = {"action_bounds": (-1, 1), "start_bounds": (-np.ones(25), np.ones(25))}
        return slc.Plant(lambda x, u: x / 2 + u[0], discrete=True, dt=1, Q=[1] * 25, R=[1], **box)

    with pytest.raises(ProofError, match="25 states"):
        train(wide, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_steepness_adds_up_the_paths_without_their_signs():
    layers = [np.array([[1.0, -2]]), np.array([[3.0], [4]])]
    assert steepness(layers, numpy_ops) == 1 * 3 + 2 * 4
