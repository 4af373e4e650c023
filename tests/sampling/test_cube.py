import tracemalloc
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpuclust.ops.sequential import Variables, Walk, fly
from gpuclust.sampling import cube_sample, inclusion_probabilities, sample_rows
from tests.hard_inputs import gps, timestamps
from tests.sampling.tables import (
    assert_frequencies_match,
    draw_systematic,
    errors_of_totals,
    mixed_frame,
)


def uneven(rows, n, seed=0):
    return inclusion_probabilities(np.random.default_rng(seed).lognormal(size=rows), n)


def rms(errors):
    return np.sqrt(np.mean(np.square(errors), axis=0))


@pytest.mark.parametrize(("rows", "n", "draws"), [(30, 9, 4000), (1100, 300, 2000)])
def test_frequencies_match_the_probabilities(rows, n, draws):
    rng = np.random.default_rng(0)
    X, probabilities = rng.lognormal(size=(rows, 4)), uneven(rows, n)
    X[:, 3] = rng.integers(3, size=rows) == 0
    samples = [cube_sample(X, probabilities, random_state=rng) for _ in range(draws)]
    assert {len(sample) for sample in samples} == {n}
    assert_frequencies_match(samples, probabilities)


@pytest.mark.parametrize("collinear", [False, True])
@pytest.mark.parametrize("equal", [False, True])
def test_a_flight_keeps_every_total_and_leaves_a_unit_for_each_variable(collinear, equal):
    rng = np.random.default_rng(0)
    values, levels = rng.standard_t(2, size=(500, 6)), rng.integers(6, 10, (500, 1), np.int32)
    if collinear:
        values[:, 2], values[:, 4] = values[:, 0] + values[:, 1], 0
    probabilities = np.full(500, 0.5) if equal else inclusion_probabilities(rng.random(500), 90)
    walk = Walk(np.arange(500), probabilities.copy())
    fly(walk, Variables(10, lambda rows: (values[rows], levels[rows])), probabilities, rng, False)

    X = np.column_stack([probabilities, np.ones(500), values, levels == np.arange(6, 10)])
    assert_allclose((walk.state / probabilities) @ X, X.sum(axis=0), atol=1e-6)
    assert walk.state.min() == 0
    assert walk.state.max() == 1
    assert np.count_nonzero(walk.state % 1) <= np.linalg.matrix_rank(X)


BELGIAN = ["Men04", "Women04", "TaxableIncome", "Totaltaxation", "averageincome"]
SWISS_PEOPLE = ["Pop020", "Pop2040", "Pop4065", "Pop65P", "H00PTOT"]
SWISS_LAND = ["HApoly", "Surfacesbois", "P00BMTOT", "P00BWTOT", "H00PTOT"]


@pytest.mark.parametrize("landing", ["drop", "best"])
@pytest.mark.parametrize(
    ("country", "columns", "size", "n"),
    [
        ("belgian", BELGIAN, "Tot04", 200),
        ("belgian", BELGIAN, None, 200),
        ("swiss", SWISS_PEOPLE, "POPTOT", 400),
        ("swiss", SWISS_LAND, None, 400),
    ],
)
def test_municipal_totals_have_a_third_of_the_error(data_dir, country, columns, size, n, landing):
    frame = pd.read_csv(data_dir / "classic" / f"{country}_municipalities.csv")
    X, rng = frame[columns].to_numpy(float), np.random.default_rng(0)
    sizes = "distance" if size is None else frame[size]
    chances = sample_rows(X, n, probabilities=sizes, random_state=0).probabilities
    balanced = [cube_sample(X, chances, landing=landing, random_state=rng) for _ in range(200)]
    plain = [draw_systematic(chances, rng) for _ in range(200)]
    ours, theirs = (rms([errors_of_totals(X, chances, s) for s in d]) for d in (balanced, plain))
    assert np.all(ours <= theirs / 3), ours / theirs


def test_the_best_landing_finds_the_best_subset_when_nothing_can_fly():
    rng = np.random.default_rng(0)
    X, probabilities = rng.normal(size=(8, 9)), inclusion_probabilities(1 + rng.random(8), 3)
    scores = np.column_stack([np.ones(8), (X - X.mean(axis=0)) / X.std(axis=0)])

    def cost(rows):
        return np.square(errors_of_totals(scores, probabilities, list(rows))).sum()

    # Nothing flies: standardised columns of 8 rows span 7 dimensions, and the count an eighth.
    found = cube_sample(X, probabilities, landing="best", random_state=0)
    assert tuple(found) == min(combinations(range(8), 3), key=cost)


def test_levels_get_their_exact_share():
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.repeat(np.arange(40), 10 * rng.integers(1, 20, 40)))
    rows = cube_sample(groups[:, None], np.full(len(groups), 0.1), categorical=[0], random_state=0)
    assert_array_equal(np.bincount(groups[rows]), np.bincount(groups) // 10)


def test_common_levels_are_balanced_beside_an_identifier():
    frame = pd.DataFrame({"id": np.arange(3000).astype(str), "side": np.tile(list("abc"), 1000)})
    rows = cube_sample(frame, np.full(3000, 0.1), random_state=0)
    assert frame["side"].iloc[rows].value_counts().tolist() == [100, 100, 100]


def test_only_the_first_columns_of_a_very_wide_table_are_balanced():
    X, probabilities = np.random.default_rng(0).normal(size=(900, 300)), np.full(900, 0.5)
    rows = cube_sample(X, probabilities, random_state=0)
    assert_array_equal(rows, cube_sample(X[:, :256].copy(), probabilities, random_state=0))
    assert len(rows) == 450


def test_more_than_a_hundred_variables_of_real_data(data_dir):
    frame = pd.read_csv(data_dir / "uci" / "nsl_kdd_20.csv.gz").drop(columns="class")
    cube, plain = (sample_rows(frame, 1000, sampler=s, random_state=0) for s in ("cube", "pivotal"))
    assert len(cube.indices) == 1000
    assert len(cube.balance) > 100
    levels = cube.balance["level"].notna()
    assert rms(cube.balance["error"][levels]) < rms(plain.balance["error"][levels]) / 3


def awkward_tables():
    a, b = np.random.default_rng(0).normal(size=(2, 300))
    return {
        "constant": np.ones((300, 3)),
        "collinear": np.column_stack([a, b, a + b, a, np.zeros(300)]),
        "nearly collinear": np.column_stack([a, b, a + b, a + 2e-6 * b**2]).astype("f4") + 100,
        "blank column": np.column_stack([a, np.full(300, np.nan)]),
        "outlier": np.append(a[1:], 1e150)[:, None],
        "three distinct rows": np.eye(3, dtype=int)[np.arange(300) % 3],
        "gps": gps(),
        "timestamps": timestamps(),
        "mixed": mixed_frame(300),
    }


@pytest.mark.parametrize("landing", ["drop", "best"])
@pytest.mark.parametrize("name", awkward_tables())
def test_always_exactly_n_units(name, landing):
    X = awkward_tables()[name]
    for seed, (probabilities, n) in enumerate(
        [
            (np.full(300, 9.999999 / 300), 10),
            (np.full(300, 10.000001 / 300, "f4"), 10),
            (np.full(300, 1 / 300), 1),
            (np.full(300, 299 / 300), 299),
            (np.ones(300), 300),
            (np.tile([0, 1, 0.5, 0.5], 75), 150),
            (np.tile([0, 1, 1e-9], 100), 100),
            (inclusion_probabilities(1.5 ** np.arange(300), 40), 40),
        ]
    ):
        rows = cube_sample(X, probabilities, landing=landing, random_state=seed)
        assert len(rows) == n
        assert np.all(np.diff(rows) > 0)
        assert probabilities[rows].min() > 0
        assert np.isin(np.flatnonzero(probabilities == 1), rows).all()


def test_the_sample_ignores_offset_units_and_memory_order():
    X, probabilities = np.random.default_rng(0).normal(size=(200, 3)), uneven(200, 20)
    expected = cube_sample(X, probabilities, random_state=0)
    moved = X * [1e-9, 1e3, -1] + [0, 1e6, 5]
    for same in (moved, np.asfortranarray(X), X.tolist(), pd.DataFrame(X)):
        assert_array_equal(cube_sample(same, probabilities, random_state=0), expected)


def test_the_thread_count_changes_nothing(monkeypatch):
    X, probabilities = np.random.default_rng(0).normal(size=(50_000, 8)), uneven(50_000, 999)
    samples = []
    for threads in (1, 3):
        monkeypatch.setattr("gpuclust.kernels.cpu.threads.thread_count", lambda n=threads: n)
        samples.append(cube_sample(X, probabilities, random_state=0))
    assert_array_equal(*samples)


def test_working_memory_is_a_few_numbers_for_each_row(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    rng, rows = np.random.default_rng(0), 200_000
    X, probabilities = rng.normal(size=(rows, 20)), np.full(rows, 0.01)
    frame = pd.DataFrame({"shop": pd.Categorical(rng.integers(100, size=rows))})
    cube_sample(X[:100], probabilities[:100])  # loads the kernel
    for table in (X, frame):
        tracemalloc.start()
        cube_sample(table, probabilities, random_state=0)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 10 * 8 * rows


@pytest.mark.parametrize(
    ("X", "probabilities", "options", "message"),
    [
        (np.eye(4), [0.5] * 3, {}, "each of the 4 rows"),
        (np.eye(4), [0.4] * 4, {}, "sum to a whole number, 1 or more, not 1.6"),
        (np.eye(4), [0] * 4, {}, "sum to a whole number"),
        (np.eye(4), [0, 1.5, 0.5, 0], {}, "1.5 at row 1, above 1; inclusion_probabilities"),
        (np.eye(4), [0.5] * 4, {"landing": "soft"}, "landing must be"),
        (np.eye(4), [0.5] * 4, {"categorical": ["town"]}, "'town'"),
        (np.eye(20), [0.5] * 20, {"landing": "best"}, 'not 20; use landing="drop"'),
        (np.array([[0, 1], [2, -np.inf]]), [0.5] * 2, {}, "infinity at row 1, column 1"),
        (np.empty((0, 2)), [], {}, "0 sample"),
        (np.ones(4), [0.5] * 4, {}, "must be 2D"),
    ],
)
def test_bad_input_is_named(X, probabilities, options, message):
    with pytest.raises(ValueError, match=message):
        cube_sample(X, probabilities, **options)
