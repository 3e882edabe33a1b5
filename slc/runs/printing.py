"""Text for a stream that cannot hold Greek letters, as a redirected one cannot on Windows."""

import codecs
import unicodedata

SPELL_OUT = "slc.spell_out"
"""The name of a codec error handler that writes α₃ as alpha3."""
_SIGNS = {"≤": "<=", "≥": ">=", "−": "-", "→": "->", "∞": "inf", "≈": "~", "±": "+/-", "×": "x"}


def printable(text: str, encoding: str | None) -> str:
    encoding = encoding or "utf-8"
    return text.encode(encoding, SPELL_OUT).decode(encoding)


def _spelled(character: str) -> str:
    words = unicodedata.name(character, "").split()
    if words[:1] == ["GREEK"]:
        name = words[-1].replace("LAMDA", "LAMBDA")
        return name.title() if character.isupper() else name.lower()
    plain = unicodedata.normalize("NFKD", character).encode("ascii", "ignore").decode()
    return _SIGNS.get(character) or plain or "?"


def _spell_out(error: UnicodeError) -> tuple[str, int]:
    if not isinstance(error, UnicodeEncodeError):
        raise error
    return "".join(map(_spelled, error.object[error.start : error.end])), error.end


codecs.register_error(SPELL_OUT, _spell_out)
