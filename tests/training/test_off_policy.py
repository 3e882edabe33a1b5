import numpy as np
import pytest

from tests.training.blocks import Tape, by_step, watched_run


@pytest.fixture(params=["lac", "latc", "sac"])
def algo(request):
    return request.param


def taped(algo, costs, terminates, **keywords):
    settings = {"normalize": False, "termination": "neutral", "gamma": 0.9, "num_envs": 1}
    return watched_run(algo, lambda: Tape(costs, terminates), **settings | keywords)[1]


@pytest.mark.parametrize("terminates", [False, True])
def test_only_termination_stops_the_bootstrap_and_no_step_spans_a_reset(algo, terminates):
    block = taped(algo, [1, 2, 4], terminates)[-1]
    assert by_step(block, block.batches["terminated"]) == [0, 0, terminates]
    assert by_step(block, block.batches["next_obs"]) == [1, 2, 3]
    assert by_step(block, block.batches["owed"]) == [1, 2, 4]


@pytest.mark.parametrize(("terminates", "last"), [(False, 1), (True, 2 / (1 - 0.9))])
def test_only_termination_is_charged_for(algo, terminates, last):
    block = taped(algo, [1, 2, 1], terminates, termination="failure")[-1]
    assert by_step(block, block.batches["owed"]) == pytest.approx([1, 2, last])
    assert by_step(block, block.batches["cost"]) == [1, 2, 1]


@pytest.mark.parametrize("num_envs", [1, 3])
@pytest.mark.parametrize(
    ("termination", "sums"), [("neutral", [13, 14, 12, 6]), ("failure", [13, 14, 18, 18])]
)
def test_finite_horizon_sums_are_complete_in_every_block(num_envs, termination, sums):
    keywords = {"horizon_length": 3, "termination": termination, "num_envs": num_envs}
    # The buffer is small enough to wrap around several times.
    for block in taped("latc", [1, 4, 8, 2], True, replay_size=31, **keywords):
        assert by_step(block, block.batches["owed"]) == sums


def test_updates_wait_until_a_finite_horizon_is_on_record():
    blocks = taped("lac", [1] * 10, False, horizon_length=160)
    assert len(blocks) == 2  # at steps 175 and 200
    assert all((block.batches["owed"] == 160).all() for block in blocks)


def test_blocks_come_on_time_and_have_the_size_asked_for(algo):
    timing = {"update_after": 100, "update_every": 40, "steps_per_update": 3, "batch_size": 16}
    rates = {"lr_a": 0.2, "lr_a_final": 0, "lr_a_decay_type": "linear", "lr_decay_ref": "step"}
    blocks = taped(algo, [1, 2], False, steps=200, **timing, **rates)
    assert [block.batches["noise"].shape for block in blocks] == [(3, 3, 16, 1)] * 3
    # The rate falls by 0.001 a step, so it tells the step: 120, 160 and 200.
    clock = [block.batches["rates"][0, 0] for block in blocks]
    assert clock == pytest.approx([0.081, 0.041, 0.001])


def test_costs_are_in_units_of_the_first_steps_that_cost_anything():
    blocks = taped(
        "latc", [0] * 50 + [300] * 25 + [900] * 25, False, normalize=True, max_ep_len=100
    )
    assert not blocks[0].batches["owed"].any()
    assert np.unique(blocks[-1].batches["owed"]) == pytest.approx([0, 1, 3])


def test_a_full_buffer_forgets_its_oldest_steps():
    block = taped("sac", [1] * 300, False, max_ep_len=300, replay_size=10)[-1]
    assert np.unique(block.batches["obs"]).tolist() == list(range(190, 200))
