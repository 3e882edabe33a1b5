"""What people do in a run's folder: keep files there, open its log, and hold its files open."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest

import slc
from slc import atomic
from slc.errors import RunFolderError
from slc.reporting.curves import variants_under
from slc.runs.archive import write_tree
from slc.runs.folder import runs_within
from slc.runs.progress import read_progress
from tests.short_runs import short_run

RELEASED = Path(__file__).parent / "format_1"


def put(*names):
    for path in map(Path, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")


def test_a_users_files_stay_where_they_are_through_a_resume(backend):
    short_run(backend=backend, out="run")
    places = ["torch_save", "tf2_save", "tf2_save/variables", "previous_torch_save", "tb", "."]
    mine = [f"run/{place}/notes.txt" for place in places]
    mine += ["run/checkpoint_replay/mine.npz", "run/torch_save/best.pt", "run/.partial-results"]
    put(*mine)
    saved = next(Path("run").glob("*_save/*model*"))
    before = {path: path.read_bytes() for path in saved.parent.glob("*.[ph][t5]")}
    slc.resume("run", 300)
    assert [Path(name).read_text() for name in mine] == ["mine"] * len(mine)
    assert sum(path.read_bytes() != content for path, content in before.items()) == 1
    assert [path.name for path in Path("run").glob("previous_*/*")] == ["notes.txt"]


@pytest.mark.parametrize(
    "name",
    [
        "checkpoint.npz",
        "checkpoint_replay/000000000000.npz",
        "stability.json",
        "history.jsonl",
        "previous_torch_save/model_state.pt",
    ],
)
def test_a_new_run_is_refused_beside_any_file_that_it_would_replace(name):
    put(f"run/{name}")
    with pytest.raises(RunFolderError, match="never overwritten"):
        short_run(out="run")
    assert Path("run", name).read_text() == "mine"


def test_a_lone_checkpoint_is_kept_unless_it_has_learned_nothing():
    Path("run").mkdir()
    shutil.copy(RELEASED / "latc" / "checkpoint.npz", "run")
    with pytest.raises(RunFolderError, match=r"checkpoint\.npz"):
        short_run(out="run")
    write_tree(Path("run/checkpoint.npz"), {"steps": 0})
    assert short_run(out="run").history["Epoch"].tolist() == [1, 2]


def rewritten(path, change, **dialect):
    header, *rows = csv.reader(path.read_text().splitlines())
    with path.open("w", newline="", encoding="cp1252") as file:
        csv.writer(file, **dialect).writerows(change(header, rows))


def with_commas(header, rows):
    return [header, *([cell.replace(".", ",") for cell in row] for row in rows)]


EDITS = {
    "sorted": lambda path: rewritten(path, lambda header, rows: [header, *rows[::-1]]),
    "semicolons": lambda path: rewritten(path, with_commas, delimiter=";"),
    "notes": lambda path: rewritten(
        path, lambda header, rows: [[*header, "notes"], *([*row, "très bien"] for row in rows)]
    ),
    "title": lambda path: rewritten(path, lambda header, rows: [["My run"], [], header, *rows]),
}


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("released", [False, True])
def test_an_edited_spreadsheet_changes_nothing_and_is_kept(edit, released):
    folder = Path("run")
    shutil.copytree(RELEASED / "sac_saved", folder) if released else short_run(out=folder)
    rows = read_progress(folder)
    EDITS[edit](folder / "progress.csv")
    edited = (folder / "progress.csv").read_bytes()
    np.testing.assert_equal(read_progress(folder), rows)
    with pytest.warns(UserWarning, match="kept as progress_edited.csv"):
        run = slc.resume(folder, 300, backend="pytorch", quiet=True)
    assert run.history["TotalEnvInteracts"].tolist() == [100, 200, 300]
    assert (folder / "progress_edited.csv").read_bytes() == edited
    assert len((folder / "progress.csv").read_text().splitlines()) == 4


def test_a_spreadsheet_that_is_moved_away_is_not_missed_and_comes_back():
    run = short_run(out="run", steps=300, callback=lambda *_: Path("run/progress.csv").unlink())
    assert len(variants_under("run")["Pendulum-v1"]["latc"][0]["Epoch"]) == 3
    np.testing.assert_equal(slc.resume("run").history, run.history)
    assert [path.name for path in run.dir.glob("*.csv")] == ["progress.csv"]


def test_a_count_that_may_be_in_thousands_is_not_guessed():
    Path("progress.csv").write_text("Epoch;TotalEnvInteracts\n1;1.000\n")
    with pytest.raises(RunFolderError, match=r"line 2 has '1\.000' as TotalEnvInteracts"):
        read_progress(Path())


@pytest.fixture
def readers(monkeypatch):
    """{a file's name: how often it cannot be replaced or written}, as on Windows."""
    held, replace, open_ = {}, Path.replace, Path.open

    def refuse(path):
        if held.get(path.name, 0) > 0:
            held[path.name] -= 1
            raise PermissionError(13, "Access is denied")

    monkeypatch.setattr(Path, "replace", lambda old, new: refuse(new) or replace(old, new))
    monkeypatch.setattr(
        Path,
        "open",
        lambda path, mode="r", *a, **k: (
            (mode == "ab" and refuse(path)) or open_(path, mode, *a, **k)
        ),
    )
    return held


def test_a_run_waits_for_a_reader_of_its_checkpoint(readers):
    readers["checkpoint.npz"] = 3
    assert short_run().history["Epoch"].tolist() == [1, 2]
    assert readers["checkpoint.npz"] == 0


@pytest.mark.parametrize("name", ["progress.csv", "checkpoint.npz"])
def test_a_run_goes_on_past_a_reader_that_stays(readers, monkeypatch, name):
    monkeypatch.setattr(atomic, "PATIENCE", 0)

    def hold(metrics, agent):
        readers[name] = metrics["Epoch"] == 1

    with pytest.warns(UserWarning, match="falls behind|goes on"):
        run = short_run(steps=300, callback=hold)
    assert len((run.dir / "progress.csv").read_text().splitlines()) == 4
    np.testing.assert_equal(slc.load(run.dir).weights, run.agent.weights)


def test_a_sweeps_folder_stands_for_its_runs_and_every_variant_is_shown():
    put(*(f"s/{variant}/seed_{seed}/config.json" for variant in "ab" for seed in (10, 2, 1)))
    everything = [f"s/{variant}/seed_{seed}" for variant in "ab" for seed in (1, 2, 10)]
    assert runs_within([Path("s")], 6) == [*map(Path, everything)]
    assert runs_within([Path("s/b")], 6) == [*map(Path, everything[3:])]
    with pytest.warns(UserWarning, match="first 2 seed"):
        assert [run.name for run in runs_within([Path("s")], 5)] == ["seed_1", "seed_2"] * 2


def test_a_model_that_slc_did_not_write_is_kept_through_a_resume():
    short_run(backend="pytorch", out="run")
    put("run/torch_save/model_state.pt", "run/previous_tf2_save/saved_model.pb")
    with pytest.warns(UserWarning, match="kept in torch_save_kept"):
        slc.resume("run", 300)
    backup = Path(shutil.copytree("run/torch_save", "run/previous_torch_save"), "model_state.pt")
    copied = backup.read_bytes()
    with pytest.warns(UserWarning, match="kept in previous_torch_save_kept"):
        slc.resume("run", 400)
    assert Path("run/previous_torch_save_kept/model_state.pt").read_bytes() == copied
    assert Path("run/torch_save_kept/model_state.pt").read_text() == "mine"
    assert Path("run/previous_tf2_save/saved_model.pb").read_text() == "mine"


@pytest.mark.parametrize(("current", "stands"), [("", ".10"), (".2", ".2")])
def test_runs_that_a_changed_plant_superseded_are_left_out(current, stands):
    names = ["a=1-0123456789", "a-0123456789.2", "a-0123456789.10", "b-abcdef0123"]
    put(*(f"s/{name}/seed_0/config.json" for name in names))
    with pytest.warns(UserWarning, match="a=1-0123456789, so those are left out"):
        runs = runs_within([Path("s")], 6, lambda run: run.parent.name.endswith(current))
    assert [run.parent.name for run in runs] == [f"a-0123456789{stands}", "b-abcdef0123"]
