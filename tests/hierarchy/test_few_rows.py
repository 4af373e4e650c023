"""The CPU's one kernel for all merges of a few rows."""

from unittest import mock

import numpy as np
import pytest
from scipy.cluster import hierarchy

from gpuclust import linkage
from gpuclust.distances.catalogue import METRICS
from gpuclust.kernels.cpu import square
from gpuclust.ops.cpu.neighbours import CpuSearch
from tests import hard_inputs
from tests.hard_inputs import blobs
from tests.hierarchy.oracle import METHODS, assert_each_merge_is_a_minimum, assert_same_tree
from tests.hierarchy.test_linkage import (  # noqa: F401  # they run again, with the `link` below
    test_a_chain,
    test_binary_rows,
    test_data_far_from_the_origin,
    test_equal_rows,
    test_observations_give_scipys_tree,
    test_other_metrics,
    test_random_inputs_on_the_cpu,
    test_the_smallest_inputs,
    test_tied_merges_are_minima,
    test_units_whose_squares_leave_the_range_of_floats,
    test_ward_with_column_weights,
)
from tests.support.backends import no_shortcuts_for_few_rows
from tests.test_metrics import rows_for


@pytest.fixture(autouse=True)
def routes_for_many_rows():
    """Unlike the common fixture, this leaves the kernel on, and sees that it ran."""
    with mock.patch.object(square, "merge_all", wraps=square.merge_all) as kernel:
        yield kernel
    assert kernel.called


@pytest.fixture
def link():
    return linkage


@pytest.mark.parametrize("method", METHODS)
def test_every_size_around_a_pack_or_a_panel(method):
    for n in (*range(2, 35), 127, 128, 129, 256, 257, 768):
        X = blobs(n, 3, seed=n)
        with mock.patch.object(CpuSearch, "nearest", side_effect=AssertionError("a false tie")):
            tree = linkage(X, method)
        assert_same_tree(tree, hierarchy.linkage(X, method))


@pytest.mark.parametrize("metric", METRICS)
def test_every_metric_gives_the_heights_of_the_rounds(metric):
    X = rows_for(metric, 150, 6)
    with no_shortcuts_for_few_rows():
        expected = linkage(X, "single", metric)
    np.testing.assert_allclose(linkage(X, "single", metric)[:, 2], expected[:, 2], rtol=1e-9)


@pytest.mark.parametrize("method", METHODS)
def test_ties_go_as_in_the_rounds(method):
    """Coarse and fine grids, so that some tables have many ties, and some only one."""
    for seed in range(60):
        rng = np.random.default_rng(seed)
        X = rng.integers(rng.choice([3, 20, 100]), size=(rng.integers(3, 40), 2)) / 10
        with no_shortcuts_for_few_rows():
            expected = linkage(X, method)
        assert_same_tree(linkage(X, method), expected)


def test_units_that_leave_the_range_of_floats_change_no_merge():
    X = blobs(40, 5)
    for metric, scale, w in ("sqeuclidean", 1e-170, None), ("canberra", 1, [1e308] * 5):
        with np.errstate(over="ignore"):
            tree = linkage(X * scale, "average", metric, w=w)
        np.testing.assert_array_equal(tree[:, :2], linkage(X, "average", metric)[:, :2])


@pytest.mark.parametrize("method", METHODS)
def test_a_star_and_a_huge_outlier(method):
    star = hard_inputs.star(150)
    assert_each_merge_is_a_minimum(linkage(star, method), star, method)
    X = blobs(150)
    X[7] = 1e30
    np.testing.assert_allclose(linkage(X, method)[:, 2], hierarchy.linkage(X, method)[:, 2])


def test_the_square_keeps_to_max_memory(routes_for_many_rows):
    X = blobs(200)
    within = linkage(X, "ward", max_memory=8 * 200**2 - 1)
    assert not routes_for_many_rows.called
    assert_same_tree(within, linkage(X, "ward", max_memory=10 * 200**2))
