"""A DC servo's controller, with its estimator, closes the loop on a motor that SciPy samples."""

import os

import fmpy
import numpy as np
import pytest
from scipy.signal import cont2discrete

import slc
from benchmarks.servo_plants import dc_servo
from slc.deployment.c_export import CSources
from slc.errors import ExportError
from tests.deployment.compiled import Compiled, address
from tests.deployment.test_memory import pt2


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    out = tmp_path_factory.mktemp("servo") / "run"
    short = {"steps": 10_000, "hidden_sizes": [16, 16], "num_test_episodes": 0, "keep_best": False}
    return slc.run("mlac", "pytorch", dc_servo, out=out, seed=0, quiet=True, **short).agent


def motor(J=8e-4, K=0.12, R=2.4, b=1e-3, L=0.02):
    """The inputs are the voltage and the load."""
    A = np.array([[0, 1, 0], [0, -b / J, K / J], [0, -K / L, -R / L]])
    B = np.array([[0, 0], [0, -1 / J], [1 / L, 0]])
    return cont2discrete((A, B, np.eye(3), np.zeros((3, 2))), 0.02)[:2]


def closed(control, steps=200):
    """The observations and actions, for a step of 1.5 rad under the largest load."""
    (A, B), x, rows = motor(), np.zeros(3), []
    for _ in range(steps):
        (u,) = control([x[0], 1.5])
        rows.append([x[0], 1.5, u])
        x = A @ x + B @ [u, 0.15]
    return np.hsplit(np.array(rows), [2])


def assert_follows(control, agent, tolerance, error):
    observations, actions = closed(control)
    original = agent.controller()
    assert np.abs(actions - [original(row) for row in observations]).max() < 48 * tolerance
    assert np.abs(np.diff(actions, axis=0, prepend=0)).max() <= 4 + 1e-5
    assert abs(observations[-1, 0] - 1.5) < error


@pytest.mark.parametrize(
    ("single", "tolerance", "error"), [(False, 1e-9, 1e-6), (True, 1e-4, 1e-5)]
)
def test_the_c_holds_the_setpoint_under_load(agent, single, tolerance, error):
    control = Compiled(agent.export("servo.c"), single=single)
    assert_follows(control, agent, tolerance, error)


def test_the_fmu_holds_the_setpoint_under_load(agent):
    path = str(agent.export("servo.fmu"))
    description, clock = fmpy.read_model_description(path), iter(0.02 * np.arange(1000))
    assert [v.name for v in description.modelVariables] == ["angle", "angle setpoint", "voltage"]
    unit = fmpy.instantiate_fmu(fmpy.extract(path, os.path.abspath("unit")), description)
    unit.enterInitializationMode()
    unit.exitInitializationMode()

    def control(observation):
        unit.setReal([0, 1], observation)
        unit.doStep(next(clock), 0.02)
        return unit.getReal([2])

    assert_follows(control, agent, 1e-9, 1e-6)
    unit.freeInstance()


def test_a_framework_model_holds_it_too_and_a_state_dict_is_refused(agent):
    step, memory = pt2(agent.export("servo.pt2"))

    def control(observation):
        nonlocal memory
        action, memory = step(np.float32([observation]), memory)
        return action[0]

    assert_follows(control, agent, 1e-4, 1e-5)
    with pytest.raises(ExportError, match="only networks"):
        agent.export("servo.pt")


def test_the_c_takes_over_from_manual_control_without_a_bump():
    control, manual = Compiled(dc_servo().lqr().export("servo.c")), np.array([3.0])
    for _ in range(300):
        assert control.library.servo_applied(address(control.memory), address(manual)) == 0
        action = control([0.7, 0.7])
    assert action == pytest.approx(3)
    assert control.library.servo_applied(address(control.memory), address(np.array([np.nan]))) == 1
    assert control([0.7, 0.7]) == pytest.approx(3)


def test_the_rate_limit_does_not_hide_the_law_from_the_self_test(agent):
    changes = np.abs(np.diff(CSources(agent, "servo").actions, axis=0, prepend=0))
    assert 0.3 < (changes < 3.99).mean() < 1
