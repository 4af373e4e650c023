"""One call for every sampler: a table in, weighted rows out."""

from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd

from gpuclust.data.arguments import as_count, as_generator
from gpuclust.data.mixed import is_frame
from gpuclust.data.rows import mixed_covering_rows
from gpuclust.ops.choice import back_end
from gpuclust.ops.records import Array
from gpuclust.ops.transfer import to_kind_of
from gpuclust.rows.choice import as_blocks
from gpuclust.rows.contract import Blocks, Workload
from gpuclust.sampling.balance import balance_report
from gpuclust.sampling.blockwise import Drawn, draw_in_passes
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
    with back_end(np.empty(0), device):  # refuses a device that is misspelt or missing
        n = as_count(n, "n")
        rng = as_generator(random_state)
    drawn = draw_sample(
        blocks_to_sample(X), n, rng, device, sampler=sampler,
        probabilities=probabilities, strata=strata, categorical=categorical, landing=landing,
    )  # fmt: skip
    indices, weights, chances = (
        None if array is None else to_kind_of(drawn.table, array)
        for array in (drawn.indices, drawn.weights, drawn.probabilities)
    )
    return Sample(indices, weights, chances, drawn.balance)


def blocks_to_sample(X: Any) -> Blocks:
    return as_blocks(X, None, Workload("cpu", encoded=is_frame(X)))


def draw_sample(
    blocks: Blocks,
    n: int,
    rng: np.random.Generator,
    device: str = "auto",
    *,
    sampler: str = "cube",
    probabilities: Any = "distance",
    strata: Any = None,
    categorical: Any = None,
    landing: str = "drop",
) -> Drawn:
    """`sample_rows`, with results on the host."""
    _check_design(sampler, probabilities, strata, landing)
    named = probabilities if isinstance(probabilities, str) else "given"
    if sampler not in ("cube", "random") or named not in ("distance", "equal"):
        blocks.require_resident(
            'a table that is streamed, or spread over workers, takes the samplers "cube" and '
            '"random", with the probabilities "distance" or "equal"'
        )
    learn = partial(as_population, categorical=categorical)
    population = blocks.learn(learn, partial(mixed_covering_rows, categorical))
    size = len(blocks)
    if n > size:
        raise ValueError(f"n is {n}, but X has only {size} rows")
    if not blocks.resident:  # the other designs keep a probability for each row
        return draw_in_passes(blocks, population.layout, n, sampler, named, landing, rng)

    (table,) = blocks.map(attrgetter("rows"))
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
            indices = draw_stratified(as_strata(strata, table, size), n, rng)
        else:
            indices = draw_random(size, n, rng)
        weights = 1 / chances[indices]
    balance = balance_report(population, indices, weights, size, population.level_totals())
    return Drawn(indices, weights, balance, table, indices, chances)


def _check_design(sampler: Any, probabilities: Any, strata: Any, landing: Any) -> None:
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
