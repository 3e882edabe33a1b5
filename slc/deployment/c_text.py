"""Filling the templates of C and FMU files. A user's names stay text in all of them."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache
from typing import Any

from slc.deployment.c_function import initialiser
from slc.deployment.exportable import Port


def one_line(text: object) -> str:
    """Without line ends, other control characters, or marks that reverse the text's direction."""
    return " ".join("".join(c if c.isprintable() else " " for c in str(text)).split())


def comment(text: object) -> str:
    """Text that can neither end a C comment nor open one, nor hold a trigraph."""
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", one_line(text)).rstrip("\\")


def identifier(text: str) -> str:
    """The letters and digits of a name, in ASCII: θ̇ gives theta."""
    letters = (
        unicodedata.name(c).split()[-1].lower() if "Α" <= c <= "ω" and c.isalpha() else c
        for c in unicodedata.normalize("NFKD", text)
        if not unicodedata.combining(c)
    )
    return "_".join(re.findall(r"[A-Za-z0-9]+", "".join(letters)))


def distinct(names: Iterable[str]) -> list[str]:
    """Each name as it is, unless it is empty or taken; then with its position."""
    taken: dict[str, None] = {}
    for index, name in enumerate(names):
        while not name or name in taken:
            name = f"{name}_{index}".lstrip("_")
        taken[name] = None
    return list(taken)


def _identifiers(ports: Iterable[Port]) -> list[str]:
    return distinct(identifier(port.name) for port in ports)


@cache
def _environment() -> Any:
    import jinja2  # slow to import

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("slc.deployment"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "comment": comment,
        "one_line": one_line,
        "identifiers": _identifiers,
        "initialiser": initialiser,
        "digits": "{:.7g}".format,
    }
    return environment


def filled(template: str, values: dict[str, Any]) -> str:
    return str(_environment().get_template(f"{template}.jinja").render(values))
