"""A function over `xp` as C: its constant tables, and the statements of its body."""

import hashlib
import math
import textwrap
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from slc.deployment.symbolic import length, row_of, symbolic_ops
from slc.errors import ExportError
from slc.models.graph import Graph, Symbol, TraceError

_CHOICE, _SUM, _PRODUCT, _SIGNED, _ATOM = range(5)
_INFIX = {"add": ("+", _SUM), "sub": ("-", _SUM), "mul": ("*", _PRODUCT), "div": ("/", _PRODUCT)}
_MATH = {"abs": "fabs", "round": "rint", "power": "pow", "arctan2": "atan2"}
_HELPERS = {  # a NaN passes through each of them, so that the step can report it
    "square": "static real square(real x) { return x * x; }",
    "sign": "static real sign(real x) { return x > 0 ? 1 : x < 0 ? -1 : x; }",
    "maximum": "static real maximum(real a, real b) { return a > b || isnan(a) ? a : b; }",
    "minimum": "static real minimum(real a, real b) { return a < b || isnan(a) ? a : b; }",
}
_LOOPS = ("loop", "total", "dense")
_LONGEST = 60
"""An expression of more characters gets a name."""


@dataclass(frozen=True)
class CFunction:
    helpers: str
    tables: Mapping[str, np.ndarray]
    body: str

    @cached_property
    def definitions(self) -> str:
        """What must come before the function."""
        tables = [
            f"static const real {name}[{len(numbers)}] = {{\n{initialiser(numbers)}\n}};"
            for name, numbers in self.tables.items()
        ]
        return "\n\n".join(filter(None, [self.helpers, *tables]))

    def digest(self, more: np.ndarray) -> str:
        """Of every operation and constant, and of these further numbers."""
        numbers = np.concatenate([*self.tables.values(), more]).astype("<f8")
        return hashlib.sha256(self.body.encode() + numbers.tobytes()).hexdigest()[:16]


def c_function(function: Callable[..., Mapping[str, Any]], sizes: Mapping[str, int]) -> CFunction:
    """`function(*rows, xp)` reads C arrays of these names and sizes, and fills those it names."""
    graph, xp = Graph(0), symbolic_ops
    try:
        results = function(*(row_of(graph, name, size) for name, size in sizes.items()), xp)
    except TraceError as error:
        raise ExportError(f"This controller is too large to write as C: {error}.") from error
    outputs = {
        f"{name}[{i}]": cell
        for name, result in results.items()
        for i, cell in enumerate(xp.asarray(result).values.flat)
    }
    writer = _Writer(outputs.values())
    writer.write(symbol for symbol in writer.symbols if symbol.index not in writer.varying)
    writer.lines += [f"{name} = {writer.text(cell)};" for name, cell in outputs.items()]
    used = {symbol.args[0] for symbol in writer.symbols if symbol.op == "array"}
    used |= {name.partition("[")[0] for name in outputs}
    unused = [f"(void){name};" for name in (*sizes, *results) if name not in used]
    helpers = [text for op, text in _HELPERS.items() if any(s.op == op for s in writer.symbols)]
    body = textwrap.indent("\n".join(unused + writer.lines), "    ")
    return CFunction("\n".join(helpers), writer.tables, body)


def literal(number: float) -> str:
    """The number in the precision that the code is compiled for."""
    if not math.isfinite(number):
        return "R(NAN)" if math.isnan(number) else f"R({'-' * (number < 0)}INFINITY)"
    return f"R({float(number)!r})"


def initialiser(numbers: ArrayLike) -> str:
    """The rows between a table's braces. What float32 holds exactly takes fewer digits."""
    values = np.asarray(numbers, float)
    with np.errstate(over="ignore"):
        single = values.astype(np.float32)
    fits = (single == values) & np.isfinite(values)
    entries = zip(single.astype(str).tolist(), fits.tolist(), values.tolist(), strict=True)
    texts = [f"{short}f" if is_exact else literal(x) for short, is_exact, x in entries]
    across = 6 if fits.all() else 3
    return ",\n".join(
        "    " + ", ".join(texts[i : i + across]) for i in range(0, len(texts), across)
    )


class _Text(NamedTuple):
    code: str
    binding: int = _ATOM


class _Writer:
    """Statements for the symbols that the outputs need, each after those that it is made from."""

    def __init__(self, outputs: Iterable[Any]) -> None:
        outputs = list(outputs)
        self.symbols = _behind(outputs, lambda symbol: True)
        self.varying: set[int] = set()
        """The symbols that belong inside a loop."""
        self.uses = Counter(cell.index for cell in _symbols(outputs))
        for symbol in self.symbols:
            parts = [part.index for part in _symbols(symbol.args)]
            inside = symbol.op == "element" or not self.varying.isdisjoint(parts)
            if inside and symbol.op not in _LOOPS:
                self.varying.add(symbol.index)
            self.uses.update(parts)
            if inside or symbol.op in _LOOPS:  # a name keeps the rest out of the loop
                self.uses.update(part for part in parts if part not in self.varying)
        layers = [symbol.args for symbol in self.symbols if symbol.op == "dense"]
        self.roles = {a[i].index: role for a in layers for i, role in ((2, "weights"), (3, "bias"))}
        self.known: dict[int, _Text] = {}
        self.names: Counter[str] = Counter()
        self.lines: list[str] = []
        self.tables: dict[str, np.ndarray] = {}

    def text(self, cell: Any, binding: int = _CHOICE) -> str:
        if type(cell) is not Symbol:
            return literal(cell)
        code, own = self.known[cell.index]
        return code if own >= binding else f"({code})"

    def write(self, symbols: Iterable[Symbol]) -> None:
        for symbol in symbols:
            special = getattr(self, f"_{symbol.op}", None)
            text = _Text(special(symbol, *symbol.args)) if special else self._scalar(symbol)
            self.known[symbol.index] = text

    def _name(self, kind: str) -> str:
        self.names[kind] += 1
        return f"{kind}{self.names[kind]}"

    def _scalar(self, symbol: Symbol) -> _Text:
        op, args = symbol.op, symbol.args
        if op in _INFIX:
            sign, binding = _INFIX[op]
            # Floating-point sums and products depend on their order, so it is kept.
            left, right = self.text(args[0], binding), self.text(args[1], binding + 1)
            text = _Text(f"{left} {sign} {right}", binding)
        elif op == "neg":
            text = _Text(f"-{self.text(args[0], _ATOM)}", _SIGNED)
        elif op == "below":
            text = _Text("{} < {} ? {} : {}".format(*(self.text(a, _SUM) for a in args)), _CHOICE)
        else:
            name = op if op in _HELPERS else f"MATH({_MATH.get(op, op)})"
            text = _Text(f"{name}({', '.join(map(self.text, args))})")
        if self.uses[symbol.index] == 1 and len(text.code) <= _LONGEST:
            return text
        self.lines.append(f"const real {(name := self._name('v'))} = {text.code};")
        return _Text(name)

    def _array(self, symbol: Symbol, name: str, size: int) -> str:
        return name

    def _table(self, symbol: Symbol, data: bytes, size: int) -> str:
        name = self._name(self.roles.get(symbol.index, "table"))
        self.tables[name] = np.frombuffer(data)
        return name

    def _item(self, symbol: Symbol, vector: Symbol, index: int) -> str:
        return f"{self.text(vector)}[{index}]"

    def _element(self, symbol: Symbol, vector: Symbol) -> str:
        return f"{self.text(vector)}[i]"

    def _gather(self, symbol: Symbol, *cells: Any) -> str:
        name, rows = self._name("x"), [f"    {self.text(cell)}," for cell in cells]
        self.lines += [f"const real {name}[{len(cells)}] = {{", *rows, "};"]
        return name

    def _loop(self, symbol: Symbol, body: Any, size: int) -> str:
        self.lines.append(f"real {(name := self._name('x'))}[{size}];")
        self._for_each(size, body, name + "[i] = {};")
        return name

    def _total(self, symbol: Symbol, body: Any, size: int) -> str:
        self.lines.append(f"real {(name := self._name('sum'))} = 0;")
        self._for_each(size, body, name + " += {};")
        return name

    def _dense(self, symbol: Symbol, body: Any, size: int, table: Symbol, bias: Symbol) -> str:
        # With the outputs innermost, a compiler may use vector instructions and reorder no sum.
        name, width = self._name("layer"), length(symbol)
        across = f"for (int j = 0; j < {width}; j++) {name}[j]"
        self.lines += [f"real {name}[{width}];", f"{across} = {self.text(bias)}[j];"]
        product = f"{across} += input * {self.text(table)}[{width} * i + j];"
        self._for_each(size, body, "const real input = {};", product)
        return name

    def _matmul(self, symbol: Symbol, a: Symbol, b: Symbol, m: int, inner: int, n: int) -> str:
        name, left, right = self._name("product"), self.text(a), self.text(b)
        self.lines += [
            f"real {name}[{m * n}];",
            f"for (int i = 0; i < {m}; i++) for (int j = 0; j < {n}; j++) {{",
            "    real sum = 0;",
            f"    for (int k = 0; k < {inner}; k++)"
            f" sum += {left}[{inner} * i + k] * {right}[{n} * k + j];",
            f"    {name}[{n} * i + j] = sum;",
            "}",
        ]
        return name

    def _for_each(self, size: int, body: Any, statement: str, *more: str) -> None:
        outer, self.lines = self.lines, []
        self.write(_behind([body], lambda symbol: symbol.index in self.varying))
        inner = [*self.lines, statement.format(self.text(body)), *more]
        self.lines = outer
        outer += [f"for (int i = 0; i < {size}; i++) {{", *(f"    {s}" for s in inner), "}"]


def _symbols(cells: Iterable[Any]) -> list[Symbol]:
    return [cell for cell in cells if type(cell) is Symbol]


def _behind(cells: Iterable[Any], wanted: Callable[[Symbol], bool]) -> list[Symbol]:
    """These symbols and those that they are made from, earliest first."""
    found, waiting = {}, _symbols(cells)
    while waiting:
        symbol = waiting.pop()
        if symbol.index not in found and wanted(symbol):
            found[symbol.index] = symbol
            waiting += _symbols(symbol.args)
    return [found[index] for index in sorted(found)]
