"""`slc.prove`, its result, its certificate and its command."""

import json
import os
import shutil
import signal
import threading

import gymnasium as gym
import numpy as np
import pytest
from click.testing import CliRunner

import slc
from benchmarks import proofs
from examples.my_plant import ball_on_beam
from slc.cli import main
from slc.errors import PlantError, ProofError, SettingsError
from slc.proof import partition
from slc.proof.proving import stored_proof
from slc.runs.archive import read_tree, write_tree
from slc.runs.checkpoint import STATE
from tests.proof.loops import failures, feedback, prove, scalar, starts_in

BALL = "examples.my_plant:ball_on_beam"


def saturated():
    return scalar(lambda x, u: 1.25 * x + u, reach=7, limit=9)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A run whose correction is not zero."""
    folder = tmp_path_factory.mktemp("proof") / "run"
    keywords = {"steps": 40_960, "hidden_sizes": (16, 16), "keep_best": False, "seed": 0}
    run = slc.run("mlac", "pytorch", BALL, out=folder, quiet=True, **keywords)
    prove(run.agent, seconds=30, share=0.9)
    return run


@pytest.fixture
def folder(trained, tmp_path):
    return shutil.copytree(trained.dir, tmp_path / "run")


def command(*words):
    return CliRunner().invoke(main, ["prove", *map(str, words)])


def test_the_whole_start_box_of_an_lqr_is_proved_and_stated():
    proof = prove(ball_on_beam().lqr(), seconds=30)
    assert (proof.proved, proof.share, proof.failed, proof.undecided) == (True, 1, 0, 0)
    assert proof.volume == pytest.approx(0.6 * 0.2 * 0.1)
    assert proof.counterexample is None
    assert proof.contains([0, 0, 0]) is True
    assert proof.contains([[0.3, 0.1, -0.05], [0.49, 5, 0], [np.nan, 0, 0]]).tolist() == [1, 0, 0]
    assert proof.ellipsoid.offset.max() < 1e-100
    assert "[-0.3, 0.3]" in proof.claim
    assert "between samples" in proof.claim
    assert all(words in proof.assumptions for words in ("exact real", "RK4", "gravity = 9.81"))


def test_a_learned_policy_is_proved_where_it_works(trained):
    proof = stored_proof(trained.agent)
    assert proof.certificate == trained.dir.absolute() / "proof.npz"
    assert proof.share > 0.5
    assert failures(proof.model, trained.agent.law, starts_in(proof, 2000)) == 0


def test_the_counterexample_can_be_replayed_on_the_plant():
    plant = saturated()
    proof = prove(feedback(1), plant)
    state, _ = plant.reset(options={"state": proof.counterexample})
    steps, failed = 0, False
    while not failed and steps < 100:
        state, _, failed, *_ = plant.step(np.clip(-state, -1, 1))
        steps += 1
    assert proof.failure == f"passes a limit in sample {steps}"
    assert proof.share + proof.failed + proof.undecided == pytest.approx(1)


def test_pendulum_is_proved_through_its_cosine_and_sine_and_over_whole_turns():
    lqr = slc.plants.adapter.AdaptedPlant(gym.make("Pendulum-v1")).lqr()
    proof = prove(lqr, "Pendulum-v1", bounds=([-7, -8], [7, 8]), share=0.3, seconds=30)
    assert proof.contains([[0, 0], [2 * np.pi, 0], [np.pi, 0]]).tolist() == [True, True, False]
    assert "whole turns" in proof.claim
    assert failures(proof.model, lqr.law, starts_in(proof, 3000)) == 0


def test_a_box_may_be_flat_or_a_single_state():
    lqr = ball_on_beam().lqr()
    assert prove(lqr, bounds=([0.1, 0, 0], [0.3, 0, 0]), seconds=30).volume == pytest.approx(0.2)
    assert prove(lqr, bounds=([0.2, 0, 0], [0.2, 0, 0]), seconds=30).proved


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"bounds": (-1, 1)}, "outside the limits"),
        ({"bounds": ([0, 0], [1, 1])}, "3 number"),
        ({"bounds": (0.1, -0.1)}, "low ≤ high"),
        ({"bounds": (0, np.nan)}, "finite"),
        ({"seconds": 0}, "seconds"),
        ({"share": 99}, "0.99"),
        ({"certificate": "proof.txt"}, ".npz"),
    ],
)
def test_bad_arguments_are_named(keywords, words):
    with pytest.raises(SettingsError, match=words):
        slc.prove(ball_on_beam().lqr(), **keywords)


def test_what_cannot_be_proved_about_is_refused():
    with pytest.raises(ProofError, match="built-in networks"):
        slc.prove(lambda x: -x[:1], ball_on_beam)
    with pytest.raises(ProofError, match="an actuator of its own"):
        slc.prove(feedback(1), scalar(lambda x, u: x + u, delay=1))
    weakened = gym.wrappers.TransformAction(ball_on_beam(), lambda u: u / 2, None)
    with pytest.raises(PlantError, match="A proof needs the equations"):
        slc.prove(ball_on_beam().lqr(), weakened)


def test_ctrl_c_keeps_what_is_proved(tmp_path, monkeypatch):
    decide, path = partition.Partition.decide, tmp_path / "kept.npz"

    def interrupting(self, *arguments):
        decide(self, *arguments)
        if self.share(partition.PROVED) > 0.1 and not sent.is_set():
            sent.set()
            os.kill(os.getpid(), signal.SIGINT)

    sent, lqr = threading.Event(), proofs.path().lqr()
    monkeypatch.setattr(partition.Partition, "decide", interrupting)
    proof = prove(lqr, seconds=30, certificate=path)
    assert proof.interrupted
    assert 0.1 < proof.share == slc.verify(lqr, certificate=path, quiet=True).share


def test_the_search_ends_when_its_memory_is_full(monkeypatch):
    monkeypatch.setattr(partition.Partition.__init__, "__defaults__", (301,))
    proof = prove(proofs.path().lqr(), seconds=1000)
    assert proof.partition.count == 301
    assert proof.undecided > 0


def test_verifying_finds_the_same_sets(tmp_path):
    lqr, path = proofs.path().lqr(), tmp_path / "path.npz"
    made = prove(lqr, certificate=path)
    checked, states = (
        slc.verify(lqr, certificate=path),
        np.random.default_rng(0).normal(0, 2, (999, 2)),
    )
    assert (checked.share, checked.failed) == pytest.approx((made.share, made.failed), rel=1e-12)
    assert (checked.contains(states) == made.contains(states)).all()
    assert checked.claim == made.claim


def claim_all(tree):
    tree["cells"]["status"][:] = partition.PROVED


def claim_all_in_reverse(tree):
    claim_all(tree)
    tree["cells"]["round"] *= -1


@pytest.mark.parametrize(
    "forge",
    [
        claim_all,
        claim_all_in_reverse,
        lambda tree: tree["cells"]["status"].fill(partition.FAILED),
        lambda tree: tree["ellipsoid"].update(radius=1e3),
        lambda tree: tree["ellipsoid"].update(turns=np.array([[0.0], [1]])),
        lambda tree: tree["ellipsoid"].update(frame=np.zeros((1, 1))),
        lambda tree: tree.update(bounds=[[-9], [9]]),
        lambda tree: tree.update(ellipsoid=None),
        lambda tree: tree["cells"].update(axes=tree["cells"]["axes"][:-2]),
        lambda tree: tree.pop("cells"),
    ],
)
def test_a_forged_certificate_is_rejected(forge, tmp_path):
    path = tmp_path / "proof.npz"
    prove(feedback(1), saturated(), certificate=path)
    tree = read_tree(path)
    forge(tree)
    write_tree(path, tree)
    with pytest.raises(ProofError, match=r"does not hold|damaged"):
        slc.verify(feedback(1), saturated(), certificate=path)


def test_a_certificate_is_void_after_the_least_change_to_a_weight(folder):
    tree = read_tree(folder / STATE)
    weight = tree["agent"]["weights"]["pi.net.0.weight"]
    weight[0, 0] = np.nextafter(weight[0, 0], np.float32(9))
    write_tree(folder / STATE, tree)
    result = command(folder, "--verify")
    assert result.exit_code == 1
    assert "weights have changed" in result.output
    assert stored_proof(slc.load(folder)) is None


def test_a_certificate_is_void_on_a_plant_with_another_parameter(trained):
    with pytest.raises(ProofError, match="parameters"):
        slc.verify(trained.agent, ball_on_beam(friction=0.05 + 1e-15))


def test_no_certificate_replaces_a_better_one_or_one_of_another_box(folder):
    before = (folder / "proof.npz").read_bytes()
    with pytest.warns(UserWarning, match="already proves more"):
        prove(folder, seconds=1e-9)
    small = prove(folder, bounds=(-0.01, 0.01), seconds=30)
    assert small.certificate.name != "proof.npz"
    assert (folder / "proof.npz").read_bytes() == before
    with pytest.raises(ProofError, match="no certificate"):
        prove(folder, certificate=folder / STATE)


def test_the_command_exits_with_0_only_for_the_share_that_is_asked(folder):
    (folder / "proof.npz").unlink()
    assert "has no certificate" in command(folder, "--verify").output
    wide = "--bounds", "[[-.5, -1, 0], [.5, 1, 0]]"
    short = command(folder, *wide, "--seconds", 0.3, "--json")
    assert short.exit_code == 3
    assert json.loads(short.stdout)["counterexample"]
    assert command(folder, *wide, "--share", 0.1).exit_code == 0
    assert command(folder, "--verify").exit_code == 3
    assert command(folder, "--verify", "--share", 0.1).exit_code == 0
    whole = command(folder, "--bounds", "(-0.01, 0.01)", "--plot", folder / "proof.png")
    assert (whole.exit_code, whole.stdout.split(".")[0]) == (0, "Proved: all of the given box")
    assert (folder / "proof.png").exists()


def test_the_plot_shows_the_sets_the_box_and_the_limits(trained):
    (axes,) = stored_proof(trained.agent).plot(states=[0, 2]).axes
    labels = {text.get_text() for text in axes.get_legend().get_texts()}
    assert {"proved", "start box", "limits", "proved for the LQR"} <= labels
    (strip,) = prove(feedback(1), saturated()).plot(lqr=False).axes
    assert np.mean(strip.images[0].get_array() == partition.PROVED) == pytest.approx(
        4 / 7, abs=0.01
    )
