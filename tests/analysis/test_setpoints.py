import control
import numpy as np
import pytest

import slc
from benchmarks.servo_plants import dc_servo


def lag(**keywords):
    """x' = x / 2 + gain u + load."""
    defaults = {"setpoints": {0: (-1, 1)}, "uncertain": {"gain": (0.8, 1.2), "load": (-1, 1)}}
    return slc.Plant(
        lambda x, u, gain, load: x / 2 + gain * u + load,
        **{"discrete": True, "dt": 1.0, "action_bounds": (-9, 9), "start_bounds": (-1, 1)},
        **{"Q": 1, "R": 1, "parameters": {"gain": 1.0, "load": 0.0}, "max_steps": 60},
        **defaults | keywords,
    )


class Integral:
    """Round `lag`, the poles are the roots of z² + (gain k - 1.5) z + 0.5."""

    def __init__(self, k):
        self.k = k
        self.reset()

    def reset(self):
        self.total = 0.0

    def __call__(self, obs):
        self.total += obs[1] - obs[0]
        return [self.k * self.total]


def text(stability):
    return " ".join(str(stability).split())


def test_the_check_covers_every_setpoint_at_every_corner():
    stability = slc.check_stability(dc_servo().lqr())
    assert stability.verdict == "stable"
    assert "locally stable in 85 of 85 cases" in text(stability)


def test_the_check_names_a_corner_that_random_draws_miss():
    stability = slc.check_stability(Integral(3 / 1.1995), lag())  # unstable above gain k = 3
    assert stability.verdict == "not stable"
    assert "gain = 1.2, load" in text(stability).partition("The worst case is")[2]


def test_an_offset_under_load_fails_the_check():
    stability = slc.check_stability(lambda obs: [0.5 * obs[1]], lag(), episodes=5)
    assert stability.verdict == "not stable"
    assert "settles" in text(stability)


def test_steps_of_the_setpoint_and_the_load_match_python_control():
    plant = lag(uncertain={"load": (-1, 1)})
    response = slc.step_response(Integral(0.5), plant, episodes=4)
    follows = control.step_response(control.tf([0.5, 0], [1, -1, 0.5], 1), np.arange(40)).outputs
    rejects = control.step_response(control.tf([1, -1], [1, -1, 0.5], 1), np.arange(40)).outputs
    np.testing.assert_allclose(response.overshoot, follows.max() - 1, atol=1e-6)
    np.testing.assert_array_equal(
        response.settling_time, np.flatnonzero(abs(follows - 1) > 0.02)[-1] + 1
    )
    np.testing.assert_allclose(response.load_step.peak_error, rejects.max(), atol=1e-6)
    assert "load step" in repr(response)


def test_a_settling_time_counts_from_the_step():
    verdicts = [slc.check_stability(lag().lqr(), settling_time=limit).verdict for limit in (25, 1)]
    assert verdicts == ["stable", "not stable"]


def test_the_margins_are_those_of_the_worst_corner():
    margins = slc.margins(Integral(0.5), lag())
    assert margins.gain[1] == pytest.approx(3 / (0.5 * 1.2), rel=1e-3)
    assert "gain = 1.2" in margins.worst("gain")


def test_a_proof_states_its_case_and_takes_in_the_memory():
    proof = slc.prove(lag(delay=1).lqr(), setpoint=0.5, parameters={"load": -1}, quiet=True)
    assert proof.proved
    assert proof.contains([0.3])
    assert "x[0] setpoint = 0.5, gain = 1, load = -1 only, and without noise" in proof.claim


def test_a_loop_that_a_wrong_parameter_makes_unstable_is_not_proved():
    assert not slc.prove(lag().lqr(), parameters={"gain": 9}, seconds=1, quiet=True).share
