"""The one reader of YAML, for experiment files and for flags. Nothing in it is evaluated."""

import itertools
import json
import re
import unicodedata
from pathlib import Path
from typing import Any

import yaml

from slc.algos.fields import DOTTED_THOUSANDS
from slc.errors import SettingsError

MAX_BYTES = 100_000
MAX_VALUES = 10_000
"""With every alias written out."""
MAX_DEPTH = 20
_TAG = "tag:yaml.org,2002:"
_UNTYPED = ("env_kwargs", "phi")
"""What lies under these has no type to read its text by, so its numbers are read here."""
_NAMES = ("exp_name", "out", "output_dir", "data_dir", "start_policy")
_QUOTE_OR_COMMENT = re.compile(r""""[^"]*"|'[^']*'|(?:^|[ \t])#.*""")
_ODD_SPACE = re.compile(r"[^\S \t]|[\u200b\u2060\ufeff]")


class Text(str):
    """Text that is one value, whatever commas or spaces it holds: `!text` in a file."""


class _Loader(yaml.SafeLoader):
    """Reads numbers as people mean them: 1e-4 is one, 010 is ten, and 1:30 and dates are text."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [r for r in resolvers if r[0].removeprefix(_TAG) in ("bool", "null", "merge")]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


_INTEGER = re.compile(r"[-+]?\d+(_\d+)*$")
_FLOAT = re.compile(r"[-+]?((\d+(_\d+)*\.?\d*|\.\d+)([eE][-+]?\d+)?|\.inf)$")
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
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise SettingsError(f"Line {line} is not text in UTF-8. Save the file as UTF-8.") from None
    data = parse(text)
    if not isinstance(data, dict) or not data:
        raise SettingsError(
            "It should hold lines of `key: value`, with a space after the colon, such as "
            "`alg_name: latc`."
        )
    return data


def parse(text: str, under: str | None = None, quotes_hold: bool = False) -> Any:
    """YAML, within the limits on size and depth.

    Args:
        under: The key that this is the value of, if it is no whole file.
        quotes_hold: Whether quoted text is one value, as if it were `!text`.
    """
    lines = [_QUOTE_OR_COMMENT.sub("", line) for line in re.split(r"\r\n?|\n", text)]
    for number, line in enumerate(lines, 1):
        if odd := _ODD_SPACE.search(line):
            name = unicodedata.name(odd[0], "control character").lower()
            raise SettingsError(f"Line {number} has a {name}. Use an ordinary space, or none.")
    try:
        loader = _Loader(text)
        root = loader.get_single_node()
        if root is None:
            return None
        _inspect(root, () if under is None else (under,), quotes_hold)
        return loader.construct_document(root)
    except SettingsError:
        raise
    except yaml.MarkedYAMLError as error:
        raise SettingsError(_in_plain_words(error, lines)) from None
    except yaml.reader.ReaderError as error:
        raise SettingsError(f"It is not plain text: {error.reason}.") from None
    except RecursionError:
        raise _too_large() from None
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise SettingsError(f"A value does not fit its YAML tag: {error}.") from None


def _in_plain_words(error: yaml.MarkedYAMLError, lines: list[str]) -> str:
    """The parser often stops on the line after the one at fault."""
    at = error.problem_mark.line + 1 if error.problem_mark else 1
    for number, line in reversed(list(enumerate(lines[:at], 1))):
        if "\t" in line:
            return f"Line {number} has a tab, and YAML takes spaces, not tabs."
        if line.startswith("```"):
            return f"Line {number} has the ``` of a Markdown block. Delete that line."
        if pair := re.fullmatch(r" *([\w-]+) *(?::(?=\S)|= *)(\S.*)", line):
            return f"Line {number} should be `{pair[1]}: {pair[2]:.60}`, with a colon and a space."
    problem = ", ".join(filter(None, (error.context, error.problem)))
    return f"Line {at} is not plain YAML: {problem}."


def _inspect(root: yaml.Node, under: tuple[str, ...], quotes_hold: bool) -> None:
    """Walk the document as if its aliases were written out, and stop at the first limit."""
    pending, seen = [(root, under, 0)], 0
    while pending:
        node, path, depth = pending.pop()
        seen += 1
        if seen > MAX_VALUES or depth > MAX_DEPTH:
            raise _too_large()
        if isinstance(node, yaml.SequenceNode):
            _check_items(node, path)
            pending += [(item, path, depth + 1) for item in node.value]
        elif isinstance(node, yaml.MappingNode):
            _check_keys(node, path)
            for index, (key, value) in enumerate(node.value):
                place = (*path, key.value) if isinstance(key, yaml.ScalarNode) else path
                node.value[index] = key, _as_typed(value, place)
                pending += [(key, path, depth + 1), (value, place, depth + 1)]
        elif quotes_hold and isinstance(node, yaml.ScalarNode) and node.style:
            node.tag = "!text"


def plain_key(name: Any) -> str:
    return str(name).strip().lower().replace("-", "_")


def _as_typed(node: yaml.Node, path: tuple[str, ...]) -> yaml.Node:
    """10.000 and 2024.10 stay text, since they mean something else once they have been a float."""
    keys, kind = [*map(plain_key, path)] or [""], node.tag.removeprefix(_TAG)
    is_name = keys[-1] in _NAMES and kind in ("int", "float", "bool")
    may_be_thousands = kind == "float" and DOTTED_THOUSANDS.fullmatch(node.value)
    if (is_name or may_be_thousands) and keys[0] not in _UNTYPED:
        return yaml.ScalarNode(f"{_TAG}str", node.value, node.start_mark, node.end_mark)
    return node


def _check_items(sequence: yaml.SequenceNode, path: tuple[str, ...]) -> None:
    for first, second in itertools.pairwise(sequence.value):
        adjacent = first.end_mark.index + 1 == second.start_mark.index
        if adjacent and isinstance(second, yaml.ScalarNode) and re.match(r"0\d", second.value):
            raise _comma_in_number(path, first, second)


def _check_keys(mapping: yaml.MappingNode, path: tuple[str, ...]) -> None:
    """In braces, YAML takes any stray text for a key without a value."""
    lines: dict[str, int] = {}
    for index, (key, value) in enumerate(mapping.value):
        if not isinstance(key, yaml.ScalarNode):
            continue
        line, has_colon = key.start_mark.line + 1, value.start_mark.index > key.end_mark.index
        if mapping.flow_style and value.value == "" and not (has_colon and _is_word(key.value)):
            if index and key.value[:1].isdigit():
                before, last = mapping.value[index - 1]
                raise _comma_in_number((*path, str(before.value)), last, key)
            name, meant = re.split(r" *[:= ] *|$", key.value, maxsplit=1)
            raise SettingsError(
                f"Bad {'.'.join(path)}: `{key.value:.60}` is no key with a value. "
                f"Write `{name:.60}: {meant or 'VALUE':.60}`, with a colon and a space."
            )
        if key.value in lines:
            raise SettingsError(
                f"Duplicate key {key.value}, on lines {lines[key.value]} and {line}."
            )
        lines[key.value] = line


def _is_word(text: str) -> bool:
    return re.fullmatch(r"[^\W\d][\w.-]*", text) is not None


def _comma_in_number(path: tuple[str, ...], first: yaml.Node, second: yaml.Node) -> SettingsError:
    return SettingsError(
        f"Bad {'.'.join(path)}={first.value!s:.60},{second.value:.60}: that is ambiguous. Write a "
        "number as 9.81 or 12500, and several values to try with spaces between them."
    )


def _too_large() -> SettingsError:
    return SettingsError(
        f"It is too large: with its aliases written out, the limit is {MAX_VALUES:,} values, "
        f"nested {MAX_DEPTH} deep."
    )
