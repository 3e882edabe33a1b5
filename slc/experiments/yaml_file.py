"""An experiment file as plain data. Nothing in it is evaluated."""

import re
from pathlib import Path
from typing import Any

import yaml

from slc.errors import SettingsError

MAX_BYTES = 100_000
MAX_VALUES = 10_000
"""With every alias written out."""
MAX_DEPTH = 20
_TAG = "tag:yaml.org,2002:"


class Text(str):
    """Text that is one value, whatever commas or spaces it holds: `!text` in a file."""


class _Loader(yaml.SafeLoader):
    """Reads numbers as people mean them: 1e-4 is one, 010 is ten, and 1:30 and dates are text."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [r for r in resolvers if r[0].removeprefix(_TAG) in ("bool", "null", "merge")]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


_INTEGER = re.compile(r"[-+]?\d+(_\d+)*$")
_FLOAT = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|\.inf)$")
_Loader.add_implicit_resolver(f"{_TAG}int", _INTEGER, list("-+0123456789"))
_Loader.add_implicit_resolver(f"{_TAG}float", _FLOAT, list("-+0123456789."))
_Loader.add_constructor(f"{_TAG}int", lambda _, node: int(node.value))
_Loader.add_constructor("!text", lambda _, node: Text(node.value))


def read_experiment(path: Path) -> dict[Any, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise SettingsError(f"Cannot read it: {error.strerror}.") from error
    if len(content) > MAX_BYTES:
        raise SettingsError(f"An experiment file may hold at most {MAX_BYTES:,} bytes.")
    data = parse(content)
    if not isinstance(data, dict) or not data:
        raise SettingsError("It should hold lines of `key: value`, such as `alg_name: latc`.")
    return data


def parse(content: bytes | str) -> Any:
    """YAML, within the limits on size and depth."""
    try:
        loader = _Loader(content)
        root = loader.get_single_node()
        if root is None:
            return None
        _inspect(root)
        return loader.construct_document(root)
    except SettingsError:
        raise
    except yaml.MarkedYAMLError as error:
        place = f"Line {error.problem_mark.line + 1}" if error.problem_mark else "It"
        problem = ", ".join(filter(None, (error.context, error.problem)))
        hint = " YAML takes spaces, not tabs." if "\\t" in problem else ""
        raise SettingsError(f"{place} is not plain YAML: {problem}.{hint}") from None
    except yaml.reader.ReaderError as error:
        raise SettingsError(f"It is not text in UTF-8: {error.reason}.") from None
    except RecursionError:
        raise _too_large() from None
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise SettingsError(f"A value does not fit its YAML tag: {error}.") from None


def _inspect(root: yaml.Node) -> None:
    """Walk the document as if its aliases were written out, and stop at the first limit."""
    pending, seen = [(root, 0)], 0
    while pending:
        node, depth = pending.pop()
        seen += 1
        if seen > MAX_VALUES or depth > MAX_DEPTH:
            raise _too_large()
        if isinstance(node, yaml.SequenceNode):
            pending += [(item, depth + 1) for item in node.value]
        elif isinstance(node, yaml.MappingNode):
            pending += [(item, depth + 1) for pair in node.value for item in pair]
            lines: dict[str, int] = {}
            for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
                line = key.start_mark.line + 1
                if key.value in lines:
                    raise SettingsError(
                        f"Duplicate key {key.value}, on lines {lines[key.value]} and {line}."
                    )
                lines[key.value] = line


def _too_large() -> SettingsError:
    return SettingsError(
        f"It is too large: with its aliases written out, the limit is {MAX_VALUES:,} values, "
        f"nested {MAX_DEPTH} deep."
    )
