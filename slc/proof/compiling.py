"""How the proof's inner loops are compiled, and arithmetic on sixteen floats at once.

Nothing is compiled with fast-math, so every operation rounds as IEEE 754 says.
"""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import models, register_model

LANES = 16
_compiler: Any = numba.njit
intrinsic: Callable[[Callable[..., Any]], Any] = numba.extending.intrinsic

# Without Numba's runtime nothing can be allocated, and no call counts references to its arrays.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
inner: Callable[[Callable[..., Any]], Any] = _compiler(no_cpython_wrapper=True, **_OPTIONS)
"""For a function that only compiled code calls."""
inline: Callable[[Callable[..., Any]], Any] = _compiler(
    no_cpython_wrapper=True, forceinline=True, **_OPTIONS
)
"""The same, where a call would take longer than the function."""
entry: Callable[[Callable[..., Any]], Any] = _compiler(nogil=True, cache=True, **_OPTIONS)
"""For a function that Python calls. Its machine code is kept on disk."""

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_INDEX = ir.IntType(32)


class _Lanes(types.Type):
    pass


_lanes = _Lanes("lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind = signature.args[0]
    array = context.make_array(kind)(context, builder, arguments[0])
    place = [context.cast(builder, arguments[i], signature.args[i], types.intp) for i in (1, 2)]
    place.append(context.get_constant(types.intp, 0))
    first = cgutils.get_item_pointer(context, builder, kind, array, place)
    return builder.bitcast(first, _VECTOR.as_pointer())


def _call(builder: Any, name: str, *arguments: Any) -> Any:
    kind = ir.FunctionType(_VECTOR, [_VECTOR] * len(arguments))
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f64")
    return builder.call(function, arguments)


def _shuffled(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INDEX, len(order))(order))


@intrinsic
def load(_: Any, array: Any, block: Any, row: Any) -> Any:
    """array[block, row, :]"""
    return _lanes(array, block, row), lambda c, b, s, a: b.load(_address(c, b, s, a), align=8)


@intrinsic
def store(_: Any, array: Any, block: Any, row: Any, value: Any) -> Any:
    """array[block, row, :] = value"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[3], _address(context, builder, signature, arguments), align=8)

    return types.void(array, block, row, value), generate


@intrinsic
def zeros(_: Any) -> Any:
    return _lanes(), lambda *_: _VECTOR([0.0] * LANES)


@intrinsic
def add_scaled(_: Any, total: Any, weight: Any, value: Any) -> Any:
    """total + weight * value"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(ir.Undefined), arguments[1], _INDEX(0))
        weights = _shuffled(builder, first, [0] * LANES)
        return _call(builder, "fmuladd", weights, arguments[2], arguments[0])

    return _lanes(total, types.float64, value), generate


@intrinsic
def add_size(_: Any, total: Any, value: Any) -> Any:
    """total + |value|"""
    return _lanes(total, value), lambda c, b, s, a: b.fadd(a[0], _call(b, "fabs", a[1]))


@intrinsic
def summed(_: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, half = arguments[0], LANES // 2
        while half:
            parts = (_shuffled(builder, vector, list(range(i, i + half))) for i in (0, half))
            vector, half = builder.fadd(*parts), half // 2
        return builder.extract_element(vector, _INDEX(0))

    return types.float64(value), generate
