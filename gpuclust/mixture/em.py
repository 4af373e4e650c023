"""The EM loop. It knows no family, and sees the rows only through sums over them."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from gpuclust.mixture.family import Components, Family
from gpuclust.mixture.moments import Moments, moments_of
from gpuclust.mixture.squarem import extrapolate, step_length
from gpuclust.ops.portable.mixture import ComponentScores, Sums
from gpuclust.progress import Advance

BATCH = 16  # starts that share a pass over the rows
_MEMORY = 4  # cycles for which a slow rate is remembered, since a leap hides it for a while


class Fold(NamedTuple):
    """The rows. `sums` makes one pass, and may add up blocks that are kept anywhere."""

    sums: Callable[[Sequence[ComponentScores]], list[Sums]]
    total_weight: float
    least_weight: float
    shared: float  # the mean log-density that the scores leave out
    noise: float  # of a mean log-likelihood, from rounding in float32


class Schedule(NamedTuple):
    max_iter: int
    tol: float
    accelerate: bool


class Ascent:
    """One start's way up. Score `trying`, and hand its sums to `take`, until it is `done`."""

    def __init__(self, start: Components, family: Family, fold: Fold, schedule: Schedule) -> None:
        self.family = family
        self.fold = fold
        self.schedule = schedule
        self.trying = self.components = start  # the second is never a leap that has yet to hold
        self.history: list[float] = []  # the objective for a unit of weight
        self.passes = 0
        self.converged = False
        self.emptied = np.zeros(len(start.weights), bool)
        self._trail: list[Moments] = []  # of the latest plain steps
        self._cycles: list[tuple[float, float]] = []  # the objective and step length at each end
        self._chances = 0
        self._longest = 4.0

    @property
    def done(self) -> bool:
        return self.converged or self.passes >= self.schedule.max_iter

    @property
    def degenerate(self) -> bool:
        return bool(self.emptied.any() or self.components.collapsed.any())

    def take(self, sums: Sums) -> None:
        fold = self.fold
        family = self.family
        leapt = self._chances > 0
        objective = (sums.likelihood + family.log_prior(self.trying)) / fold.total_weight
        objective = float(objective + fold.shared)
        moments = moments_of(sums, self.trying.means)
        self.passes += 1
        self.trying = family.update(moments)
        if leapt and not objective >= self.history[-1]:
            self._chances -= 1  # one EM step often repairs a leap
            if not self._chances:
                self.trying = self.components
                self._longest = max(4.0, self._longest / 4)
            return
        self.history.append(objective)
        self.components = self.trying
        self.emptied = sums.masses < fold.least_weight / 2
        self._trail = [moments] if leapt else [*self._trail, moments]
        self._chances = 0
        if leapt or len(self.history) < 2:
            return
        gain = abs(objective - self.history[-2])
        if gain <= 1e-15 * abs(objective) and self.schedule.tol > 0:
            self.converged = True
        elif len(self._trail) == 3:
            self._end_cycle(gain)

    def _end_cycle(self, gain: float) -> None:
        """Stop once the gains to come, as a geometric series, and the last cycle's are small."""
        (_, tol, accelerate) = self.schedule
        trail = self._trail
        cycles = self._cycles
        self._trail = trail[-1:]
        if not (tol or accelerate):
            return
        length = step_length(trail)
        earlier = cycles[-1][0] if cycles else self.history[0]
        cycles.append((self.history[-1], length))
        slowest = max(1.0, *(own for _, own in cycles[-_MEMORY:]))
        if tol and max(gain * slowest, abs(self.history[-1] - earlier)) < tol:
            self.converged = True
        elif tol and abs(self.history[-1] - cycles[-_MEMORY:][0][0]) < self.fold.noise:
            self.converged = len(cycles) >= _MEMORY
        if accelerate and not self.converged:
            self._leap(trail, min(length, self._longest))

    def _leap(self, trail: list[Moments], length: float) -> None:
        """As far as no component collapses, which would raise the likelihood for no good reason."""
        while length > 1.5:
            leap = self.family.update(extrapolate(trail, length, self.family))
            if not (leap.collapsed & ~self.components.collapsed).any():
                self.trying = leap
                self._chances = 2
                self._longest = max(self._longest, 2 * length)
                return
            length /= 2


def em(
    fold: Fold, family: Family, starts: Iterator[Components], schedule: Schedule, advance: Advance
) -> Ascent:
    """The likeliest end of all starts. A sound one beats any that is degenerate."""
    finalists = []
    while batch := [Ascent(start, family, fold, schedule) for start in islice(starts, BATCH)]:
        while live := [ascent for ascent in batch if not ascent.done]:
            found = fold.sums([family.scores(ascent.trying) for ascent in live])
            for ascent, sums in zip(live, found, strict=True):
                ascent.take(sums)
            advance(len(live))
        advance(sum(schedule.max_iter - ascent.passes for ascent in batch))
        finalists.append(max(batch, key=_merit))
    return max(finalists, key=_merit)


def has_arrived(ascent: Ascent, earlier: float) -> bool:
    """For a warm start that was too short to tell. `earlier` is the objective of the fit before.

    Once the gains are small, a cycle of steps that are not kept measures their rate.
    """
    if not (ascent.history and ascent.schedule.tol):
        return False
    tol = max(ascent.schedule.tol, ascent.fold.noise)
    *_, before, last = earlier, *ascent.history
    if not abs(last - before) < tol:
        return False
    onward = iter([ascent.components])
    cycle = Schedule(3, tol, False)
    return em(ascent.fold, ascent.family, onward, cycle, lambda steps: None).converged


def _merit(ascent: Ascent) -> tuple[bool, list[float]]:
    return not ascent.degenerate, ascent.history[-1:]
