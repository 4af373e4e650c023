"""Distributions of one numeric column, each known by its mean, or its mean and variance."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import gammaln

from gpuclust.mixture.spread import FLOOR, sample_step, spreads_of

LEAST_CHANCE = 1e-12  # a probability or rate of 0 would stay there for ever


class Law(ABC):
    """A log-density that is a parabola in x, plus a part that no parameter changes.

    The defaults suit counts. `values` are those of one column, without the missing ones, and
    `means` and `variances` are arrays of any one shape.
    """

    holds: ClassVar[str] = "counts, which are whole and not negative"
    limits: ClassVar[tuple[float, float]] = (0, np.inf)  # of the mean
    parameters: ClassVar[int] = 1
    discrete: ClassVar[bool] = True  # or else a component can collapse

    @abstractmethod
    def terms(self, means: np.ndarray, variances: np.ndarray) -> tuple[Any, Any, Any]:
        """The level, slope and curvature of the parabola in x - mean."""

    @abstractmethod
    def draw(
        self, means: np.ndarray, variances: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """One value for each mean."""

    def shared(self, values: np.ndarray) -> np.ndarray | float:
        """The part of the log-density that no parameter changes."""
        return 0.0

    def allows(self, values: np.ndarray) -> np.ndarray:
        return (values >= 0) & (values == np.floor(values))

    def floor(self, values: np.ndarray) -> float:
        return LEAST_CHANCE

    def bounded(
        self, means: np.ndarray, variances: np.ndarray, floors: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The M step, from a component's moments."""
        return np.clip(means, self.limits[0] + floors, self.limits[1] - floors), variances

    def evened(self, values: np.ndarray) -> np.ndarray:
        """The values on a scale where components are about equally wide, for k-means."""
        return np.sqrt(values)


@dataclass(frozen=True)
class Poisson(Law):
    def terms(self, means: np.ndarray, variances: np.ndarray) -> tuple[Any, Any, Any]:
        return means * (np.log(means) - 1), np.log(means), 0

    def draw(
        self, means: np.ndarray, variances: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        return rng.poisson(means)

    def shared(self, values: np.ndarray) -> np.ndarray:
        return -gammaln(values + 1)


@dataclass(frozen=True)
class Bernoulli(Law):
    holds = "0 or 1"
    limits = (0, 1)

    def terms(self, means: np.ndarray, variances: np.ndarray) -> tuple[Any, Any, Any]:
        odds = np.log(means) - np.log1p(-means)
        return np.log1p(-means) + means * odds, odds, 0

    def draw(
        self, means: np.ndarray, variances: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        return rng.binomial(1, means)

    def allows(self, values: np.ndarray) -> np.ndarray:
        return (values == 0) | (values == 1)


@dataclass(frozen=True)
class Exponential(Law):
    holds = "times, which are not negative"
    discrete = False

    def terms(self, means: np.ndarray, variances: np.ndarray) -> tuple[Any, Any, Any]:
        return -np.log(means) - 1, -1 / means, 0

    def draw(
        self, means: np.ndarray, variances: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        return rng.exponential(means)

    def allows(self, values: np.ndarray) -> np.ndarray:
        return values >= 0

    def floor(self, values: np.ndarray) -> float:
        return 1e-3 * _least_positive(values)

    def evened(self, values: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(values, _least_positive(values)))


@dataclass(frozen=True)
class Gaussian(Law):
    holds = "numbers"
    limits = (-np.inf, np.inf)
    parameters = 2
    discrete = False

    def terms(self, means: np.ndarray, variances: np.ndarray) -> tuple[Any, Any, Any]:
        return -0.5 * np.log(2 * np.pi * variances), 0, -0.5 / variances

    def draw(
        self, means: np.ndarray, variances: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        return rng.normal(means, np.sqrt(variances))

    def allows(self, values: np.ndarray) -> np.ndarray:
        return np.isfinite(values)

    def floor(self, values: np.ndarray) -> float:
        """Values that are recorded in steps, such as 1 to 5, also keep each chance below 1."""
        if not len(values):
            return 1.0
        sample = values[:: sample_step(len(values)), None]
        spread = spreads_of(sample, np.ptp(values, keepdims=True)).local[0]
        gaps = np.diff(np.unique(sample))
        step = gaps.min() if len(gaps) > 1 else 0
        return float(max(FLOOR * spread**2, step**2 / (2 * np.pi)))

    def bounded(
        self, means: np.ndarray, variances: np.ndarray, floors: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return means, np.maximum(variances, floors)

    def evened(self, values: np.ndarray) -> np.ndarray:
        return values


LAWS: dict[str, Law] = {
    "gaussian": Gaussian(),
    "bernoulli": Bernoulli(),
    "poisson": Poisson(),
    "exponential": Exponential(),
}


def _least_positive(values: np.ndarray) -> float:
    return float(values[values > 0].min()) if values.any() else 1.0
