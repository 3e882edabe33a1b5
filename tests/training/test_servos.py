import numpy as np
import pytest

import slc
from benchmarks.servo_plants import dc_servo, levitator
from slc.algos.ops import numpy_ops
from slc.errors import PlantError, ProofError
from slc.training.servos import Rehearsal


def train(algo, folder, env=dc_servo, **settings):
    return slc.run(algo, "pytorch", env, out=folder, seed=0, quiet=True, **settings)


def actions(agent):
    controller = agent.controller()
    return [controller([angle, 1.0]) for angle in np.linspace(0.5, 1, 10)]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return train("mlac", tmp_path_factory.mktemp("servo") / "run", levitator, steps=80_000)


def test_mlac_costs_less_than_the_classical_design_and_holds_every_case(run):
    learned, classical = (
        slc.evaluate(c, levitator, 50).returns.mean() for c in (run.agent, levitator().lqr())
    )
    assert classical < 1.05 * learned < 0
    assert slc.check_stability(run.agent).verdict == "stable"


def test_a_controller_with_a_memory_does_not_act_on_one_observation(run):
    with pytest.raises(PlantError, match=r"agent\.controller\(\)"):
        run.agent.act([0.01, 1, 0.01])


def test_the_run_folder_alone_gives_the_same_controller(run):
    ours, loaded = run.agent.controller(), slc.load(run.dir).controller()
    for gap in np.linspace(0.012, 0.011, 5):
        np.testing.assert_array_equal(loaded([gap, 1.1, 0.008]), ours([gap, 1.1, 0.008]))


def test_a_proof_refuses_an_extended_filter(run):
    with pytest.raises(ProofError, match="extended Kalman filter"):
        slc.prove(run.agent)


@pytest.mark.parametrize("algo", ["latc", "ppo_phi"])
def test_model_free_algorithms_train_inside_the_estimator_and_resume(algo, tmp_path):
    settings = {"steps": 600, "keep_best": False, "num_envs": 2}
    settings |= {"update_after": 200} if algo == "latc" else {}
    first = train(algo, tmp_path / "run", **settings)
    assert np.abs(np.diff(actions(first.agent), axis=0)).max() <= 4
    second = slc.resume(first.dir, 1200, env=dc_servo)
    assert not np.array_equal(actions(second.agent), actions(first.agent))


def test_with_no_core_there_is_no_memory(tmp_path):
    agent = train("latc", tmp_path / "run", core=None, steps=100).agent
    assert agent.controller()([0.1, 1.0]) == agent.act([0.1, 1.0])


def test_a_state_that_cannot_be_observed_stops_the_run_before_it_starts(tmp_path):
    with pytest.raises(PlantError, match="cannot be observed"):
        train("latc", tmp_path / "run", lambda: dc_servo(measured=["current"]))
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("make", [dc_servo, levitator])
def test_the_rehearsal_has_the_slopes_of_its_own_step(make):
    model = Rehearsal(make().lqr().design)
    state, n = model.starts(np.random.default_rng(0), 5), model.moving
    action = np.tile(0.3 * model.action_high, (5, 1))
    found, nudge = model.slopes(state, action, None, numpy_ops), 1e-7 * model.design.scale
    before = model.step(state, action, None, numpy_ops).state
    state[:, :n] += nudge
    change = model.step(state, action + 1e-7, None, numpy_ops).state - before
    expected = found.by_state[:, :, :n] @ nudge + 1e-7 * found.by_action[..., 0]
    np.testing.assert_allclose(change, expected, rtol=1e-4, atol=1e-14)
