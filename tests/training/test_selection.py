from types import SimpleNamespace

import numpy as np
import pytest

import slc
from slc.training.episodes import Evaluation
from slc.training.selection import Selection
from tests.short_runs import short_run
from tests.training.blocks import Tape


@pytest.mark.parametrize(
    ("termination", "cost_sign", "best"),
    [("failure", -1, 4), ("neutral", -1, 1), ("failure", 1, 2)],
)
def test_fewest_failures_win_then_the_best_return_then_the_later_epoch(
    monkeypatch, termination, cost_sign, best
):
    monkeypatch.setattr(Selection, "latest", lambda self, epoch: {"epoch": epoch})
    settings = SimpleNamespace(keep_best=True, termination=termination)
    loop = SimpleNamespace(settings=settings, collector=SimpleNamespace(cost_sign=cost_sign))
    selection = Selection(loop, [], 0)
    for epoch, (total, failed) in enumerate([(-1, 1), (-9, 0), (-5, 0), (-5, 0), (-7, 0)], 1):
        test = Evaluation(np.array([total]), np.array([10]), np.array([failed], bool))
        selection.consider(test, epoch)
    assert selection.kept(5)["epoch"] == best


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
