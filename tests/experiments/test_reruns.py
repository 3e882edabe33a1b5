"""A sweep that is run again keeps every result that still stands, and no other."""

import dataclasses
import json
import shutil
import sys
from pathlib import Path

import pytest

import slc
from slc.analysis.ledger import criteria_of
from slc.experiments import defaults, sweeping
from slc.experiments.task import carry_out, packed
from slc.registry import REGISTRY
from slc.reporting.curves import variants_under
from tests.runs.test_same_plant import MODULE
from tests.short_runs import short_settings

pytestmark = pytest.mark.filterwarnings("ignore:first keeps the defaults")


@pytest.fixture(autouse=True)
def carried_out(monkeypatch):
    """The runs that needed a worker, which here is this process."""
    runs = []

    def here(left, count):
        runs.extend(left)
        yield from ((run, carry_out(packed(run), run.dir)) for run in left)

    monkeypatch.setattr(sweeping, "on_pool", here)
    return runs


@pytest.fixture
def released():
    shutil.copytree(Path(__file__).parent / "format_1", ".", dirs_exist_ok=True)
    return sorted(Path("first").glob("*/seed_0"))


@pytest.fixture
def grid(tmp_path, monkeypatch):
    Path("edited_plant.py").write_text(MODULE.partition("gym.register")[0])
    monkeypatch.syspath_prepend(tmp_path)
    yield short_settings("latc") | {"backend": "pytorch", "env": "edited_plant:make", "out": "s"}
    del sys.modules["edited_plant"]


def test_a_released_sweep_is_recognised_and_grows_under_its_own_defaults(released, carried_out):
    with pytest.warns(UserWarning, match="keeps the defaults.*core=None"):
        done = slc.sweep("first.yml", out="first")
    assert (sorted(done.results), carried_out) == (released, [])
    assert done.summary[0].score_iqm == pytest.approx(-52.50516)
    slc.sweep("first.yml", out="first", gamma=0.5, seed=1)
    old, new = (slc.load(released[0].with_name(f"seed_{seed}")).config.settings for seed in (0, 1))
    assert dataclasses.replace(new, seed=0) == old
    assert not list(Path("first").glob("*edited*"))


def test_a_released_verdict_of_stable_is_checked_again_without_training(released, carried_out):
    path, weights = released[0] / "result.json", slc.load(released[0]).weights
    path.write_text(json.dumps(json.loads(path.read_text()) | {"verdict": "stable"}))
    result = slc.sweep("first.yml", out="first").results[released[0]]
    assert (result.stable, result.steps, len(carried_out)) == (False, 20, 1)
    assert all((slc.load(released[0]).weights[name] == w).all() for name, w in weights.items())


def test_a_new_default_changes_new_folders_only(released, monkeypatch):
    tuned = dataclasses.make_dataclass(
        "Tuned", [("polyak", float, 0.5)], bases=(REGISTRY["sac"].family.settings,), frozen=True
    )
    family = dataclasses.replace(REGISTRY["sac"].family, settings=tuned)
    monkeypatch.setitem(REGISTRY, "sac", dataclasses.replace(REGISTRY["sac"], family=family))
    monkeypatch.setattr(defaults, "_today", defaults._today.__wrapped__)
    with pytest.warns(UserWarning, match=r"keeps the defaults.*polyak=0\.95"):
        assert sorted(slc.sweep("first.yml", out="first", dry_run=True).results) == released
    assert not slc.sweep("first.yml", out="first", dry_run=True, polyak=0.5).results
    assert slc.sweep("first.yml", dry_run=True).runs[0].variant.settings.polyak == 0.5


def test_spreadsheets_that_were_edited_or_moved_change_nothing_and_are_kept(released, carried_out):
    first = slc.sweep("first.yml", out="first")
    (released[0] / "progress.csv").unlink()
    Path("first/summary.csv").write_text("my notes")
    with pytest.warns(UserWarning, match="summary_edited"):
        assert slc.sweep("first.yml", out="first").summary == first.summary
    assert (Path("first/summary_edited.csv").read_text(), carried_out) == ("my notes", [])


def test_a_changed_plant_gets_new_runs_and_the_old_ones_stay(grid, carried_out):
    first = slc.sweep(grid)
    assert slc.sweep(grid).results == first.results
    sys.modules["edited_plant"].RATE = 0.5
    with pytest.warns(UserWarning, match="plant has changed"):
        second = slc.sweep(grid)
    assert (second.summary[0].stable, len(carried_out)) == (0, 2)
    assert second.runs[0].dir != first.runs[0].dir
    assert [len(curves) for curves in variants_under("s").values()] == [2]
    sys.modules["edited_plant"].RATE = -5.0
    assert (slc.sweep(grid).results, len(carried_out)) == (first.results, 2)


@pytest.mark.filterwarnings("ignore:The run ended without passing")
def test_criteria_decide_the_verdicts_and_the_end_of_training(grid):
    lenient = slc.sweep(grid, criteria={"max_failure_rate": 0.5})
    (folder,) = lenient.results
    # No 100 episodes can show so low a rate.
    strict = slc.sweep(grid, criteria={"max_failure_rate": 1e-4}).results[folder]
    assert (lenient.results[folder].stable, strict.stable, strict.steps) == (True, False, 200)
    assert criteria_of(folder) == {"max_failure_rate": 1e-4}
    (run,) = slc.sweep(grid, until="stable", criteria={"max_failure_rate": 0.5}).runs
    ledger = json.loads((run.dir / "stability.json").read_bytes())
    assert ledger["criteria"]["max_failure_rate"] == 0.5


def test_a_report_takes_a_sweeps_folder(released):
    page = slc.report("first", episodes=2, points=2, sweep_episodes=1, proof_seconds=0)
    assert page == Path("first/report.html")
    assert all(run.parent.name in page.read_text(encoding="utf-8") for run in released)
