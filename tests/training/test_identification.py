"""The LQR of a simulator whose goal is given, against that of its hidden equations."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest

import slc
from benchmarks.plants import SEEN, UNSEEN, dc_motor, levitator
from benchmarks.simulators import Thermostat, hidden
from slc.plants.adapter import AdaptedPlant
from slc.training.identification import identify
from tests.plants.probes import Probe
from tests.short_runs import short_run


@pytest.mark.parametrize("make", SEEN + UNSEEN)
def test_the_gain_and_the_goals_action_are_those_of_the_equations(make):
    true = make().lqr().law
    found = identify(AdaptedPlant(hidden(make)), true.goal, None, -1.0)
    size = np.abs(true.gain * found.scale).max()
    assert np.abs((found.regulator.gain - true.gain) * found.scale).max() < 0.03 * size
    assert np.abs(found.regulator.goal_action - true.goal_action).max() < 1e-6 * true.high.max()


def test_a_run_comes_to_rest_at_the_goal_and_its_check_knows_that_goal():
    env, goal = partial(hidden, levitator), levitator().equilibrium
    keywords = {"keep_best": True, "max_ep_len": None}
    agent = slc.load(short_run(env=env, goal=goal, **keywords).dir)
    assert "misses 0.0% of the motion" in agent.config.notes[0]
    check = slc.check_stability(agent, env, episodes=60)
    assert check.stable
    assert list(check.offset.values()) == pytest.approx([0, 0, 0], abs=1e-6)


def test_a_plant_that_returns_its_cost_is_ranked_by_it():
    def costly():
        return gym.wrappers.TransformReward(hidden(dc_motor), lambda reward: -reward)

    keywords = {"keep_best": True, "max_ep_len": None, "opt_type": "minimize"}
    agent = short_run(env=costly, goal="0, 0, 0", goal_action=0, **keywords).agent
    assert agent.regulator.gain == pytest.approx(dc_motor().lqr().K, rel=1e-6)
    assert slc.evaluate(agent, dc_motor, 5).returns == pytest.approx(
        slc.evaluate(dc_motor().lqr(), dc_motor, 5).returns, rel=0.01
    )


def test_a_model_that_predicts_badly_is_not_used_and_the_run_says_so(capsys):
    assert short_run(env=Probe, goal=[0, 0], quiet=False).agent.regulator is None
    assert "and 25% is allowed" in capsys.readouterr().out
    with pytest.raises(slc.SlcError, match=r"core='lqr' needs a model.* no equilibrium"):
        short_run(env=partial(hidden, dc_motor), goal=[0, 3, 0], goal_action=[0], core="lqr")


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"goal": [0]}, "goal has 1 number.* needs 2"),
        ({"goal": "0,5"}, "ambiguous"),
        ({"goal": [0, np.nan]}, "finite"),
        ({"goal": [0, 0], "goal_action": 2}, "outside the bounds"),
        ({"goal_action": 0}, "goes with goal"),
        ({"goal": [21, 41], "env": Thermostat}, "band"),
        ({"goal": [1, 0, 0], "env": "Pendulum-v1"}, "a goal of its own"),
    ],
)
def test_a_goal_that_cannot_be_is_refused(keywords, message):
    with pytest.raises(slc.SlcError, match=message):
        short_run(**{"env": Probe} | keywords)
