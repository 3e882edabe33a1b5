"""What a function sees while it is traced: stand-ins for its globals, closures and objects.

The function itself is never changed. A copy of it runs among stand-ins, which make `math` and
NumPy take symbols, refuse whatever keeps a state or draws at random, and note each value that is
read, so that a later change to any of them is noticed.
"""

import builtins
import dis
import enum
import inspect
import numbers
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NoReturn

import numpy as np

from slc.models import arrays
from slc.models.graph import Symbol, TraceError

_PURE = ("math", "numpy", "scipy.linalg", "scipy.special", "operator", "_operator", "itertools")
_PURE_NAMES = ("_functools.reduce", "copy.copy", "copy.deepcopy")
_UNREPEATABLE = ("numpy.random", "scipy.stats", "random", "_random", "secrets", "time", "datetime")
_READS_FILES = ("load", "loadtxt", "genfromtxt", "fromfile", "memmap")
_REFUSED_BUILTINS = "print open input eval exec globals vars id hash super setattr breakpoint"
_CHANGES = "append extend insert pop remove clear sort reverse update setdefault popitem"
_CHANGES += " __setitem__ __delitem__ __iadd__ __imul__ __ior__"
_CONSTANTS = (numbers.Number, str, bytes, range, slice, enum.Enum, np.generic, np.dtype, frozenset)
_KEEPS_A_STATE = "it changes something outside itself, so it may keep a hidden state"


class UnrepeatableError(TraceError):
    """The function draws random numbers or reads the clock."""


class LineError(TraceError):
    """A reason that was found by reading a line, and not by running it."""

    def __init__(self, reason: str, filename: str, line: int) -> None:
        super().__init__(reason)
        self.place = filename, line


def _refusal(reason: str, kind: type[TraceError] = TraceError) -> Callable[..., NoReturn]:
    def refuse(*_: object, **__: object) -> NoReturn:
        raise kind(reason)

    return refuse


_READ_ONLY = {
    kind: type(kind.__name__, (kind,), dict.fromkeys(_CHANGES.split(), _refusal(_KEEPS_A_STATE)))
    for kind in (list, dict)
}


def _within(module: str, packages: tuple[str, ...]) -> bool:
    return any(module == package or module.startswith(package + ".") for package in packages)


def _home(value: Any) -> str:
    if isinstance(value, ModuleType):
        return value.__name__
    owner = getattr(value, "__self__", None) if inspect.isroutine(value) else None
    if owner is not None:
        return _home(owner)
    named = inspect.isroutine(value) or isinstance(value, type)
    return (getattr(value, "__module__", "") if named else type(value).__module__) or ""


def _has_methods(kind: type) -> bool:
    """Of its own, which could read more than its fields."""
    members = (item for base in kind.__mro__ for item in vars(base).items() if item[0][0] != "_")
    return any(isinstance(member, FunctionType | property) for _, member in members)


def _identities(container: Any) -> list[int]:
    values = container.values() if isinstance(container, dict) else ()
    return [*map(id, container), *map(id, values)]


class Surroundings:
    """Makes the stand-ins for one trace, and remembers what they stood for."""

    def __init__(self) -> None:
        self._same: list[tuple[Callable[[], Any], Any]] = []
        self._equal: list[tuple[Callable[[], Any], Any]] = []
        self._made: dict[Any, tuple[Any, Any]] = {}
        refused = {name: _refusal(f"it calls {name}") for name in _REFUSED_BUILTINS.split()}
        self._builtins = vars(builtins) | arrays.BUILTINS | refused
        self._builtins["__import__"] = lambda *args: self.stand_in(__import__(*args))

    def unchanged(self) -> bool:
        """Whether all that the function read still has the value that it had."""
        try:
            for read, value in self._same:
                if read() is not value:
                    return False
            return all(read() == value for read, value in self._equal) if self._equal else True
        except (AttributeError, ValueError):
            return False

    def stand_in(self, value: Any) -> Any:
        if value is None or value is Ellipsis or type(value) is Symbol:
            return value
        if isinstance(value, _CONSTANTS):
            return value
        return self._once(id(value), value, lambda: self._new(value))

    def _once(self, key: Any, kept_alive: Any, make: Callable[[], Any]) -> Any:
        if key not in self._made:
            self._made[key] = kept_alive, make()
        return self._made[key][1]

    def _read(self, read: Callable[[], Any]) -> Any:
        value = read()
        (self._equal if type(value) is MethodType else self._same).append((read, value))
        return self.stand_in(value)

    def _new(self, value: Any) -> Any:
        if isinstance(value, np.ndarray) and value.dtype != object:
            self._equal.append((value.tobytes, value.tobytes()))
            copy = arrays.writable(value.copy())
            copy.flags.writeable = False
            return copy
        if isinstance(value, tuple) and not _has_methods(type(value)):
            return getattr(type(value), "_make", tuple)(map(self.stand_in, value))
        if type(value) in _READ_ONLY:
            self._equal.append((partial(_identities, value), _identities(value)))
            self._made[id(value), "items"] = value.copy(), None  # so that no id is used again
            if isinstance(value, list):
                return _READ_ONLY[list](map(self.stand_in, value))
            return _READ_ONLY[dict]({key: self.stand_in(item) for key, item in value.items()})
        if isinstance(value, type):
            if issubclass(value, float | np.floating):
                return arrays.Float
            simple = issubclass(value, tuple) and not _has_methods(value)
            if simple or issubclass(value, BaseException | np.generic | numbers.Number):
                return value
        return value if value is np.ndarray else _StandIn(value, self)

    def attribute(self, owner: Any, name: str) -> Any:
        if _within(_home(owner), _UNREPEATABLE) and name != "sleep":
            raise UnrepeatableError(f"it uses {_home(owner)}, so it does not repeat")
        library = isinstance(owner, ModuleType) and _within(owner.__name__, _PURE)
        if library or isinstance(owner, np.ufunc):
            return self.stand_in(getattr(owner, name))
        found = getattr(type(owner), name, None)
        if isinstance(found, property):
            return self.call(found.fget, self.stand_in(owner))
        if not (isinstance(owner, ModuleType) or name == "__class__" or name in dir(owner)):
            self._equal.append((partial(hasattr, owner, name), False))
            if hasattr(type(owner), "__getattr__"):
                raise TraceError(f"its {type(owner).__name__} works out {name} when it is asked")
        read = partial(getattr, owner, name)
        return self._once((id(owner), name), owner, lambda: self._read(read))

    def call(self, target: Any, /, *args: Any, **keywords: Any) -> Any:
        home, name = _home(target), getattr(target, "__name__", type(target).__name__)
        if _within(home, _UNREPEATABLE) and name != "sleep":
            raise UnrepeatableError(f"it uses {home}, so it does not repeat")
        owner = getattr(target, "__self__", None)
        free = owner is None or isinstance(owner, ModuleType | np.ufunc)
        pure = free and _within(home, _PURE) and name not in _READS_FILES
        if target is np.vectorize:
            return np.vectorize(args[0], "O")
        if isinstance(target, np.vectorize):
            return np.vectorize(partial(self.call, target.pyfunc), "O")(*args)
        if isinstance(target, np.poly1d):
            return np.polyval(self.attribute(target, "coeffs"), *args)
        if pure or f"{home}.{name}" in _PURE_NAMES:
            return arrays.call(target, *args, **keywords)
        if type(target) is FunctionType:
            copy = self._once((id(target), "copy"), target, lambda: self._copy(target))
            return copy(*args, **keywords)
        if type(target) is MethodType:
            return self.call(target.__func__, self.stand_in(target.__self__), *args, **keywords)
        if isinstance(target, partial):
            keywords = {**self.stand_in(target.keywords), **keywords}
            return self.call(target.func, *self.stand_in(target.args), *args, **keywords)
        if isinstance(inspect.getattr_static(type(target), "__call__", None), FunctionType):
            return self.attribute(target, "__call__")(*args, **keywords)
        if home == "builtins" and getattr(builtins, name, None) is target:
            return self._builtins[name](*args, **keywords)
        raise TraceError(f"it calls {name}, which slc cannot look into")

    def _copy(self, function: FunctionType) -> FunctionType:
        code, known = function.__code__, function.__globals__
        self._same.append((partial(getattr, function, "__code__"), code))
        scope = {"__builtins__": self._builtins, "__name__": known.get("__name__")}
        for name in _globals_read(code):
            value = self._read(partial(known.get, name))
            if name in known:
                scope[name] = value
        cells = tuple(
            CellType(self._read(partial(getattr, cell, "cell_contents")))
            for cell in function.__closure__ or ()
        )
        copy = FunctionType(code, scope, None, None, cells)
        if function.__defaults__:
            copy.__defaults__ = self._read(partial(getattr, function, "__defaults__"))
        if function.__kwdefaults__:
            copy.__kwdefaults__ = dict(self._read(partial(getattr, function, "__kwdefaults__")))
        return copy


@lru_cache(maxsize=256)
def _globals_read(code: CodeType) -> tuple[str, ...]:
    """Their names. Code that sets one, or catches errors, which symbols never raise, is refused."""
    names: dict[str, None] = {}
    previous = ""
    for line, step in _instructions(code):
        outer = step.opname == "STORE_DEREF" and step.argval in code.co_freevars
        if outer or step.opname in ("STORE_GLOBAL", "DELETE_GLOBAL"):
            raise LineError(_KEEPS_A_STATE, code.co_filename, line)
        if previous == "PUSH_EXC_INFO" and step.opname != "WITH_EXCEPT_START":
            raise LineError("it catches errors; test the state with `if`", code.co_filename, line)
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            names[step.argval] = None
        previous = step.opname
    return tuple(names)


def _instructions(code: CodeType) -> Iterator[tuple[int, dis.Instruction]]:
    for step in dis.get_instructions(code):
        yield (step.positions and step.positions.lineno) or code.co_firstlineno, step
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


class _StandIn:
    """A module, a function or any other object, which can be read and called but not changed."""

    def __init__(self, target: Any, surroundings: Surroundings) -> None:
        object.__setattr__(self, "_stands_for", (target, surroundings))

    def __getattribute__(self, name: str) -> Any:
        target, surroundings = object.__getattribute__(self, "_stands_for")
        return surroundings.attribute(target, name)

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        target, surroundings = object.__getattribute__(self, "_stands_for")
        return surroundings.call(target, *args, **keywords)

    def __getitem__(self, key: Any) -> Any:
        target, _ = object.__getattribute__(self, "_stands_for")
        if target is np.r_ or target is np.c_:
            parts = [np.asarray(p, object) for p in (key if type(key) is tuple else (key,))]
            return arrays.writable((np.hstack if target is np.r_ else np.column_stack)(parts))
        return self.__getattribute__("__getitem__")(key)

    def __bool__(self) -> bool:
        target, _ = object.__getattribute__(self, "_stands_for")
        if hasattr(type(target), "__bool__") or hasattr(type(target), "__len__"):
            raise TraceError(f"it asks whether a {type(target).__name__} is true")
        return True

    __setattr__ = __delattr__ = __setitem__ = _refusal(_KEEPS_A_STATE)
    __eq__ = __ne__ = _refusal("it compares objects")
    __hash__ = object.__hash__
