"""A tree of arrays and plain values in one .npz file, with nothing pickled."""

import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from slc.atomic import atomic_file
from slc.errors import RunFolderError

_PLAIN = "plain.json"


def write_tree(path: Path, tree: Mapping[str, Any]) -> None:
    """Arrays are stored under their paths, such as "agent/weights/pi.net.0.bias"."""
    arrays: dict[str, Any] = {}

    def plain(node: Mapping[str, Any], prefix: str) -> dict[str, Any]:
        arrays.update({prefix + k: v for k, v in node.items() if isinstance(v, np.ndarray)})
        return {
            key: plain(value, f"{prefix}{key}/") if isinstance(value, Mapping) else value
            for key, value in node.items()
            if not isinstance(value, np.ndarray)
        }

    arrays[_PLAIN] = np.frombuffer(json.dumps(plain(tree, "")).encode(), np.uint8)
    with atomic_file(path) as file:
        np.savez(file, allow_pickle=False, **arrays)


def read_tree(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            # NumPy would act on an array's header before the checksum that covers it is known.
            if damaged := zipfile.ZipFile(file).testzip():
                raise ValueError(f"{damaged} fails its checksum")
            tree: dict[str, Any] = json.loads(archive[_PLAIN].tobytes())
            for name in archive.keys() - {_PLAIN}:
                *branches, leaf = name.split("/")
                node = tree
                for branch in branches:
                    node = node[branch]
                node[leaf] = archive[name]
    except FileNotFoundError:
        raise RunFolderError(f"{path} is missing.") from None
    except (OSError, ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile) as error:
        raise RunFolderError(f"{path} is truncated or damaged: {error}.") from error
    return tree
