"""Fit an estimator to an encoded table, in memory or streamed, and label every row."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import clone

from gpuclust.data.arguments import as_generator
from gpuclust.data.labels import NOISE, count_labels
from gpuclust.data.rows import take_rows
from gpuclust.distances.catalogue import definition_of, skips_blanks
from gpuclust.estimator import Membership, Model, abilities, findings, shallow_copy
from gpuclust.rows.contract import Workload
from gpuclust.rows.memory import SingleBlock
from gpuclust.sampling.blockwise import Drawn
from gpuclust.sampling.clustering import fit_to_sample
from gpuclust.sampling.rows import blocks_to_sample, draw_sample
from gpuclust.table.columns import Columns
from gpuclust.table.options import Options
from gpuclust.table.prediction import Landmarks, choose_landmarks, place_rows, renumbered
from gpuclust.table.stream_fitting import EncodedStream

_MOST_LANDMARKS = 1000  # unless the fit was to a sample, which is kept whole
_TRIAL_ROWS = 50_000
_TRIAL_ROWS_A_CLUSTER = 500
_LIGHTER_VARIANTS = {"fasterpam": "clara", "diana": "bisecting"}


class Fit(NamedTuple):
    estimator: Model
    landmarks: Landmarks | None  # if it cannot predict
    sample: np.ndarray | None  # the rows of a sample that was asked for
    seen: np.ndarray | None  # the rows that it saw, unless that is all
    trial_rows: int | None  # on which the starts were compared, unless that is all it saw
    numbers: np.ndarray  # for each of its labels, that of the table: by size, the largest 0
    sizes: np.ndarray  # of the clusters that have rows, by those numbers
    noise: int  # rows in no cluster
    placed: Membership  # of the rows in memory, by those numbers
    pieces: list[Any]  # of a stream: the same for each, by the estimator's labels, on its worker


@dataclass(frozen=True)
class Rows:
    """An encoded table, and how much each row counts."""

    encoded: Any  # all of the table, or the preview of a stream
    weights: np.ndarray | None
    stream: EncodedStream | None  # which has the weights of all its rows
    aside: np.ndarray | None = None  # flags of the rows that are labelled, but not fitted to

    def __len__(self) -> int:
        return len(self.encoded if self.stream is None else self.stream)

    @property
    def positions(self) -> np.ndarray:
        """Of the encoded rows that count."""
        counts = np.ones(len(self.encoded), bool) if self.aside is None else ~self.aside
        return np.flatnonzero(counts if self.weights is None else counts & (self.weights > 0))

    @property
    def share_aside(self) -> float:
        return 0 if self.aside is None else float(self.aside.mean())

    def without(self, flags: np.ndarray) -> Self:
        return replace(self, aside=flags if self.aside is None else flags | self.aside)

    def without_clusters(self, fit: Fit, clusters: np.ndarray) -> Self:
        labels = np.flatnonzero(np.isin(fit.numbers, clusters))
        stream = self.stream and self.stream.without(fit.pieces, labels)
        return replace(self.without(np.isin(fit.placed["cluster"], clusters)), stream=stream)


class _Trained(NamedTuple):
    model: Model
    rows: Any  # that it saw last, if they are in memory
    sample: np.ndarray | None = None  # their positions among those that it was given
    trial_rows: int | None = None


def fit_estimator(model: Model, rows: Rows, options: Options) -> Fit:
    """Rows that are set aside or weigh nothing are labelled as new ones would be."""
    rng = as_generator(options.random_state)
    can = abilities(model)
    stream = rows.stream
    X = rows.encoded
    weights = rows.weights
    seen = None
    if (rows.aside is not None or weights is not None) and len(kept := rows.positions) < len(X):
        X = take_rows(X, kept)
        weights = None if weights is None else weights[kept]
        seen = None if stream else kept
    size = options.sample_count(len(rows))
    weights = weights_for(model, weights, options)
    with _explained_memory(options), warnings.catch_warnings():
        # Its advice names arguments that a table lacks, and an error follows.
        warnings.filterwarnings("ignore", "every row is noise.*min_cluster_size")
        if stream:
            trained = _fit_stream(model, X, weights, stream, size, options, rng)
        else:
            trained = _fit_in_memory(model, X, weights, size, options, rng)
    model = trained.model
    if trained.sample is not None:
        seen = trained.sample if seen is None else seen[trained.sample]

    found = findings(model)
    landmarks = None
    if not can.predicts:
        most = _MOST_LANDMARKS if trained.sample is None else size
        landmarks = choose_landmarks(model, trained.rows, most, rng)
    lacks_probabilities = can.membership == "probability" and found.probabilities is None
    if seen is not None or found.labels is None or lacks_probabilities:
        placed = place_rows(model, landmarks, rows.encoded, distances=False)
    elif found.probabilities is None:
        placed = {"cluster": found.labels}
    else:
        placed = {"cluster": found.labels, "probability": found.probabilities}
    if stream:
        pieces, counts = stream.place(model, landmarks)
    else:
        if landmarks and seen is not None:
            placed["cluster"][seen] = found.labels  # equal rows may lie in different clusters
        pieces = []
        counts = count_labels(placed["cluster"])

    noise = int(counts[0])
    if noise == len(rows):
        raise ValueError(_all_noise(options, noise))
    k = max(options.k or 0, found.n_clusters, len(counts) - 1)
    sizes = np.pad(counts[1:], (0, k + 1 - len(counts)))
    by_size = np.argsort(-sizes, kind="stable")
    if rows.weights is not None:
        masses = np.bincount(placed["cluster"] - NOISE, rows.weights, k + 1)[1:]
        by_size = np.lexsort((-sizes, -masses))
    numbers = np.argsort(by_size)
    sizes = sizes[by_size][: np.count_nonzero(sizes)]
    placed = renumbered(numbers, placed)
    sample = None if trained.sample is None else seen
    return Fit(
        model, landmarks, sample, seen, trained.trial_rows, numbers, sizes, noise, placed, pieces
    )


def weights_for(model: Model, weights: np.ndarray | None, options: Options) -> np.ndarray | None:
    """The default `min_samples` is a number of rows, so the unit of the weights must not count."""
    if weights is None or options.min_samples or not abilities(model).marks_noise:
        return weights
    return weights / weights.mean()


def fit_weighted(model: Model, X: Any, weights: np.ndarray | None) -> Model:
    """Without the weights, if the model takes none."""
    if weights is None or not abilities(model).takes_weights:
        return model.fit(X)
    return model.fit(X, sample_weight=weights)


def _fit_in_memory(
    model: Model,
    X: Any,
    weights: np.ndarray | None,
    size: int,
    options: Options,
    rng: np.random.Generator,
) -> _Trained:
    can = abilities(model)
    is_sampled = size < len(X)
    if not (is_sampled or _repays_a_trial(model, options, len(X))):
        return _Trained(fit_weighted(model, X, weights), X)
    chances = _chances(model) if weights is None else weights
    drawn = draw_sample(
        blocks_to_sample(X) if is_sampled else SingleBlock(X, None, Workload("cpu")),
        size if is_sampled else _TRIAL_ROWS,
        rng,
        options.device,
        sampler="cube" if is_sampled else "pivotal",
        probabilities=chances,
        categorical=can.categorical,
    )
    model = _fit_drawn(model, drawn, weights)
    if is_sampled:
        return _Trained(model, drawn.rows, drawn.indices)
    _continue_fit(model, X, weights)
    return _Trained(model, X, trial_rows=_TRIAL_ROWS)


def _fit_stream(
    model: Model,
    preview: Any,
    weights: np.ndarray | None,
    stream: EncodedStream,
    size: int,
    options: Options,
    rng: np.random.Generator,
) -> _Trained:
    if not options.sample_size:
        _continue_fit(fit_weighted(model, preview, weights), stream.blocks(options.device), None)
        # It has as many labels as the file has rows.
        return _Trained(shallow_copy(model, "labels_"), preview, trial_rows=len(preview))
    drawn = stream.draw(size, rng, _chances(model))
    return _Trained(_fit_drawn(model, drawn, stream.weights), drawn.rows, drawn.indices)


def _chances(model: Model) -> str:
    """Without weights, a sample that favours remote rows would distort the proportions.

    A method that marks noise counts neighbours, so it needs an even sample too.
    """
    can = abilities(model)
    return "distance" if can.takes_weights and not can.marks_noise else "equal"


def _fit_drawn(model: Model, drawn: Drawn, weights: np.ndarray | None) -> Model:
    model = clone(model)  # with random numbers of its own
    own = 1 if weights is None else weights[drawn.indices]
    fit_to_sample(model, drawn.rows, drawn.weights * own)
    return model


def _repays_a_trial(model: Model, options: Options, n: int) -> bool:
    """Whether the starts are compared on a sample, so that only the best runs on all n rows.

    A sample ranks the starts as well as a large table does, and the result is a fixed point of
    Lloyd's algorithm on every row either way. Starts that the user asks for all see every row.
    """
    can = abilities(model)
    is_lloyd = can.streams and not can.has_likelihood
    few_clusters = options.k is not None and options.k <= _TRIAL_ROWS / _TRIAL_ROWS_A_CLUSTER
    return is_lloyd and few_clusters and options.n_init is None and n >= 4 * _TRIAL_ROWS


def _continue_fit(model: Model, rows: Any, weights: np.ndarray | None) -> None:
    """From the parameters that it has. Its arguments stay as they were asked for."""
    asked = model.get_params(deep=False)
    if "warm_start" in asked:
        model.set_params(warm_start=True)
    else:
        found = findings(model)
        model.set_params(init=found.centres, n_clusters=found.n_clusters)
    fit_weighted(model, rows, weights).set_params(**asked)


@contextmanager
def _explained_memory(options: Options) -> Iterator[None]:
    """Give the way out in the words of the table's options."""
    try:
        yield
    except MemoryError as error:
        need = str(error).split(". ")[0] or "out of memory"
        ways = [options.spell("sample_size", "N")]
        if lighter := _LIGHTER_VARIANTS.get(options.variant or ""):
            ways.append(options.spell("variant", lighter))
        raise MemoryError(f"{need}. Use {' or '.join(ways)}.") from None


def _all_noise(options: Options, n: int) -> str:
    sizes = ["min_size"] if options.method == "hdbscan" else []
    own = ", ".join(map(options.spell, (*sizes, *options.recipe.options, "scale")))
    return (
        f"{options.method} finds no cluster: all {n:,} rows are noise. Try other values of {own}, "
        f"or {options.spell('method', 'auto')}, which puts every row in a cluster"
    )


def check_rows(X: np.ndarray, table: Columns, metric: str | None) -> None:
    """Name the line, where the estimator could only name the row of the matrix."""
    if skips_blanks(metric):
        for row in np.flatnonzero(~(np.fmin.reduce(X, axis=1) < np.fmax.reduce(X, axis=1)))[:1]:
            raise ValueError(
                f"{table.place(int(row))} has no two different numbers in the clustered columns, "
                f"so it has no {metric} distance; leave out such rows"
            )
    definition = definition_of(metric)
    if definition is None or definition.undefined_for is None:
        return
    level, word = (0, "0") if definition.undefined_for == "all zero" else (X[:, :1], "the same")
    flat = np.equal(X, level).all(axis=1)
    if flat.any():
        raise ValueError(
            f"{table.place(int(flat.argmax()))} is {word} in every clustered column, "
            f"so it has no {metric} distance; choose another metric"
        )
