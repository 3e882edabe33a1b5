"""How each episode ends: at rest at its goal, at rest elsewhere, still moving, or too early to say.

Nothing here needs the plant's equations or its units.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from slc.analysis.band import beyond_band, creep
from slc.analysis.criteria import MIN_STEPS
from slc.analysis.noise import cost_of_offset, noise_in
from slc.analysis.record import Record, rms
from slc.analysis.target import QUIET, Target

GOOD = ""
FAILURES: tuple[str, ...] = ("terminated", "drifting", "oscillating", "unstable", "offset")
FAILURES += ("lagging", "rippling", "late", "overshooting", "outside")
DOUBTS = ("slow", "noisy", "masked", "unanchored", "marginal", "short")
"""An episode with one of these is not known to fail, and is not shown to be good."""

_DYING = 0.7
"""Motion is dying out if a fifth of the episode has at most this share of the fifth before."""
_CALM, _NEARLY_CALM = 1e-3, 2e-2
"""Such motion counts as rest below this share of a signal's size; the latter, if time is up."""
_NEVER_NOISE = 0.5
_PLAIN = 0.05
"""An offset of this share of a typical start must be ruled out, however loud the noise."""
_FOLLOWING, _FOLLOWING_BIAS = 0.05, 0.02
"""The error allowed from a moving reference, and its mean, as shares of the reference's range."""
_ROUGH = 0.1


@dataclass
class Endings:
    """Each array has an entry for each episode, or a row with one for each signal."""

    kind: np.ndarray
    """Its fault, or GOOD."""
    signal: np.ndarray
    amount: np.ndarray
    allowed: np.ndarray
    """The signal to blame, and by how much against what."""
    steps: np.ndarray
    is_open: np.ndarray
    """Whether a longer episode could end otherwise."""
    follows: np.ndarray
    """Whether a reference was still moving."""
    first: np.ndarray
    rest: np.ndarray
    swing: np.ndarray
    """The mean and the range in the last fifth."""
    whole_swing: np.ndarray
    size: np.ndarray

    @classmethod
    def none(cls, episodes: int, signals: int) -> "Endings":
        signal, steps = np.zeros((2, episodes), int)
        amounts, flags = np.full((2, episodes), np.nan), np.zeros((2, episodes), bool)
        kind, rows = np.full(episodes, GOOD, object), np.full((5, episodes, signals), np.nan)
        return cls(kind, signal, amounts[0], amounts[1], steps, *flags, *rows)

    def among(self, *kinds: str) -> np.ndarray:
        return np.isin(self.kind, kinds)

    def worst(self, kind: str) -> int:
        """The episode that has the most of this fault."""
        rows = np.flatnonzero(self.among(kind))
        if kind in DOUBTS:  # only some may have been followed to the end
            rows = rows[self.steps[rows] == self.steps[rows].max()]
        sizes = np.nan_to_num(self.size[rows, self.signal[rows]], nan=1)
        shares = np.abs(self.amount[rows]) / np.where(sizes > 0, sizes, 1)
        return int(rows[np.nan_to_num(shares).argmax()])

    def put(self, episodes: np.ndarray, others: "Endings") -> None:
        for name, values in vars(self).items():
            values[episodes] = getattr(others, name)

    def blame(
        self,
        kind: str,
        where: np.ndarray,
        amount: np.ndarray | float,
        allowed: np.ndarray | float = np.nan,
        size: np.ndarray | float = 1.0,
    ) -> None:
        """Give this fault to the episodes that have none yet. `where` is (episode, signal)."""
        rows = np.flatnonzero(where.any(axis=1) & (self.kind == GOOD))
        if len(rows):
            amount, allowed = (np.broadcast_to(a, where.shape) for a in (amount, allowed))
            badness = np.nan_to_num(np.abs(amount) / size)
            signal = np.where(where, badness, -1)[rows].argmax(axis=1)
            self.kind[rows], self.signal[rows] = kind, signal
            self.amount[rows], self.allowed[rows] = amount[rows, signal], allowed[rows, signal]


class _Motion(NamedTuple):
    """For each episode and signal. A signal that is neither calm nor lasting needs more time."""

    calm: np.ndarray
    lasting: np.ndarray
    growing: np.ndarray


def sizes(record: Record, target: Target) -> np.ndarray:
    """Each signal's scale, or how far it is from its rest early in the episode, if that is more."""
    rest = record.mean()
    away = np.fmax(record.distance(rest, 0, 0.2), np.abs(record.first - rest))
    away[:, target.actions] = 0
    return np.asarray(np.maximum(np.maximum(target.scale, target.least), away))


def endings_of(record: Record, target: Target, is_last: bool) -> Endings:
    """Of episodes of one length. Unless `is_last`, those with a fault can be played for longer."""
    endings = Endings.none(*record.first.shape)
    if record.lengths[0] < MIN_STEPS or len(record.total) < MIN_STEPS:
        endings.kind[:] = "short"
        return endings
    rest, swing, size = record.mean(), record.swing(), sizes(record, target)
    endings.first, endings.rest, endings.swing, endings.size = record.first, rest, swing, size
    endings.whole_swing, follows = record.swing(0, 1), _follows(record, target)
    allowed, endings.follows = target.allowed_offset(size, endings.whole_swing), follows[:, 0]
    if target.criteria.band:
        (moves, grows), beyond = creep(record, target, size), beyond_band(record, target)
        # Within its band, a signal may coast for a long time before the actuator turns it.
        coasts = np.isfinite(target.band[0]) & (beyond == 0)
        endings.blame("drifting", grows & ~coasts, swing, size=size)
        endings.blame("slow", moves, swing, size=size)
        endings.blame("outside", beyond != 0, beyond, size=size)
        endings.blame("offset", np.abs(rest) > allowed, rest, allowed, size)
        endings.blame("oscillating", swing > target.ripple, swing, target.ripple, size)
        endings.is_open = ~endings.among(GOOD)
        return endings
    calm, lasting, growing = _motion(record, target, size, allowed, is_last)
    noisy = np.zeros_like(calm)
    if target.may_be_noisy:
        noise = noise_in(record, ~calm & ~follows, target.readings, target.actions)
        bounded = record.deviation() <= _NEVER_NOISE * size
        bounded |= target.states_its_noise
        noisy = noise.explains & bounded & ~calm
        calm, lasting = calm | noisy, lasting & ~(noisy | (noise.may_explain & bounded))
    if follows.any():
        moving = _along_a_reference(record, target, size)
        calm, lasting, growing = np.where(follows, moving, (calm, lasting, growing))
    endings.blame("drifting", lasting & growing, swing, size=size)
    endings.blame("oscillating", lasting, swing, target.ripple, size)
    endings.blame("slow", ~calm, swing, size=size)

    if follows.any():
        _blame_lag(endings, record, target, allowed, follows)
    error, unsure, hidden = _offsets(record, target, noisy)
    off = (np.abs(error) > allowed + unsure * noisy.any(axis=1, keepdims=True)) & ~follows
    scale = np.where(allowed > 0, allowed, 1)
    endings.blame("offset", off & (np.abs(error) > allowed + unsure), rest, allowed, scale)
    endings.blame("slow", off, rest, allowed, scale)
    endings.blame("rippling", noisy & (swing > target.ripple), swing, target.ripple, size)
    blame_noise(endings, np.where(noisy, record.deviation(), 0), target)
    plain = np.where(target.of_kind("cost"), _PLAIN**2, _PLAIN) * target.scale
    plain = np.where(target.stated | (plain == 0), allowed, np.maximum(allowed, plain))
    endings.blame("masked", (hidden > plain) & (target.scale > 0) & ~follows, hidden, plain, plain)
    endings.is_open = ~endings.among(GOOD)
    return endings


def blame_noise(endings: Endings, moved: np.ndarray, target: Target) -> None:
    """Noise may move a signal by a share of its size, unless the user has said by how much."""
    sized = ~np.isnan(endings.size[:, 0])
    if sized.any() and not target.states_its_noise:
        quiet = np.median(endings.size[sized], axis=0) * QUIET
        quiet[target.actions] *= 2
        endings.blame("noisy", (moved > quiet) & ~target.free, moved, quiet, quiet)


def _motion(
    record: Record, target: Target, size: np.ndarray, allowed: np.ndarray, is_last: bool
) -> _Motion:
    ends = (0.4, 0.6, 0.8, 1.0)
    swings = np.array([record.swing(end - 0.2, end) for end in ends])
    swing, dying = swings[-1], swings[-1] <= _DYING * swings[-2]
    # Over windows that double, decay gives less each time. A logarithm gives the same.
    early, middle, late = (record.swing(end / 2, end) for end in (0.25, 0.5, 1))
    endless = is_last & _about(middle, early) & _about(late, middle)
    fading = (swings[1:] < 0.995 * swings[:-1]).all(axis=0) & ~endless
    one_way = _one_way(record)
    # A swing that is slower than the windows goes one way too, but over ground that it has covered.
    (low, high), (lowest, highest) = record.bounds(0.8, 1), record.bounds(0.3, 0.8)
    advances = one_way & (np.maximum(high - highest, lowest - low) > 0.01 * swing)
    growing = advances | (swings[1:] > 1.01 * swings[:-1]).all(axis=0)

    small = swing <= (_NEARLY_CALM if is_last else _CALM) * size
    calm = (swing <= target.rounding * size) | (dying & small & ~(swing > target.ripple))
    calm |= target.free | ((swing <= target.allowed_ripple(size)) & ~growing)
    # A saturated actuator moves the plant towards its goal at a pace that does not fade.
    far = np.array([record.distance(0, end - 0.2, end) for end in ends])
    closing = (far[1:] < far[:-1]).all(axis=0) & (far[-1] > allowed) & one_way & ~dying
    closing &= ~(target.angles & (far[0] > 2 * np.pi))  # it spins
    on_its_way = one_way & closing.any(axis=1, keepdims=True)
    lasting = ~(calm | dying | fading | on_its_way) & (late >= 0.9 * middle)
    return _Motion(calm, lasting, growing & (advances | (swing > 1.5 * swings[0])))


def _one_way(record: Record) -> np.ndarray:
    return np.asarray(
        np.abs(record.mean(0.9, 1) - record.mean(0.5, 0.6)) > 0.6 * record.swing(0.5, 1)
    )


def _about(later: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    return np.asarray((later >= 0.97 * earlier) & (later <= 1.25 * earlier))


def _offsets(record: Record, target: Target, noisy: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each final mean; how much of it may be noise or transient; and what noise could hide."""
    late = record.swing(0.5, 1)
    # A power of the time has the most left: it falls by the same factor whenever the time doubles.
    factor = np.fmin(late / record.swing(0.25, 0.5), 0.95) * _one_way(record)
    error, unsure = record.mean(), np.maximum(3 * record.swing(), 2 * late * factor / (1 - factor))
    hidden = np.zeros_like(error)
    if len(rows := np.flatnonzero(noisy.any(axis=1))):
        pool = record.of(rows)
        means, spread = pool.mean(0.5, 1), rms(pool.deviation(0.5, 1))
        # What all episodes share shows far below the noise of one.
        shared, chance = means.mean(axis=0), spread
        if len(means) > 4:
            chance = means.std(axis=0, ddof=1) / np.sqrt(len(means))
        is_shared = (np.abs(shared) > 6 * chance) & (np.abs(means - shared) <= 4 * spread)
        error[rows] = np.where(is_shared, shared, means)
        unsure[rows] = np.where(is_shared, 3 * chance, 4 * spread)
        hidden[rows] = np.abs(shared) + 3 * chance
        costs = (means[:, -1], 0.0) if target.limits_cost else cost_of_offset(pool)
        error[rows, -1], hidden[rows, -1], unsure[rows, -1] = np.fmax(costs[0], 0), costs[1], 0
    return error, unsure, hidden


def _follows(record: Record, target: Target) -> np.ndarray:
    """A column that says in which episodes a reference still moves."""
    moves = record.swing(0.75, 1) > 1e-3 * record.swing(0, 1)
    return np.asarray((moves & target.references).any(axis=1, keepdims=True))


def _along_a_reference(record: Record, target: Target, size: np.ndarray) -> _Motion:
    """Such a loop never rests. It must keep within its earlier range, and not chatter."""
    low, high = np.swapaxes([record.bounds(end - 0.25, end) for end in (0.5, 0.75, 1)], 0, 1)
    gains = np.diff([np.maximum.accumulate(high), np.maximum.accumulate(-low)], axis=1)
    recent = record.recent[-min(int(record.lengths[0]) // 2, len(record.recent)) :]
    step, bend = (np.median(np.abs(np.diff(recent, n, axis=0)), axis=0) for n in (1, 2))
    # Behind a reference that moves at random, new extremes of a step's size come by chance.
    at_random = ((bend > step) & target.references).any(axis=1, keepdims=True)
    spreads = (gains > target.criteria.drift_share * size + 2 * bend * at_random).all(axis=1)
    spreads &= ~(spreads & target.references).any(axis=(0, 2))[:, None] & ~target.free
    growing = (spreads & (gains[:, 1] >= 0.98 * gains[:, 0])).any(axis=0)
    rough = bend / 4 / size
    usual = rough.max(axis=1, where=target.references, initial=0, keepdims=True)
    chatters = np.zeros_like(growing)
    chatters[:, target.actions] = (rough > _ROUGH + 2 * usual)[:, target.actions]
    chatters &= ~(record.swing() <= target.allowed_ripple(size))
    return _Motion(~(spreads.any(axis=0) | chatters), growing | chatters, growing)


def _blame_lag(
    endings: Endings, record: Record, target: Target, allowed: np.ndarray, follows: np.ndarray
) -> None:
    def usual(begin: float, end: float) -> np.ndarray:
        """A reference that jumps cannot be followed for a moment, so this is not the largest."""
        return np.asarray(np.quantile(np.abs(record.sample[record.window(begin, end)]), 0.75, 0))

    error, bias = usual(0.5, 1), record.mean(0.5, 1)
    span = target.reference_range(record.swing(0.5, 1))
    limit = np.where(target.stated, allowed, np.maximum(allowed, _FOLLOWING * span))
    if not target.stated[-1]:
        limit[:, -1] *= 100  # the cost of an error ten times as large
    bias_limit = np.maximum(allowed, _FOLLOWING_BIAS * span)
    biased = (np.abs(bias) > bias_limit) & (span > 0) & ~target.stated
    wrong = follows & ((error > limit) | biased)
    improving = usual(0.75, 1) < 0.9 * usual(0.5, 0.75)
    endings.blame("lagging", wrong & ~improving & (error > limit), error, limit, limit)
    endings.blame("offset", wrong & ~improving, bias, bias_limit, limit)
    endings.blame("slow", wrong, error, limit, limit)


def blame_scatter(endings: Endings, target: Target) -> None:
    """Without a known goal, a reading must at least end in the same place from every start.

    It need not if the episodes differ in a setpoint or a load, which shows as a constant
    reading, a reference, or another resting action.
    """
    rest, swing, size = endings.rest, endings.swing, endings.size
    good = endings.among(GOOD) & ~endings.follows & ~np.isnan(rest[:, 0])
    if good.sum() < 2:
        return
    apart = rest - np.quantile(rest[good], 0.5, axis=0, method="lower")
    turns = 2 * np.pi * np.round(apart / (2 * np.pi))
    apart = np.where(np.abs(apart - turns) < 0.01, 0, apart)
    blur = 3 * (swing + np.median(swing[good], axis=0))
    differs = (np.abs(apart) > 0.01 * size + blur) & good[:, None]
    constant = (endings.whole_swing <= target.rounding * size)[good].all(axis=0)
    if (differs & (target.references | constant & target.readings)).any():
        return
    if (np.abs(apart) > 1e-4 * size + blur)[good, target.actions].any():
        return
    differs &= target.readings & ~target.free
    if differs.any():
        # A mode on the unit circle rests where the start puts it, but so does a hidden setpoint.
        starts = np.column_stack([endings.first[good][:, target.readings], np.ones(good.sum())])
        unexplained = apart[good] - starts @ np.linalg.lstsq(starts, apart[good])[0]
        is_linear = rms(unexplained) < 0.1 * apart[good].std(axis=0) + rms(blur[good])
        endings.blame("offset", differs & ~is_linear, apart, size=size)
        endings.blame("unanchored", differs, apart, size=size)
