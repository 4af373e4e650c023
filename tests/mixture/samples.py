"""Rows drawn from known mixtures of two components, without gpuclust's own `sample`."""

import tracemalloc
from contextlib import contextmanager
from typing import Any, NamedTuple
from warnings import catch_warnings, filterwarnings

import numpy as np
import pandas as pd

from gpuclust import (
    ExponentialMixture,
    GaussianMixture,
    LatentClassMixture,
    MarkovMixture,
    MultinomialMixture,
    PoissonMixture,
)

WEIGHTS = np.array([0.3, 0.7])
MEANS = np.array([[1.0, 6.0], [4.0, 1.5]])
COVARIANCES = np.array([[[1.0, 0.6], [0.6, 1.0]], [[2.0, -0.5], [-0.5, 1.0]]])
CHANCES = np.array([[0.6, 0.3, 0.1], [0.1, 0.3, 0.6]])
MOVES = np.array([[np.roll(chances, state) for state in range(3)] for chances in CHANCES])
FAMILIES = {
    "size": "gaussian", "plan": "categorical", "calls": "poisson", "wait": "exponential",
    "paid": "bernoulli",
}  # fmt: skip


class Case(NamedTuple):
    make: Any  # from keywords to an estimator
    X: Any
    labels: np.ndarray


def outcomes(chances, rng):
    return (rng.random((len(chances), 1)) > chances.cumsum(axis=1)).sum(axis=1)


def drawn(family, n, seed=0):
    rng = np.random.default_rng(seed)
    labels, extra = rng.choice(2, n, p=WEIGHTS), {}
    means = MEANS[labels]
    if family == "gaussian":
        noise = np.linalg.cholesky(COVARIANCES)[labels] @ rng.normal(size=(n, 2, 1))
        kind, X = GaussianMixture, means + noise[:, :, 0]
    elif family == "poisson":
        kind, X = PoissonMixture, rng.poisson(means)
    elif family == "exponential":
        kind, X = ExponentialMixture, rng.exponential(means)
    elif family == "multinomial":
        kind, X = MultinomialMixture, rng.multinomial(rng.integers(1, 12, n), CHANCES[labels])
    elif family == "markov":
        steps = [outcomes(CHANCES[labels], rng)]
        for _ in range(11):
            steps.append(outcomes(MOVES[labels, steps[-1]], rng))
        kind, X = (
            MarkovMixture,
            [row[: rng.integers(1, 13)].tolist() for row in np.transpose(steps)],
        )
    else:
        table = {
            "size": rng.normal(means[:, 0]),
            "plan": np.array([*"abc"], object)[outcomes(CHANCES[labels], rng)],
            "calls": rng.poisson(means[:, 1]),
            "wait": rng.exponential(means[:, 0]),
            "paid": rng.binomial(1, CHANCES[labels, 0]),
        }
        kind, extra = LatentClassMixture, {"families": FAMILIES}
        X = pd.DataFrame(table).mask(rng.random((n, 5)) < 0.1)
    return Case(lambda **options: kind(**{"n_components": 2} | extra | options), X, labels)


ALL = ["gaussian", "poisson", "exponential", "multinomial", "markov", "latent"]


def take(X, rows):
    if isinstance(X, list):
        return [X[row] for row in rows]
    return X.iloc[rows] if isinstance(X, pd.DataFrame) else X[rows]


@contextmanager
def stopping_early():
    with catch_warnings():
        filterwarnings("ignore", ".*(has not converged|did not converge)")
        yield


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
