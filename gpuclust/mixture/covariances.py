"""The Gaussian family, for each kind of covariance."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpuclust.mixture.family import Components, Family
from gpuclust.mixture.moments import Moments, variances_of
from gpuclust.ops.host import one_blas_thread
from gpuclust.ops.portable.mixture import ComponentScores
from gpuclust.ops.sequential import are_definite, whitening_of

_PRIOR = 1000  # a ridge this many times the floors is a prior, under which nothing collapses


class Shape(NamedTuple):
    tied: bool  # all components share it
    axes: int  # of one covariance: 2 for a matrix, 1 for a diagonal, 0 for one variance

    def of(self, k: int, d: int) -> tuple[int, ...]:
        """Of `covariances_`."""
        return (k,) * (not self.tied) + (d,) * self.axes

    def compact(self, spreads: np.ndarray) -> np.ndarray:
        """From the form of `Components` to that of `covariances_`."""
        spreads = spreads if self.axes else spreads[:, 0]
        return np.array(spreads[0] if self.tied else spreads)

    def expanded(self, covariances: np.ndarray, k: int, d: int) -> np.ndarray:
        covariances = covariances if self.axes else covariances[..., None]
        return np.broadcast_to(covariances, (k, *(d,) * max(self.axes, 1))).copy()


SHAPES = {
    "full": Shape(False, 2),
    "tied": Shape(True, 2),
    "diag": Shape(False, 1),
    "spherical": Shape(False, 0),
    "tied_spherical": Shape(True, 0),
}


@dataclass(frozen=True)
class Gaussians(Family):
    """A floor is a bound and is not added, so the M step stays exact and EM never goes down."""

    covariance_type: str
    floors: np.ndarray  # (d,) least variances
    ridge: float  # added to each variance
    resolution: float  # the share of a variance that sums of products cannot resolve
    equal_weights: bool

    @property
    def shape(self) -> Shape:
        return SHAPES[self.covariance_type]

    @property
    def correlated(self) -> bool:
        return self.shape.axes == 2

    @property
    def added_ridge(self) -> np.ndarray | float:
        return self.ridge * (np.eye(len(self.floors)) if self.correlated else 1)

    @property
    def floors_under_ridge(self) -> np.ndarray:
        """A ridge takes the place of higher floors."""
        return np.minimum(self.floors, self.ridge / 2) if self.ridge else self.floors

    def update(self, moments: Moments) -> Components:
        weights = moments.weights
        k = len(weights)
        own = self.shaped(moments.spreads, weights)
        spreads, raised = self.floored(own, self.floors)
        collapsed = np.zeros(k, bool)
        # No component is to blame where all rows are flat.
        if raised.any() and self.ridge < _PRIOR * self.floors.max():
            pooled = self.shaped(moments.pooled().spreads, np.ones(1))
            collapsed |= raised > self.floored(pooled, self.floors)[1]
        if self.ridge:
            spreads = own + self.added_ridge
            if raised.any():
                spreads = self.floored(spreads, self.floors_under_ridge)[0]
        return Components(
            np.full(k, 1 / k) if self.equal_weights else weights, moments.means,
            np.broadcast_to(spreads, moments.spreads.shape).copy(), moments.tallies, collapsed,
        )  # fmt: skip

    def shaped(self, spreads: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Averaged over the components and the columns that share a variance."""
        if self.shape.tied:
            spreads = np.einsum("k,k...->...", weights, spreads)[None]
        return spreads if self.shape.axes else spreads.mean(axis=1, keepdims=True)

    def floored(self, spreads: np.ndarray, floors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The likeliest spreads above the floors, and in how many directions each was raised."""
        if not self.correlated:
            floors = floors if self.shape.axes else floors.min()
            return np.maximum(spreads, floors), (spreads < floors).sum(axis=1)
        roots = np.sqrt(np.maximum(floors, self.resolution * np.abs(variances_of(spreads))))
        units = roots[:, :, None] * roots[:, None, :]
        raised = np.zeros(len(spreads), int)
        thin = ~are_definite(spreads / units - np.eye(len(floors)))
        if thin.any():
            with one_blas_thread():
                values, vectors = np.linalg.eigh(spreads[thin] / units[thin])
                lifts = vectors * np.sqrt(np.maximum(1 - values, 0))[:, None, :]
                spreads = spreads.copy()
                raised[thin] = (values < 1).sum(axis=1)
                spreads[thin] += lifts @ lifts.mT * units[thin]
        return spreads, raised

    def whitening(self, spreads: np.ndarray) -> np.ndarray:
        """In the form of `spreads`: lower triangles, or the diagonals alone."""
        if not self.correlated:
            return spreads**-0.5
        return np.broadcast_to(
            whitening_of(spreads[:1] if self.shape.tied else spreads), spreads.shape
        )

    def scores(self, components: Components) -> ComponentScores:
        weights, means, spreads, nothing, _ = components
        whitening = self.whitening(spreads)
        volumes = np.log(variances_of(whitening) / math.sqrt(2 * math.pi)).sum(axis=1)
        scores = ComponentScores(np.log(weights) + volumes, means, nothing)
        if self.correlated:
            return scores._replace(whitening=whitening)
        return scores._replace(terms=np.stack([0 * means, 0 * means, -0.5 / spreads], axis=2))

    def count_parameters(self, k: int) -> int:
        d = len(self.floors)
        spreads = (1, d, d * (d + 1) // 2)[self.shape.axes] * (1 if self.shape.tied else k)
        return k * d + spreads + (0 if self.equal_weights else k - 1)
