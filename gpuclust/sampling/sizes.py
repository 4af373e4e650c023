"""How much each row of a table deserves to be drawn. Every size is positive."""

import numpy as np
import scipy.linalg

from gpuclust.sampling.indicators import for_distances
from gpuclust.sampling.population import LEVEL_HEIGHT, Population

_PCA_FLOOR = 0.1  # of the mean shifted score; it bounds the weights at 11 times the typical one


def equal_sizes(population: Population) -> np.ndarray:
    return np.ones(len(population))


def distance_sizes(population: Population) -> np.ndarray:
    """Half equal, half by squared distance from the mean (Bachem, Lucic and Krause, 2018)."""
    shares = [counts / len(population) for counts in population.level_totals()]
    squares = squared_distances(population, shares)
    return 0.5 + 0.5 * squares / (squares.mean() or 1)


def squared_distances(population: Population, shares: list[np.ndarray]) -> np.ndarray:
    """From the mean of a table in which the levels have these shares."""
    squares = np.empty(len(population))
    for rows in population.blocks():
        values = population.standardised(rows)
        squares[rows] = np.einsum("ij,ij->i", values, values)
    for c, own in enumerate(shares):
        from_mean = LEVEL_HEIGHT**2 * (1 - 2 * own + np.square(own).sum())
        squares += from_mean[population.codes[:, c]]
    return squares


def component_sizes(population: Population) -> np.ndarray:
    """Scores on the first principal component, with the longer tail upwards, shifted above 0."""
    indicators, n = for_distances(population), len(population)
    width = indicators.width
    sums = np.zeros(width)
    products = np.zeros((width, width))
    for rows in population.blocks(width):
        table = indicators.dense(rows, LEVEL_HEIGHT)
        sums += table.sum(axis=0)
        products += table.T @ table
    covariance = products / n - np.outer(sums / n, sums / n)
    axis = scipy.linalg.eigh(covariance, subset_by_index=(width - 1, width - 1))[1][:, 0]
    axis = axis.round(7)  # the last bits may depend on the number of BLAS threads
    axis *= np.sign(axis[np.argmax(np.abs(axis))])

    scores = np.empty(n)
    for rows in population.blocks(width):
        scores[rows] = np.einsum("ij,j->i", indicators.dense(rows, LEVEL_HEIGHT), axis)
    scores -= scores.mean()
    if np.mean(scores * scores * scores) < -1e-9:  # a symmetric table keeps the axis's own sign
        scores = -scores
    scores -= scores.min()
    return _PCA_FLOOR + scores / (scores.mean() or 1)


SIZES = {"distance": distance_sizes, "pca": component_sizes, "equal": equal_sizes}
