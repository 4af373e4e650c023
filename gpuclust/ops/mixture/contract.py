"""Rows, the scores that components give them, and the sums that EM takes from them.

With z = x - anchor, a component's score for a row is

    constant + counts . table + either  -|whitening z|^2 / 2
                                or      the sum of level + slope z + curvature z^2
                                        over the numbers that are not missing.

That is its log-weight plus its log-density, less any part that all components share.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpuclust.ops.contract import Ops
from gpuclust.ops.records import Array


@dataclass(frozen=True)
class Rows:
    """Either kind of column may be absent, with a width of 0."""

    numbers: Array  # (n, d) floats on the device, NaN where missing
    counts: Any  # (n, outcomes) float64 CSR array on the host
    weights: np.ndarray | None  # (n,) float64 on the host

    def __len__(self) -> int:
        return int(self.numbers.shape[0])

    @property
    def total_weight(self) -> float:
        return float(len(self) if self.weights is None else self.weights.sum())


class Scores(NamedTuple):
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


class Sweep(ABC):
    """Passes over one set of rows. Responsibilities exist for one block of rows at a time."""

    epsilon: float  # of the arithmetic

    def __init__(self, rows: Rows, ops: Ops) -> None:
        self.rows = rows
        self.ops = ops

    @abstractmethod
    def sums(
        self, batch: Sequence[Scores], hard: bool = False, labels: Array | None = None
    ) -> list[Sums]:
        """The E step and the sums of the M step for several mixtures of one shape, in one wait.

        Under `hard` a row belongs wholly to its best component, whose score is its likelihood.
        With int32 `labels` on the device it belongs to that one, and the likelihood is 0.
        """

    @abstractmethod
    def memberships(self, scores: Scores, probabilities: bool = False) -> Memberships:
        """The E step alone. Probabilities are times the rows' weights, if they have any."""
