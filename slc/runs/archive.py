"""A tree of arrays and plain values in one .npz file, with nothing pickled."""

import json
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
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
    with _opened(path) as archive:
        # NumPy would act on an array's header before the checksum that covers it is known.
        if damaged := archive.zip.testzip():
            raise ValueError(f"{damaged} fails its checksum")
        tree: dict[str, Any] = json.loads(archive[_PLAIN].tobytes())
        for name in archive.keys() - {_PLAIN}:
            *branches, leaf = name.split("/")
            node = tree
            for branch in branches:
                node = node[branch]
            node[leaf] = archive[name]
    return tree


def read_plain(path: Path) -> dict[str, Any]:
    """The tree without its arrays, which is quick however large they are."""
    with _opened(path) as archive:
        archive.zip.read(f"{_PLAIN}.npy")  # for its checksum
        return dict(json.loads(archive[_PLAIN].tobytes()))


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            yield archive
    except FileNotFoundError:
        raise RunFolderError(f"{path} is missing.") from None
    except (OSError, ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile) as error:
        raise RunFolderError(f"{path} is truncated or damaged: {error}.") from error
