"""From a user's function to a program that is known to agree with it."""

import dis
import linecache
import math
import os
import sysconfig
import traceback
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from slc.models.arrays import SymbolArray
from slc.models.derivatives import with_safe_branches
from slc.models.graph import Graph, Symbol, TraceError, where
from slc.models.program import Program
from slc.models.surroundings import LineError, Surroundings, UnrepeatableError

MAX_PATHS, _MAX_DECISIONS = 1024, 100
OUTSIDE_THE_DOMAIN = (ValueError, ArithmeticError, AssertionError)
"""What equations raise at a state for which they do not hold."""
_NOT_THE_USERS = (
    sysconfig.get_path("purelib"),
    sysconfig.get_path("stdlib"),
    os.path.dirname(os.path.dirname(__file__)) + os.sep,
)

Call = Callable[..., Any]
"""call(seen, *vectors) calls the user's function, passing all that is theirs through `seen`."""


@dataclass(frozen=True)
class Trace:
    """A function's program, or else why it has none."""

    program: Program | None
    obstacle: str
    unchanged: Callable[[], bool]
    """Whether the globals, closures and attributes that the function read are as they were."""
    repeats: bool = True
    """False if it was seen to draw random numbers or read the clock."""


def entries(value: Any) -> list[Any]:
    """What a function returned, flat: a column, a matrix or a list of short arrays will all do."""
    if isinstance(value, np.ndarray):
        value = np.asarray(value).ravel().tolist()
    if not isinstance(value, list | tuple):
        return [value]
    return [entry for part in value for entry in entries(part)]


def trace(call: Call, samples: Sequence[np.ndarray], outputs: int) -> Trace:
    """Trace a function, and compare the result with it on `samples`: a batch for each vector."""
    surroundings = Surroundings()
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            sizes = [batch.shape[1] for batch in samples]
            program = with_safe_branches(_all_paths(call, surroundings, sizes, outputs))
            _compare(program, call, samples)
        if not surroundings.unchanged():
            raise TraceError("it changes values that it reads, so it keeps a hidden state")
    except Exception as error:
        repeats = not isinstance(error, UnrepeatableError)
        return Trace(None, _explained(error), surroundings.unchanged, repeats)
    return Trace(program, "", surroundings.unchanged)


def _all_paths(call: Call, surroundings: Surroundings, sizes: list[int], outputs: int) -> Program:
    """Run the function once for each way through its `if`s, and join the results with `where`."""
    graph, paths = Graph(sum(sizes)), 0

    def follow(given: dict[int, bool]) -> list[Any]:
        nonlocal paths
        paths += 1
        answers = dict(given)
        asked: list[tuple[Symbol, dict[int, bool]]] = []

        def decide(condition: Symbol) -> bool:
            if condition.index not in answers:
                if paths + len(asked) >= MAX_PATHS or len(answers) >= _MAX_DECISIONS:
                    raise TraceError(
                        "it loops on the state, or has too many ways through its `if`s; "
                        "np.where, np.clip and % have no such limit"
                    )
                asked.append((condition, dict(answers)))
                answers[condition.index] = False
            return answers[condition.index]

        graph.decide = decide
        vectors = np.split(np.array(graph.inputs, object).view(SymbolArray), np.cumsum(sizes)[:-1])
        try:
            result = entries(call(surroundings.stand_in, *vectors))
        except OUTSIDE_THE_DOMAIN as error:
            if not (answers and _raised_on_purpose(error)):
                raise
            result = [math.nan] * outputs
        if len(result) != outputs:
            raise TraceError(f"it returns {len(result)} numbers, and not {outputs}")
        result = [entry if type(entry) is Symbol else float(entry) for entry in result]
        for condition, before in reversed(asked):
            other = follow(before | {condition.index: True})
            result = [where(condition, *pair) for pair in zip(other, result, strict=True)]
        return result

    return Program.of(graph, follow({}))


def _raised_on_purpose(error: Exception) -> bool:
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    assert last is not None
    code = last.tb_frame.f_code
    by_raise = dis.opname[code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    return by_raise and not code.co_filename.startswith(_NOT_THE_USERS)


def _compare(program: Program, call: Call, samples: Sequence[np.ndarray]) -> None:
    traced = program.on_columns(*(batch.T for batch in samples)).T
    true = np.full_like(traced, np.nan)
    for i, case in enumerate(zip(*samples, strict=True)):
        try:
            true[i] = entries(call(lambda value: value, *(vector.copy() for vector in case)))
        except (*OUTSIDE_THE_DOMAIN, TypeError):  # a root of a negative float is complex
            continue
    defined = np.isfinite(true).all(axis=1)
    usual = np.median(np.abs(true[defined]), axis=0) if defined.any() else 0.0
    close = (np.abs(traced - true) <= 1e-6 * (np.abs(true) + usual)).all(axis=1)
    agree = np.where(defined, close, ~np.isfinite(traced).all(axis=1))
    if not agree.all():
        i = int(np.argmin(agree))
        at = ", ".join(str(batch[i]) for batch in samples[:2])
        raise TraceError(f"at {at} it gives {true[i]}, but its trace gives {traced[i]}")


def _explained(error: Exception) -> str:
    reason = str(error) if isinstance(error, TraceError) else f"{type(error).__name__}: {error}"
    if "read-only" in reason:
        reason = "it writes into an array outside itself, so it may keep a hidden state"
    places = [(f.filename, f.lineno or 0) for f in traceback.extract_tb(error.__traceback__)]
    places += [error.place] if isinstance(error, LineError) else []
    own = [place for place in places if not place[0].startswith(_NOT_THE_USERS)]
    own = own or [place for place in places if not place[0].startswith(_NOT_THE_USERS[-1])][:1]
    if not own:
        return reason
    source = linecache.getline(*own[-1]).strip()
    return f"{reason} ({own[-1][0]}, line {own[-1][1]}{': ' * bool(source)}{source})"
