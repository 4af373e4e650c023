"""Checks of the arguments that DBSCAN and HDBSCAN share with scikit-learn's."""

import math
from numbers import Real
from typing import Any

from sklearn.utils import Tags

from gpuclust.data.arguments import as_count, check_jobs
from gpuclust.distances.catalogue import skips_blanks, takes_sparse_rows
from gpuclust.distances.metric import is_gower


def as_distance(value: Any, name: str, zero: bool = False) -> float:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not (is_number and 0 <= float(value) < math.inf and (zero or value)):
        kind = "number that is not negative" if zero else "positive number"
        raise ValueError(f"{name} must be a finite {kind}, not {value!r}")
    return float(value)


def as_choice(value: Any, name: str, *choices: str | None) -> Any:
    if not (isinstance(value, str | None) and value in choices):
        raise ValueError(f"{name} must be one of {', '.join(map(str, choices))}; got {value!r}")
    return value


def check_route(algorithm: Any, leaf_size: Any, n_jobs: Any) -> None:
    """These choose scikit-learn's route to the result. Ours is chosen from the data."""
    as_choice(algorithm, "algorithm", "auto", "brute", "kd_tree", "ball_tree")
    as_count(leaf_size, "leaf_size")
    check_jobs(n_jobs)


def with_metric_tags(tags: Tags, metric: Any) -> Tags:
    tags.input_tags.pairwise = metric == "precomputed"
    tags.input_tags.string = is_gower(metric)
    tags.input_tags.allow_nan = is_gower(metric) or skips_blanks(metric)
    tags.input_tags.sparse = tags.input_tags.pairwise or takes_sparse_rows(metric)
    return tags
