"""The estimator that clusters a sample and maps the other rows back."""

from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import has_fit_parameter

from gpuclust.data.arguments import as_count, as_generator
from gpuclust.data.arrays import Source, as_source, require_width, without_other_columns
from gpuclust.data.fitted import require_shape
from gpuclust.data.frames import column_names, from_arrow, record_columns
from gpuclust.data.levels import expecting_new_levels
from gpuclust.data.mixed import as_frame, is_frame
from gpuclust.data.rows import take_rows
from gpuclust.estimator import Clusterer
from gpuclust.ops.choice import back_end
from gpuclust.ops.records import Array
from gpuclust.ops.transfer import as_array, is_array, to_kind_of, to_numpy
from gpuclust.rows.choice import as_blocks, as_indices, by_rows, on_block
from gpuclust.rows.contract import Blocks
from gpuclust.sampling.blockwise import Drawn, draw_from_blocks
from gpuclust.sampling.mapping import as_centres, label_in_blocks
from gpuclust.sampling.objects import as_objects, draw_objects, takes_objects
from gpuclust.sampling.rows import check_design, sample_rows

_REFINING = ("init", "n_init", "max_iter")


class SampledClustering(Clusterer):
    """Fit a clustering to a weighted sample of the rows, and then label all of them.

    Parameters
    ----------
    estimator : clustering estimator
        A clone is fitted, with the sample's weights if its `fit` takes them. Rows are labelled by
        its `predict`, or else like the nearest sampled row under its `metric`, on its `device`.
        Its `categorical` columns are the sampler's too. Strings, sequences and other objects have
        no columns to balance, and are drawn with equal probabilities by default.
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
        estimator: Any,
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
        whole = takes_objects(model, X)
        blocks = None if whole else as_blocks(X, None, "cpu", 1, encoded=is_frame(X))
        table = self._as_table(X) if blocks is None else X
        indices, weights, balance, rows = self._draw(table, blocks, model, rng)
        if self.random_state is not None and model.get_params().get("random_state", 0) is None:
            model.set_params(random_state=int(rng.integers(2**31 - 1)))
        weighted = {"sample_weight": weights} if has_fit_parameter(model, "sample_weight") else {}
        try:
            model.fit(rows, **weighted)
        except ValueError as error:
            raise ValueError(f"{error} (in the sample of {len(indices)} rows)") from error

        if self.refine:
            medoids = getattr(model, "medoid_indices_", None)
            centres = model.cluster_centers_ if medoids is None else indices[to_numpy(medoids)]
            start = {"init": centres, "n_init": 1, "max_iter": self.refine}
            model = clone(model).set_params(**start).fit(table)
        if not whole:
            record_columns(self, column_names(rows), rows.shape[1])
        self.estimator_ = model
        self._sample = None if hasattr(model, "predict") else as_centres(rows, model)
        self.sample_indices_ = indices
        self.sample_weight_ = weights
        self.balance_ = balance
        self.device_ = getattr(model, "device_", "cpu")
        if blocks is not None:
            self.labels_ = blocks.joined(on_block(self, "predict", blocks), as_indices(self, X))
            return self
        with expecting_new_levels():
            labels = to_numpy(model.labels_) if self.refine else self._label(table)
        if self._sample is not None:
            labels[indices] = to_numpy(model.labels_)  # equal rows may lie in different clusters
        self.labels_ = _of_kind(table, labels)
        return self

    def _draw(
        self, table: Any, blocks: Blocks | None, model: Any, rng: np.random.Generator
    ) -> Drawn:
        n = _row_count(self.sample_size, _length(table) if blocks is None else len(blocks))
        design: dict[str, Any] = {
            "sampler": self.sampler,
            "probabilities": self.probabilities,
            "landing": self.landing,
        }
        if isinstance(table, list):
            return draw_objects(table, n, rng, strata=self.strata, **design)
        design["categorical"] = _categorical_columns(model)
        if blocks is not None:
            check_design(self.sampler, self.probabilities, self.strata, self.landing)
            return draw_from_blocks(blocks, n, rng=rng, **design)
        device = getattr(model, "device", "auto")
        sample = sample_rows(
            table, n, strata=self.strata, random_state=rng, device=device, **design
        )
        indices, weights = to_numpy(sample.indices), to_numpy(sample.weights)
        return Drawn(indices, weights, sample.balance, take_rows(table, indices))

    @by_rows(as_indices)
    def predict(self, X: Any) -> Array:
        """The cluster of each row. Frames are matched to the fitted one by name."""
        names = list(getattr(self, "feature_names_in_", ()))
        table = self._as_table(without_other_columns(X, names))
        by_name = is_frame(table) and names
        if not (by_name or isinstance(table, list)) and hasattr(self, "n_features_in_"):
            require_width(table.shape[1], self.n_features_in_, "X", type(self).__name__)
        return _of_kind(table, self._label(table))

    def _label(self, table: Any) -> np.ndarray:
        model = self.estimator_
        sample = self._sample
        if sample is None:
            return label_in_blocks(model.predict, table)

        def nearest(block: Any) -> np.ndarray:
            rows = sample.read(block, type(self).__name__)
            return sample.nearest(rows, getattr(model, "device", "auto")).indices

        labels = to_numpy(as_source(model.labels_, "estimator_.labels_").array)
        require_shape(labels, "estimator_.labels_", sample.indices.shape)
        return labels[label_in_blocks(nearest, table)]

    def _new_model(self) -> Any:
        """A clone of the estimator, if it can do what is asked."""
        if not isinstance(self.estimator, BaseEstimator) or not hasattr(self.estimator, "fit"):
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
        if takes_objects(self.estimator, X):
            return as_objects(self.estimator, X)
        if _takes_mixed_tables(self.estimator):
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
            for name in ("allow_nan", "string"):
                setattr(tags.input_tags, name, getattr(inner, name))
        return tags


def _length(table: Any) -> int:
    return len(table) if isinstance(table, list) else int(table.shape[0])


def _row_count(sample_size: Any, n: int) -> int:
    if isinstance(sample_size, Integral):
        return min(as_count(sample_size, "sample_size"), n)
    if not isinstance(sample_size, Real) or not 0 < float(sample_size) <= 1:
        raise ValueError(
            f"sample_size must be a whole number of rows or a fraction up to 1, not {sample_size!r}"
        )
    return max(1, round(float(sample_size) * n))


def _takes_mixed_tables(estimator: Any) -> bool:
    tags = get_tags(estimator).input_tags
    mixed = hasattr(estimator, "categorical") or callable(getattr(estimator, "metric", None))
    return mixed or tags.allow_nan or tags.string


def _categorical_columns(estimator: Any) -> Any:
    """An estimator that takes text, with no parameter to tell columns apart, has no numbers."""
    only_categories = get_tags(estimator).input_tags.string and not hasattr(estimator, "metric")
    in_metric = (getattr(estimator, "metric_params", None) or {}).get("categorical")
    return getattr(estimator, "categorical", "all" if only_categories else in_metric)


def _of_kind(table: Any, labels: np.ndarray) -> Array:
    return to_kind_of(table, labels.astype(np.int64, copy=False))
