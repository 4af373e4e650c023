"""The estimator that clusters a sample and maps the other rows back."""

from dataclasses import replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags, get_tags

from gpuclust.data.arguments import as_count, as_generator
from gpuclust.data.arrays import Source, as_source, require_width, without_other_columns
from gpuclust.data.fitted import require_shape
from gpuclust.data.frames import column_names, from_arrow, record_columns
from gpuclust.data.levels import expecting_new_levels
from gpuclust.data.mixed import as_frame, is_frame
from gpuclust.data.sparse import as_sparse_rows, sparse_peak
from gpuclust.estimator import (
    Abilities,
    Clusterer,
    Findings,
    Membership,
    Model,
    abilities,
    findings,
    membership,
    shallow_copy,
)
from gpuclust.ops.choice import back_end
from gpuclust.ops.records import Array
from gpuclust.ops.transfer import as_array, is_array, to_kind_of, to_numpy
from gpuclust.rows.contract import Blocks, Output, Workload
from gpuclust.rows.memory import SingleBlock
from gpuclust.rows.prediction import as_indices, by_rows
from gpuclust.sampling.blockwise import Drawn
from gpuclust.sampling.mapping import as_centres, in_blocks, like_the_nearest
from gpuclust.sampling.objects import as_objects, draw_objects, takes_objects
from gpuclust.sampling.rows import blocks_to_sample, draw_sample
from gpuclust.sampling.sparse import draw_sparse_rows

_REFINING = ("init", "n_init", "max_iter")


class SampledClustering(Clusterer):
    """Fit a clustering to a weighted sample of the rows, and then label all of them.

    Parameters
    ----------
    estimator : clustering estimator
        A clone is fitted, with the sample's weights if its `fit` takes them. Rows are labelled by
        its `predict`, or else like the nearest sampled row under its `metric`, on its `device`.
        Its `categorical` columns are the sampler's too. Strings, sequences and other objects have
        no columns to balance, and are drawn with equal probabilities by default. Sparse rows stay
        sparse, and are drawn by 16 random sums of their columns. An estimator that marks noise gets
        equal probabilities by default, and its `min_samples` and the like count sampled rows.
    sample_size : int or float
        A number of rows, or a fraction of them. A smaller table is used whole.
    sampler, probabilities, strata, landing
        As for `gpuclust.sampling.sample_rows`.
    refine : int
        Continue from the sample's centres with at most this many iterations on all rows. The
        estimator must have `init`, `n_init`, `max_iter` and `cluster_centers_`.
    random_state : int, Generator or RandomState, optional
        Seeds the sample, and the clone too unless the estimator has a seed of its own.

    Attributes
    ----------
    labels_ : array of shape (n,), of the input's kind
    estimator_ : the fitted clone, after any refinement
    sample_indices_, sample_weight_ : NumPy arrays
        The sampled rows, ascending, and their weights.
    balance_ : DataFrame
        The totals of X beside the sample's estimates of them.
    n_features_in_, feature_names_in_
        As in scikit-learn.
    device_ : str
        Where the clone was fitted, such as "cpu" or "cuda:0".

    Examples
    --------
    >>> from gpuclust import AgglomerativeClustering
    >>> X = np.r_[0:500, 5000:5500][:, None]
    >>> model = SampledClustering(AgglomerativeClustering(2), 50, random_state=0).fit(X)
    >>> np.bincount(model.labels_)
    array([500, 500])
    """

    def __init__(
        self,
        estimator: Model,
        sample_size: float,
        *,
        sampler: str = "cube",
        probabilities: Any = "distance",
        strata: Any = None,
        landing: str = "drop",
        refine: int = 0,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.sample_size = sample_size
        self.sampler = sampler
        self.probabilities = probabilities
        self.strata = strata
        self.landing = landing
        self.refine = refine
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Sample, fit and label the rows of X. `y` is ignored."""
        model = self._new_model()
        rng = as_generator(self.random_state)
        X = from_arrow(X)
        can = abilities(model)
        whole = takes_objects(can, X)
        blocks = SingleBlock(X, None, Workload("cpu")) if whole else blocks_to_sample(X)
        table = X
        if blocks.resident:  # a check of other rows would cost a pass
            table = self._as_table(X)
            blocks = SingleBlock(table, None, blocks.workload)
        drawn = self._draw(table, blocks, can, rng)
        indices = drawn.indices
        weights = drawn.weights
        rows = drawn.rows
        if self.random_state is not None and model.get_params().get("random_state", 0) is None:
            model.set_params(random_state=int(rng.integers(2**31 - 1)))
        fit_to_sample(model, rows, weights)

        if self.refine:
            found = findings(model)
            centres = found.centres if found.medoids is None else indices[to_numpy(found.medoids)]
            start = {"init": centres, "n_init": 1, "max_iter": self.refine}
            model = clone(model).set_params(**start).fit(table)
        if not whole:
            record_columns(self, column_names(rows), rows.shape[1])
        self.estimator_ = model
        self._sample = None if can.predicts else as_centres(rows, model)
        self.sample_indices_ = indices
        self.sample_weight_ = weights
        self.balance_ = drawn.balance
        found = findings(model)
        self.device_ = found.device
        if not blocks.resident:
            self.labels_ = blocks.joined(shallow_copy(self, "labels_").predict, Output(np.int64))
            return self
        with expecting_new_levels():
            labels = to_numpy(found.labels) if self.refine else self._label(table)
        if self._sample is not None:
            labels[indices] = to_numpy(found.labels)  # equal rows may lie in different clusters
        self.labels_ = to_kind_of(table, labels.astype(np.int64, copy=False))
        return self

    def _draw(self, table: Any, blocks: Blocks, can: Abilities, rng: np.random.Generator) -> Drawn:
        n = _row_count(self.sample_size, len(blocks))
        design: dict[str, Any] = {
            "sampler": self.sampler,
            "probabilities": self.probabilities,
            "strata": self.strata,
            "landing": self.landing,
        }
        if can.marks_noise and isinstance(self.probabilities, str):
            # A sample that favours remote rows would even out the density.
            design["probabilities"] = self.probabilities.replace("distance", "equal")
        if isinstance(table, list):
            return draw_objects(table, n, rng, **design)
        if scipy.sparse.issparse(table):
            return draw_sparse_rows(table, n, rng, **design)
        return draw_sample(
            blocks, n, rng, can.device or "auto", categorical=can.categorical, **design
        )

    @by_rows(as_indices)
    def predict(self, X: Any) -> Array:
        """The cluster of each row. Frames are matched to the fitted one by name."""
        found = findings(self)
        table = self._as_table(without_other_columns(X, found.columns))
        by_name = is_frame(table) and found.columns
        if not (by_name or isinstance(table, list)) and found.width is not None:
            require_width(table.shape[1], found.width, "X", type(self).__name__)
        return to_kind_of(table, self._label(table).astype(np.int64, copy=False))

    def _label(self, table: Any) -> np.ndarray:
        if self._sample is None:
            model = self.estimator_
            return in_blocks(lambda rows: {"cluster": model.predict(rows)}, table)["cluster"]
        return in_blocks(self._membership, table)["cluster"]

    def _membership(self, X: Any) -> Membership:
        model = self.estimator_
        if self._sample is None:
            return membership(model, X)
        labels = to_numpy(as_source(findings(model).labels, "estimator_.labels_").array)
        require_shape(labels, "estimator_.labels_", self._sample.indices.shape)
        return like_the_nearest(self._sample, labels, model, type(self).__name__, X)

    def _abilities(self) -> Abilities:
        """It takes the rows that its estimator takes, which has the device and the k."""
        inner = abilities(self.estimator)
        return replace(
            inner,
            k_name=None,
            takes_weights=False,
            predicts=True,
            membership=inner.membership if inner.predicts else "distance",
            has_likelihood=False,
            device=None,
            streams=True,
            cuts=False,
        )

    def _findings(self) -> Findings:
        inner = findings(self.estimator_)
        layout = inner.layout if self._sample is None else self._sample.layout
        own = super()._findings()
        return replace(own, n_clusters=inner.n_clusters, layout=layout, states=inner.states)

    def _core(self) -> Model:
        return getattr(self, "estimator_", self.estimator)

    def _new_model(self) -> Model:
        """A clone of the estimator, if it can do what is asked."""
        if not isinstance(self.estimator, BaseEstimator):
            raise ValueError(f"estimator must be a clustering estimator, not {self.estimator!r}")
        params = self.estimator.get_params(deep=False)
        name = type(self.estimator).__name__
        for key in ("metric", "affinity"):
            if str(params.get(key)).startswith("precomputed"):
                raise ValueError(
                    f'{key}="{params[key]}" cannot be sampled: pass the rows themselves'
                )
        lacking = [key for key in _REFINING if key not in params]
        if as_count(self.refine, "refine", 0) and lacking:
            raise ValueError(
                f"refine continues from the sample's centres, but {name} has no "
                f"{', '.join(lacking)}; use refine=0"
            )
        return clone(self.estimator)

    def _as_table(self, X: Any) -> Any:
        """A frame, an array or a list of objects. Checked whole, so that errors name its rows."""
        can = abilities(self.estimator)
        if takes_objects(can, X):
            return as_objects(can, X)
        if scipy.sparse.issparse(X):
            sparse_peak(rows := as_sparse_rows(X))
            return rows
        if can.takes_blanks or can.input != "numbers" or can.categorical is not None:
            X = as_array(X) if is_array(X) else X
            if is_frame(X) or is_array(X):
                Source(X, "X", None).require_rows(1)
                return X
            return as_frame(X).to_numpy()
        source = as_source(X, "X")
        source.require_rows(1)
        with back_end(source.array, "auto") as ops:
            source.largest_magnitude(source.floats_on(ops), ops)
        return X if is_frame(X) else source.array

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if isinstance(self.estimator, BaseEstimator):
            inner = get_tags(self.estimator).input_tags
            tags.input_tags.allow_nan = inner.allow_nan
            tags.input_tags.string = inner.string
            tags.input_tags.sparse = inner.sparse
        return tags


def core(model: Model) -> Model:
    """The estimator that a `SampledClustering` wraps, once fitted its clone; any other itself."""
    if not isinstance(model, SampledClustering):
        return model
    return model._core()


def fit_to_sample(model: Model, rows: Any, weights: np.ndarray) -> None:
    can = abilities(model)
    if can.marks_noise:  # its counts are of sampled rows, or a heavy row would be dense alone
        weights = weights / weights.mean()
    weighted = {"sample_weight": weights} if can.takes_weights else {}
    try:
        model.fit(rows, **weighted)
    except ValueError as error:
        raise ValueError(f"{error} (in the sample of {len(weights)} rows)") from error


def _row_count(sample_size: Any, n: int) -> int:
    if isinstance(sample_size, Integral):
        return min(as_count(sample_size, "sample_size"), n)
    if not isinstance(sample_size, Real) or not 0 < float(sample_size) <= 1:
        raise ValueError(
            f"sample_size must be a whole number of rows or a fraction up to 1, not {sample_size!r}"
        )
    return max(1, round(float(sample_size) * n))
