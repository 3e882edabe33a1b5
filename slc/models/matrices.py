"""Solving linear equations whose entries are symbols."""

from collections.abc import Callable
from typing import Any

import numpy as np

from slc.models.graph import Symbol, TraceError, apply, is_number

Rows = list[list[Any]]


def determinant(rows: Rows) -> Any:
    if len(rows) > 6:
        raise TraceError("slc has no equation for so large a determinant")
    return sum(entry * _cofactor(rows, 0, j) for j, entry in enumerate(rows[0])) if rows else 1.0


def _cofactor(rows: Rows, i: int, j: int) -> Any:
    minor = [row[:j] + row[j + 1 :] for k, row in enumerate(rows) if k != i]
    return (-1) ** (i + j) * determinant(minor)


def solve(matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
    """As `np.linalg.solve`."""
    n = len(matrix)
    if matrix.shape != (n, n) or len(right) != n:
        raise TraceError(f"it solves with shapes {matrix.shape} and {right.shape}")
    rows = [[v if type(v) is Symbol else float(v) for v in row] for row in matrix.tolist()]
    if not any(Symbol in map(type, row) for row in rows):
        return np.asarray(np.linalg.inv(np.array(rows)).astype(object) @ right)
    if n <= 3:  # Cramer's rule needs no pivots
        adjugate = np.array([[_cofactor(rows, j, i) for j in range(n)] for i in range(n)], object)
        return np.asarray(adjugate @ right / np.array(determinant(rows), object))
    symmetric = all(_same(rows[i][j], rows[j][i]) for i in range(n) for j in range(i))
    like_a_mass = symmetric and not any(is_number(rows[i][i], 0) for i in range(n))
    solver = factored(rows, pivot=not like_a_mass)
    columns = [solver(column) for column in right.reshape(n, -1).T.tolist()]
    return np.array(columns, object).T.reshape(right.shape)


def _same(a: Any, b: Any) -> bool:
    return a is b or (type(a) is float and is_number(b, a))


def factored(rows: Rows, pivot: bool = False) -> Callable[[Any], list[Any]]:
    """Gaussian elimination, done once, as a function of the right-hand side. Zeros cost nothing."""
    n, rows = len(rows), [list(row) for row in rows]
    moves: list[tuple[int, int, Any, Any]] = []
    inverses, above = [], []
    for k in range(n):
        for i in (i for i in range(k + 1, n) if not is_number(rows[i][k], 0)):
            sizes = (abs(rows[k][k]), abs(rows[i][k])) if pivot else None
            if sizes:
                for j in range(k, n):
                    rows[k][j], rows[i][j] = _ordered(sizes, rows[k][j], rows[i][j])
            factor = apply("div", rows[i][k], rows[k][k])
            if sizes:  # both are zero if the pivot is still to come
                factor = apply("below", 0.0, abs(rows[k][k]), factor, 0.0)
            moves.append((k, i, sizes, factor))
            for j in range(k + 1, n):
                if not is_number(rows[k][j], 0):
                    rows[i][j] = rows[i][j] - factor * rows[k][j]
        inverses.append(apply("div", 1.0, rows[k][k]))
        above.append([(j, rows[k][j]) for j in range(k + 1, n) if not is_number(rows[k][j], 0)])

    def solver(right: Any) -> list[Any]:
        x = [v if type(v) is Symbol else float(v) for v in right]
        for k, i, sizes, factor in moves:
            if sizes:
                x[k], x[i] = _ordered(sizes, x[k], x[i])
            x[i] = x[i] - factor * x[k]
        for k in reversed(range(n)):
            x[k] = (x[k] - sum(entry * x[j] for j, entry in above[k])) * inverses[k]
        return x

    return solver


def _ordered(sizes: tuple[Any, Any], first: Any, second: Any) -> tuple[Any, Any]:
    """The two, swapped if the second size is the larger."""
    return apply("below", *sizes, second, first), apply("below", *sizes, first, second)
