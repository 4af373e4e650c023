"""Passes of EM on Numba CPU kernels, in float64 whatever the type of the rows."""

import math
import threading
from collections.abc import Sequence

import numpy as np

from gpuclust.kernels.cpu import mixture as kernels
from gpuclust.kernels.cpu.memory import aligned, frozen
from gpuclust.kernels.cpu.mixture import Arrays, padded
from gpuclust.kernels.cpu.threads import for_ranges, thread_count
from gpuclust.ops.portable import Ops
from gpuclust.ops.portable.mixture import ComponentScores, Memberships, MixtureRows, Sums, Sweep
from gpuclust.ops.records import Array

_WORK_PER_TASK = 1 << 24  # operations on one mixture, which dwarf the Python around them
_LEAST_ROWS = 2048  # of a task, which has to clear and add its own sums
_WAVE_CELLS = 1 << 22  # of the tasks' sums that wait to be added


class CpuSweep(Sweep):
    epsilon = 2.0**-52

    def __init__(self, rows: MixtureRows, ops: Ops) -> None:
        self.rows = rows
        self.ops = ops
        counts = rows.counts
        parts = (counts.indptr, np.int64), (counts.indices, np.int32), (counts.data, np.float64)
        self._data = (
            frozen(rows.numbers),
            tuple(frozen(np.ascontiguousarray(*part)) for part in parts),
            np.empty(0) if rows.weights is None else np.array(rows.weights),
        )

    def sums(
        self, batch: Sequence[ComponentScores], hard: bool = False, labels: Array | None = None
    ) -> list[Sums]:
        (k, d) = batch[0].anchors.shape
        m = len(batch)
        full = batch[0].whitening is not None
        if full and d == 1:
            found = self.sums(list(map(_as_parabolas, batch)), hard, labels)
            return [sums._replace(squares=sums.squares[:, :, None]) for sums in found]
        powers = (m, k, padded(d, 4) + 1 if full else 3, padded(d))
        shapes = [(m,), (m, k), powers, (m, self.rows.counts.shape[1], padded(k))]
        mode = kernels.GIVEN if labels is not None else kernels.HARD if hard else kernels.SOFT
        sums = self._fold(batch, mode, shapes, self._by_rows(labels, 0, 0))
        return [
            Sums.of_products(likelihood, masses, powers[:, -1, :d], powers[:, :d, :d])
            if full
            else Sums.of_powers(likelihood, masses, powers[:, :, :d], tallies.T[:k])
            for likelihood, masses, powers, tallies in zip(*sums, strict=True)
        ]

    def memberships(self, scores: ComponentScores, probabilities: bool = False) -> Memberships:
        found = self._by_rows(None, len(self.rows), len(scores.constants) * probabilities)
        self._fold([scores], kernels.PREDICT, [(0,) * axes for axes in (1, 2, 4, 3)], found)
        return Memberships(found[0], found[1], found[2] if probabilities else None)

    def _by_rows(self, labels: Array | None, n: int, k: int) -> Arrays:
        labels = np.empty(n, np.int32) if labels is None else labels
        return labels, np.empty(n), np.empty((n, k), self.rows.numbers.dtype)

    def _fold(
        self,
        batch: Sequence[ComponentScores],
        mode: int,
        shapes: list[tuple[int, ...]],
        by_rows: Arrays,
    ) -> Arrays:
        """The tasks' ranges, and the order in which their sums add up, ignore the thread count."""
        models = _packed(batch)
        n = len(self.rows)
        local = threading.local()
        step, work = self._plan(batch[0])
        ends = np.cumsum([0, *(padded(math.prod(shape)) for shape in shapes)]).tolist()
        wave = step * max(thread_count(), _WAVE_CELLS // max(ends[-1], 1))
        total = np.zeros(ends[-1])
        parts = {}

        def split(flat: np.ndarray) -> Arrays:
            places = zip(ends, shapes, strict=False)
            return tuple(flat[at : at + math.prod(shape)].reshape(shape) for at, shape in places)

        def task(start: int, stop: int) -> None:
            if not hasattr(local, "scratch"):
                local.scratch = kernels.new_scratch(*batch[0].anchors.shape)
            parts[start] = part = aligned(total.shape, np.float64)
            span = first + start, first + stop
            kernels.sweep(*self._data, *span, mode, models, local.scratch, split(part), by_rows)

        for first in range(0, n, wave):
            count = min(wave, n - first)
            for_ranges(task, count, step, count * work * len(batch) / 4)
            for start in sorted(parts):
                total += parts.pop(start)
        return split(total)

    def _plan(self, scores: ComponentScores) -> tuple[int, float]:
        """The rows of a task, and the operations on a row."""
        (k, d) = scores.anchors.shape
        (n, outcomes) = self.rows.counts.shape
        entries = self.rows.counts.nnz / n
        work = k * (32 + 4 * d + (scores.whitening is not None) * d * d) + 4 * entries * padded(k)
        least = max(_LEAST_ROWS, _WORK_PER_TASK / work, 4 * outcomes / max(entries, 1))
        tasks = 1 << max(0, int(math.log2(n / least)))  # so that they share out evenly
        return padded(-(-n // tasks), kernels.TILE), work


def _as_parabolas(scores: ComponentScores) -> ComponentScores:
    """The same scores of one column without whitening, whose kernels work in bands of four."""
    assert scores.whitening is not None
    terms = scores.whitening**2 * np.array([0, 0, -0.5])
    return scores._replace(terms=terms, whitening=None)


def _packed(batch: Sequence[ComponentScores]) -> Arrays:
    """The scores in the shapes that the kernels read."""
    (k, d) = batch[0].anchors.shape
    m = len(batch)
    outcomes = batch[0].table.shape[1]
    full = batch[0].whitening is not None
    anchors = np.zeros((m, k, padded(d)))
    tables = aligned((m, outcomes, padded(k)), np.float64)
    terms = np.zeros((m, k, d, 3))
    side = padded(d, 4) * full
    whitening = np.zeros((m, k, side, side))
    for i, scores in enumerate(batch):
        anchors[i, :, :d] = scores.anchors
        tables[i, :, :k] = scores.table.T
        if full:
            whitening[i, :, :d, :d] = scores.whitening
        else:
            terms[i] = scores.terms
    bands = whitening.reshape(m, k, side // 4, 4, side).swapaxes(3, 4).copy()
    return np.array([scores.constants for scores in batch]), anchors, terms, bands, tables
