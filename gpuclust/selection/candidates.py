"""One estimator, fitted for each number of clusters."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from inspect import signature
from typing import Any, TypeVar

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator, ClusterMixin, clone
from sklearn.exceptions import ConvergenceWarning

from gpuclust.data.arguments import as_count
from gpuclust.data.arrays import as_source, refuse_dask
from gpuclust.data.labels import NOISE
from gpuclust.data.rows import take_rows
from gpuclust.estimator import Model, abilities, cut, findings
from gpuclust.hierarchy.tree import TieWarning
from gpuclust.ops.choice import back_end
from gpuclust.ops.transfer import to_numpy
from gpuclust.progress import Advance
from gpuclust.sampling.clustering import core

_USUAL_COVARIANCES = ("spherical", "diag", "tied", "full")
_COVARIANCE_TYPES = ("tied_spherical", *_USUAL_COVARIANCES)
_STARTS = 10  # a poor local optimum at one k would pass for evidence against it
_USUAL_PASSES = 100  # of a fit over the rows, for the guess whether a search repays a GPU


Result = TypeVar("Result")


@dataclass(frozen=True)
class Candidate:
    k: int
    model: Model
    labels: np.ndarray
    warned: list[warnings.WarningMessage]

    @property
    def codes(self) -> np.ndarray:
        """The labels with no gaps, which a component that wins no row leaves. Noise stays so."""
        names, codes = np.unique(self.labels, return_inverse=True)
        return codes + NOISE if names[0] == NOISE else codes

    @property
    def degenerate(self) -> bool:
        """A mixture with a collapsed component, or a partition with fewer than k clusters."""
        verdict = findings(core(self.model)).degenerate
        return bool(self.codes.max() + 1 < self.k if verdict is None else verdict)


@dataclass(frozen=True)
class Grid:
    estimator: Model  # not fitted, and seeded, so that a second fit gives the same model
    ks: list[int]  # of each candidate; they never fall
    params: list[dict[str, Any]]  # all that sets each apart from the others

    def only(self, index: int) -> "Grid":
        return replace(self, ks=[self.ks[index]], params=[self.params[index]])

    def fit(self, X: Any, advance: Advance) -> list[Candidate]:
        """A hierarchy is built once, and cut for each k."""
        fitted = []
        tree: Model | None = None
        if abilities(self.estimator).cuts:
            tree = clone(self.estimator).set_params(**self.params[-1])
            _, warned = _with_warnings(partial(tree.fit, X))
        for k, params in zip(self.ks, self.params, strict=True):
            model: Model
            if tree is None:
                model = clone(self.estimator).set_params(**params)
                _, own = _with_warnings(partial(model.fit, X))
            else:
                model, tied = _with_warnings(partial(cut, tree, k))
                too_few = findings(model).n_clusters < k
                moot = (TieWarning,) if too_few else (TieWarning, ConvergenceWarning)
                own = [warning for warning in warned if warning.category not in moot] + tied
            labels = findings(model).labels
            labels = model.predict(X) if labels is None else labels
            fitted.append(Candidate(k, model, to_numpy(labels), own))
            advance(1)
        return fitted

    def placed(self, X: Any) -> Any:
        """X on the GPU, if the fits would each have copied it there; otherwise X itself."""
        can = abilities(self.estimator)
        encodes = can.takes_blanks or can.input in ("table", "sequences", "objects")
        if encodes or scipy.sparse.issparse(X) or can.device is None:
            return X
        if can.cuts and not isinstance(X, np.ndarray | list):
            return X  # the winner would have to be built again, to learn the columns' names
        source = as_source(X, "X")
        source.require_rows(1)
        cells = source.shape[0] * source.shape[1]
        work = 0 if can.cuts else cells * sum(self.ks) * _USUAL_PASSES
        with back_end(source.array, can.device, source.job(None, work, 32 * cells)) as ops:
            moves = isinstance(source.array, np.ndarray) and not ops.holds(source.array)
            return ops.upload(source.array) if moves else X


def new_grid(
    estimator: Model, k_values: Any, covariance_types: Any, rng: np.random.Generator
) -> Grid:
    """Check the arguments of `select_k` that say what to fit."""
    inner = core(estimator)
    name = abilities(inner).k_name if isinstance(inner, BaseEstimator) else None
    if name is None and isinstance(inner, ClusterMixin):
        raise ValueError(
            f"{type(inner).__name__} takes no number of clusters, so there is none to choose; "
            "fit it, and it finds its own"
        )
    if name is None:
        raise ValueError(
            "estimator must be a clustering estimator with n_clusters or n_components, such as "
            f"KMeans(), not {estimator!r:.80}; of a pipeline, pass the last step and its input"
        )
    own = inner.get_params(deep=False)
    if "describe" in own:  # only it knows how its columns are encoded
        raise ValueError("TableClustering chooses k itself: pass k_values as its n_clusters")
    if not isinstance(k_values, Iterable) or isinstance(k_values, str):
        raise ValueError(f"k_values must be whole numbers, such as range(2, 11), not {k_values!r}")
    ks = sorted({as_count(k, "each of k_values") for k in k_values})
    if not ks:
        raise ValueError("k_values is empty")

    prefix = "" if inner is estimator else "estimator__"
    estimator = clone(estimator)
    if "n_init" in own and own["n_init"] == signature(type(inner)).parameters["n_init"].default:
        core(estimator).set_params(n_init=_STARTS)
    if "distance_threshold" in own:
        core(estimator).set_params(distance_threshold=None)
    if estimator.get_params().get("random_state", 0) is None:
        estimator.set_params(random_state=int(rng.integers(2**31 - 1)))
    kinds = [{}] if covariance_types is None else _covariance_params(covariance_types, own, prefix)
    params = [{prefix + name: k, **kind} for k in ks for kind in kinds]
    return Grid(estimator, [k for k in ks for _ in kinds], params)


def count_rows(X: Any) -> int:
    refuse_dask(X, "X")
    if isinstance(X, str) or not (len(getattr(X, "shape", ())) or isinstance(X, list | tuple)):
        raise ValueError(f"X must be an array, a data frame or a list, not {type(X).__name__}")
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def some_rows(X: Any, rows: np.ndarray, estimator: Model) -> Any:
    """Of the same kind as X. A matrix of distances or affinities keeps the same columns too."""
    if abilities(estimator).input in ("distances", "affinities"):
        X = X if scipy.sparse.issparse(X) else as_source(X, "X").array
        if len(X.shape) != 2 or X.shape[0] != X.shape[1]:
            raise ValueError(f"a precomputed X must be square, not of shape {tuple(X.shape)}")
        return _take(_take(X, rows).T, rows).T
    return _take(X, rows)


def _take(X: Any, rows: np.ndarray) -> Any:
    if isinstance(X, list | tuple):
        return [X[row] for row in rows]
    if scipy.sparse.issparse(X):
        return X.tocsr()[rows]
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    return X[rows] if hasattr(X, "to_frame") else take_rows(X, rows)


def _with_warnings(work: Callable[[], Result]) -> tuple[Result, list[warnings.WarningMessage]]:
    """Warnings are held back: those about a losing candidate belong in the table."""
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always", UserWarning)
        return work(), warned


def _covariance_params(names: Any, own: dict[str, Any], prefix: str) -> list[dict[str, Any]]:
    if "covariance_type" not in own:
        raise ValueError("covariance_types applies to GaussianMixture only")
    if isinstance(names, str):
        names = _USUAL_COVARIANCES if names == "all" else [names]
    if not (isinstance(names, Iterable) and len(names := list(names))) or not all(
        name in _COVARIANCE_TYPES for name in names
    ):
        raise ValueError(
            f'covariance_types must be "all" or some of {", ".join(_COVARIANCE_TYPES)}; '
            f"got {names!r}"
        )
    return [{prefix + "covariance_type": name} for name in _COVARIANCE_TYPES if name in names]
