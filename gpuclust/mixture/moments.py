"""The state of EM, which has the same form for every family."""

from typing import NamedTuple

import numpy as np

from gpuclust.ops.portable.mixture import Sums

_LEAST_MASS = 1e-100  # of all the weight: an emptied component keeps a finite log-weight


class Moments(NamedTuple):
    """Of each component's share of the rows."""

    masses: np.ndarray  # (k,)
    present: np.ndarray  # (k, d): the mass that has the number
    means: np.ndarray  # (k, d)
    spreads: np.ndarray  # (k, d) variances or (k, d, d) covariances
    tallies: np.ndarray  # (k, outcomes)

    @property
    def weights(self) -> np.ndarray:
        return np.maximum(self.masses / self.masses.sum(), _LEAST_MASS)

    def pooled(self) -> "Moments":
        """Of all rows, as one component."""
        present = self.present.sum(axis=0, keepdims=True)
        shares = _ratio(self.present, present)
        origin = self.means[np.argmax(self.masses)]
        means = origin + (shares * (self.means - origin)).sum(axis=0, keepdims=True)
        spreads = self.spreads + outer(self.means - means, self.spreads)
        return Moments(
            self.masses.sum(keepdims=True), present, means,
            (_like(shares, spreads) * spreads).sum(axis=0, keepdims=True),
            self.tallies.sum(axis=0, keepdims=True),
        )  # fmt: skip


def moments_of(sums: Sums, anchors: np.ndarray) -> Moments:
    """Where a component has no number to average, it takes the moments of all rows."""
    steps = _ratio(sums.shifts, sums.present)
    spreads = _ratio(sums.squares, _like(sums.present, sums.squares))
    spreads -= outer(steps, spreads)
    moments = Moments(sums.masses, sums.present, anchors + steps, spreads, sums.tallies)
    if sums.present.all():
        return moments
    pooled = moments.pooled()
    known = sums.present > 0
    return moments._replace(
        means=np.where(known, moments.means, pooled.means),
        spreads=np.where(_like(known, spreads), spreads, pooled.spreads),
    )


def variances_of(spreads: np.ndarray) -> np.ndarray:
    return spreads if spreads.ndim == 2 else spreads.diagonal(axis1=1, axis2=2)


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return top / np.where(bottom > 0, bottom, np.inf)


def _like(by_column: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    return by_column if spreads.ndim == 2 else by_column[:, :, None]


def outer(shifts: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """Each shift times itself, in the form of `spreads`."""
    return shifts**2 if spreads.ndim == 2 else shifts[:, :, None] * shifts[:, None, :]
