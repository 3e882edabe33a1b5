import pytest

from slc.algos.settings import LacSettings, checked
from slc.training.schedules import learning_rate
from tests.short_runs import short_run

SCHEDULE = {
    "steps": 100,
    "steps_per_epoch": 50,
    "lr_a": 1,
    "lr_a_final": 0.01,
    "lr_a_decay_type": None,
    "lr_decay_ref": "step",
}


@pytest.mark.parametrize(
    ("keywords", "rates"),
    [
        ({"lr_decay_type": "constant"}, [1, 1, 1, 1]),
        ({"lr_decay_type": "linear"}, [1, 0.7525, 0.505, 0.01]),
        ({"lr_decay_type": "exponential"}, [1, 0.1**0.5, 0.1, 0.01]),
        ({"lr_decay_type": "linear", "lr_decay_ref": "epoch"}, [1, 1, 0.505, 0.01]),
        ({"lr_decay_type": "linear", "lr_a_decay_type": "constant"}, [1, 1, 1, 1]),
        ({"lr_decay_type": "exponential", "lr_a": 0}, [0, 0, 0, 0]),
        ({"lr_decay_type": "linear", "lr_a": 0}, [0, 0, 0, 0]),
    ],
)
def test_the_rate_at_the_start_a_quarter_in_halfway_and_past_the_end(keywords, rates):
    settings = checked(LacSettings, SCHEDULE | keywords)
    assert [learning_rate(settings, "lr_a", n) for n in (1, 26, 51, 999)] == pytest.approx(rates)


@pytest.mark.parametrize("kind", ["linear", "exponential"])
@pytest.mark.parametrize("reference", ["step", "epoch"])
def test_a_rate_that_falls_to_zero_still_moves_the_last_update(kind, reference):
    keywords = {"lr_a_final": 0, "lr_decay_type": kind, "lr_decay_ref": reference}
    assert 0 < learning_rate(checked(LacSettings, SCHEDULE | keywords), "lr_a", 100) < 1


def test_a_run_logs_each_rates_own_schedule(algo):
    actor = {"lr_a": 2e-3, "lr_a_final": 0, "lr_a_decay_type": "linear"}
    critic = {"lr_c": 4e-3, "lr_c_final": 1e-3, "lr_c_decay_type": "exponential"}
    history = short_run(algo, lr_decay_ref="epoch", **actor, **critic).history
    assert history["Lr_a"] == pytest.approx([2e-3, 1e-3])
    assert history["Lr_c"] == pytest.approx([4e-3, 2e-3])
