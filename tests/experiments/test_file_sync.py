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


def test_a_parcel_stays_inside_its_folder():
    with pytest.raises(RunFolderError, match="outside"):
        unpack({"../escaped": b""}, Path("here"))
    assert not Path("escaped").exists()
