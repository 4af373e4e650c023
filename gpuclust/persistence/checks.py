"""Whether the fields of a model file agree with each other, since the kernels check no bounds.

Each object is checked when it is made, and so after all that it holds. A field that is absent, or
of another type, may raise any error: `load` reports them all as damage.
"""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from gpuclust.data.fitted import Shape, as_attribute, as_positions, require_shape
from gpuclust.data.labels import NOISE
from gpuclust.data.merges import as_merges
from gpuclust.distances.blanks import read_rows_with_blanks
from gpuclust.distances.catalogue import skips_blanks
from gpuclust.distances.lazy import FARTHEST, LAZY_METRICS
from gpuclust.distances.metric import as_metric
from gpuclust.estimator import abilities, findings
from gpuclust.persistence.registry import ESTIMATORS, name_of


def check_fields(name: str, value: Any) -> None:
    """Of a record or a fitted estimator with this name in the registry."""
    if name in ESTIMATORS:
        _require(isinstance(getattr(value, "n_clusters_", 1), Integral), "n_clusters_")
        names = getattr(value, "feature_names_in_", ())
        _require(all(isinstance(column, str) for column in names), "feature_names_in_")
    if name in _CHECKS:
        _CHECKS[name](value)


def _require(condition: Any, what: str) -> None:
    if not condition:
        raise ValueError(f"{what} does not agree with the rest of the model")


def _array(value: Any, what: str, shape: Shape, kinds: str = "f") -> None:
    _require(isinstance(value, np.ndarray) and value.dtype.kind in kinds, f"the type of {what}")
    _require(value.dtype.kind != "f" or value.itemsize in (4, 8), f"the precision of {what}")
    require_shape(value, what, shape)


def _floats(value: Any, what: str, shape: Shape, least: float = -np.inf) -> None:
    _array(value, what, shape)
    _require((as_attribute(value, what, shape, np.inf) >= least).all(), f"a value of {what}")


def _record(value: Any, what: str, *names: str) -> None:
    _require(name_of(type(value)) in names, f"the type of {what}")


def _names(columns: Any, width: int) -> None:
    sound = columns is None or (isinstance(columns, list) and len(columns) == width)
    _require(sound, "the list of columns")
    hash(tuple(columns or ()))


def _width(model: Any, width: int) -> None:
    _require(model.n_features_in_ == width, "n_features_in_")
    _require(len(getattr(model, "feature_names_in_", range(width))) == width, "feature_names_in_")


def _layout(layout: Any) -> None:
    positions = layout.numeric + layout.categorical
    _require(positions and all(type(c) is int for c in positions), "a column's position")
    _require(sorted(positions) == list(range(len(layout.columns))), "a column's position")
    _names(layout.columns, len(positions))
    _require(len(layout.levels) == len(layout.categorical), "the list of levels")
    for levels in layout.levels:
        _require(isinstance(levels, pd.Index) and levels.is_unique, "a column's levels")


def _gower(gower: Any) -> None:
    _record(gower.kinds, "Gower's kinds", "GowerKinds")
    kinds = gower.kinds
    _record(kinds.layout, "Gower's layout", "Layout")
    d = len(kinds.layout.columns)
    _array(gower.exponents, "Gower's exponents", (d,), "i")
    _floats(gower.slopes, "Gower's slopes", (d,), 0)
    _require({*kinds.ordinal, *kinds.asymmetric} <= set(kinds.layout.categorical), "Gower's kinds")
    for levels in kinds.ordinal.values():
        if isinstance(levels, pd.Index):
            _require(len(set(levels)) == len(levels), "a column's levels")
        else:
            _floats(levels, "the ranks", (len(levels),))


def _metric(metric: Any) -> None:
    _require(type(metric.width) is int and metric.width > 0, "the metric's width")
    p = metric.p if metric.name == "minkowski" else None
    expected = as_metric(metric.name, metric.width, p, metric.weights)
    _require((metric.name, metric.p) == (expected.name, expected.p), "the metric")
    meanings = expected.definition.columns
    _require(meanings is None or len(meanings) == metric.width, "the metric's width")
    if metric.weights is not None:
        _array(metric.weights, "the metric's weights", (metric.width,))
    _names(metric.columns, metric.width)
    _record(metric, "the metric", "Mahalanobis" if metric.name == "mahalanobis" else "Metric")
    if metric.name == "mahalanobis":
        _floats(metric.origin, "the metric's origin", (metric.width,))
        _floats(metric.whitening, "the metric's whitening", (metric.width, metric.width))
    if metric.name == "gower" or metric.gower is not None:
        _record(metric.gower, "Gower's metric", "Gower")
        _require(metric.name == "gower" and len(metric.gower.slopes) == metric.width, "the metric")


def _centres(centres: Any) -> None:
    _require(type(centres.width) is int, "the medoids' width")
    _array(centres.indices, "the medoids' numbers", (None,), "i")
    if centres.metric is None:
        _require(centres.rows is None, "the medoids' metric")
        as_positions(centres.indices, "the medoids' numbers", centres.width)
        return
    _record(centres.metric, "the medoids' metric", "Metric", "Mahalanobis")
    _record(centres.rows, "the medoids", "Source")
    _require(centres.width == centres.metric.width, "the medoids' width")
    require_shape(centres.rows.array, "the medoids", (len(centres.indices), centres.width))
    _require(centres.rows.array.dtype.kind in "biuf", "the type of the medoids")


def _objects(objects: Any, what: str) -> None:
    _record(objects, what, "Objects")
    if not skips_blanks(objects.metric):
        _require(objects.metric == "levenshtein" and objects.params == {}, f"{what}' metric")
        _require(all(isinstance(item, str | tuple) for item in objects.items), f"one of {what}")
    elif objects.items:
        read_rows_with_blanks(objects.items, what, objects.metric, objects.params)
    _names(objects.columns, len(objects.columns or ()))


def _object_centres(centres: Any) -> None:
    _objects(centres.medoids, "the medoids")
    _array(centres.indices, "the medoids' numbers", (len(centres.medoids) or None,), "i")


def _numbers_below(value: Any, what: str, count: int, stop: int, start: int = 0) -> None:
    _array(value, what, (count,), "i")
    _require(((value >= start) & (value < stop)).all(), f"one of {what}")


def _known_rows(known: Any) -> None:
    count = len(known.indices)
    _require(type(known.count) is int, "the number of rows")
    _numbers_below(known.indices, "the known rows' numbers", count, known.count)
    if known.metric is not None:
        _record(known.metric, "the known rows' metric", "Metric", "Mahalanobis")
        _record(known.rows, "the known rows", "Source")
        require_shape(known.table, "the known rows", (count, known.metric.width))
        _require(known.table.dtype.kind in "biuf", "the type of the known rows")
    elif known.rows is not None:
        _objects(known.rows, "the known rows")
        _require(len(known.rows) == count, "the number of known rows")


def _core_rows(model: Any) -> None:
    _record(model._known, "the core rows", "KnownRows")
    count = len(model._claimants)
    _numbers_below(model._claimants, "the core rows", count, len(model._known.indices))
    _numbers_below(model._claims, "the core rows' labels", count, model.n_clusters_)
    _require(isinstance(model.eps_, float) and model.eps_ > 0, "eps_")


def _density_tree(model: Any) -> None:
    _record(model._known, "the known rows", "KnownRows")
    _record(model._flat, "the clusters", "FlatClusters")
    n = model._known.count
    k = model.n_clusters_
    _require(len(model._known.indices) == n, "the number of known rows")
    _numbers_below(model._flat.labels, "the labels", n, k, NOISE)
    _require(len(np.setdiff1d(model._flat.labels, NOISE)) == k, "n_clusters_")
    for levels, count in (model._flat.reaches, k), (model._flat.floors, k), (model._cores(), n):
        _array(levels, "the levels", (count,))
        _require((levels >= 0).all(), "a level")
    _require(type(model._samples) is int and 0 < model._samples <= n, "min_samples")
    _require(type(model._min_size) is int and model._min_size > 1, "min_cluster_size")
    _require(isinstance(model._alpha, float) and 0 < model._alpha < np.inf, "alpha")
    model._edges()


def _means(model: Any) -> None:
    if not hasattr(model, "_scales"):  # the centres were set by hand, and give the columns
        model._fitted_prototypes()
    _floats(model._scales, "the columns' weights", (None,), 0)
    _require(model._scales.any(), "the columns' weights")
    _names(model._columns, len(model._scales))
    _width(model, len(model._scales))
    model._fitted_prototypes()


def _running_means(model: Any) -> None:
    _means(model)
    _floats(model._seen, "the centres' weights", (None,), 0)


def _prototypes(model: Any) -> None:
    _record(model._layout, "the layout", "Layout")
    _record(model._prototypes, "the prototypes", "Prototypes")
    layout = model._layout
    (means, modes, gammas) = model._prototypes
    _width(model, len(layout.columns))
    _floats(gammas, "the gammas", (None,), 0)
    _floats(means, "the means", (len(gammas), len(layout.numeric)))
    _array(modes, "the modes", (len(gammas), len(layout.levels)), "i")
    counts = [len(levels) for levels in layout.levels]
    _require(((modes >= 0) & (modes <= counts)).all(), "a mode")
    order = model._named_order
    _require(isinstance(order, list) and sorted(order) == layout.categorical, "the columns' order")
    _floats(model._scales, "the columns' scales", (len(layout.numeric),), 0)
    _floats(model._fill, "the columns' means", (len(layout.numeric),))
    model._fitted_prototypes()


def _medoids(model: Any) -> None:
    _record(model._centres, "the medoids", "Centres", "ObjectCentres")
    if hasattr(model._centres, "width"):
        _width(model, model._centres.width)
    model._medoids()


def _components(model: Any, family: str, d: int, outcomes: int) -> None:
    _record(model._family, "the family", family)
    _record(model._components, "the components", "Components")
    weights, means, spreads, probabilities, collapsed = model._components
    _floats(weights, "the weights", (None,), 0)
    k = len(weights)
    _floats(model._family.floors, "the floors", (d,), np.finfo(float).smallest_subnormal)
    _floats(means, "the means", (k, d))
    _floats(spreads, "the variances", (k, d, d) if model._family.correlated else (k, d))
    _floats(probabilities, "the probabilities", (k, outcomes), 0)
    _array(collapsed, "the flags of collapse", (k,), "b")
    _require(isinstance(model.n_parameters_, Integral), "n_parameters_")
    model._parameters()


def _gaussians(model: Any) -> None:
    _width(model, d := len(model._family.floors))
    _names(model._columns, d)
    _components(model, "GaussianFamily", d, 0)


def _posterior(model: Any) -> None:
    _gaussians(model)
    _require(isinstance(getattr(model, "mean_precision_prior_", 1), Real), "mean_precision_prior_")
    model._scores()


def _independent(model: Any, laws: list[Any]) -> None:
    sizes = model._sizes()
    family = model._family
    _require(family.laws == laws and np.array_equal(family.sizes, sizes[sizes > 0]), "the family")
    _components(model, "IndependentFamily", len(laws), int(sizes.sum()))


def _columns(model: Any) -> None:
    _record(model._layout, "the layout", "Layout")
    _width(model, len(model._layout.columns))
    _independent(model, model._laws())


def _outcomes(model: Any) -> None:
    _floats(model._lengths, "the lengths", (None,), 0)
    _floats(model._length_shares, "the lengths' shares", model._lengths.shape, 0)
    _independent(model, [])


def _words(model: Any) -> None:
    _require(isinstance(model.n_features_in_, Integral), "n_features_in_")
    _names(model._columns, model.n_features_in_)
    _outcomes(model)


def _chains(model: Any) -> None:
    require_shape(model._states(), "states_", np.shape(model.states_))
    _outcomes(model)


def _tree(model: Any) -> None:
    tree = model.linkage_matrix_
    _array(tree, "linkage_matrix_", (len(tree), 4))
    if len(tree):
        as_merges(tree, infinite=True)


def _decisions(decisions: Any) -> None:
    _record(decisions, "the splits", "Decisions")
    (_, children, members) = decisions
    count = len(children)
    _array(children, "the splits' children", (count, 2), "i")
    _array(members, "the splits' members", (count, 2), "i")
    inner = np.sort(children[children >= 0])
    later = (children < 0) | (children > np.arange(count)[:, None])
    _require(inner.tolist() == list(range(1, count)) and later.all(), "a split's child")
    _require(children.min(initial=0) >= -1 - count, "a split's label")


def _bisections(model: Any) -> None:
    _means(model)
    if hasattr(model, "_decisions"):  # or else the centres were set by hand
        _decisions(model._decisions)
        (tests, children, _) = model._decisions
        shape = len(children), 2, len(model._scales)
        _array(tests, "the splits' means", shape)
        as_attribute(tests, "the splits' means", shape)


def _splits(model: Any) -> None:
    _tree(model)
    _decisions(model._decisions)
    reader = model._reader
    tests = model._decisions.tests
    count = len(model._decisions.children)
    if reader is None:
        return
    _record(reader, "the reader of rows", "Metric", "Mahalanobis", "Layout")
    if name_of(type(reader)) == "Layout":
        _array(tests, "the splits' rules", (count, 3))
        _require(np.isin(tests[:, 0], range(len(reader.columns))).all(), "a rule's column")
    elif count:
        _floats(tests, "the splits' planes", (count, 2 * reader.width + 1))


def _spectrum(model: Any) -> None:
    _array(model.embedding_, "embedding_", model.embedding_.shape[:1] + model.embedding_.shape[-1:])
    require_shape(model.affinity_matrix_, "affinity_matrix_", (len(model.embedding_),) * 2)


def _layers(model: Any) -> None:
    _require(model._metric in LAZY_METRICS, "the metric")
    _require(isinstance(model._scale, Real) and 0 < float(model._scale) < np.inf, "the scale")
    _floats(model._prototypes, "the prototypes", (None, None))
    as_attribute(model._prototypes, "the prototypes", (None, None), FARTHEST)
    count, width = model._prototypes.shape
    _names(model._columns, width)
    _width(model, width)
    _array(model._clusters, "the layers", (None, count), "i")
    as_positions(model._clusters.ravel(), "the layers", count)
    _require(model._clusters_of_layer().max() + 1 == model.n_clusters_, "n_clusters_")


def _labeller(estimator: Any, centres: Any, labels: Any) -> None:
    """Rows get their labels from the estimator, or else from the nearest of some known rows."""
    _require(hasattr(estimator, "device_"), "estimator_")
    if centres is None:
        _require(abilities(estimator).predicts, "estimator_")
        return
    _record(centres, "the known rows", "Centres", "ObjectCentres")
    _array(labels, "the known rows' labels", centres.indices.shape, "iu")


def _sampled(model: Any) -> None:
    _require(hasattr(model.estimator, "get_params"), "estimator")
    _labeller(model.estimator_, model._sample, getattr(model.estimator_, "labels_", None))


def _scaling(scaling: Any) -> None:
    numbers = scaling.centre, scaling.spread, scaling.fill
    _require(all(isinstance(x, Real) for x in numbers) and np.isfinite(numbers).all(), "a scale")
    _require(type(scaling.exponent) is int and abs(scaling.exponent) < 2000, "a scale")
    _require(scaling.spread > 0, "a scale")
    if scaling.knots is not None or scaling.ranks is not None:
        _floats(scaling.knots, "a scale's knots", (len(scaling.knots),))
    if scaling.ranks is not None:
        _floats(scaling.ranks, "a scale's ranks", (len(scaling.knots) or None,))


def _encoding(encoding: Any) -> None:
    _require(len(encoding.scalings) == len(encoding.numeric), "the list of scales")
    for scaling in encoding.scalings:
        _record(scaling, "a scale", "Scaling")
        for pair in (scaling.limits, scaling.log):
            _require(pair is None or np.asarray(pair, float).shape == (2,), "a scale's steps")
        _require(isinstance(scaling.factor, float), "a column's weight")
    count = len(encoding.categorical)
    _require(len(encoding.levels) == len(encoding.blanks) == count, "the list of levels")
    _require(all(isinstance(blank, bool) for blank in encoding.blanks), "the flags of blanks")
    for levels in encoding.levels:
        _require(isinstance(levels, list) and len(set(levels)) == len(levels), "a column's levels")
    _require(set(encoding.ordinal) <= set(encoding.code_positions), "the ordered columns")
    _require(set(encoding.orders.keys()) <= set(encoding.numeric), "the ranked columns")
    for order in encoding.orders.values():
        _require(all(isinstance(rank, float) for rank in order.values()), "a column's ranks")
    if encoding.points is not None:
        _require(len(encoding.points) == count, "the points of the levels")
        for points, levels in zip(encoding.points, encoding.levels, strict=True):
            _array(points, "the points of the levels", (len(levels) + 2, None), "f")


def _baseline(baseline: Any, encoding: Any, k: int) -> None:
    _record(baseline, "the baseline", "Baseline")
    d = len(encoding.numeric)
    width = d + len(encoding.categorical)
    _require(len(baseline.marks) == width and len(baseline.shares) > 0, "the baseline")
    for c, marks in enumerate(baseline.marks):
        if c < d:
            _array(marks, "the baseline's quantiles", marks.shape[:1])
        else:
            _require(isinstance(marks, list), "the baseline's levels")
            hash(tuple(marks))
    _array(baseline.units, "the baseline's units", (2, d))
    _array(baseline.centres, "the baseline's centres", (len(baseline.centres), d))
    _array(baseline.reaches, "the baseline's reaches", (2,))
    for shares in baseline.shares:
        _record(shares, "the baseline's shares", "FittedShares")
        _require(isinstance(shares.rows, float) and shares.rows > 0, "the baseline's rows")
        _array(shares.medians, "the baseline's medians", (width,))
        _floats(shares.sizes, "the baseline's sizes", (k,), 0)
        for marks, counts in zip(baseline.marks, shares.columns, strict=True):
            _floats(counts, "the baseline's counts", (len(marks) + 2,), 0)


def _aggregation(plan: Any) -> None:
    texts = [plan["key"], *plan["numbers"], *plan["categories"], *plan["ordered"], *plan["dates"]]
    texts += plan["dates"].values()
    for spelling in plan["numbers"].values():
        _require(spelling.keys() == {"unit", "decimal", "date"}, "a spelling in the log")
        _require(spelling["decimal"] in (".", ","), "a decimal mark in the log")
        texts += spelling.values()
    for levels in plan["categories"].values():
        _require(isinstance(levels, list) and len(set(levels)) == len(levels), "the log's levels")
        texts += levels
    _require(all(isinstance(text, str) for text in texts), "the aggregation of the log")


def _term_vectors(embedder: Any) -> None:
    terms = embedder.terms
    _require(isinstance(terms, list) and all(isinstance(term, str) for term in terms), "a term")
    _require(len(set(terms)) == len(terms) > 0, "a term")
    _floats(embedder.vectors, "the terms' vectors", (len(terms), None))


def _pretrained(embedder: Any) -> None:
    _require(isinstance(embedder.name, str) and isinstance(embedder.source, str), "the model")
    _floats(embedder.probe, "the model's probe", (None,))


def _subject(subject: Any) -> None:
    _names(subject.texts, len(subject.texts))
    _require(type(subject.width) is int and type(subject.spherical) is bool, "the vectors")
    if subject.embedder is not None:
        _record(subject.embedder, "the embedder", "TermVectors", "PretrainedModel")
        _require(subject.texts and subject.embedder.width == subject.width, "the embedder")


def _table(model: Any) -> None:
    _record(model._encoding, "the encoding", "Encoding")
    encoding = model._encoding
    landmarks = model._landmarks
    estimator = model.estimator_
    names = encoding.numeric + encoding.categorical
    width = len(encoding.owners)
    if model._subject is not None:
        _record(model._subject, "the subject", "Subject")
        _require(model.embed is None or isinstance(model.embed, str), "embed")
        names = model._subject.needed
        width = model._subject.width
        roles = {model.summary_["columns"][str(name)]["role"] for name in names}
        _require(roles <= {"text", "embeddings"}, "the subject's columns")
    used = [repr(name) for name in names]  # a name can be NaN
    _require(len(set(used) & set(map(repr, model._names))) == len(used), "the list of columns")
    if abilities(estimator).input != "objects":  # which are compared only if their widths agree
        _require(width == estimator.n_features_in_, "the encoding")
    _require("metric" in model.summary_.keys(), "summary_")  # noqa: SIM118
    for column in (model.summary_["columns"][str(name)] for name in encoding.numeric):
        _require(isinstance(column.get("unit", ""), str), "a column's unit")
        _require(column.get("decimal", ".") in (".", ","), "a column's decimal mark")
    if model._baseline is not None:
        _baseline(model._baseline, encoding, model.n_clusters_)
    if (log := model.summary_.get("per")) is not None:
        _aggregation(log)
    _array(model._numbers, "the clusters' numbers", (None,), "i")
    as_positions(model._numbers, "the clusters' numbers", len(model._numbers))
    if landmarks is None:
        _labeller(estimator, None, None)
        _require(findings(estimator).n_clusters <= len(model._numbers), "the number of clusters")
        return
    _record(landmarks, "the known rows", "Landmarks")
    _labeller(estimator, landmarks.rows, landmarks.labels)
    least = NOISE if abilities(estimator).marks_noise else 0
    as_positions(landmarks.labels - least, "the known rows' labels", len(model._numbers) - least)


_CHECKS: dict[str, Callable[[Any], None]] = {
    "AgglomerativeClustering": _tree,
    "BayesianGaussianMixture": _posterior,
    "BisectingKMeans": _bisections,
    "DBSCAN": _core_rows,
    "DivisiveClustering": _splits,
    "EmbeddingClustering": _layers,
    "ExponentialMixture": _columns,
    "GaussianMixture": _gaussians,
    "HDBSCAN": _density_tree,
    "KMeans": _means,
    "KMedoids": _medoids,
    "KModes": _prototypes,
    "KPrototypes": _prototypes,
    "LatentClassMixture": _columns,
    "MarkovMixture": _chains,
    "MiniBatchKMeans": _running_means,
    "MultinomialMixture": _words,
    "PoissonMixture": _columns,
    "SampledClustering": _sampled,
    "SpectralClustering": _spectrum,
    "TableClustering": _table,
    "Centres": _centres,
    "Encoding": _encoding,
    "Gower": _gower,
    "KnownRows": _known_rows,
    "Layout": _layout,
    "Mahalanobis": _metric,
    "Metric": _metric,
    "ObjectCentres": _object_centres,
    "PretrainedModel": _pretrained,
    "Scaling": _scaling,
    "Subject": _subject,
    "TermVectors": _term_vectors,
}
