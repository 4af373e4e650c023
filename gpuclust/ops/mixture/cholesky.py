"""Factors of covariance matrices. They are small, so this is on the host for every back end."""

import numpy as np

from gpuclust.kernels.cpu.cholesky import factorise
from gpuclust.kernels.cpu.threads import for_ranges


def are_definite(matrices: np.ndarray) -> np.ndarray:
    """For each of (k, d, d) symmetric matrices, whether it is positive definite."""
    return _factorise(matrices, np.empty((0, 0, 0)))


def whitening_of(covariances: np.ndarray) -> np.ndarray:
    """The lower triangles W with W S W' = I, of positive definite matrices S."""
    inverses = np.tile(np.eye(covariances.shape[1]), (len(covariances), 1, 1))
    _factorise(covariances, inverses)
    return inverses


def _factorise(matrices: np.ndarray, inverses: np.ndarray) -> np.ndarray:
    work = np.array(matrices, np.float64, order="C")
    definite = np.empty(len(matrices), bool)
    cost = work.shape[1] ** 3

    def task(start: int, stop: int) -> None:
        factorise(work[start:stop], inverses[start:stop], definite[start:stop])

    for_ranges(task, len(work), 1 + (1 << 21) // cost, len(work) * cost // 4)
    return definite
