"""Naming a backend, and importing it only when it is needed."""

import gc
import importlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from slc.errors import MissingPackageError, unknown

BACKENDS = ("tf2", "pytorch")
_NAMES = dict.fromkeys(("tf2", "tf", "tensorflow", "tensorflow2", "keras"), "tf2") | dict.fromkeys(
    ("pytorch", "torch", "pt"), "pytorch"
)


def backend_name(name: str) -> str:
    """One of BACKENDS, from any of its usual names."""
    try:
        return _NAMES[str(name).strip().lower()]
    except KeyError:
        raise unknown("backend", name, BACKENDS) from None


def backend_part(backend: str, part: str) -> Any:
    """The module `part` (ops, learner, modules, custom or export) of a backend."""
    return importlib.import_module(f"slc.{backend}.{part}")


def import_torch() -> None:
    try:
        with _collector_paused():
            importlib.import_module("torch")
    except ModuleNotFoundError as error:
        raise MissingPackageError("This needs PyTorch.", "pytorch") from error


def import_tensorflow() -> None:
    """Import it without its start-up notices, some of which ignore its own log level."""
    if "tensorflow" not in sys.modules:
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
        with _native_stderr_muted(), _collector_paused():
            importlib.import_module("tensorflow")


@contextmanager
def _collector_paused() -> Iterator[None]:
    """A framework's import makes no garbage to speak of, and looking for some slows it down."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():
            # This files all that was made as old, which saves searching it twice as young.
            gc.freeze()
            gc.unfreeze()
        if was_on:
            gc.enable()


@contextmanager
def _native_stderr_muted() -> Iterator[None]:
    saved = os.dup(2)
    try:
        with open(os.devnull, "w") as sink:
            os.dup2(sink.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
