"""What the portable and the CUDA version share: parameters go up, and blocks of rows take turns."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuclust.ops.contract import Ops
from gpuclust.ops.mixture.contract import Memberships, Rows, Scores, Sums, Sweep
from gpuclust.ops.records import Array


class Models(NamedTuple):
    """A batch of m mixtures on the device. An absent part is None."""

    constants: Array  # (m, k), each mixture's less its greatest, which float32 would round
    anchors: Array  # (2, m k, d): rounded, and what the rounding lost
    table: Array  # (outcomes, m k)
    terms: Array  # (m k, d, 3)
    whitening: Array  # (m k, d, d)


class Totals(NamedTuple):
    """Over the rows, times their weights on the device, float64 on the host."""

    likelihoods: np.ndarray  # (m,)
    masses: np.ndarray  # (m k,)
    # (m k, 3, d) of 1, z and z^2; under whitening (m k, d + 1, d) of z z' and z.
    powers: np.ndarray  # Of z z' only the lower triangle counts.
    tallies: np.ndarray  # (outcomes, m k)


class BlockSweep(Sweep):
    def __init__(self, rows: Rows, ops: Ops) -> None:
        super().__init__(rows, ops)
        self.real = np.dtype("f4" if rows.numbers.dtype == ops.xp.float32 else "f8")
        self.epsilon = float(np.finfo(self.real).eps)
        weights = np.ones(len(rows)) if rows.weights is None else rows.weights
        self._unit = float(weights.max())  # of the weights on the device, which float32 must hold
        self._weights = self.upload(weights / self._unit)

    @abstractmethod
    def _block_rows(self, models: Models) -> int: ...

    @abstractmethod
    def _totals(self, models: Models, hard: bool, labels: Array | None) -> Totals:
        """Of all blocks, in one wait."""

    @abstractmethod
    def _expect(self, span: slice, models: Models, hard: bool) -> tuple[Array, Array, Array]:
        """Weighted responsibilities (m k, rows), and log-densities and labels (m, rows)."""

    def upload(self, array: Any) -> Array:
        return self.ops.upload(np.ascontiguousarray(array, self.real))

    def sums(
        self, batch: Sequence[Scores], hard: bool = False, labels: Array | None = None
    ) -> list[Sums]:
        k, d = batch[0].anchors.shape
        totals = self._totals(self._uploaded(batch), hard, labels)
        found = Totals(*(total * self._unit for total in totals))
        results = []
        for i, scores in enumerate(batch):
            mine = slice(i * k, (i + 1) * k)
            likelihood = 0.0
            if labels is None:
                likelihood = found.likelihoods[i] + scores.constants.max() * self.rows.total_weight
            masses, powers = found.masses[mine], found.powers[mine]
            results.append(
                Sums.of_products(likelihood, masses, powers[:, d], powers[:, :d])
                if scores.whitening is not None
                else Sums.of_powers(likelihood, masses, powers, found.tallies.T[mine])
            )
        return results

    def memberships(self, scores: Scores, probabilities: bool = False) -> Memberships:
        ops = self.ops
        xp = self.ops.xp
        n = len(self.rows)
        models = self._uploaded([scores])
        labels = xp.empty(n, dtype=xp.int32, device=ops.device)
        densities = xp.empty(n, dtype=xp.float64, device=ops.device)
        kept = ops.empty((n, len(scores.constants)), self._weights) if probabilities else None
        for span in self._spans(models):
            shares, own_densities, own_labels = self._expect(span, models, False)
            densities[span], labels[span] = own_densities[0, :], own_labels[0, :]
            if kept is not None:
                kept[span, :] = shares.T * self._unit
        return Memberships(labels, densities + float(scores.constants.max()), kept)

    def _spans(self, models: Models) -> list[slice]:
        n = len(self.rows)
        step = max(1, self._block_rows(models))
        return [slice(start, min(start + step, n)) for start in range(0, n, step)]

    def _uploaded(self, batch: Sequence[Scores]) -> Models:
        def joined(field: str) -> np.ndarray:
            parts = [getattr(scores, field) for scores in batch]
            return np.empty(0) if parts[0] is None else np.concatenate(parts)

        constants = np.array([scores.constants for scores in batch])
        anchors = joined("anchors")
        rounded = anchors.astype(self.real)
        arrays = (
            constants - constants.max(axis=1, keepdims=True),
            np.array([rounded, anchors - rounded]),
            joined("table").T, joined("terms"), joined("whitening"),
        )  # fmt: skip
        return Models(*(self.upload(array) if array.size else None for array in arrays))
