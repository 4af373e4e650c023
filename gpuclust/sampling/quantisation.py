"""Vector quantisation: one row for each of n k-means clusters."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from gpuclust.data.memory import require_memory
from gpuclust.ops.host import free_host_memory
from gpuclust.sampling.indicators import for_distances
from gpuclust.sampling.population import LEVEL_HEIGHT, Population

_ITERATIONS = 20  # the cells need only be small, not optimal


def quantise(
    population: Population, n: int, rng: np.random.Generator, device: str
) -> tuple[np.ndarray, np.ndarray]:
    """Exactly n distinct rows, ascending, and the number of rows that each stands for."""
    from gpuclust.partition.kmeans import KMeans

    table = _standardised_table(population)
    seed = int(rng.integers(2**31 - 1))
    model = KMeans(n, n_init=1, max_iter=_ITERATIONS, random_state=seed, device=device)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # too few distinct rows: see below
        labels = model.fit(table).labels_
    squares = np.empty(len(table))
    for rows in population.blocks(table.shape[1]):
        squares[rows] = np.square(table[rows] - model.cluster_centers_[labels[rows]]).sum(axis=1)

    order = np.lexsort((squares, labels))
    leads = np.diff(labels[order], prepend=-1) != 0
    # For each cluster that stayed empty, another row leaves its own and stands for itself.
    spares = rng.choice(order[~leads], n - np.count_nonzero(leads), replace=False)
    sizes = np.bincount(labels, minlength=n) - np.bincount(labels[spares], minlength=n)
    chosen = np.append(order[leads], spares)
    weights = np.append(sizes[labels[order[leads]]], np.ones(len(spares)))
    ascending = np.argsort(chosen)
    return chosen[ascending], weights[ascending]


def _standardised_table(population: Population) -> np.ndarray:
    indicators = for_distances(population)
    shape = len(population), indicators.width
    dtype = np.dtype(np.float32 if population.numbers.dtype == np.float32 else np.float64)
    require_memory(
        shape[0] * shape[1] * dtype.itemsize,
        free_host_memory(),
        f"Vector quantisation of {shape[0]:,} rows with {shape[1]} numbers and levels",
        'sampler="cube" needs no such table.',
    )
    table = np.empty(shape, dtype)
    for rows in population.blocks(indicators.width):
        table[rows] = indicators.dense(rows, LEVEL_HEIGHT)
    return table
