"""Exploration noise. White noise averages out in a slow plant, which must be rocked or pumped."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from slc.algos.ops import numpy_ops

Source = Callable[[], np.ndarray]


@dataclass
class Noise:
    """Draws that are correlated by exp(-k / persistence) at k steps apart."""

    last: np.ndarray | None = None

    def source(
        self, rng: np.random.Generator, shape: tuple[int, int], persistence: float
    ) -> Source:
        """Each draw on its own is standard normal, so a policy keeps its distribution."""
        if not persistence:
            return lambda: rng.standard_normal(shape)
        kept = math.exp(-1 / persistence)

        def draw() -> np.ndarray:
            new = rng.standard_normal(shape)
            if self.last is not None:
                new = kept * self.last + math.sqrt(1 - kept**2) * new
            self.last = new
            return new

        return draw

    def shares(
        self, rng: np.random.Generator, shape: tuple[int, int], persistence: float
    ) -> Source:
        """The same, but uniform from 0 to 1."""
        if not persistence:
            return lambda: rng.random(shape)
        normal = self.source(rng, shape, persistence)
        return lambda: 0.5 + 0.5 * numpy_ops.erf(normal() * math.sqrt(0.5))
