"""Variational inference for a mixture of Gaussians (Bishop, 2006, section 10.2).

It is EM with other formulas on the host. The E step scores rows under Gaussians whose constants
are lowered for the uncertainty of their parameters, and the M step adds the prior to the moments.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import digamma, gammaln

from gpuclust.mixture.covariances import Gaussians
from gpuclust.mixture.family import Components, Family
from gpuclust.mixture.moments import Moments, outer, variances_of
from gpuclust.mixture.precisions import squared
from gpuclust.ops.portable.mixture import ComponentScores

_LEAST_WEIGHT = 1e-300  # the last pieces of a stick can underflow


class Prior(NamedTuple):
    process: bool  # weights break off a stick, as in a Dirichlet process
    concentration: float
    mean_precision: float
    mean: np.ndarray  # (d,)
    degrees_of_freedom: float
    covariance: np.ndarray  # (1, d, d) or (1, d): the inverse of the Wishart's scale


class Posterior(NamedTuple):
    """What the components' means and covariances leave out."""

    concentration: np.ndarray  # (k,) of a Dirichlet, or (2, k) of a beta for each break of a stick
    mean_precision: np.ndarray  # (k,)
    degrees_of_freedom: np.ndarray  # (k,)

    def scores(self, gaussians: Gaussians, components: Components) -> ComponentScores:
        """The expected logarithm of each component's weight times its density."""
        (k, d) = components.means.shape
        plain = gaussians.scores(components._replace(weights=np.ones(k)))
        doubt = _log_det_shortfall(self.degrees_of_freedom, d) - d / self.mean_precision
        log_weights = _expected_log_weights(self.concentration)
        return plain._replace(constants=plain.constants + log_weights + doubt / 2)


@dataclass(frozen=True)
class VariationalGaussians(Family):
    """Its components hold shares of the rows, posterior means, and inverse expected precisions."""

    gaussians: Gaussians
    prior: Prior
    total: float  # the weight of all rows

    may_empty = True

    @property
    def correlated(self) -> bool:
        return self.gaussians.correlated

    @property
    def objective_unit(self) -> float:
        return self.total

    def posterior(self, shares: np.ndarray) -> Posterior:
        prior = self.prior
        masses = self.total * shares
        concentration = prior.concentration + masses
        if prior.process:
            later = np.append(np.cumsum(masses[:0:-1])[::-1], 0)
            concentration = np.stack([1 + masses, prior.concentration + later])
        counted = np.full_like(masses, masses.mean()) if self.gaussians.shape.tied else masses
        return Posterior(
            concentration, prior.mean_precision + masses, prior.degrees_of_freedom + counted
        )

    def update(self, moments: Moments) -> Components:
        spreads = moments.spreads + self.gaussians.added_ridge
        flags = np.zeros(len(spreads), bool)  # the prior keeps every density finite
        return self.with_prior(
            Components(moments.weights, moments.means, spreads, moments.tallies, flags)
        )

    def with_prior(self, own: Components) -> Components:
        """From the mean and the covariance of each component's own rows."""
        prior = self.prior
        gaussians = self.gaussians
        k = len(own.weights)
        masses = self.total * own.weights
        _, mean_precision, degrees_of_freedom = self.posterior(own.weights)
        pull = prior.mean_precision / mean_precision
        gaps = own.means - prior.mean
        scatter = own.spreads + _each(pull, outer(gaps, own.spreads))
        spreads = _each(1 / degrees_of_freedom, prior.covariance + _each(masses, scatter))
        spreads = gaussians.shaped(spreads, np.full(k, 1 / k))
        spreads = gaussians.floored(spreads, gaussians.floors_under_ridge)[0]
        return own._replace(
            means=own.means - pull[:, None] * gaps,
            spreads=np.broadcast_to(spreads, own.spreads.shape).copy(),
            collapsed=np.zeros(k, bool),
        )

    def scores(self, components: Components) -> ComponentScores:
        return self.posterior(components.weights).scores(self.gaussians, components)

    def log_prior(self, components: Components) -> float:
        """Minus the posterior's divergence from the prior, with scikit-learn's constant."""
        prior = self.prior
        d = len(prior.mean)
        concentration, mean_precision, dof = self.posterior(components.weights)
        before = np.array([[1], [prior.concentration]]) if prior.process else prior.concentration
        of_weights = ((before - concentration) * _expected_logs(concentration)).sum()
        of_weights += gammaln(concentration).sum() - gammaln(concentration.sum(axis=0)).sum()

        whitening = self.gaussians.whitening(components.spreads)
        precisions = squared(whitening.mT if self.correlated else whitening)
        log_det = 2 * np.log(variances_of(whitening)).sum(axis=1)
        gaps = outer(components.means - prior.mean, precisions)
        misfit = precisions * (prior.covariance + prior.mean_precision * gaps)
        of_means = d * (1 - prior.mean_precision / mean_precision - np.log(mean_precision))
        of_precisions = (
            prior.degrees_of_freedom * log_det
            + (prior.degrees_of_freedom - dof) * _log_det_shortfall(dof, d)
            + d * dof * (1 + np.log(2 / dof))
            + 2 * gammaln(_halves(dof, d)).sum(axis=1)
        )
        constant = self.total * d * math.log(2 * math.pi)
        return of_weights + (of_means.sum() + of_precisions.sum() - misfit.sum() + constant) / 2

    def count_parameters(self, k: int) -> int:
        return self.gaussians.count_parameters(k)


def expected_weights(concentration: np.ndarray) -> np.ndarray:
    weights = concentration / concentration.sum(axis=0)
    if weights.ndim == 2:
        taken, left = weights
        weights = taken * np.cumprod(np.append(1, left[:-1]))
    return np.maximum(weights / weights.sum(), _LEAST_WEIGHT)


def _expected_log_weights(concentration: np.ndarray) -> np.ndarray:
    logs = _expected_logs(concentration)
    if logs.ndim == 1:
        return logs
    taken, left = logs
    return taken + np.cumsum(np.append(0, left[:-1]))


def _expected_logs(concentration: np.ndarray) -> np.ndarray:
    """Under a Dirichlet distribution along the first axis."""
    return digamma(concentration) - digamma(concentration.sum(axis=0))


def _log_det_shortfall(degrees_of_freedom: np.ndarray, d: int) -> np.ndarray:
    """A Wishart matrix's expected log-determinant, less that of its expectation."""
    halves = _halves(degrees_of_freedom, d)
    return digamma(halves).sum(axis=1) - d * np.log(degrees_of_freedom / 2)


def _halves(degrees_of_freedom: np.ndarray, d: int) -> np.ndarray:
    return (degrees_of_freedom[:, None] - np.arange(d)) / 2


def _each(factors: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """Each component's spread times its factor."""
    return (factors * spreads.T).T
