"""Samples of strings, sequences and other objects, which have no columns to balance."""

from typing import Any

import numpy as np

from gpuclust.data.arrays import is_dask, refuse_dask
from gpuclust.distances.catalogue import skips_blanks
from gpuclust.distances.objects import read_objects
from gpuclust.estimator import Abilities
from gpuclust.mixture.markov import as_sequences
from gpuclust.sampling.blockwise import Drawn
from gpuclust.sampling.rows import sample_rows


def takes_objects(can: Abilities, X: Any) -> bool:
    """The objects may also be the rows of a table, and that can be balanced as usual."""
    if callable(can.metric) or skips_blanks(can.metric):
        return not is_dask(X) and len(getattr(X, "shape", ())) != 2
    return can.input in ("objects", "sequences")


def as_objects(can: Abilities, X: Any) -> list[Any]:
    """Checked whole, so that errors name the positions in X."""
    refuse_dask(X, "X")
    if can.input == "sequences":
        return list(as_sequences(X))
    return read_objects(X, "X", can.metric, can.metric_params).items


def draw_objects(objects: list[Any], n: int, rng: np.random.Generator, **design: Any) -> Drawn:
    """With equal probabilities, unless the design gives sizes or strata of its own."""
    for name, value in ("sampler", "vq"), ("probabilities", "pca"):
        if isinstance(design[name], str) and design[name] == value:
            raise ValueError(f'{name}="{value}" needs columns, which strings and objects lack')
    sample = sample_rows(np.zeros((len(objects), 1)), n, random_state=rng, **design)
    return Drawn(sample.indices, sample.weights, sample.balance.iloc[:0], objects, sample.indices)
