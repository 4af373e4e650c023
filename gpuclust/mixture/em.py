"""The EM loop. It knows no family, and sees the rows only through sums over them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gpuclust.mixture.family import Components, Family
from gpuclust.mixture.moments import Moments, moments_of
from gpuclust.mixture.passes import RowTotals
from gpuclust.mixture.squarem import extrapolate, step_length
from gpuclust.ops.portable.mixture import ComponentScores, Sums
from gpuclust.progress import Advance

BATCH = 16  # starts that share a pass over the rows
_MEMORY = 4  # cycles for which a slow rate is remembered, as SQUAREM hides it for a while

EStep = Callable[[Sequence[ComponentScores]], list[Sums]]  # one pass, for several mixtures


class Schedule(NamedTuple):
    max_iter: int
    tol: float
    accelerate: bool


class EmRun:
    """EM from one start. Score `trying`, and hand its sums to `step`, until it is `done`."""

    def __init__(
        self, start: Components, family: Family, totals: RowTotals, schedule: Schedule
    ) -> None:
        self.family = family
        self.totals = totals
        self.schedule = schedule
        self.components = start  # the latest that were accepted
        self.trying = start  # the same, or an extrapolation that has yet to raise the objective
        self.history: list[float] = []  # the objective for a unit of weight
        self.passes = 0
        self.converged = False
        self.emptied = np.zeros(len(start.weights), bool)
        self._trail: list[Moments] = []  # of the latest plain steps
        self._cycles: list[tuple[float, float]] = []  # the objective and step length at each end
        self._tries_left = 0  # passes that an extrapolation has to prove itself in
        self._longest = 4.0

    @property
    def done(self) -> bool:
        return self.converged or self.passes >= self.schedule.max_iter

    @property
    def degenerate(self) -> bool:
        return bool(self.emptied.any() or self.components.collapsed.any())

    def step(self, sums: Sums) -> None:
        totals = self.totals
        family = self.family
        extrapolated = self._tries_left > 0
        objective = (sums.likelihood + family.log_prior(self.trying)) / totals.weight
        objective = float(objective + totals.shared / totals.weight)
        moments = moments_of(sums, self.trying.means)
        self.passes += 1
        self.trying = family.update(moments)
        if extrapolated and not objective >= self.history[-1]:
            self._tries_left -= 1  # one EM step often repairs it
            if not self._tries_left:
                self.trying = self.components
                self._longest = max(4.0, self._longest / 4)
            return
        self.history.append(objective)
        self.components = self.trying
        self.emptied = (sums.masses < totals.least_weight / 2) & (not family.may_empty)
        self._trail = [moments] if extrapolated else [*self._trail, moments]
        self._tries_left = 0
        if extrapolated or len(self.history) < 2:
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
        elif tol and abs(self.history[-1] - cycles[-_MEMORY:][0][0]) < self.totals.noise:
            self.converged = len(cycles) >= _MEMORY
        if accelerate and not self.converged:
            self._squarem_step(trail, min(length, self._longest))

    def _squarem_step(self, trail: list[Moments], length: float) -> None:
        """As far as no component collapses, which would raise the likelihood for no good reason."""
        while length > 1.5:
            ahead = self.family.update(extrapolate(trail, length, self.family))
            if not (ahead.collapsed & ~self.components.collapsed).any():
                self.trying = ahead
                self._tries_left = 2
                self._longest = max(self._longest, 2 * length)
                return
            length /= 2


def em(
    e_step: EStep,
    totals: RowTotals,
    family: Family,
    starts: Sequence[Components],
    schedule: Schedule,
    advance: Advance = lambda steps: None,
) -> EmRun:
    """The likeliest end of all starts. A sound one beats any that is degenerate."""
    finalists = []
    for first in range(0, len(starts), BATCH):
        batch = [EmRun(start, family, totals, schedule) for start in starts[first : first + BATCH]]
        while live := [run for run in batch if not run.done]:
            found = e_step([family.scores(run.trying) for run in live])
            for run, sums in zip(live, found, strict=True):
                run.step(sums)
            advance(len(live))
        advance(sum(schedule.max_iter - run.passes for run in batch))
        finalists.append(max(batch, key=_merit))
    return max(finalists, key=_merit)


def has_converged(e_step: EStep, run: EmRun, earlier: float) -> bool:
    """For a warm start that was too short to tell. `earlier` is the objective of the fit before.

    Once the gains are small, a cycle of steps that are not kept measures their rate.
    """
    if not (run.history and run.schedule.tol):
        return False
    tol = max(run.schedule.tol, run.totals.noise)
    *_, before, last = earlier, *run.history
    if not abs(last - before) < tol:
        return False
    return em(e_step, run.totals, run.family, [run.components], Schedule(3, tol, False)).converged


def _merit(run: EmRun) -> tuple[bool, list[float]]:
    return not run.degenerate, run.history[-1:]
