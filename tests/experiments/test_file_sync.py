from pathlib import Path

import pytest

from slc.errors import RunFolderError
from slc.experiments.file_sync import Mirror, unpack


def test_only_changes_travel_and_they_keep_a_copy_equal():
    there, here = Path("there"), Path("here")
    unpack({"a": b"1", "pieces/b": b"2", "c": b"3", ".lock": b""}, there)
    mirror = Mirror(there)
    unpack(mirror.changes(), here)
    unpack({"a": b"4", "pieces/b": None}, there)
    parcel = mirror.changes()
    assert parcel == {"a": b"4", "pieces/b": None}
    unpack(parcel, here)
    assert Mirror(here).changes() == {"a": b"4", "c": b"3"}


def test_tensorboard_can_follow_a_log_that_travels():
    name = "tb/events.out.tfevents.1.slc"
    unpack({name: b"first"}, Path("here"))
    with Path("here", name).open("rb") as reader:
        assert reader.read() == b"first"
        unpack({name: b"first second"}, Path("here"))
        assert reader.read() == b" second"


def test_a_spreadsheet_edited_at_home_is_kept():
    log = {"history.jsonl": b'{"TotalEnvInteracts":1}\n', "progress.csv": b"TotalEnvInteracts\n1\n"}
    unpack(log, Path("here"))
    unpack(log, Path("here"))
    Path("here/progress.csv").write_text("my notes")
    with pytest.warns(UserWarning, match="kept as"):
        unpack(log, Path("here"))
    assert [path.read_text() for path in Path("here").glob("*edited*")] == ["my notes"]


def test_a_parcel_stays_inside_its_folder():
    with pytest.raises(RunFolderError, match="outside"):
        unpack({"../escaped": b""}, Path("here"))
    assert not Path("escaped").exists()
