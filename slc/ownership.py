"""Replacing only the files that slc wrote, where a user names the path.

Such a file ends in a seal: a digest of its contents, in a place that its readers skip. The seal
goes wherever the file is copied, and an edit breaks it, which makes the file the user's.
"""

import hashlib
import mmap
import re
import struct
import zlib
from collections.abc import Callable
from pathlib import Path

from slc.atomic import atomic_file
from slc.errors import OverwriteError

_MARK, _DIGITS = b"slc-seal:", 32
_UNSEALED = re.compile(
    rb"\A(?:PK.{28}model/data\.pkl.{0,99}\x80\x02\}.*?scaling\.obs_gain"  # a state_dict
    rb"|(?:PK.{28}model/|\x08.\x12\x07pytorch).*?controller\.(?:pi\.)?scaling\."  # pt2 or ONNX
    rb"|\s*<!doctype html>.*<footer>Made by slc [^<]*</footer>\s*</body>\s*</html>\s*\Z)",
    re.DOTALL,
)
"""The exports and reports of version 0.1, which had no seal."""


def _before(ending: bytes, data: bytes, insertion: bytes) -> bytes:
    place = data.rindex(ending)
    return data[:place] + insertion + data[place:]


def _in_png(data: bytes, seal: bytes) -> bytes:
    chunk = b"tEXtComment\0" + seal
    whole = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    return _before(b"\0\0\0\0IEND", data, whole)


def _in_onnx(data: bytes, seal: bytes) -> bytes:
    entry = b"\x0a\x04seal\x12" + bytes([len(seal)]) + seal
    return data + b"\x72" + bytes([len(entry)]) + entry  # one more of the model's metadata_props


_CARRIERS: dict[str, Callable[[bytes, bytes], bytes]] = {
    "c": lambda data, seal: data + b"/* " + seal + b" */\n",
    "html": lambda data, seal: data + b"<!-- " + seal + b" -->\n",
    "svg": lambda data, seal: data + b"<!-- " + seal + b" -->\n",
    "pdf": lambda data, seal: _before(b"startxref", data, b"% " + seal + b"\n"),
    "zip": lambda data, seal: data[:-2] + struct.pack("<H", len(seal)) + seal,  # as its comment
    "png": _in_png,
    "onnx": _in_onnx,
}


def sealed(data: bytes, kind: str) -> bytes:
    """A c, html, svg, pdf, zip, png or onnx file's contents, with a seal."""
    carry = _CARRIERS[kind]
    return carry(data, _MARK + _digest(carry(data, _MARK + b"0" * _DIGITS)))


def _digest(data: bytes) -> bytes:
    """Of all but the seal's digits, and the checksum of them that follows in a PNG."""
    head, _, tail = data.replace(b"\r\n", b"\n").rpartition(_MARK)  # git may change line ends
    rest = b"" if data.startswith(b"\x89PNG") else tail[_DIGITS:]
    return hashlib.sha256(head + rest).hexdigest()[:_DIGITS].encode()


def _is_ours(path: Path) -> bool:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if (place := data.rfind(_MARK)) < 0:
            return bool(_UNSEALED.match(data))
        return data[place + len(_MARK) :][:_DIGITS] == _digest(data[:])


def replaceable(path: Path) -> Path:
    """Where to write `path`, with links followed. Raises if that would destroy a user's work."""
    if path.exists() and not (path.is_file() and (not path.stat().st_size or _is_ours(path))):
        raise OverwriteError(
            f"{path} is already there, and is not an export, report or plot as slc wrote it, so it "
            "was left alone. Choose another name, or delete it first."
        )
    return path.resolve()


def write_sealed(path: Path, data: bytes, kind: str) -> None:
    """Write a file whole, if there is none yet or slc wrote the one that is there."""
    target = replaceable(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    with atomic_file(target) as file:
        file.write(sealed(data, kind))
