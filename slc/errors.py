"""The errors that a user can cause. The command line prints these without a traceback."""

import difflib
import inspect
from collections.abc import Iterable
from typing import Any


class SlcError(Exception):
    """Base of every error whose message is written for the user."""


class SettingsError(SlcError, ValueError):
    """A setting, name or argument is unknown or out of range."""


class PlantError(SlcError, ValueError):
    """The plant cannot be used, or misbehaved."""


class NetworkError(SlcError, ValueError):
    """A custom network or Φ breaks its contract."""


class DivergenceError(SlcError, FloatingPointError):
    """A loss or a weight stopped being finite."""


class RunFolderError(SlcError, OSError):
    """A run folder is missing, damaged, in use, or would be overwritten."""


class ExportError(SlcError, RuntimeError):
    """An export could not be written, or did not match its agent."""


class PrecisionError(ExportError):
    """float32 holds too few digits for this controller's readings."""


class OverwriteError(ExportError, FileExistsError):
    """A path names a user's file, or one of a run's own."""


class ProofError(SlcError, ValueError):
    """A proof cannot be attempted, or a certificate does not hold."""


class MissingPackageError(SlcError, ImportError):
    """An optional feature needs a package that is not installed."""

    def __init__(self, message: str, extra: str = "") -> None:
        advice = f' Install the extra from the checkout: pip install ".[{extra}]"'
        super().__init__(message + advice if extra else message)


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM stopped a run, after its progress was saved."""

    def __init__(self, message: str, signal_number: int = 2) -> None:
        super().__init__(message)
        self.exit_code = 128 + signal_number


def unknown(kind: str, name: object, known: Iterable[str]) -> SettingsError:
    """The error for a name that is not in `known`, with the nearest one that is."""
    names = sorted(known)
    nearest = difflib.get_close_matches(str(name).lower(), names, n=1)
    hint = f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(names)}."
    return SettingsError(f"Unknown {kind} {name!r}. {hint}")


def why_not_callable(function: Any, /, *arguments: Any, **keywords: Any) -> str | None:
    """What is wrong with calling a user's function like this, found without calling it."""
    try:
        inspect.signature(function).bind(*arguments, **keywords)
    except TypeError as error:
        return str(error)
    return None


def absent_gpu(device: str, framework: str, found: int) -> SettingsError:
    advice = f"They are numbered from 0 to {found - 1}." if found else "Use device='cpu'."
    return SettingsError(f"device={device!r}, but {framework} finds {found} GPU(s). {advice}")
