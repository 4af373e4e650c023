"""Rows, the scores that components give them, and the sums that EM takes from them.

With z = x - anchor, a component's score for a row is

    constant + counts . table + either  -|whitening z|^2 / 2
                                or      the sum of level + slope z + curvature z^2
                                        over the numbers that are not missing.

That is its log-weight plus its log-density, less any part that all components share.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpuclust.ops.plan import spans
from gpuclust.ops.portable import Ops
from gpuclust.ops.records import Array


@dataclass(frozen=True)
class MixtureRows:
    """Either kind of column may be absent, with a width of 0."""

    numbers: Array  # (n, d) floats on the device, NaN where missing
    counts: Any  # (n, outcomes) float64 CSR array on the host
    weights: np.ndarray | None  # (n,) float64 on the host

    def __len__(self) -> int:
        return int(self.numbers.shape[0])

    @property
    def total_weight(self) -> float:
        return float(len(self) if self.weights is None else self.weights.sum())


class ComponentScores(NamedTuple):
    """Of the k components of one mixture, float64 on the host."""

    constants: np.ndarray  # (k,)
    anchors: np.ndarray  # (k, d)
    table: np.ndarray  # (k, outcomes)
    terms: np.ndarray | None = None  # (k, d, 3): level, slope and curvature
    whitening: np.ndarray | None = None  # (k, d, d) lower triangles; no counts or gaps with these


class Sums(NamedTuple):
    """Over rows, times weight and responsibility, float64 on the host.

    Those of two blocks of rows under the same scores add up, field by field.
    """

    likelihood: float  # of the log-sum-exp of the scores, times the weight alone
    masses: np.ndarray  # (k,) of 1
    present: np.ndarray  # (k, d) of 1 where the number is not missing
    shifts: np.ndarray  # (k, d) of z, so that an offset costs no digits
    squares: np.ndarray  # (k, d) of z^2, or under whitening (k, d, d) of z z'
    tallies: np.ndarray  # (k, outcomes) of the counts

    @staticmethod
    def of_powers(
        likelihood: float, masses: np.ndarray, powers: np.ndarray, tallies: np.ndarray
    ) -> "Sums":
        """From the sums (k, 3, d) of 1, z and z^2."""
        return Sums(likelihood, masses, powers[:, 0], powers[:, 1], powers[:, 2], tallies.copy())

    @staticmethod
    def of_products(
        likelihood: float, masses: np.ndarray, shifts: np.ndarray, lower: np.ndarray
    ) -> "Sums":
        """From the lower triangles of the sums of z z'."""
        squares = np.where(np.tri(shifts.shape[1], dtype=bool), lower, lower.transpose(0, 2, 1))
        present = np.broadcast_to(masses[:, None], shifts.shape)
        return Sums(likelihood, masses, present, shifts, squares, np.empty((len(masses), 0)))


class Memberships(NamedTuple):
    """On the device."""

    labels: Array  # (n,) int32: the first component of the highest score
    densities: Array  # (n,) float64: the log-sum-exp of the scores
    probabilities: Array | None  # (n, k) of the numbers' type


class Models(NamedTuple):
    """A batch of m mixtures on the device. An absent part is None."""

    constants: Array  # (m, k), each mixture's less its greatest, which float32 would round
    anchors: Array  # (2, m k, d): rounded, and what the rounding lost
    table: Array  # (outcomes, m k)
    terms: Array  # (m k, d, 3)
    whitening: Array  # (m k, d, d)


class BatchSums(NamedTuple):
    """Over the rows, times their weights on the device, float64 on the host."""

    likelihoods: np.ndarray  # (m,)
    masses: np.ndarray  # (m k,)
    # (m k, 3, d) of 1, z and z^2; under whitening (m k, d + 1, d) of z z' and z.
    powers: np.ndarray  # Of z z' only the lower triangle counts.
    tallies: np.ndarray  # (outcomes, m k)


class Sweep:
    """Passes over one set of rows. Responsibilities exist for one block of rows at a time."""

    epsilon: float  # of the arithmetic

    def __init__(self, rows: MixtureRows, ops: Ops) -> None:
        self.rows = rows
        self.ops = ops
        self.real = ops.float_type(rows.numbers)
        self.epsilon = float(np.finfo(self.real).eps)
        weights = np.ones(len(rows)) if rows.weights is None else rows.weights
        self._unit = float(weights.max())  # of the weights on the device, which float32 must hold
        self._weights = self.upload(weights / self._unit)

    def sums(
        self, batch: Sequence[ComponentScores], hard: bool = False, labels: Array | None = None
    ) -> list[Sums]:
        """The E step and the sums of the M step for several mixtures of one shape, in one wait.

        Under `hard` a row belongs wholly to its best component, whose score is its likelihood.
        With int32 `labels` on the device it belongs to that one, and the likelihood is 0.
        """
        k, d = batch[0].anchors.shape
        totals = self._totals(self._uploaded(batch), hard, labels)
        found = BatchSums(*(total * self._unit for total in totals))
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

    def memberships(self, scores: ComponentScores, probabilities: bool = False) -> Memberships:
        """The E step alone. Probabilities are times the rows' weights, if they have any."""
        ops = self.ops
        xp = self.ops.xp
        n = len(self.rows)
        models = self._uploaded([scores])
        labels = xp.empty(n, dtype=xp.int32, device=ops.device)
        densities = xp.empty(n, dtype=xp.float64, device=ops.device)
        kept = ops.empty((n, len(scores.constants)), self._weights) if probabilities else None
        for span in spans(len(self.rows), self._block_rows(models)):
            shares, own_densities, own_labels = self._expect(span, models, False)
            densities[span], labels[span] = own_densities[0, :], own_labels[0, :]
            if kept is not None:
                kept[span, :] = shares.T * self._unit
        return Memberships(labels, densities + float(scores.constants.max()), kept)

    def upload(self, array: Any) -> Array:
        return self.ops.upload(np.ascontiguousarray(array, self.real))

    def _uploaded(self, batch: Sequence[ComponentScores]) -> Models:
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

    def _block_rows(self, models: Models) -> int:
        m, k = models.constants.shape
        return int(self.ops.block_cells // (m * k * (self.rows.numbers.shape[1] + 1)))

    def _totals(self, models: Models, hard: bool, labels: Array | None) -> BatchSums:
        """Of all blocks, in one wait."""
        ops = self.ops
        xp = self.ops.xp
        (m, k) = models.constants.shape
        shapes = (m,), (m * k,), (m * k, 3, 0), (self.rows.counts.shape[1], m * k)
        likelihoods, masses, powers, tallies = (ops.upload(np.zeros(shape)) for shape in shapes)
        for span in spans(len(self.rows), self._block_rows(models)):
            weights = self._weights[span]
            if labels is None:
                shares, densities, _ = self._expect(span, models, hard)
                likelihoods += xp.sum(xp.astype(densities, xp.float64) * weights, axis=1)
            else:
                own = ops.upload(np.tile(np.arange(k, dtype=np.int32), m))[:, None]
                shares = xp.astype(own == labels[span], weights.dtype) * weights
            masses += xp.sum(shares, axis=1, dtype=xp.float64)
            if models.anchors is not None:
                powers = self._powers(span, models, shares) + (powers if span.start else 0)
            if models.table is not None:
                tallies += self._tallies(span, shares)
        return BatchSums(*ops.download(likelihoods, masses, powers, tallies))

    def _expect(self, span: slice, models: Models, hard: bool) -> tuple[Array, Array, Array]:
        """Weighted responsibilities (m k, rows), and log-densities and labels (m, rows)."""
        ops = self.ops
        xp = self.ops.xp
        (m, k) = models.constants.shape
        weights = self._weights[span]
        scores = xp.reshape(models.constants, (-1, 1)) + xp.zeros_like(weights)
        if models.whitening is not None:
            whitened = self._shifts(span, models) @ xp.matrix_transpose(models.whitening)
            scores = scores - xp.sum(whitened * whitened, axis=2) / 2
        elif models.terms is not None:
            shifts = self._shifts(span, models)
            level, slope, curvature = (models.terms[:, None, :, i] for i in range(3))
            scores += xp.sum(self._filled(level + shifts * (slope + shifts * curvature)), axis=2)
        if models.table is not None:
            scores += self.upload((self.rows.counts[span] @ ops.download(models.table)[0]).T)

        scores = xp.reshape(xp.clip(scores, min=float(np.finfo(self.real).min) / 4), (m, k, -1))
        best = xp.max(scores, axis=1)
        labels = xp.astype(xp.argmax(scores, axis=1), xp.int32)
        if hard:
            own = ops.upload(np.arange(k, dtype=np.int32))[:, None]
            shares = xp.astype(own == labels[:, None, :], scores.dtype)
        else:
            shares = xp.exp(scores - best[:, None, :])
        mass = xp.sum(shares, axis=1)
        shares = xp.reshape(shares * (weights / mass)[:, None, :], (m * k, -1))
        return shares, best + xp.log(mass), labels

    def _powers(self, span: slice, models: Models, shares: Array) -> Array:
        xp = self.ops.xp
        shifts = xp.astype(self._shifts(span, models), xp.float64)
        present = xp.astype(~xp.isnan(shifts), xp.float64)
        shifts = self._filled(shifts)
        weighted = shares[:, :, None] * shifts
        if models.whitening is not None:
            products = xp.matrix_transpose(weighted) @ shifts
            return xp.concat([products, xp.sum(weighted, axis=1, keepdims=True)], axis=1)
        powers = shares[:, :, None] * present, weighted, weighted * shifts
        return xp.stack([xp.sum(power, axis=1) for power in powers], axis=1)

    def _tallies(self, span: slice, shares: Array) -> Array:
        """The array API has no sparse arrays, so SciPy multiplies the counts."""
        return self.ops.upload(self.rows.counts[span].T @ self.ops.download(shares)[0].T)

    def _shifts(self, span: slice, models: Models) -> Array:
        """Of shape (m k, rows, d)."""
        rounded, lost = models.anchors[0, :, None, :], models.anchors[1, :, None, :]
        return (self.rows.numbers[span, :] - rounded) - lost

    def _filled(self, values: Array) -> Array:
        xp = self.ops.xp
        return xp.where(xp.isnan(values), xp.zeros_like(values), values)
