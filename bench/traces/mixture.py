"""What EM asks of a GPU, from the driver's traces."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

import gpuclust
from bench.traces.partition import ON_GPU, Call, Figure, figures_of_fits
from bench.workloads import table

Family = tuple[Callable[..., Any], Any]  # a class of estimators, and rows for it


def families(n: int) -> dict[str, Family]:
    numbers = table("blobs", n, 8, "float32", k=4)
    numbers[:, -1] = 1  # a constant column has its range measured on the GPU
    counts = np.abs(numbers[:, :4]).round()
    mixed = np.column_stack([counts[:, :2], numbers[:, :2]])
    gaussians = {
        f"{shape} Gaussian": (partial(gpuclust.GaussianMixture, covariance_type=shape), numbers)
        for shape in ("full", "tied", "diag", "spherical")
    }
    return gaussians | {
        "Poisson": (gpuclust.PoissonMixture, counts),
        "exponential": (gpuclust.ExponentialMixture, counts + 1),
        "multinomial": (gpuclust.MultinomialMixture, counts),
        "Markov": (gpuclust.MarkovMixture, counts.astype(int).tolist()),
        "latent class": (partial(gpuclust.LatentClassMixture, categorical=[0, 1]), mixed),
    }


def _fit(family: Family, passes: int, sample_weight: Any = None, **options: Any) -> Any:
    kind, X = family
    model = kind(4, tol=0, max_iter=passes, accelerate=False, **ON_GPU, **options)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return model.fit(X, sample_weight=sample_weight)


def cost_of_a_pass(driver: Any, family: Family) -> tuple[int, int]:
    """Launches, CuPy's included, and waits, for two starts together."""
    traces = []
    for passes in (1, 2):
        with driver.traced() as trace:
            _fit(family, passes, init_params="random", n_init=2)
        traces.append(trace)
    shorter, longer = traces
    return len(longer.launches) - len(shorter.launches), longer.waits - shorter.waits


def fits(n: int) -> dict[str, Call]:
    """Each route through the kernels, from its usual start to new rows."""

    def with_new_rows(family: Family, sample_weight: Any = None) -> None:
        model = _fit(family, 1, sample_weight, n_init=1)
        model.predict(family[1])
        model.score(family[1])

    known = families(n)
    names = "full Gaussian", "diag Gaussian", "multinomial", "latent class"
    calls: dict[str, Call] = {name: partial(with_new_rows, known[name]) for name in names}
    weights = np.minimum(np.arange(n), 1)
    return calls | {"a row of weight 0": partial(with_new_rows, known["full Gaussian"], weights)}


def figures(driver: Any) -> Iterator[Figure]:
    for name, family in families(4096).items():
        launches, waits = cost_of_a_pass(driver, family)
        yield f"{name} mixture: launches of a pass", launches, 12
        yield f"{name} mixture: waits of a pass", waits, 1
    calls = {f"mixture, {name}": call for name, call in fits(60_000).items()}
    yield from figures_of_fits(driver, calls)
