"""The names in a run's folder that are the run's own, whether or not it has written them yet."""

import re
from pathlib import Path

from slc.errors import OverwriteError
from slc.runs.checkpoint import STATE
from slc.runs.config import CONFIG

_OWN = re.compile(
    r"[^/]*\.(json|csv|npz)|error\.txt|saves\.sha256|checkpoint_replay(/.*)?"
    r"|(previous_)?(torch_save/model_state\.pt|tf2_save(/(variables/.*|[^/]*\.(pb|h5)))?)",
    re.IGNORECASE,
)


def refuse_run_file(path: Path) -> None:
    place = path.resolve()
    for folder in place.parents:
        is_run = (folder / CONFIG).is_file() and (folder / STATE).is_file()
        if is_run and _OWN.fullmatch(place.relative_to(folder).as_posix()):
            raise OverwriteError(f"{path} is one of a run's own files. Choose another name.")
