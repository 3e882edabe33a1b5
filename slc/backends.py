"""Naming a backend, and importing it only when it is needed."""

import gc
import importlib
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Literal, Protocol, overload

from slc.algos.update import Learner, Update
from slc.errors import MissingPackageError, SettingsError, unknown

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


class LearnerPart(Protocol):
    Learner: Callable[[Update, str], Learner]
    """From an update and the name of a device."""


@overload
def backend_part(backend: str, part: Literal["learner"]) -> LearnerPart: ...
@overload
def backend_part(
    backend: str, part: Literal["ops", "modules", "custom", "export"]
) -> ModuleType: ...
def backend_part(backend: str, part: str) -> LearnerPart | ModuleType:
    """That module of a backend. Both backends' have the same names in them."""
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
    if (keras_backend := importlib.import_module("keras").config.backend()) != "tensorflow":
        raise SettingsError(
            f"Keras is set to run on {keras_backend}, but the tf2 backend needs it on TensorFlow. "
            "Set KERAS_BACKEND=tensorflow, or use backend='pytorch'."
        )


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
