"""The judgement of an on-off loop, which cannot come to rest: it must keep within a band."""

import numpy as np

from slc.analysis.record import Record
from slc.analysis.target import Target

NEEDS_A_BAND = (
    "An on-off loop cannot come to rest, so it is judged on staying within a band. State one, "
    'in the units of the plant: band={"0": (20.5, 21.5)} is for observation 0.'
)


def beyond_band(record: Record, target: Target) -> np.ndarray:
    """How far each signal is above its band, or below if negative, in the second half."""
    (low, high), (lowest, highest) = record.bounds(0.5, 1), target.band
    above, below = np.fmax(high - highest, 0), np.fmax(lowest - low, 0)
    return np.where(above > below, above, -below)


def creep(record: Record, target: Target, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which readings still move one way beneath their ripple, and which do so ever as fast."""
    earlier, later = np.diff([record.mean(end - 0.25, end) for end in (0.5, 0.75, 1)], axis=0)
    least = np.maximum(0.5 * record.swing(0.75, 1), target.criteria.drift_share * size)
    one_way = earlier * later > 0
    led = (one_way & target.references).any(axis=1, keepdims=True)
    moves = (np.abs(later) > least) & one_way & ~led & target.readings & ~target.free
    return moves, moves & (np.abs(later) >= 0.98 * np.abs(earlier))


def meaning(target: Target) -> str:
    bands = [
        f"{column.signal.name} between {column.signal.amount(low + column.origin)} and "
        f"{column.signal.amount(high + column.origin)}"
        for column, low, high in zip(target.columns, *target.band, strict=True)
        if not np.isnan(low)
    ]
    return (
        "This verdict is about staying within a band, and not about coming to rest. An episode "
        f"ends well if its second half keeps {', and '.join(bands)}, and no reading drifts."
    )
