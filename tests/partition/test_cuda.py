"""The GPU's filters, bounds, sums and draws, against direct float64 computation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpuclust.ops import plan
from gpuclust.ops.choice import back_end
from gpuclust.ops.cpu import CpuOps
from gpuclust.ops.portable.partition import DeviceTable, Prototypes
from gpuclust.partition.seeding import greedy_plus_plus
from tests.hard_inputs import blobs
from tests.partition import oracle
from tests.searches.tables import STRAINING


def assignment_of(ops, X, codes=None, weights=None, scales=None):
    codes = np.empty((len(X), 0), np.int32) if codes is None else codes
    table = DeviceTable(
        numbers=ops.upload(X),
        codes=ops.upload(codes),
        weights=None if weights is None else ops.upload(weights.astype(X.dtype)),
        scales=np.ones(X.shape[1]) if scales is None else scales,
        levels=codes.max(axis=0) + 1,
        peak=float(np.nanmax(np.abs(X), initial=0)),
        fill=np.nanmean(X, axis=0) if np.isnan(X).any() else None,
    )
    return ops.assignment(table)


def of_means(means):
    return Prototypes(means, np.empty((len(means), 0), np.int32), np.ones(len(means)))


@pytest.fixture
def ops(emulated):
    with back_end(np.empty(0), "cuda") as ops:
        yield ops


def check_labels(rows, X, means, scales=1.0):
    """No centre is nearer by more than direct differences in the data's type can tell."""
    rows.assign(of_means(means))
    labels, found = rows.ops.download(rows.labels, rows.row_costs())
    costs = (scales * (X.astype("f8")[:, None] - means) ** 2).sum(axis=2)
    own, limits = costs[np.arange(len(X)), labels], np.finfo(X.dtype)
    rtol, atol = X.shape[1] * limits.eps, X.shape[1] * limits.smallest_subnormal
    assert_allclose(own, costs.min(axis=1), rtol, atol)
    assert_allclose(found, own, rtol, atol)
    first_equal = (means[:, None] == means).all(axis=2).argmax(axis=1)
    assert_array_equal(first_equal[labels], labels)
    return labels, costs


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(("d", "k"), [(3, 9), (37, 43), (67, 29)])
@pytest.mark.parametrize("name", STRAINING)
def test_the_filters_change_no_label_as_the_centres_move(ops, monkeypatch, name, d, k, dtype):
    monkeypatch.setattr(plan, "HALF_CENTRES", 1)
    monkeypatch.setattr(plan, "PRODUCT_BYTES", 50_000)
    X, rng = STRAINING[name](d)[::2].astype(dtype), np.random.default_rng(d)
    rows, means = assignment_of(ops, X), X[rng.choice(len(X), k)]
    labels, costs = check_labels(rows, X, means)
    if name == "ties":  # which are exact
        assert_array_equal(labels, costs.argmin(axis=1))
    for share in (1e-3, 0.3):
        means = (means + share * (X[rng.choice(len(X), k)] - means)).astype(dtype)
        check_labels(rows, X, means)
    assert (ops.gpu.launches["half_product", None] > 0) == (d >= 64)


@pytest.mark.parametrize("d", [2, 64])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_rows_within_a_hair_of_the_plane_between_two_far_centres(ops, monkeypatch, d, dtype):
    """The third centre draws the origin away, so that the products cancel."""
    monkeypatch.setattr(plan, "HALF_CENTRES", 1)
    rng = np.random.default_rng(0)
    site = rng.normal(0, 30, d)
    means = np.array([site + rng.normal(size=d), site, *rng.normal(size=(3, d))], dtype)
    sides = rng.choice([-1, 1], (200, 1)) * 10 ** rng.uniform(-6, -1, (200, 1))
    X = (means[1] + (0.5 + sides) * (means[0] - means[1])).astype(dtype)
    assert set(check_labels(assignment_of(ops, X), X, means)[0]) == {0, 1}


def test_rows_and_centres_at_the_limits_of_float16(ops, monkeypatch):
    """The centres fix a frame that changes nothing, so the sketches meet these very values."""
    monkeypatch.setattr(plan, "HALF_CENTRES", 1)
    rng = np.random.default_rng(0)
    limits = np.array([2.0**-25, 2.0**-24, 2.0**-14, 2048, 2.0**15, 65504, 65520, 2.0**17])
    edges = limits.repeat(12)[:, None] * (1 + 2.0**-11 * rng.normal(size=(96, 64)))
    ordinary = rng.uniform(-12, 12, (30, 64))
    X = np.vstack([edges * rng.choice([-1, 1], 64), ordinary]).astype("f4")
    means = np.vstack([X[:96:12], -X[:96:12], X[96:102], -X[96:102], 0 * X[:1]])
    rows = assignment_of(ops, X)
    check_labels(rows, X, means)
    frame = rows._bounds.frame
    assert frame.scale == 1
    assert not ops.download(frame.centre)[0].any()


def test_candidates_beyond_one_window_and_column_scales(ops):
    X = STRAINING["two cities"](64)
    check_labels(assignment_of(ops, X[::30]), X[::30], X[1:290])
    assert ops.gpu.launches["search_products", None] == 1
    scales = 10 ** np.random.default_rng(0).uniform(-4, 4, 64) * (np.arange(64) > 2)
    check_labels(assignment_of(ops, X[::9], scales=scales), X[::9], X[1:260:2], scales)
    assert ops.gpu.launches["search_centres", None] == 1


def test_a_centre_whose_cost_overflows_can_come_back(ops):
    X = np.repeat([[0.0], [1], [9]], 20, axis=0).astype("f4")
    rows = assignment_of(ops, X)
    rows.assign(of_means(np.array([[0], [1e30]], "f4")))
    check_labels(rows, X, np.array([[0], [9]], "f4"))


@pytest.mark.parametrize("seed", range(6))
def test_sums_of_skewed_clusters_with_gaps_weights_and_many_levels(ops, seed):
    rng = np.random.default_rng(seed)
    n, d, k = rng.integers(1, 900), rng.choice([0, 1, 9]), rng.integers(1, 40)
    X, weights = rng.lognormal(size=(n, d)), rng.integers(3, size=n) / 4
    X[1:][rng.random((n - 1, d)) < 0.1] = np.nan
    codes = rng.integers([2, 40], size=(n, 2)).astype(np.int32)
    rows, before = assignment_of(ops, X, codes, weights), np.full(n, -1)
    for _ in range(2):
        means, modes = 3 * rng.lognormal(size=(k, d)), codes[rng.choice(n, k)]
        rows.assign(Prototypes(means, modes, np.full(k, 0.5)))
        found, labels = rows.statistics(), oracle.costs(X, codes, means, modes, 0.5).argmin(axis=1)
        members = (labels == np.arange(k)[:, None]) * weights
        levels = np.hstack([np.eye(column.max() + 1)[column] for column in codes.T])
        assert_array_equal(found.weights, members.sum(axis=1))
        assert_array_equal(found.present, members @ ~np.isnan(X))
        assert_array_equal(found.counts, members @ levels)
        assert_allclose(found.shifts, members @ np.nan_to_num(X - means[labels]), atol=1e-10)
        assert found.moved == np.count_nonzero(weights[labels != before])
        before = labels


@pytest.mark.parametrize("seed", range(6))
def test_k_means_plus_plus_picks_the_seeds_of_the_cpu(ops, monkeypatch, seed):
    monkeypatch.setattr("gpuclust.ops.cuda.partition._MOST_SEEDING_BLOCKS", 3)
    rng = np.random.default_rng(seed)
    n, d, k = [(1, 2, 1), (3, 1, 5), (1000, 17, 9), (1030, 2, 8), (600, 0, 6), (257, 3, 4)][seed]
    X = blobs(n, d, seed).astype("f4" if seed % 2 else "f8")
    codes = rng.integers(3, size=(n, 5 if seed > 3 else 0)).astype(np.int32)
    weights = rng.integers(3, size=n) if seed in (3, 4) else None
    if seed == 5:
        X[rng.random(X.shape) < 0.3] = np.nan
    gammas = rng.integers(1, 4, k) / 2
    found, expected = (
        greedy_plus_plus(assignment_of(own, X, codes, weights), gammas, np.random.default_rng(seed))
        for own in (ops, CpuOps())
    )
    for field, wanted in zip(found, expected, strict=True):
        assert_array_equal(field, wanted)
