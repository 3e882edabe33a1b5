import copy
import itertools

import control
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from scipy.linalg import expm

import slc
from benchmarks import plants
from benchmarks.servo_plants import balance, dc_servo, levitator, motor, reactor
from slc.errors import PlantError
from slc.plants.disturbances import ActionImpulse, ActuatorDelay, ChangedParameter

NONE = dict.fromkeys(("setpoints", "uncertain", "rate_limit", "measured"))
ALONE = {
    "setpoints": {"angle": (-2, 2)},
    "uncertain": {"load": (-0.15, 0.15)},
    "rate_limit": 200,
    "delay": 2,
    "measured": ["angle"],
    "noise": 1e-4,
}


def play(plant, controller, steps, **options):
    """States and commands. The plant's own time limit is ignored."""
    obs, states, commands = plant.reset(seed=0, options=options)[0], [], []
    for _ in range(steps):
        commands.append(controller(obs))
        obs = plant.step(commands[-1])[0]
        states.append(plant.state)
    return np.array(states), np.array(commands)


def motor_matrices(J=1e-3, K=0.1, R=2.0, load=0.0):
    """The exact step of (angle, speed, current, voltage, 1)."""
    rates = np.zeros((5, 5))
    rates[:3] = [[0, 1, 0, 0, 0], [0, -1e-3 / J, K / J, 0, -load / J], [0, -K * 50, -R * 50, 50, 0]]
    return expm(0.02 * rates)[:3]


def integrator(**keywords):
    defaults = {"dt": 1.0, "action_bounds": (-5, 5), "start_bounds": (-1, 1), "Q": 1, "R": 1}
    return slc.Plant(lambda x, u: x + u, discrete=True, **defaults | keywords)


def test_keywords_that_change_nothing_leave_a_plain_plant():
    plant = dc_servo(**NONE | {"delay": 0, "noise": 0, "measured": [0, 1, 2], "rate_limit": np.inf})
    assert plant.describe().servo is None
    assert not len(plant.lqr().law.first_memory)


def test_the_actuator_is_limited_in_rate_and_then_delayed():
    plant = integrator(rate_limit=2, delay=2)
    states, _ = play(plant, lambda _: [9.0], 6, state=[0])
    np.testing.assert_allclose(states[:, 0], np.cumsum([0, 0, 2, 4, 5, 5]))


def test_an_observation_is_the_noisy_readings_in_their_order_and_then_the_setpoints():
    plant = dc_servo(measured=["current", "angle"], noise={"angle": 0.01})
    options = {"state": [0.5, 0, 0.25], "setpoint": {"angle": 1.5}}
    obs = np.array([plant.reset(seed=seed, options=options)[0] for seed in range(300)])
    np.testing.assert_allclose(obs.mean(axis=0), [0.25, 0.5, 1.5], atol=2e-3)
    np.testing.assert_allclose(obs.std(axis=0), [0, 0.01, 0], atol=1e-3)


def test_episodes_draw_parameters_and_a_setpoint_that_changes_halfway():
    plant, seen = dc_servo(max_steps=10), []
    for seed in range(40):
        setpoints = [plant.reset(seed=seed)[0][1], *(plant.step([0])[0][1] for _ in range(10))]
        assert np.flatnonzero(np.diff(setpoints)).tolist() == [4]
        seen.append([plant.load / 0.15, setpoints[0] / 2, setpoints[-1] / 2])
    assert 0.8 < np.abs(seen).max(axis=0).min() <= np.abs(seen).max() <= 1
    check_env(copy.deepcopy(plant), skip_render_check=True)


def test_the_cost_counts_from_the_steady_state_under_the_true_load():
    plant, values = dc_servo(rate_limit=None), {"J": 9e-4, "K": 0.08, "R": 2.4, "load": 0.1}
    plant.reset(options={"state": [0, 1, 0], "setpoint": 1, "parameters": values})
    _, reward, *_, info = plant.step([5.0])
    x = motor_matrices(**values) @ [0, 1, 0, 5, 1]
    np.testing.assert_allclose(plant.state, x, atol=1e-4)
    cost = 100 * (x[0] - 1) ** 2 + x[1] ** 2 / 100 + (x[2] - 1.25) ** 2 / 25 + (5 - 3) ** 2 / 144
    assert -reward == pytest.approx(cost, rel=1e-4)
    assert info["reference"] == [1]


@pytest.mark.parametrize("keyword", ALONE)
def test_each_keyword_works_alone(keyword):
    plant = dc_servo(**NONE | {keyword: ALONE[keyword]})
    lqr = plant.lqr()
    options = {"setpoint": 1.5} if keyword == "setpoints" else {}
    states, _ = play(plant, lqr.controller(), 200, **options)
    assert states[-1, 0] == pytest.approx(options.get("setpoint", 0), abs=ALONE["noise"] * 5)
    if keyword != "rate_limit":
        step = motor_matrices()
        expected = control.dlqr(step[:, :3], step[:, 3:4], plant.Q, plant.R)[0]
        np.testing.assert_allclose(lqr.K, expected, rtol=1e-5)


def test_the_dc_servo_holds_every_corner_within_its_rate_limit():
    corners = itertools.product((8e-4, 1.2e-3), (0.08, 0.12), (1.6, 2.4), (-0.15, 0.15))
    steps = np.array([motor_matrices(*corner) for corner in corners])
    controller, x, u = dc_servo().lqr().controller(), np.zeros((16, 3)), np.zeros((16, 1))
    for setpoint in (2, -2, 0.3):
        for _ in range(250):
            last, u = u, controller(np.c_[x[:, 0], np.full(16, setpoint)])
            assert np.abs(u - last).max() <= 4
            x = (steps @ np.c_[x, u, np.ones(16)][..., None])[..., 0]
        assert np.abs(x[:, 0] - setpoint).max() < 1e-9


def test_a_delay_is_predicted_exactly():
    prompt, _ = play(integrator(), integrator().lqr(), 8, state=[1])
    late, _ = play(integrator(delay=3), integrator(delay=3).lqr(), 11, state=[1])
    np.testing.assert_allclose(late[3:], prompt, atol=1e-12)


@pytest.mark.parametrize(
    ("make", "setpoint", "parameters"),
    [
        (levitator, 0.005, {"mass": 0.06}),
        (levitator, 0.015, {"mass": 0.04}),
        (reactor, 325, {"heating": 219, "cooling": 1.9}),
        (reactor, 360, {"heating": 199, "cooling": 2.3}),
    ],
)
def test_a_nonlinear_plant_has_no_offset(make, setpoint, parameters):
    plant = make()
    states, _ = play(plant, plant.lqr().controller(), 400, setpoint=setpoint, parameters=parameters)
    assert states[-1, plant.tracked[0]] == pytest.approx(setpoint, rel=1e-7)


def test_a_load_that_was_not_declared_leaves_no_offset_and_a_stall_no_windup():
    plant = dc_servo(uncertain=None)
    controller, x = plant.lqr().controller(), np.zeros(3)
    for _ in range(300):  # the shaft is held still
        u = controller([0.0, 1.0])
    assert u == [24]
    angles = []
    for _ in range(200):
        x = motor_matrices(load=0.1) @ [*x, *controller([x[0], 1.0]), 1]
        angles.append(x[0])
    assert np.abs(np.array(angles[100:]) - 1).max() < 1e-3


@pytest.mark.parametrize(
    ("make", "setpoint", "parameters", "state", "action"),
    [
        (dc_servo, 1.0, {"K": 0.08, "R": 2.4, "load": 0.15}, [1, 0, 1.875], 4.5),
        (levitator, 0.01, {"mass": 0.06}, [0.01, 0, 1.1772**0.5], 10 * 1.1772**0.5),
    ],
)
def test_it_takes_over_without_a_bump(make, setpoint, parameters, state, action):
    plant = make()
    controller = plant.lqr().controller()
    controller.reset(action=action)
    options = {"state": state, "action": action, "setpoint": setpoint, "parameters": parameters}
    np.testing.assert_allclose(play(plant, controller, 30, **options)[1], action, rtol=1e-5)


def test_it_follows_an_override():
    controller = dc_servo().lqr().controller()
    controller([0, 0])
    assert abs(controller([0, 0], applied=20) - 20) <= 4


def test_an_angle_may_have_any_number_of_turns():
    readings = np.random.default_rng(0).normal(0, 0.01, (10, 2))
    plain, turned = (balance().lqr().controller() for _ in range(2))
    for i, reading in enumerate(readings):
        np.testing.assert_allclose(
            turned(np.add(reading, [0, 2 * np.pi * i])), plain(reading), atol=1e-8
        )


@pytest.mark.parametrize("reading", [[np.nan, 0], [0], "text"])
def test_a_bad_reading_is_refused_and_leaves_the_memory(reading):
    controller = dc_servo().lqr().controller()
    controller([0.1, 0])
    memory = controller.memory.copy()
    with pytest.raises(PlantError, match="2 finite number"):
        controller(reading)
    np.testing.assert_array_equal(controller.memory, memory)


def test_the_equilibrium_is_found_where_zero_is_none():
    np.testing.assert_allclose(
        levitator(equilibrium=None).equilibrium, plants.levitator().equilibrium
    )


@pytest.mark.parametrize(
    "wrap",
    [
        lambda plant: plant,
        lambda plant: ChangedParameter(ChangedParameter(plant, "load", 0.2), "b", 2e-3),
        lambda plant: ActuatorDelay(ActionImpulse(plant, 5, at=3), 1),
    ],
)
def test_batched_episodes_are_those_of_the_plant(wrap):
    plant = wrap(dc_servo(noise=1e-3, max_steps=30, rate_limit=None, delay=1))
    lqr, returns = plant.unwrapped.lqr(), []
    for seed in range(3):
        controller, obs, total = lqr.controller(), plant.reset(seed=seed)[0], 0
        for _ in range(30):
            obs, reward, *_ = plant.step(controller(obs))
            total += reward
        returns.append(total)
    np.testing.assert_allclose(slc.evaluate(lqr, plant, episodes=3, seed=0).returns, returns, 1e-6)


def test_equations_that_cannot_be_traced_still_simulate():
    def opaque(x, u, **parameters):
        return motor(
            np.array(x, float), np.array(u, float), **{k: float(v) for k, v in parameters.items()}
        )

    traced, keywords = dc_servo(), {"setpoints": {0: (-2, 2)}, "uncertain": {"load": (-0.1, 0.1)}}
    keywords |= {"dt": 0.02, "action_bounds": (-24, 24), "start_bounds": (-np.ones(3), np.ones(3))}
    keywords |= {"Q": traced.Q, "R": traced.R, "parameters": traced.parameters}
    noisy = slc.Plant(
        lambda x, u, **p: np.add(opaque(x, u, **p), 0 * hash(float(x[0]))), **keywords
    )
    steps = []
    for plant in (noisy, slc.Plant(motor, **keywords)):
        plant.reset(seed=1)
        obs, reward, *_ = plant.step([3.0])
        steps.append([*obs, reward])
    np.testing.assert_allclose(*steps, rtol=1e-3)
    with pytest.raises(PlantError, match="An estimator needs the plant's equations"):
        noisy.lqr()


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"measured": ["speed"]}, "cannot be observed: measuring speed .* angle"),
        ({"setpoints": {0: (0, 1), 1: (0, 1)}}, "2 setpoints, but only 1 input"),
        ({"uncertain": {"load": (0, 2)}}, "load = 2: it takes voltage = 40 V, .* bound of 24 V"),
        ({"setpoints": {"speed": (0, 9)}}, "no constant action makes that a steady state"),
        ({"uncertain": {"lod": (0, 1)}}, "Did you mean 'load'"),
        ({"setpoints": {"angle": (2, 1)}}, "low ≤ high"),
        ({"setpoints": [0]}, "should be a dict"),
        ({"measured": [0, "angle"]}, "names a state twice"),
        ({"noise": [1, 2]}, "noise should have 1 number"),
        ({"noise": {"speed": 1}}, "speed, which is not measured"),
        ({"noise": -1}, "cannot be negative"),
        ({"delay": 0.02}, "whole number of samples"),
        ({"rate_limit": 0}, "positive change per second"),
    ],
)
def test_an_error_names_the_cause(keywords, message):
    with pytest.raises(PlantError, match=message):
        dc_servo(**keywords).lqr()


@pytest.mark.parametrize(
    "options",
    [{"setpoints": 1}, {"setpoint": [1, 2]}, {"setpoint": {"speed": 1}}, {"parameters": {"L": 1}}],
)
def test_bad_options_are_refused(options):
    with pytest.raises(PlantError):
        dc_servo().reset(options=options)
