"""One call for every sampler: a table in, weighted rows out."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gpuclust.data.arguments import as_count, as_generator
from gpuclust.data.mixed import is_frame
from gpuclust.ops.choice import back_end
from gpuclust.ops.records import Array
from gpuclust.ops.transfer import is_array, is_cudf, to_kind_of
from gpuclust.rows.choice import as_blocks
from gpuclust.sampling.balance import balance_report
from gpuclust.sampling.blockwise import draw_from_blocks
from gpuclust.sampling.cube import check_landing, draw_balanced
from gpuclust.sampling.designs import as_strata, draw_pivotal, draw_random, draw_stratified
from gpuclust.sampling.population import Population, as_population
from gpuclust.sampling.probabilities import as_sizes, capped
from gpuclust.sampling.quantisation import quantise
from gpuclust.sampling.sizes import SIZES

_SAMPLERS = ("cube", "random", "stratified", "pivotal", "vq")
_UNEQUAL = ("cube", "pivotal")


@dataclass(frozen=True, eq=False)
class Sample:
    """What `sample_rows` returns, and describes."""

    indices: Array
    weights: Array
    probabilities: Array | None
    balance: pd.DataFrame


def sample_rows(
    X: Any,
    n: int,
    *,
    sampler: str = "cube",
    probabilities: Any = "distance",
    strata: Any = None,
    categorical: Any = None,
    landing: str = "drop",
    random_state: Any = None,
    device: str = "auto",
) -> Sample:
    """Choose exactly n distinct rows of a table, with weights that make them stand for all of it.

    Parameters
    ----------
    X : array or data frame of shape (rows, columns)
        Numbers and categories, with or without missing values. A Dask collection, or a table too
        large for the memory, is streamed: by "cube" or "random", with "distance" or "equal".
    n : int
    sampler : {"cube", "random", "stratified", "pivotal", "vq"}
        "cube" balances the totals of X; see `cube_sample`. "pivotal" keeps the same probabilities
        and balances nothing. "random" and "stratified" give all rows the same probability. "vq"
        takes the row nearest to the centre of each of n k-means clusters.
    probabilities : {"distance", "pca", "equal"} or array of shape (rows,)
        For "cube" and "pivotal". "distance" favours rows far from the mean, so that small remote
        groups are not missed. "pca" follows the first principal component. Both see standardised
        columns. An array holds sizes, as for `inclusion_probabilities`.
    strata : name or position of a column, or array of shape (rows,)
        For "stratified", which gives each stratum its proportional share.
    categorical, landing, random_state
        As for `cube_sample`.
    device : {"auto", "cpu", "cuda", "cuda:N"}
        Where the k-means of "vq" runs. Everything else runs on the CPU.

    Returns
    -------
    A record of
    indices : array of shape (n,), of X's kind
        Row numbers, ascending.
    weights : array of shape (n,), of X's kind
        1 / probability; for "vq", the sizes of the clusters.
    probabilities : array of shape (rows,), of X's kind
        Of every row of X. None for "vq", and for a table that is streamed.
    balance : DataFrame
        `column`, `level`, `total`, `estimate` and `error`, for each numeric column and each level.

    Examples
    --------
    >>> table = pd.DataFrame({"age": np.arange(100), "town": ["Ulm"] * 80 + ["Pau"] * 20})
    >>> sample = sample_rows(table, 10, sampler="stratified", strata="town", random_state=0)
    >>> sample.balance.iloc[1:]
      column level  total  estimate  error
    1   town   Pau   20.0      20.0    0.0
    2   town   Ulm   80.0      80.0    0.0
    """
    check_design(sampler, probabilities, strata, landing)
    with back_end(np.empty(0), device):  # refuses a device that is misspelt or missing
        n = as_count(n, "n")
        rng = as_generator(random_state)
    if (blocks := as_blocks(X, None, "cpu", 1, encoded=is_frame(X))) is not None:
        drawn = draw_from_blocks(blocks, n, sampler, probabilities, categorical, landing, rng)
        return Sample(drawn.indices, drawn.weights, None, drawn.balance)
    population = as_population(X, categorical)
    rows = len(population)
    if n > rows:
        raise ValueError(f"n is {n}, but X has only {rows} rows")

    chances = None
    if sampler == "vq":
        indices, weights = quantise(population, n, rng, device)
    else:
        chances = _chances(population, n, probabilities if sampler in _UNEQUAL else "equal")
        if sampler == "cube":
            indices = draw_balanced(population, chances, landing, rng)
        elif sampler == "pivotal":
            indices = draw_pivotal(chances, rng)
        elif sampler == "stratified":
            indices = draw_stratified(as_strata(strata, X, rows), n, rng)
        else:
            indices = draw_random(rows, n, rng)
        weights = 1 / chances[indices]
    balance = balance_report(population, indices, weights, rows, population.level_totals())
    if is_array(X) or is_cudf(X):
        indices, weights = to_kind_of(X, indices), to_kind_of(X, weights)
        chances = None if chances is None else to_kind_of(X, chances)
    return Sample(indices, weights, chances, balance)


def check_design(sampler: Any, probabilities: Any, strata: Any, landing: Any) -> None:
    if not isinstance(sampler, str) or sampler not in _SAMPLERS:
        raise ValueError(f"sampler must be one of {', '.join(_SAMPLERS)}; got {sampler!r}")
    named = isinstance(probabilities, str)
    if probabilities is None or (named and probabilities not in SIZES):
        raise ValueError(
            f"probabilities must be one of {', '.join(SIZES)}, or an array; got {probabilities!r}"
        )
    if sampler not in _UNEQUAL and (not named or probabilities == "pca"):
        raise ValueError(f'sampler="{sampler}" takes no probabilities; "cube" and "pivotal" do')
    if sampler == "stratified" and strata is None:
        raise ValueError(
            'sampler="stratified" needs strata: a column of X, or a label for each row'
        )
    if sampler != "stratified" and strata is not None:
        raise ValueError(f'strata belongs to sampler="stratified", not to "{sampler}"')
    check_landing(landing)


def _chances(population: Population, n: int, probabilities: Any) -> np.ndarray:
    if isinstance(probabilities, str):
        sizes = SIZES[probabilities](population)
    else:
        sizes = as_sizes(probabilities, "probabilities", len(population))
    return capped(sizes, n, "probabilities")
