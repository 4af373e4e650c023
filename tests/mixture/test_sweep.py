"""One pass on each back end, against whole matrices in NumPy."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

from gpuclust.ops.choice import back_end
from gpuclust.ops.portable.mixture import ComponentScores, MixtureRows

# Rows, numbers, outcomes, components and whether to whiten. Each is just past the edge of a tile.
SHAPES = [
    (1, 1, 0, 1, True), (300, 5, 0, 3, True), (70, 37, 0, 2, True), (131, 35, 0, 18, False),
    (290, 2, 4, 3, False), (4200, 1, 0, 1, True), (40, 0, 9, 17, False),
]  # fmt: skip


def problem(n, d, outcomes, k, full):
    rng = np.random.default_rng(n)
    X, counts = rng.normal(size=(n, d)), rng.poisson(1.5, (n, outcomes)).astype(float)
    counts[:, -1:] = counts[3:5] = 0
    if not full:
        X[rng.random(X.shape) < 0.1] = np.nan

    def scores():
        terms = None if full else rng.normal(0, 0.2, (k, d, 3))
        whitening = np.tril(rng.normal(0, 1 / d, (k, d, d))) if full else None
        table = rng.normal(size=(k, outcomes))
        return ComponentScores(rng.normal(size=k), rng.normal(size=(k, d)), table, terms, whitening)

    return X, counts, rng.random(n) + 0.5, [scores(), scores()]


def matrix(X, counts, scores):
    z = X[:, None] - scores.anchors
    if scores.whitening is not None:
        return scores.constants - (np.einsum("kij,nkj->nki", scores.whitening, z) ** 2).sum(2) / 2
    parabolas = sum(scores.terms[:, :, power] * z**power for power in range(3)) + 0 * z
    return scores.constants + np.nansum(parabolas, axis=2) + counts @ scores.table.T


def check(sums, X, counts, scores, shares):
    z = np.nan_to_num(X[:, None] - scores.anchors)
    squares = "nk,nki,nki->ki" if scores.whitening is None else "nk,nki,nkj->kij"
    expected = (
        shares.sum(axis=0), shares.T @ ~np.isnan(X), np.einsum("nk,nki->ki", shares, z),
        np.einsum(squares, shares, z, z), shares.T @ counts,
    )  # fmt: skip
    for found, wanted in zip(sums[1:], expected, strict=True):
        assert_allclose(found, wanted, rtol=1e-11, atol=1e-11, strict=True)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_a_pass_equals_whole_matrices(backend, monkeypatch, shape):
    (X, counts, weights, batch), k = problem(*shape), shape[3]
    with back_end(backend.asarray(X), backend.device) as ops:
        if shape[0] == 290:  # in two blocks
            ops.block_cells = 270 * 2 * k
            monkeypatch.setattr("gpuclust.ops.plan.BLOCK_CELLS", ops.block_cells)
        sweep = ops.sweep(MixtureRows(ops.upload(X), scipy.sparse.csr_array(counts), weights))
        for soft, hard, scores in zip(
            sweep.sums(batch), sweep.sums(batch, True), batch, strict=True
        ):
            joint = matrix(X, counts, scores)
            totals, labels = logsumexp(joint, axis=1), joint.argmax(axis=1)
            shares = np.exp(joint - totals[:, None]) * weights[:, None]
            check(soft, X, counts, scores, shares)
            check(hard, X, counts, scores, np.eye(k)[labels] * weights[:, None])
            assert soft.likelihood == pytest.approx(weights @ totals, rel=1e-12)
            assert hard.likelihood == pytest.approx(weights @ joint.max(axis=1), rel=1e-12)

        found = [backend.to_numpy(array) for array in sweep.memberships(scores, True)]
        assert_array_equal(found[0], labels)
        assert_allclose(found[1], totals, rtol=1e-12, atol=1e-13)
        assert_allclose(found[2], shares, atol=1e-13)

        given = np.arange(len(X), dtype=np.int32) % k
        (sums,) = sweep.sums([scores], labels=ops.upload(given))
        check(sums, X, counts, scores, np.eye(k)[given] * weights[:, None])


@pytest.mark.parametrize("shape", [(40_000, 5, 0, 3, True), (40_000, 2, 4, 20, False)], ids=str)
def test_cpu_tasks_add_up_to_the_same_bits_on_any_number_of_threads(shape, monkeypatch):
    X, counts, weights, (scores, _) = problem(*shape)
    monkeypatch.setattr("gpuclust.ops.cpu.mixture._WORK_PER_TASK", 1)
    monkeypatch.setattr("gpuclust.ops.cpu.mixture._WAVE_CELLS", 1)
    found = []
    for threads in "12":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        with back_end(X, "cpu") as ops:
            found += ops.sweep(MixtureRows(X, scipy.sparse.csr_array(counts), weights)).sums(
                [scores]
            )
    for one, two in zip(*found, strict=True):
        assert_array_equal(one, two)
    joint = matrix(X, counts, scores)
    shares = np.exp(joint - logsumexp(joint, axis=1)[:, None]) * weights[:, None]
    check(found[0], X, counts, scores, shares)
