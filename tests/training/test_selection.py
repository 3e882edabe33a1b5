from types import SimpleNamespace

import numpy as np
import pytest

import slc
from slc.training.episodes import Evaluation
from slc.training.selection import Selection
from tests.short_runs import short_run
from tests.training.blocks import Tape


@pytest.mark.parametrize(
    ("termination", "cost_sign", "returns", "kept"),
    [
        ("failure", -1, [-1, -9, -5, -5, -7], 4),
        ("neutral", -1, [-1, -9, -5, -5, -7], 1),
        ("failure", 1, [-1, -9, -5, -5, -7], 2),
        ("neutral", -1, [-100, -101.5, -103, -104.5], 2),  # small steps down do not add up
        ("neutral", -1, [100, 80, 99, 85], 3),
    ],
)
def test_the_latest_policy_with_fewest_failures_and_nearly_the_best_return_is_kept(
    monkeypatch, termination, cost_sign, returns, kept
):
    """Only the first epoch's episode terminates."""
    monkeypatch.setattr(Selection, "latest", lambda self, epoch: {"epoch": epoch})
    settings = SimpleNamespace(keep_best=True, termination=termination)
    loop = SimpleNamespace(settings=settings, cost_sign=cost_sign)
    selection = Selection(loop, [], 0)
    for epoch, total in enumerate(returns, 1):
        test = Evaluation(np.array([total]), np.array([10]), np.array([epoch == 1]))
        selection.consider(test, epoch)
    assert selection.kept(len(returns))["epoch"] == kept


@pytest.mark.parametrize(("keep_best", "epoch"), [(True, 1), (False, 2)])
def test_the_run_returns_and_saves_the_kept_policy(algo, keep_best, epoch):
    costs, agents = [1.0, 1.0], []

    def make_it_dearer(metrics, agent):
        agents.append(agent)
        costs[0] += 1

    phi = {"phi": lambda obs: obs[:, 0]} if algo == "ppo_phi" else {}
    keywords = {"keep_best": keep_best, "callback": make_it_dearer, **phi}
    run = short_run(algo, env=lambda: Tape(costs, False), **keywords)
    actions = [agent.act([1]) for agent in agents]
    assert actions[0] != actions[1]
    assert run.agent.act([1]) == slc.load(run.dir).act([1]) == actions[epoch - 1]
