"""A box of starts, halved again and again into cells, each proved, failed or undecided."""

from collections.abc import Iterator
from typing import Self

import numpy as np

from slc.errors import ProofError

UNDECIDED, PROVED, FAILED = 0, 1, 2
CELL = np.dtype(
    [
        ("cut", "f8"),
        ("parent", "i4"),
        ("child", "i4"),
        ("round", "i4"),
        ("depth", "i2"),
        ("axis", "i1"),
        ("status", "i1"),
    ]
)
"""`child` is the half below the cut, and the other half follows it. It is 0 in a leaf. A cell
that is split takes the status of its halves once they agree. `round` is when a leaf was decided."""
MOST_CELLS = 16_000_000
"""This bounds a proof's memory. The system provides the pages only as they are used."""
DEEPEST = 400


class Partition:
    def __init__(self, low: np.ndarray, high: np.ndarray, capacity: int = MOST_CELLS) -> None:
        self.low, self.high = low, high
        self.cells, self.count = np.zeros(capacity, CELL), 1
        self._shares = {PROVED: 0.0, FAILED: 0.0}

    @property
    def whole(self) -> bool:
        """Whether every cell is proved."""
        return bool(self.cells["status"][0] == PROVED)

    def share(self, status: int) -> float:
        """Of the volume. It is 1 only if no cell at all is left, however small."""
        if self.cells["status"][0] == status:
            return 1.0
        return min(self._shares[status], float(np.nextafter(1.0, 0.0)))

    def split(self, parents: np.ndarray, axes: np.ndarray, cuts: np.ndarray) -> np.ndarray:
        """The new cells: the lower and the upper half of each parent."""
        cells, first = self.cells, self.count
        self.count += 2 * len(parents)
        halves = np.arange(first, self.count, dtype=np.int32)
        cells["axis"][parents], cells["cut"][parents] = axes, cuts
        cells["child"][parents] = halves[::2]
        cells["parent"][first : self.count] = parents.repeat(2)
        cells["depth"][first : self.count] = cells["depth"][parents].repeat(2) + 1
        return halves

    def decide(self, leaves: np.ndarray, status: int, number: int | np.ndarray) -> None:
        """Record what round `number` showed of these leaves."""
        cells, statuses = self.cells, self.cells["status"]
        cells["round"][leaves] = number
        self._shares[status] += float(np.sum(0.5 ** cells["depth"][leaves].astype(float)))
        while len(leaves):
            statuses[leaves] = status
            leaves = leaves[leaves > 0]
            siblings = ((leaves - 1) ^ 1) + 1
            leaves = np.unique(cells["parent"][leaves[statuses[siblings] == status]])

    def status_at(self, states: np.ndarray) -> np.ndarray:
        """The status of the cell that holds each state. Outside the box it is UNDECIDED."""
        found = np.full(len(states), UNDECIDED, np.int8)
        (live,) = np.nonzero(((self.low <= states) & (states <= self.high)).all(axis=1))
        place = np.zeros(len(live), np.int32)
        while len(live):
            cell = self.cells[place]
            found[live] = cell["status"]
            place = cell["child"] + (states[live, cell["axis"]] > cell["cut"])
            deeper = (cell["status"] == UNDECIDED) & (cell["child"] > 0)
            live, place = live[deeper], place[deeper]
        return found

    def boxes(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The corners of these cells."""
        low, high = (np.tile(corner, (len(places), 1)) for corner in (self.low, self.high))
        (live,) = np.nonzero(places)
        places = places[live]
        while len(live):
            above = self.cells["parent"][places]
            parent = self.cells[above]
            upper, where = places != parent["child"], (live, parent["axis"])
            low[where] = np.where(upper, np.maximum(low[where], parent["cut"]), low[where])
            high[where] = np.where(upper, high[where], np.minimum(high[where], parent["cut"]))
            live, places = live[above > 0], above[above > 0]
        return low, high

    def leaves(self, status: int) -> np.ndarray:
        cells = self.cells[: self.count]
        return np.flatnonzero((cells["child"] == 0) & (cells["status"] == status))

    def blank(self) -> Self:
        """The same cells, all undecided."""
        blank = type(self)(self.low, self.high, self.count)
        blank.cells[:], blank.count = self.cells[: self.count], self.count
        blank.cells["status"] = UNDECIDED
        return blank

    def _levels(self) -> Iterator[np.ndarray]:
        level = np.zeros(1, np.int32)
        while len(level):
            yield level
            children = self.cells["child"][level]
            level = (children[children > 0, None] + np.arange(2, dtype=np.int32)).ravel()

    def arrays(self) -> dict[str, np.ndarray]:
        """Level by level: each cell's axis, or -1 for a leaf, and each leaf's status and round."""
        cells, order = self.cells, np.concatenate(list(self._levels()))
        is_leaf = cells["child"][order] == 0
        leaves = order[is_leaf]
        axes = np.where(is_leaf, np.int8(-1), cells["axis"][order])
        return {"axes": axes, "status": cells["status"][leaves], "round": cells["round"][leaves]}

    @classmethod
    def outline(cls, low: np.ndarray, high: np.ndarray, axes: np.ndarray) -> Self:
        """The cells that `arrays` described, all undecided. Each cut is worked out afresh, so
        whatever the axes are, the leaves tile the box in halves."""
        if not 0 < len(axes) <= MOST_CELLS or axes.min() < -1 or axes.max() >= len(low):
            raise ProofError("its cells do not fit its box")
        partition, first = cls(low, high, len(axes)), 0
        corners, axis, cuts = np.array([[low, high]]), np.zeros(1, int), high[:1]
        for _ in range(DEEPEST + 1):
            (parents,) = np.nonzero(axes[first : partition.count] >= 0)
            if not len(parents) or partition.count + 2 * len(parents) > len(axes):
                break
            # Only the cells that are split need their corners: those of the cell above, but one.
            each, above = np.arange(len(parents)), parents // 2
            corners = corners[above]
            corners[each, 1 - parents % 2, axis[above]] = cuts[above]
            axis = axes[first + parents]
            cuts = 0.5 * (corners[each, 0, axis] + corners[each, 1, axis])
            first = partition.split(first + parents, axis, cuts)[0]
        if len(parents) or partition.count != len(axes):
            raise ProofError("its cells do not fit its box")
        return partition
