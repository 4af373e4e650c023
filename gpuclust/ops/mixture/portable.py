"""Passes of EM in the array API alone. It has no sparse arrays, so SciPy multiplies the counts."""

import numpy as np

from gpuclust.ops.mixture.blocks import BlockSweep, Models, Totals
from gpuclust.ops.records import Array


class PortableSweep(BlockSweep):
    def _block_rows(self, models: Models) -> int:
        m, k = models.constants.shape
        return int(self.ops.block_cells // (m * k * (self.rows.numbers.shape[1] + 1)))

    def _totals(self, models: Models, hard: bool, labels: Array | None) -> Totals:
        ops = self.ops
        xp = self.ops.xp
        (m, k) = models.constants.shape
        shapes = (m,), (m * k,), (m * k, 3, 0), (self.rows.counts.shape[1], m * k)
        likelihoods, masses, powers, tallies = (ops.upload(np.zeros(shape)) for shape in shapes)
        for span in self._spans(models):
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
        return Totals(*ops.download(likelihoods, masses, powers, tallies))

    def _expect(self, span: slice, models: Models, hard: bool) -> tuple[Array, Array, Array]:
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
        return self.ops.upload(self.rows.counts[span].T @ self.ops.download(shares)[0].T)

    def _shifts(self, span: slice, models: Models) -> Array:
        """Of shape (m k, rows, d)."""
        rounded, lost = models.anchors[0, :, None, :], models.anchors[1, :, None, :]
        return (self.rows.numbers[span, :] - rounded) - lost

    def _filled(self, values: Array) -> Array:
        xp = self.ops.xp
        return xp.where(xp.isnan(values), xp.zeros_like(values), values)
