"""Fit an estimator to an encoded table, in memory or streamed, and label every row."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from gpuclust.data.arguments import as_generator
from gpuclust.data.labels import count_labels
from gpuclust.distances.catalogue import definition_of
from gpuclust.estimator import Membership, Model, abilities, findings, shallow_copy
from gpuclust.rows.contract import Workload
from gpuclust.rows.memory import SingleBlock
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
    sample: np.ndarray | None  # the rows that it saw, unless that is all
    trial_rows: int | None  # on which the starts were compared, unless that is all it saw
    numbers: np.ndarray  # for each of its labels, that of the table: by size, the largest 0
    sizes: np.ndarray  # of the clusters that have rows, by those numbers
    noise: int  # rows in no cluster
    placed: Membership  # of the rows in memory, by those numbers
    pieces: list[Any]  # of a stream: the same for each, by the estimator's labels, on its worker


def fit_estimator(model: Model, rows: Any, stream: EncodedStream | None, options: Options) -> Fit:
    """`rows` are encoded: all of the table, or the preview of a stream."""
    rng = as_generator(options.random_state)
    can = abilities(model)
    device = options.device
    n = len(rows if stream is None else stream)
    size = options.sample_count(n)
    seen = rows
    sample = trial_rows = None
    with _explained_memory(options):
        if size < n or (stream and options.sample_size):
            model = clone(model)  # with random numbers of its own
            # Without weights, a sample that favours remote rows would distort the proportions.
            chances = "distance" if can.takes_weights else "equal"
            if stream is None:
                drawn = draw_sample(
                    blocks_to_sample(rows),
                    size,
                    rng,
                    device,
                    probabilities=chances,
                    categorical=can.categorical,
                )
            else:
                drawn = stream.draw(size, rng, chances)
            sample = drawn.indices
            seen = drawn.rows
            fit_to_sample(model, seen, drawn.weights)
        elif stream:
            trial_rows = len(rows)
            _continue_fit(model.fit(rows), stream.blocks(device))
            model = shallow_copy(model, "labels_")  # as many as the file has rows
        elif _repays_a_trial(model, options, n):
            trial_rows = _TRIAL_ROWS
            model = clone(model)
            whole = SingleBlock(rows, None, Workload("cpu"))
            trial = draw_sample(
                whole, trial_rows, rng, device, sampler="pivotal", categorical=can.categorical
            )
            fit_to_sample(model, trial.rows, trial.weights)
            _continue_fit(model, rows)
        else:
            model.fit(rows)

    found = findings(model)
    landmarks = None
    if not can.predicts:
        landmarks = choose_landmarks(model, seen, _MOST_LANDMARKS if sample is None else size, rng)
    lacks_probabilities = can.membership == "probability" and found.probabilities is None
    if sample is not None or found.labels is None or lacks_probabilities:
        placed = place_rows(model, landmarks, rows, distances=False)
    elif found.probabilities is None:
        placed = {"cluster": found.labels}
    else:
        placed = {"cluster": found.labels, "probability": found.probabilities}
    if stream:
        pieces, counts = stream.place(model, landmarks)
    else:
        if landmarks and sample is not None:
            placed["cluster"][sample] = found.labels  # equal rows may lie in different clusters
        pieces = []
        counts = count_labels(placed["cluster"])

    noise = int(counts[0])
    if noise == n:
        raise ValueError(_all_noise(options, n))
    k = max(options.k or 0, found.n_clusters, len(counts) - 1)
    sizes = np.pad(counts[1:], (0, k + 1 - len(counts)))
    by_size = np.argsort(-sizes, kind="stable")
    numbers = np.argsort(by_size)
    sizes = sizes[by_size][: np.count_nonzero(sizes)]
    placed = renumbered(numbers, placed)
    return Fit(model, landmarks, sample, trial_rows, numbers, sizes, noise, placed, pieces)


def _repays_a_trial(model: Model, options: Options, n: int) -> bool:
    """Whether the starts are compared on a sample, so that only the best runs on all n rows.

    A sample ranks the starts as well as a large table does, and the result is a fixed point of
    Lloyd's algorithm on every row either way. Starts that the user asks for all see every row.
    """
    can = abilities(model)
    is_lloyd = can.streams and not can.has_likelihood
    few_clusters = options.k is not None and options.k <= _TRIAL_ROWS / _TRIAL_ROWS_A_CLUSTER
    return is_lloyd and few_clusters and options.n_init is None and n >= 4 * _TRIAL_ROWS


def _continue_fit(model: Model, rows: Any) -> None:
    """From the parameters that it has. Its arguments stay as they were asked for."""
    asked = model.get_params(deep=False)
    if "warm_start" in asked:
        model.set_params(warm_start=True)
    else:
        found = findings(model)
        model.set_params(init=found.centres, n_clusters=found.n_clusters)
    model.fit(rows).set_params(**asked)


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
    own = ", ".join(map(options.spell, (*options.recipe.options, "scale")))
    return (
        f"{options.method} finds no cluster: all {n:,} rows are noise. Try other values of {own}, "
        f"or {options.spell('method', 'auto')}, which puts every row in a cluster"
    )


def check_rows(X: np.ndarray, table: Columns, metric: str | None) -> None:
    """Name the line, where the estimator could only name the row of the matrix."""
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
