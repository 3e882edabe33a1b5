"""The one judgement of a closed loop, which every check, region, sweep and report shares."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from slc.analysis.bench import Bench, Played
from slc.analysis.criteria import MAX_STEPS
from slc.analysis.equilibrium import Equilibrium
from slc.analysis.motion import FAILURES, GOOD, Endings, blame_noise, blame_scatter, endings_of
from slc.analysis.record import BLOCKS, FINE_BLOCKS, Record
from slc.analysis.transients import BAND, transients
from slc.errors import PlantError, SettingsError
from slc.training.episodes import PlainController, Start
from slc.training.simulation import noises_of, without_noise

HIDDEN_MEMORY = (
    "slc cannot see the controller's memory: only numbers and arrays that are attributes of an "
    "object with a reset()"
)
_LONGER, _LONGEST = 4, 6400
"""An open case is played again so many times longer, at least once and up to so many steps."""
_PILOTS = 4
_NUMBERS_IN_A_RECORD = 2**21
NEGATIVE_COST = (
    "The cost was negative, so its dying out would show nothing. If the plant returns a cost and "
    'not a reward, pass opt_type="minimize".'
)


@dataclass
class Outcomes:
    """Each array has an entry or a row for each start. Costs are over the usual length."""

    starts: Sequence[Start]
    endings: Endings
    crashed: np.ndarray
    """Terminated as a failure, or overflowed, within that length."""
    lengths: np.ndarray
    first_cost: np.ndarray
    final_cost: np.ndarray
    total_cost: np.ndarray
    least_cost: np.ndarray
    first_obs: np.ndarray
    last_obs: np.ndarray
    jitter: np.ndarray
    """By how much slc's noise wrappers move each signal, as a root mean square."""
    mean_cost: np.ndarray
    """Along the episodes that ran to their end instead, in blocks of `stride` steps."""
    stride: int
    equilibrium: Equilibrium | None
    obstacle: str | None = None
    """Why there can be no verdict."""

    @property
    def drawn(self) -> np.ndarray:
        """Which starts are the plant's own random ones."""
        return np.array([start.options is None for start in self.starts])

    @property
    def good(self) -> np.ndarray:
        return self.endings.among(GOOD)

    @property
    def terminated(self) -> np.ndarray:
        return self.endings.among("terminated")

    def required(self) -> "Outcomes":
        if self.obstacle:
            raise SettingsError(self.obstacle)
        return self


@np.errstate(all="ignore")
def judge(bench: Bench, starts: Sequence[Start], to_the_end: bool = False) -> Outcomes:
    """Play an episode from each start, for as long as it takes to tell how it ends.

    With `to_the_end`, even one that is bound to come to rest is played until it does.
    """
    target, criteria = bench.target, bench.criteria
    timed = criteria.settling_time is not None or criteria.overshoot is not None
    inquiry = _Inquiry(bench, FINE_BLOCKS if timed else BLOCKS, to_the_end or timed)
    size = max(_NUMBERS_IN_A_RECORD // (inquiry.blocks * len(target.columns)), 2 * _PILOTS)
    groups = np.array_split(np.arange(len(starts)), -(-len(starts) // size))
    whole, *parts = (inquiry.outcomes([starts[i] for i in group]) for group in groups)
    for merged, others in ((whole, parts), (whole.endings, [part.endings for part in parts])):
        for name, values in vars(merged).items():
            if isinstance(values, np.ndarray) and name != "mean_cost":
                vars(merged)[name] = np.concatenate([values, *(vars(o)[name] for o in others)])
    whole.starts = starts
    if target.may_rest_anywhere and not criteria.band:
        blame_scatter(whole.endings, target)
    is_negative = target.aimed[-1] and (whole.least_cost < 0).any()
    whole.obstacle = target.obstacle or (NEGATIVE_COST if is_negative else None)
    return whole


@dataclass
class _Inquiry:
    bench: Bench
    blocks: int
    to_the_end: bool
    equilibrium: Equilibrium | None = None

    def outcomes(self, starts: Sequence[Start]) -> Outcomes:
        bench, steps = self.bench, self.bench.steps
        longer = self._longer()
        with without_noise(bench.plants):
            played = bench.play(starts, steps, self.blocks)
            endings = self._look(starts, played, steps, is_last=not longer)
            least = np.fmin.reduce(played.record.low[..., -1], axis=0)
            least[played.terminated & ~self._crashed(played)] = 0  # arriving is enough
            if not ((bench.target.aimed[-1] and (least < 0).any()) or bench.target.obstacle):
                self._settle(starts, endings, longer)
        if endings.among(GOOD).sum() > endings.among("masked").sum():
            endings.kind[endings.among("masked")] = GOOD  # the many have ruled it out for the few
        jitter = np.zeros_like(endings.rest)
        if noises_of(bench.plant):
            quiet, played = played, bench.play(starts, steps, self.blocks)
            jitter = self._blame_noise(endings, quiet, played)
        record, crashed = played.record, self._crashed(played)
        cost, counts = record.total[..., -1], record.counts
        ran = ~crashed & (record.lengths == record.lengths.max(where=~crashed, initial=0))
        curve = cost[:, ran].sum(axis=1) / counts[:, ran].sum(axis=1)
        final = np.zeros(len(starts))
        for rows, part in _by_length(record, ~played.terminated):
            final[rows] = part.mean()[:, -1]
        return Outcomes(
            *(starts, endings, crashed, record.lengths, played.first_cost, final, cost.sum(axis=0)),
            least,
            *(played.first_obs, played.last_obs, jitter, curve[~np.isnan(curve)], record.stride),
            self.equilibrium,
        )

    def _longer(self) -> list[int]:
        steps, longer = self.bench.steps, list[int]()
        longest = min(max(_LONGER * steps, _LONGEST), MAX_STEPS)
        while self.bench.criteria.steps is None and 1.5 * steps < longest:
            longer.append(steps := min(_LONGER * steps, longest))
        return longer

    def _crashed(self, played: Played) -> np.ndarray:
        return np.asarray(
            played.overflowed | (played.terminated & (not self.bench.criteria.ends_at_goal))
        )

    def _settle(self, starts: Sequence[Start], endings: Endings, longer: list[int]) -> None:
        """A simulator's episodes are dear, so a few of each kind first show if more time helps."""
        rows = np.flatnonzero(endings.is_open)
        if self.bench.is_batched or not len(rows) or not longer:
            return self._pursue(starts, endings, rows, longer)
        kinds = {kind: rows[endings.kind[rows] == kind] for kind in set(endings.kind[rows])}
        picks = [np.linspace(0, len(same) - 1, _PILOTS).astype(int) for same in kinds.values()]
        pilots = np.unique([same[pick] for same, pick in zip(kinds.values(), picks, strict=True)])
        self._pursue(starts, endings, pilots, longer)
        hopeful, needed = [], longer[-1]
        for same in kinds.values():
            tried, others = np.intersect1d(same, pilots), np.setdiff1d(same, pilots)
            if (good := endings.among(GOOD, "masked")[tried]).any():
                hopeful += [*others, *tried[endings.among("masked")[tried]]]
                needed = min(needed, endings.steps[tried[good]].min())
            elif endings.among("oscillating")[tried].all():  # part of a swing looks like a drift
                endings.kind[others[endings.among("drifting")[others]]] = "oscillating"
            elif not endings.among(*FAILURES)[tried].any():
                endings.kind[others] = endings.kind[tried[0]]
        self._pursue(starts, endings, np.array(hopeful, int), [n for n in longer if n >= needed])

    def _pursue(
        self, starts: Sequence[Start], endings: Endings, rows: np.ndarray, longer: list[int]
    ) -> None:
        """A fault stands once two lengths in a row have shown one."""
        for steps in longer:
            if not len(rows):
                return
            some = [starts[i] for i in rows]
            played = self.bench.play(some, steps, self.blocks)
            now = self._look(some, played, steps, is_last=steps == longer[-1])
            confirmed = now.among(*FAILURES) & endings.among(*FAILURES)[rows]
            endings.put(rows, now)
            rows = rows[now.is_open & ~confirmed]

    def _look(self, starts: Sequence[Start], played: Played, steps: int, is_last: bool) -> Endings:
        bench, record, target = self.bench, played.record, self.bench.target
        endings = Endings.none(*record.first.shape)
        for rows, part in _by_length(record, ~(played.terminated | played.overflowed)):
            length = int(part.lengths[0])
            if len(part.total) < min(16, length):  # the plant cut them far short
                again = bench.play([starts[i] for i in rows], length, self.blocks).record
                part = again if (again.lengths == length).all() else part
            found = endings_of(part, target, is_last or length < steps)
            self._blame_transients(found, part, arrived=False)
            found.is_open &= length == steps
            endings.put(rows, found)
        crashed = self._crashed(played)
        for rows, part in _by_length(record, played.terminated & ~crashed):
            found = Endings.none(*part.first.shape)
            self._blame_transients(found, part, arrived=True)
            endings.put(rows, found)
        endings.kind[crashed], endings.steps = "terminated", record.lengths.copy()
        endings.rest[crashed] = record.recent[-1, crashed]
        if bench.loop and not (bench.criteria.ends_at_goal or bench.criteria.band):
            self._linearise(endings, played, steps)
        return endings

    def _blame_transients(self, endings: Endings, record: Record, arrived: bool) -> None:
        target, limits = self.bench.target, self.bench.target.transient_limits
        if np.isfinite(limits).any():
            servo = self.bench.plant.description.servo
            record = record.after(servo.change_at) if servo else record
            steps, overshoot, _ = transients(record, target.scale, BAND, arrived)
            time = steps * (self.bench.plant.description.dt or 1)
            endings.blame("late", time > limits[0] * (1 + 1e-12), time, limits[0])
            endings.blame("overshooting", overshoot > limits[1], overshoot, limits[1])

    def _linearise(self, endings: Endings, played: Played, steps: int) -> None:
        """Let the equilibrium that the episodes end by decide what they cannot."""
        loop, target, criteria = self.bench.loop, self.bench.target, self.bench.criteria
        assert loop is not None
        assert target.errors is not None
        size, ran = loop.simulation.size, ~endings.among("terminated")
        ends = played.loop
        if ends is None:
            levels = [column.level for column in target.columns[:size]]
            ends = loop.begin(
                played.last_obs if target.constant else endings.rest[:, :size] + levels
            )
        good = endings.among(GOOD)
        goal = loop.begin(np.asarray(loop.simulation.plant.description.center)[None])[0]
        # A search from where the actuator saturates has no slope to follow.
        near = [_typical(ends[good if good.any() else ran], loop.sizes)] if ran.any() else []
        found = next(filter(None, map(loop.rest_near, [*near, goal])), None)
        if found is None:
            return
        error = np.r_[target.errors(loop.simulation.watched(found.row)), found.action, np.nan]
        sizes = np.where(np.isnan(endings.size), target.scale, endings.size)
        allowed = target.allowed_offset(sizes, np.zeros_like(sizes))
        is_home = not (np.abs(error) > allowed).any(axis=1).all()
        if self.equilibrium is None or is_home:
            self.equilibrium = found
        if found.closed.unstable and is_home and criteria.use_eigenvalues:
            endings.kind[ran & ~endings.among(*FAILURES)] = "unstable"
            endings.is_open[:] = False
            return
        if found.closed.marginal and found.has_an_idle_mode and criteria.use_eigenvalues:
            endings.kind[good] = "marginal"
        waiting = endings.is_open.copy()
        if played.loop is not None and waiting.any() and not (self.to_the_end or target.aimed[-1]):
            waiting[waiting] = found.captures(ends[waiting])
            rest = Endings.none(*sizes[waiting].shape)
            rest.rest[:], rest.swing[:], rest.size, rest.steps[:] = error, 0, sizes[waiting], steps
            rest.blame(
                "offset", np.abs(error) > allowed[waiting], error, allowed[waiting], rest.size
            )
            rest.is_open[:] = False
            endings.put(np.flatnonzero(waiting), rest)
        if is_home and steps < 5 * found.closed.time_constant < np.inf:
            near_by = (np.abs(endings.rest) <= 10 * target.scale)[:, :size].all(axis=1)
            endings.kind[endings.is_open & near_by] = "slow"

    def _blame_noise(self, endings: Endings, quiet: Played, noisy: Played) -> np.ndarray:
        """What slc's own noise adds to episodes that were judged without it."""
        target, crashed = self.bench.target, self._crashed(noisy)
        hit = crashed & ~endings.among("terminated")
        endings.kind[hit], endings.steps[hit] = "terminated", noisy.record.lengths[hit]
        endings.rest[hit] = noisy.record.recent[-1, hit]
        shift, jitter, swing = np.zeros((3, *endings.rest.shape))
        both = ~(crashed | noisy.terminated) & (noisy.record.lengths == quiet.record.lengths)
        for rows, part in _by_length(noisy.record, both):
            calm = quiet.record.of(rows)
            shift[rows], swing[rows] = part.mean() - calm.mean(), part.swing() - calm.swing()
            added = np.maximum(part.deviation() ** 2 - calm.deviation() ** 2, 0)
            jitter[rows] = np.sqrt(shift[rows] ** 2 + added)
        endings.blame("rippling", swing > target.ripple, swing, target.ripple, endings.size)
        if target.limits_cost:
            cost = (endings.rest + shift) * target.of_kind("cost")
            endings.blame("offset", cost > target.cost_tolerance, cost, target.cost_tolerance)
        blame_noise(endings, jitter, target)
        return np.asarray(jitter)


def _by_length(record: Record, which: np.ndarray) -> list[tuple[np.ndarray, Record]]:
    groups = (which & (record.lengths == length) for length in np.unique(record.lengths[which]))
    return [(rows := np.flatnonzero(group), record.of(rows)) for group in groups]


def _typical(rows: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The row nearest the median, which itself may lie between two equilibria."""
    return np.asarray(rows[np.abs((rows - np.median(rows, axis=0)) / sizes).sum(axis=1).argmin()])


def equilibrium_of(bench: Bench, near: ArrayLike | None = None) -> Equilibrium:
    """It raises if the loop cannot be linearised, or has none."""
    known = bench.plant.description
    if bench.simulation is None or known.is_timed:
        bench.plant.require_model("A linearisation")
    if isinstance(bench.acts, PlainController):
        raise PlantError(f"{HIDDEN_MEMORY}. So it cannot linearise the loop.")
    if bench.loop is None:
        raise PlantError(f"{bench.plant.name} is noisy or has no goal, so it has no equilibrium.")
    start = np.asarray(known.center if near is None else near, float)
    if start.shape != (len(known.states),):
        raise SettingsError(f"near should be a state of {len(known.states)} numbers: {near!r}.")
    found = bench.loop.rest_near(bench.loop.begin(start[None])[0])
    if found is None and near is None:
        found = judge(bench, [Start(0)]).equilibrium
    if found is None:
        raise PlantError(
            f"Found no equilibrium of the closed loop near {start}. Try another `near`."
        )
    return found
