"""Telling from a wrapper's source that its `step` or `reset` only passes things on.

Trying it could not show that: a wrapper may leave a thousand steps alone, and change the next.
"""

import ast
import inspect
import textwrap
from collections.abc import Callable
from functools import lru_cache
from typing import Any

_READERS = {"print", "len", "float", "int", "abs", "min", "max", "sum", "list", "tuple", "dict"}
_READING_METHODS = {"append", "copy", "array", "tolist", "item", "get", "info", "debug", "write"}


@lru_cache(maxsize=64)
def passes_on(method: Callable[..., Any]) -> bool:
    """Whether it calls the inner method once with its own arguments, and returns the result.

    Besides, it may count, print, and keep what it sees.
    """
    try:
        function = ast.parse(textwrap.dedent(inspect.getsource(method))).body[0]
    except (OSError, TypeError, SyntaxError):
        return False
    if not isinstance(function, ast.FunctionDef) or function.decorator_list:
        return False
    *body, last = function.body
    if not isinstance(last, ast.Return) or last.value is None:
        return False
    given, call = _arguments(function.args), last.value
    kept = {name.lstrip("*") for name in given}
    for statement in body:
        if isinstance(statement, ast.Assign) and _same(statement.targets[0], last.value):
            results = [n.id for n in ast.walk(statement) if isinstance(n, ast.Name)]
            if len(statement.targets) > 1 or results.count("_") > 1:
                return False
            call = statement.value
            kept |= {n.id for n in ast.walk(last.value) if isinstance(n, ast.Name)}
            body.remove(statement)
            break
    inner = (f"self.env.{method.__name__}", f"super().{method.__name__}")
    if not (isinstance(call, ast.Call) and ast.unparse(call.func) in inner):
        return False
    passed = [ast.unparse(part) for part in (*call.args, *call.keywords)]
    by_name = [text.partition("=")[0] if len(set(text.split("="))) == 1 else "" for text in passed]
    return sorted(by_name) == sorted(given) and _only_looks(body, kept)


def _arguments(arguments: ast.arguments) -> list[str]:
    defaults = [*arguments.defaults, *filter(None, arguments.kw_defaults)]
    names = [argument.arg for argument in (*arguments.args[1:], *arguments.kwonlyargs)]
    names += [f"*{arguments.vararg.arg}"] if arguments.vararg else []
    names += [f"**{arguments.kwarg.arg}"] if arguments.kwarg else []
    # A default of its own, such as a seed, would be a change, so nothing may match it.
    return names + ["?"] * any(ast.unparse(default) != "None" for default in defaults)


def _same(one: ast.AST, other: ast.AST) -> bool:
    return ast.unparse(one) == ast.unparse(other)


def _only_looks(statements: list[ast.stmt], kept: set[str]) -> bool:
    nodes = [node for statement in statements for node in ast.walk(statement)]
    stores = [
        ast.unparse(node)
        for node in nodes
        if isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)
        and not isinstance(node, ast.Tuple)
    ]
    for node in nodes:
        match node:
            case ast.Call(func=ast.Name(id=name)) if name in _READERS:
                pass
            case ast.Call(func=ast.Attribute(value=owner, attr=name)) if name in _READING_METHODS:
                if ast.unparse(owner) == "self":
                    return False
            case ast.Call() | ast.Return() | ast.Raise() | ast.Attribute(attr="env" | "unwrapped"):
                return False
            case ast.AugAssign(target=target) if stores.count(ast.unparse(target)) > 1:
                return False  # it may be another name for the observation
    own = (name.removeprefix("self.") for name in stores if name not in kept)
    return sum(name.isidentifier() and name != "np_random" for name in own) == len(stores)
