"""The names and units of a plant's states and inputs."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Signal(NamedTuple):
    name: str
    unit: str = ""

    @classmethod
    def parse(cls, text: str) -> "Signal":
        """From "speed [rad/s]" or "speed". In "x[0]", the brackets hold an index and no unit."""
        match = re.fullmatch(r"(.*\S)(?:\s+\[([^][]*)\]|\[(?!\d+\])([^][]*)\])", text.strip())
        return cls(match[1], (match[2] or match[3] or "").strip()) if match else cls(text.strip())

    def __str__(self) -> str:
        return f"{self.name} [{self.unit}]" if self.unit else self.name

    def amount(self, value: float) -> str:
        """A value with its unit, as in "0.25 rad/s"."""
        return f"{value:.4g} {self.unit}".rstrip()


def signals(*texts: str) -> tuple[Signal, ...]:
    return tuple(map(Signal.parse, texts))


def numbered(letter: str, count: int) -> tuple[Signal, ...]:
    return tuple(Signal(f"{letter}[{i}]") for i in range(count))


def listed(names: Sequence[Signal], values: Iterable[float], most: int = 8) -> str:
    """As in "angle = 0.1 rad, speed = 0 rad/s"."""
    parts = [f"{s.name} = {s.amount(value)}" for s, value in zip(names, values, strict=True)]
    return ", ".join(parts[:most] + ["..."] * (len(parts) > most))
