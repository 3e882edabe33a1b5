import itertools
import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import slc
from slc.analysis.criteria import Criteria
from slc.analysis.ledger import read_ledger
from slc.api.until_stable import UntilStable
from slc.cli import main
from tests.analysis.loops import Halving
from tests.short_runs import short_run

RELEASED = Path(__file__).parents[1] / "runs/format_1/latc_saved/stability.json"


class Deaf(Halving):
    """Stable under any policy."""

    def step(self, action):
        return super().step(0 * action)


class Deceptive(Deaf):
    """Stable from the first 20 starts of a check, and from no other."""

    first = 0

    def reset(self, *, seed=None, options=None):
        self.doomed = float(seed not in range(self.first, self.first + 20))
        return super().reset(seed=seed)


def train(plant, **keywords):
    return short_run("sac", env=plant, until="stable", out="run", max_ep_len=10, **keywords)


def record():
    return json.loads(Path("run/stability.json").read_text(encoding="utf-8"))


def test_the_run_ends_on_the_policy_that_passed():
    seen = []
    run = train(Deaf, steps=1000, callback=lambda metrics, agent: seen.append(agent))
    assert run.stable
    assert run.history["TotalEnvInteracts"].tolist() == [100]
    assert record()["stable"]
    assert np.array_equal(slc.load("run").act([0.3]), seen[-1].act([0.3]))

    again = slc.resume("run", env=Deaf)
    assert again.stable
    assert (len(again.history["Epoch"]), len(record()["looks"])) == (1, 1)


def test_looks_share_the_error_and_no_episode_even_across_a_resume(monkeypatch):
    begin = UntilStable.__init__

    def tell_the_plant(self, *arguments):
        begin(self, *arguments)
        monkeypatch.setattr(Deceptive, "first", self.first_seed)

    monkeypatch.setattr(UntilStable, "__init__", tell_the_plant)
    with pytest.warns(UserWarning, match="without passing"):
        assert not train(Deceptive).stable
    with pytest.warns(UserWarning, match="without passing"):
        assert not slc.resume("run", 400, env=Deceptive).stable
    looks = record()["looks"]
    assert [1 - look["confidence"] for look in looks] == pytest.approx(
        [0.05 / 2, 0.05 / 6, 0.05 / 12, 0.05 / 20]
    )
    assert looks[0]["first_seed"] >= Deceptive.first + 20
    for earlier, later in itertools.pairwise(looks):
        assert later["first_seed"] >= earlier["first_seed"] + earlier["episodes"]
        assert later["episodes"] > earlier["episodes"]


def test_a_hopeless_policy_spends_no_look():
    with pytest.warns(UserWarning, match="without passing.*end well"):
        run = train("Pendulum-v1")
    assert (run.stable, record()["looks"]) == (False, [])
    assert run.history["TotalEnvInteracts"][-1] == 200

    Path("run/stability.json").write_text("{")
    with pytest.raises(slc.SlcError, match=r"stability\.json"):
        slc.resume("run", 300)


def test_criteria_reach_the_check():
    assert train(lambda: Deaf(doomed=1), criteria={"ends_at_goal": True}).stable
    with pytest.raises(slc.SlcError, match="until"):
        short_run(criteria={"ends_at_goal": True})


def test_the_command_checks_a_run_by_the_criteria_that_it_was_trained_to():
    with pytest.warns(UserWarning, match="without passing"):
        short_run(until="stable", criteria={"cost_share": 1e-6}, out="run")
    result = CliRunner().invoke(main, ["check", "run", "--json", "--episodes", "3"])
    assert json.loads(result.output)["criteria"]["cost_share"] == 1e-6


@pytest.mark.parametrize(("plant", "passes"), [(Deaf, True), (lambda: Deaf(doomed=1), False)])
@pytest.mark.filterwarnings("ignore:The run ended", "ignore:The plant has changed")
def test_a_pass_under_the_released_check_is_checked_again(plant, passes):
    train(Deaf)
    released = json.loads(RELEASED.read_text(encoding="utf-8"))
    released |= {"stable": True, "looks": record()["looks"]}
    Path("run/stability.json").write_text(json.dumps(released))
    ledger = read_ledger(Path("run"))
    assert (ledger.stable, ledger.criteria, len(ledger.looks)) == (False, Criteria(), 1)
    assert slc.resume("run", env=plant).stable == passes
    assert (record()["stable"], len(record()["looks"])) == (passes, 1 + passes)


def test_a_specification_is_kept_with_the_run_and_fails_the_command():
    criteria = {"steady_state_error": {"angle": 0.01}}
    short_run(env="benchmarks.plants:dc_motor", until="stable", criteria=criteria, out="run")
    assert read_ledger(Path("run")).criteria == Criteria(**criteria)
    for flag, code in (("angle=3", 0), ("angle=0.02, speed=3", 3)):
        result = CliRunner().invoke(main, ["check", "run", "--settling-time", flag])
        assert result.exit_code == code
    assert "to settle (0.02 s is allowed)" in " ".join(result.output.split())
