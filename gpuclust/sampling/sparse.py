"""Samples of sparse rows, which have too many columns to balance one by one."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from gpuclust.sampling.blockwise import Drawn
from gpuclust.sampling.rows import sample_rows

_SKETCH_WIDTH = 16


def draw_sparse_rows(rows: csr_array, n: int, rng: np.random.Generator, **design: Any) -> Drawn:
    """By a sketch, whose columns are sums of random ones of the table's with random signs.

    A row's distance from the mean is about the same there, and balancing it helps every total.
    """
    for name, value in ("sampler", "vq"), ("probabilities", "pca"):
        if isinstance(design[name], str) and design[name] == value:
            raise ValueError(f'{name}="{value}" needs dense rows, but X is sparse')
    if np.isscalar(strata := design["strata"]):
        if not (isinstance(strata, Integral) and 0 <= int(strata) < rows.shape[1]):
            raise ValueError(f"strata names the column {strata!r}, which X does not have")
        design["strata"] = rows[:, [strata]].toarray()[:, 0]

    columns, places = np.unique(rows.indices, return_inverse=True)
    width = max(len(columns), 1)
    used = csr_array((rows.data.astype(np.float64), places, rows.indptr), (rows.shape[0], width))
    sums = rng.permutation(width) % _SKETCH_WIDTH
    signs = csr_array((rng.choice([-1.0, 1.0], width), sums, np.arange(width + 1)))
    sample = sample_rows((used @ signs).toarray(), n, random_state=rng, **design)

    totals = used.sum(axis=0)[: len(columns)]
    estimates = (sample.weights @ used[sample.indices])[: len(columns)]
    balance = pd.DataFrame({"column": columns, "level": None, "total": totals})
    balance = balance.assign(estimate=estimates, error=estimates - totals)
    return Drawn(sample.indices, sample.weights, balance, rows, sample.indices)
