import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpuclust.sampling import cube_sample, inclusion_probabilities, sample_rows
from gpuclust.sampling.designs import draw_pivotal, draw_random, draw_stratified
from tests.hard_inputs import THIRDS, blobs, timestamps
from tests.sampling.tables import assert_frequencies_match, mixed_frame

DESIGNS = [
    {"sampler": "cube"},
    {"sampler": "cube", "probabilities": "pca", "landing": "best"},
    {"sampler": "pivotal"},
    {"sampler": "random"},
    {"sampler": "stratified", "strata": 1},
    {"sampler": "vq"},
]
each_design = pytest.mark.parametrize("design", DESIGNS, ids=lambda design: design["sampler"])


def test_pivotal_frequencies_match_the_probabilities():
    rng = np.random.default_rng(0)
    probabilities = inclusion_probabilities(np.append(rng.lognormal(size=48), [0, 0]), 17)
    draws = [draw_pivotal(probabilities, rng) for _ in range(5000)]
    assert {len(draw) for draw in draws} == {17}
    assert_frequencies_match(draws, probabilities)


def test_random_frequencies_are_equal():
    rng = np.random.default_rng(0)
    assert_frequencies_match([draw_random(50, 17, rng) for _ in range(5000)], np.full(50, 17 / 50))


def test_strata_get_their_share_and_rows_equal_chances():
    rng, counts = np.random.default_rng(0), np.array([1, 0, 2, 11, 36])
    strata = rng.permutation(np.repeat(np.arange(5), counts))
    draws = [draw_stratified(strata, 17, rng) for _ in range(5000)]
    shares = np.array([np.bincount(strata[draw], minlength=5) for draw in draws])
    assert np.all(shares.sum(axis=1) == 17)
    assert np.abs(shares - 17 * counts / 50).max() < 1
    assert_frequencies_match(draws, np.full(50, 17 / 50))


def test_strata_are_a_name_a_position_or_labels():
    frame = mixed_frame(200)
    samples = [
        sample_rows(frame, 20, sampler="stratified", strata=strata, random_state=0).indices
        for strata in ("town", 1, frame["town"], frame["town"].tolist())
    ]
    assert all(np.array_equal(sample, samples[0]) for sample in samples)


@each_design
def test_the_report_matches_sums_taken_in_pandas(design):
    frame = mixed_frame(400)
    before = frame.copy()
    sample = sample_rows(frame, 40, random_state=0, **design)
    pd.testing.assert_frame_equal(frame, before)
    assert len(sample.indices) == 40
    assert np.all(np.diff(sample.indices) > 0)
    if design["sampler"] != "vq":
        assert_allclose(sample.weights, 1 / sample.probabilities[sample.indices])
        assert_allclose(sample.probabilities.sum(), 40)

    filled = frame.fillna({"age": frame["age"].mean(), "town": "(missing)"})
    assert sample.balance["column"].tolist() == ["income", *["town"] * 4, "age", *["member"] * 2]
    for line in sample.balance.itertuples():
        column = filled[line.column]
        values = (column if line.level is None else column == line.level).to_numpy(float)
        estimate = values[sample.indices] @ sample.weights
        expected = [values.sum(), estimate, estimate - values.sum()]
        assert_allclose([line.total, line.estimate, line.error], expected, atol=1e-8)


@each_design
@pytest.mark.parametrize(("rows", "n"), [(1, 1), (12, 1), (12, 5), (12, 12)])
def test_equal_rows_and_extreme_sizes(design, rows, n):
    sample = sample_rows(np.ones((rows, 2)), n, random_state=0, **design)
    assert len(np.unique(sample.indices)) == n
    assert sample.weights.min() >= 1
    assert_allclose(sample.weights.sum(), rows)


@each_design
def test_every_back_end_draws_the_same_rows(backend, design):
    X = blobs(60)
    given = backend.asarray(X)
    sample = sample_rows(given, 6, random_state=0, device=backend.device, **design)
    assert type(sample.indices) is type(sample.weights) is type(given)
    expected = sample_rows(X, 6, random_state=0, device="cpu", **design)
    assert_array_equal(backend.to_numpy(sample.indices), expected.indices)


def test_given_sizes_are_capped_and_drawn_by_the_cube_method():
    X, sizes = blobs(100), np.arange(100.0) ** 4
    sample = sample_rows(X, 30, probabilities=sizes, random_state=0)
    assert_array_equal(sample.probabilities, inclusion_probabilities(sizes, 30))
    assert_array_equal(sample.indices, cube_sample(X, sample.probabilities, random_state=0))


def test_polars_frames_give_the_same_sample():
    polars = pytest.importorskip("polars")
    columns = {"x": np.arange(90.0) ** 2, "side": list("abc") * 30}
    first, second = (
        sample_rows(kind(columns), 9, random_state=0) for kind in (pd.DataFrame, polars.DataFrame)
    )
    assert_array_equal(first.indices, second.indices)


def test_vq_takes_the_row_nearest_each_centre():
    X = timestamps()[:250]
    sample = sample_rows(X, 3, sampler="vq", random_state=0)
    groups = [np.flatnonzero(THIRDS[:250] == group) for group in range(3)]
    assert_array_equal(sample.indices, [g[np.abs(X[g] - X[g].mean()).argmin()] for g in groups])
    assert_array_equal(sample.weights, [100, 100, 50])
    assert sample.probabilities is None


def test_distance_probabilities_do_not_miss_a_small_remote_group():
    X = np.random.default_rng(0).normal(size=(5000, 2))
    X[:5] += 200
    assert all(sample_rows(X, 30, random_state=seed).indices[0] < 5 for seed in range(10))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n": 11}, "n is 11, but X has only 10 rows"),
        ({"n": 0}, "n must be"),
        ({"sampler": "cub"}, "sampler must be one of cube"),
        ({"probabilities": "size"}, "probabilities must be one of distance"),
        ({"probabilities": [1, 2]}, "each of the 10 rows"),
        ({"probabilities": [1] + [0] * 9}, "positive probabilities, but there are 1"),
        ({"sampler": "random", "probabilities": np.ones(10)}, "takes no probabilities"),
        ({"sampler": "stratified"}, "needs strata"),
        ({"sampler": "stratified", "strata": "town"}, "strata names the column 'town'"),
        ({"sampler": "stratified", "strata": [0, 1]}, "a label for each of its 10 rows"),
        ({"strata": 0}, "strata belongs to"),
        ({"device": "gpu"}, "device must be"),
        ({"random_state": "x"}, "random_state must be"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        sample_rows(blobs(10), **{"n": 3} | options)
