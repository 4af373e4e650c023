"""What EM asks of a family of distributions."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np

from gpuclust.mixture.moments import Moments
from gpuclust.ops.portable.mixture import ComponentScores


class Components(NamedTuple):
    """The parameters of a mixture, float64 on the host."""

    weights: np.ndarray  # (k,)
    means: np.ndarray  # (k, d)
    spreads: np.ndarray  # (k, d) variances or (k, d, d) covariances
    probabilities: np.ndarray  # (k, outcomes)
    collapsed: np.ndarray  # (k,) whether only a floor keeps its density finite


class Family(ABC):
    may_empty: ClassVar[bool] = False  # whether a component without rows is a sound result

    @property
    def objective_unit(self) -> float:
        """The weight of rows for which `tol` and `lower_bounds_` count the objective."""
        return 1.0

    @property
    def correlated(self) -> bool:
        """Whether it needs covariances, and not only variances."""
        return False

    @abstractmethod
    def update(self, moments: Moments) -> Components:
        """The M step: the likeliest parameters within the floors."""

    @abstractmethod
    def scores(self, components: Components) -> ComponentScores:
        """The log-densities for the E step, anchored at the means."""

    @abstractmethod
    def count_parameters(self, k: int) -> int:
        """Those that are free."""

    def start(self, moments: Moments) -> Components:
        """The first parameters, from the moments of a partition."""
        return self.update(moments)

    def log_prior(self, components: Components) -> float:
        """What `update` maximises besides the likelihood."""
        return 0.0

    def mean_limits(self) -> tuple[np.ndarray | float, np.ndarray | float]:
        return -np.inf, np.inf
