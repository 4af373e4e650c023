"""What all estimators share, and all that the layers above them may ask of one.

Those layers call `abilities`, `findings`, `membership` and `cut`. The answers default to what
scikit-learn's conventions imply, which is also all that a foreign estimator gets. An estimator of
ours overrides what differs:

    def _abilities(self) -> Abilities:
        return replace(super()._abilities(), marks_noise=True)
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Protocol, Self, TypeVar

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import InputTags, Tags, get_tags
from sklearn.utils.validation import has_fit_parameter

from gpuclust.data.arrays import is_dask
from gpuclust.data.labels import NOISE
from gpuclust.distances.objects import is_object_metric
from gpuclust.ops import gpu
from gpuclust.ops.records import Array
from gpuclust.ops.transfer import is_array, is_cudf, to_numpy
from gpuclust.released import Stored

if TYPE_CHECKING:
    from gpuclust.data.mixed import Layout
    from gpuclust.distances.metric import Metric

# A "table" may hold text. The last two are square, with a row and a column for each thing.
InputKind = Literal["numbers", "table", "sequences", "objects", "distances", "affinities"]
# Each row's "cluster" and, if `Abilities.membership` names one, its "distance" or "probability".
Membership = dict[str, np.ndarray]


class Model(Protocol):
    """An estimator of any library. `predict` and `score` exist where its `Abilities` say so."""

    def fit(self, X: Any, *arguments: Any, **weights: Any) -> Self: ...
    def predict(self, X: Any) -> Array: ...
    def score(self, X: Any) -> float: ...
    def get_params(self, deep: bool = True) -> dict[str, Any]: ...
    def set_params(self, **params: Any) -> Self: ...


class Likelihood(Protocol):
    """What else a model has if it `has_likelihood`."""

    def bic(self, X: Any) -> float: ...
    def aic(self, X: Any) -> float: ...
    def score_samples(self, X: Any) -> Array: ...


SomeModel = TypeVar("SomeModel", bound=Model)


@dataclass(frozen=True)
class Abilities:
    """What a model's class and arguments decide, so that it can be asked before a fit."""

    input: InputKind
    takes_blanks: bool
    categorical: Any  # the columns that its arguments name as categories, or "all", or None
    # The distances that it clusters by, and is scored by: a metric, None if it has none, or
    # "k-prototypes" or "monothetic" for their sums over mixed columns.
    metric: Any
    metric_params: dict[str, Any] | None
    k_name: str | None  # the argument that takes k; None if it only finds its own
    takes_weights: bool  # `fit` has `sample_weight`
    predicts: bool
    membership: Literal["distance", "probability"] | None  # what it says beside a row's cluster
    has_likelihood: bool  # and so `score`, and the methods of `Likelihood`
    device: str | None  # as asked; None if it has no such argument
    marks_noise: bool = False  # some labels may be NOISE
    streams: bool = False  # `fit` takes rows in blocks
    cuts: bool = False  # one fit gives the model for every smaller k too: see `cut`


@dataclass(frozen=True)
class Findings:
    """What a fit left. Arrays are the model's own, on any device. None is for what it lacks."""

    labels: Array | None  # of the fitted rows
    n_clusters: int  # without the noise; 0 if it does not say
    columns: list[str]  # their names, if they had any
    width: int | None
    device: str  # where the fit ran
    centres: Any  # as its `init` takes them, unless it has medoids
    medoids: Array | None  # row numbers
    cost: float | None  # of the fitted rows; `score` gives minus that of any others
    gaussians: tuple[Array, Array, str] | None  # means, covariances and their scikit-learn type
    probabilities: Array | None = None  # that each fitted row belongs to its cluster
    degenerate: bool | None = None  # None leaves it to the number of clusters
    tree: np.ndarray | None = None  # a linkage matrix, of which the labels are a cut
    embedding: Array | None = None  # the fitted rows, where they were cut apart
    rules: Sequence[str] = ()  # what defines each cluster
    gamma: Any = None  # the cost of a differing category
    layout: "Layout | None" = None  # the columns and levels, if it took categories
    states: np.ndarray | None = None  # the symbols of sequences
    shortcuts: Sequence[str] = ()  # what the fit approximated of its own accord
    radius: float | None = None  # within which rows counted as near
    metric: "Metric | None" = None  # as it was learnt, if rows go to the nearest medoid by it


class Estimator(Stored, BaseEstimator):
    """It answers the questions of this module, and outlives the GPU that it was fitted on."""

    _input_tags: ClassVar[tuple[str, ...]] = ()  # those of scikit-learn that hold for any arguments

    def _abilities(self) -> Abilities:
        return _usual_abilities(self)

    def _findings(self) -> Findings:
        return _usual_findings(self)

    def _membership(self, X: Any) -> Membership:
        return _usual_membership(self, X)

    def _cut(self, k: int) -> None:
        """With `cuts`: become the model for k clusters. Rebind attributes; copies share them."""
        raise NotImplementedError(f"{type(self).__name__} has no tree to cut")

    def __getstate__(self) -> dict[str, Any]:
        """With arrays as NumPy, and without lazy labels, which belong to a cluster's data."""
        state = super().__getstate__()
        return {name: _on_host(value) for name, value in state.items() if not is_dask(value)}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        for name in self._input_tags:
            setattr(tags.input_tags, name, True)
        return tags


class Clusterer(ClusterMixin, Estimator):
    """An estimator whose fit leaves `labels_`."""


def abilities(model: Model) -> Abilities:
    return model._abilities() if isinstance(model, Estimator) else _usual_abilities(model)


def findings(model: Model) -> Findings:
    """Of a fitted model, as its public attributes now have them."""
    return model._findings() if isinstance(model, Estimator) else _usual_findings(model)


def membership(model: Model, X: Any) -> Membership:
    """Of rows on the host, under a fitted model that predicts. It may hold n x k numbers."""
    return model._membership(X) if isinstance(model, Estimator) else _usual_membership(model, X)


def cut(model: SomeModel, k: int) -> SomeModel:
    """The model for k clusters, from one that `cuts` and was fitted for k or more."""
    coarser = shallow_copy(model)
    assert isinstance(coarser, Estimator)
    coarser._cut(k)
    return coarser


def shallow_copy(model: SomeModel, *without: str) -> SomeModel:
    """Less some attributes. Unlike `copy.copy`, it leaves arrays on their device."""
    copy = object.__new__(type(model))
    vars(copy).update({name: x for name, x in vars(model).items() if name not in without})
    return copy


def _usual_abilities(model: Any) -> Abilities:
    tags = get_tags(model).input_tags if isinstance(model, BaseEstimator) else InputTags()
    metric = getattr(model, "metric", None)
    params = getattr(model, "metric_params", None)
    kind: InputKind = "table" if tags.string else "numbers"
    if is_object_metric(metric):
        kind = "objects"
    elif str(metric) != "precomputed" and "precomputed" in str(getattr(model, "affinity", "")):
        kind = "affinities"
    elif str(metric) == "precomputed" or tags.pairwise:
        kind = "distances"
    categorical = params.get("categorical") if isinstance(params, dict) else None
    k_names = [name for name in ("n_clusters", "n_components") if hasattr(model, name)]
    beside: Literal["distance", "probability"] | None = None
    if hasattr(model, "predict_proba"):
        beside = "probability"
    elif hasattr(model, "transform"):
        beside = "distance"
    return Abilities(
        input=kind,
        takes_blanks=tags.allow_nan,
        categorical=getattr(model, "categorical", categorical),
        metric="euclidean" if metric is None else metric,
        metric_params=params,
        k_name=k_names[0] if k_names and hasattr(model, "fit_predict") else None,
        takes_weights=_takes_weights(model.__class__),
        predicts=hasattr(model, "predict"),
        membership=beside,
        has_likelihood=hasattr(model, "bic"),
        device=getattr(model, "device", None),
    )


@cache
def _takes_weights(kind: type) -> bool:
    return has_fit_parameter(kind, "sample_weight")


def _usual_findings(model: Any) -> Findings:
    """The clusters are counted from attributes that users may edit, and that may be unsound."""
    centres = getattr(model, "cluster_centers_", None)
    parts: Any = getattr(model, "weights_", centres)
    shape = (len(parts),) if isinstance(parts, list | tuple) else np.shape(parts)
    gaussians = None
    if all(hasattr(model, name) for name in ("means_", "covariances_", "covariance_type")):
        gaussians = model.means_, model.covariances_, model.covariance_type
    return Findings(
        labels=getattr(model, "labels_", None),
        n_clusters=int(shape[0] if shape else getattr(model, "n_clusters_", 0)),
        columns=list(getattr(model, "feature_names_in_", ())),
        width=getattr(model, "n_features_in_", None),
        device=getattr(model, "device_", "cpu"),
        centres=centres,
        medoids=getattr(model, "medoid_indices_", None),
        cost=getattr(model, "inertia_", None),
        gaussians=gaussians,
    )


def _usual_membership(model: Any, X: Any) -> Membership:
    """Noise has the probability 0, and no distance."""
    labels = model.predict(X)
    beside = abilities(model).membership
    if beside is None:
        return {"cluster": labels}
    scores = np.asarray(model.predict_proba(X) if beside == "probability" else model.transform(X))
    own = np.full(len(labels), 0 if beside == "probability" else np.nan, scores.dtype)
    clustered = np.flatnonzero(labels != NOISE)
    own[clustered] = scores[clustered, labels[clustered]]
    return {"cluster": labels, beside: own}


@contextmanager
def unchanged_on_failure(model: Estimator) -> Iterator[None]:
    """For a fit, so that new columns never meet old parameters."""
    before = dict(vars(model))
    try:
        yield
    except BaseException:
        model.__dict__ = before
        raise


def for_output(model: Estimator, result: Any) -> Any:
    """The result of `transform`, on the host if `set_output` is going to make a frame of it."""
    own = getattr(model, "_sklearn_output_config", {})
    container = own.get("transform", get_config()["transform_output"])
    return result if container == "default" or is_dask(result) else to_numpy(result)


def device_after_fit(device: str) -> str:
    """Where a fitted model works: as it was asked to, unless this machine lacks that GPU."""
    if device.startswith("cuda"):
        try:
            gpu.open_gpu(int(device[5:]) if device[5:].isdecimal() else None)
        except gpu.GpuUnavailableError:
            return "auto"
    return device


def _on_host(value: Any) -> Any:
    if is_cudf(value):
        return value.to_pandas() if value.ndim == 2 else to_numpy(value)
    on_a_device = is_array(value) and not isinstance(value, np.ndarray | np.generic)
    return to_numpy(value) if on_a_device else value
