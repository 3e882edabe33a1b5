"""Reading the arguments that describe a plant."""

import inspect
import numbers
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from slc.algos.priors import square_matrix
from slc.errors import PlantError, unknown, why_not_callable
from slc.models.signals import Signal

Bounds = tuple[ArrayLike, ArrayLike]


def takes_time(function: Callable[..., Any], parameters: dict[str, Any]) -> bool:
    """Whether the dynamics are written f(t, x, u), as for SciPy and python-control."""
    if not callable(function):
        raise PlantError(
            "dynamics should be a function f(x, u), or a system of python-control or SciPy, "
            f"but is a {type(function).__name__}."
        )
    try:
        first, second, *_ = (*inspect.signature(function).parameters, "", "")
    except ValueError:  # compiled, with no signature to go by
        return False
    named_so = first.strip("_") in ("t", "time", "k", "") and second.lower() != "u"
    if named_so and first and not why_not_callable(function, "t", "x", "u", **parameters):
        return True
    require_arguments("dynamics", function, parameters)
    return False


def require_arguments(name: str, function: Any, parameters: dict[str, Any]) -> None:
    if problem := why_not_callable(function, "x", "u", **parameters):
        call = ", ".join(["x", "u", *(f"{key}=..." for key in parameters)])
        timed = f", or with t first as {name}(t, {call})" * (name == "dynamics")
        raise PlantError(f"The {name} is called as {name}({call}){timed}: {problem}.")


def weights(name: str, value: ArrayLike, size: int) -> np.ndarray:
    matrix = square_matrix(name, value, size)
    matrix = (matrix + matrix.T) / 2
    if np.linalg.eigvalsh(matrix)[0] < -1e-12 * np.abs(matrix).max():
        raise PlantError(f"{name} should be positive semidefinite, or the cost can be negative.")
    return matrix


def vector(name: str, value: ArrayLike, size: int) -> np.ndarray:
    found = np.array(np.squeeze(np.asarray(value, float)), ndmin=1)
    if found.shape not in ((1,), (size,)) or np.isnan(found).any():
        advice = " For no limit, use np.inf." if name == "limits" else ""
        raise PlantError(f"{name} should have {size} numbers, but is {value!r}.{advice}")
    return np.resize(found, size)


def box(
    name: str, bounds: Bounds, size: int | None, names: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """(low, high) as vectors. Two numbers serve for all that have names. Limits may be infinite."""
    if not hasattr(bounds, "__len__") or len(bounds) != 2:
        raise PlantError(f"{name} should be a pair (low, high), but is {bounds!r}.")
    longest = max(map(np.size, bounds))
    low, high = (vector(name, b, size or (longest == 1 and names) or longest) for b in bounds)
    if np.any(low > high) or (name != "limits" and not np.isfinite([low, high]).all()):
        kind = "" if name == "limits" else "finite, "
        raise PlantError(f"{name} should be {kind}(low, high) with low ≤ high, but is {bounds!r}.")
    return low, high


def named(name: str, texts: Sequence[str] | str | None) -> tuple[Signal, ...]:
    """Signals from texts such as "speed [rad/s]"."""
    texts = [texts] if isinstance(texts, str) else list(() if texts is None else texts)
    if not all(isinstance(text, str) and text.strip() for text in texts):
        raise PlantError(f'{name} should be names, such as "speed [rad/s]", but is {texts!r}.')
    found = tuple(map(Signal.parse, texts))
    if len({signal.name for signal in found}) < len(found):
        raise PlantError(f"{name} should each have a name of their own, but are {texts!r}.")
    return found


def indices(name: str, given: Any, states: Sequence[Signal]) -> list[int]:
    """Of states that are given by index or by name."""
    names, found = [signal.name for signal in states], []
    for entry in [given] if isinstance(given, str | numbers.Integral) else given:
        if isinstance(entry, str):
            if Signal.parse(entry).name not in names:
                raise unknown(f"state in {name}", entry, names)
            entry = names.index(Signal.parse(entry).name)
        if isinstance(entry, bool | np.bool_) or entry not in range(len(names)):
            raise PlantError(
                f"{name} should hold states' names, or indices from 0 to {len(names) - 1}, "
                f"but is {given!r}."
            )
        found.append(int(entry))
    return found
