import numpy as np
import pytest

from slc.training.experience import Experience
from slc.training.failure import FailureCharge

GAMMA, HORIZON = 0.9, 10


def charge_after(*episodes):
    """Each episode is its costs, and whether it terminated."""
    experience, charge = Experience(1000, 1, 1, 1, np.float32), FailureCharge()
    for number, (costs, terminated) in enumerate(episodes):
        for step, cost in enumerate(costs, 1):
            last, tick = step == len(costs), experience.ticks
            experience.add(0, 0, cost, 0, last and terminated, last and not terminated, number)
            charge.note(experience.since(tick), experience, GAMMA, episode_limit=20)
    return lambda last_cost: charge.owed(np.array(last_cost), HORIZON)


def test_until_an_episode_survives_failing_costs_the_worst_step_for_ever():
    assert charge_after(([1, 3, 2], True))(2) == 3 * HORIZON


def test_a_plants_own_penalty_is_only_raised_to_the_mean_step_for_ever():
    owed = charge_after(([1, 3, 7], True))
    assert owed([7, 25]).tolist() == [2 * HORIZON, 25]


def test_then_it_costs_twice_the_dearest_future_that_was_survived():
    owed = charge_after(([0, 3, 2], False), ([1, 1], False), ([3, 3, 3, 3], True))
    assert owed(1) == pytest.approx(2 * (3 + GAMMA * 2))


def test_it_never_exceeds_the_worst_step_for_ever():
    assert charge_after(([3] * 20, False), ([1, 1e30], True))([1, 1e30]).tolist() == [30, 30]


def test_a_dear_episode_is_forgotten():
    assert charge_after(([5, 5], False), *[([1], False)] * 50)(0) == 2


def test_with_nothing_to_go_by_the_last_cost_stands():
    assert charge_after(([4], True))(4) == 4


@pytest.mark.parametrize("seed", range(5))
def test_failing_is_never_cheaper_than_living_on_as_a_recent_episode_did(seed):
    rng = np.random.default_rng(seed)
    episodes = [(rng.exponential(size=rng.integers(1, 21)), n % 3 == 0) for n in range(8)]
    futures = [
        np.polyval(costs[start:][::-1], GAMMA)
        for costs, terminated in episodes
        if not terminated
        for start in range(len(costs))
    ]
    assert charge_after(*episodes)(0) >= max(futures)
