"""One epoch as a row of progress.csv, under stable-learning-control's column names."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from slc.training.episodes import Evaluation
from slc.training.loop import Loop


def _spread(name: str, values: Sequence[float] | np.ndarray) -> dict[str, float]:
    statistics = {"Average": np.mean, "Std": np.std, "Max": np.max, "Min": np.min}
    return {key + name: _of(function, values) for key, function in statistics.items()}


def _of(function: Any, values: Sequence[float] | np.ndarray) -> float:
    return float(function(values)) if len(values) else math.nan


def epoch_row(loop: Loop[Any], metrics: Sequence[str], test: Evaluation | None) -> dict[str, float]:
    """What has happened since the last row. NaN stands where there is no data."""
    ended, blocks = loop.ended_episodes(), loop.counters.blocks
    test = test or Evaluation(np.empty(0), np.empty(0), np.empty(0))
    return {
        "TotalEnvInteracts": loop.steps,
        **_spread("EpRet", [total for total, _ in ended]),
        **_spread("TestEpRet", test.returns),
        "AverageEpLen": _of(np.mean, [length for _, length in ended]),
        "AverageTestEpLen": _of(np.mean, test.lengths),
        "TestTerminated": _of(np.sum, test.terminated),
        **{name.capitalize(): rate for name, rate in loop.rates().items()},
        **{f"Average{name}": _of(np.mean, [block[name] for block in blocks]) for name in metrics},
        **loop.extra_columns(),
    }
