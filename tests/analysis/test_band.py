"""On-off loops, which are judged on staying within a band."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import slc


class Tank(gym.Env):
    """The level moves by ±0.1 in a step. The second reading grows by `leak`."""

    observation_space, action_space = Box(-np.inf, np.inf, (2,), float), Discrete(2)

    def __init__(self, leak=0.0):
        self.leak = leak

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = np.array([self.np_random.uniform(4, 6), 0])
        return self.state, {}

    def step(self, action):
        self.state = self.state + np.array([0.2 * action - 0.1, self.leak])
        return self.state, 1.0, False, False, {}


def check(plant=Tank, **criteria):
    """The relay keeps the level between 4.9 and 5.1."""
    return slc.check_stability(lambda obs: obs[0] < 5, plant, 60, steps=100, **criteria)


def test_without_a_band_there_is_no_verdict():
    assert check().verdict == "not shown"
    assert "judged on staying within a band" in check().reasons[0]


@pytest.mark.parametrize(
    "band", [{"0": (4.89, 5.11)}, "observation[0]=4.89 to 5.11", "0=[4.89, 5.11], 1=-1 to 1"]
)
def test_a_relay_keeps_its_band_and_the_verdict_says_what_it_means(band):
    text = " ".join(str(check(band=band)).split())
    assert text.startswith("Stable within its band.")
    assert "keeps observation[0] between 4.89 and 5.11" in text


def test_a_band_that_is_too_narrow_fails_by_the_right_amount():
    result = check(band={0: (4.8, 5.05)})
    assert result.verdict == "not stable"
    assert result.faults["outside"] == pytest.approx(30, abs=12)
    assert "above its band" in result.reasons[1]


def test_another_reading_may_not_run_away_meanwhile():
    assert check(lambda: Tank(0.01), band={0: (4, 6)}).faults["drifting"] == 60
    assert check(lambda: Tank(0.01), band={0: (4, 6)}, may_drift=[1]).stable


def test_a_band_the_wrong_way_round_is_refused():
    with pytest.raises(slc.SlcError, match="lower end to its higher"):
        check(band={0: (6, 4)})
