"""Cholesky factors of many matrices.

Unlike LAPACK's, they tell each failure apart, and their bits do not depend on the thread count.
"""

import math

import numpy as np

from gpuclust.kernels.cpu.jit import inlined, kernel


@inlined
def _subtract(target: np.ndarray, factor: float, source: np.ndarray) -> None:
    for i in range(len(target)):
        target[i] -= factor * source[i]


@kernel
def factorise(matrices: np.ndarray, inverses: np.ndarray, definite: np.ndarray) -> None:
    """Overwrite the upper triangle of each matrix S with U, where S = U'U, if S is definite.

    `inverses`, unless empty, holds identities, which become the lower triangles inv(U').
    """
    for m in range(len(matrices)):
        upper = matrices[m]
        definite[m] = True
        for i in range(len(upper)):
            for j in range(i):
                _subtract(upper[i, i:], upper[j, i], upper[j, i:])
            if not upper[i, i] > 0:
                definite[m] = False
                break
            scale = 1 / math.sqrt(upper[i, i])
            for j in range(i, len(upper)):
                upper[i, j] *= scale
            if len(inverses):
                inverse = inverses[m]
                for j in range(i):
                    _subtract(inverse[i, : j + 1], upper[j, i], inverse[j, : j + 1])
                for j in range(i + 1):
                    inverse[i, j] *= scale
