"""The cube method, block by block."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpuclust.rows.host import HostBlocks
from gpuclust.sampling import sample_rows
from tests.blocks.tables import mixed


def in_blocks(frame, step):
    return HostBlocks.of_table(frame, step, "cpu")


@pytest.mark.parametrize("probabilities", ["distance", "equal"])
def test_each_row_is_drawn_as_often_as_its_probability_in_the_whole_table(probabilities):
    frame, n, draws = mixed(60)[["spend", "age"]].to_numpy(copy=True), 20, 400
    frame[7, 0] = 1e5  # certain to be drawn by distance
    expected = sample_rows(frame, n, probabilities=probabilities).probabilities
    counts = np.zeros(len(frame))
    for seed in range(draws):
        blocks = in_blocks(frame, 25)
        sample = sample_rows(blocks, n, probabilities=probabilities, random_state=seed)
        assert len(np.unique(sample.indices)) == n
        assert_allclose(sample.weights, 1 / expected[sample.indices], rtol=1e-9)
        counts[sample.indices] += 1
    spread = np.sqrt(draws * expected * (1 - expected))
    assert (np.abs(counts - draws * expected) <= 4 * spread + 1e-6).all()


def test_the_totals_are_balanced_across_blocks():
    frame = mixed(6000)

    def error(sampler, seed):
        balance = sample_rows(
            in_blocks(frame, 700), 300, sampler=sampler, random_state=seed
        ).balance
        assert_allclose(balance.total[0], frame.spend.sum())
        assert balance.total[balance.level == "Aalst"].item() == 5
        return np.mean((balance.error / balance.total)[balance.total > 1000] ** 2)

    cube, random = (np.mean([error(name, s) for s in range(5)]) for name in ("cube", "random"))
    assert np.sqrt(cube / random) < 1 / 3


def test_a_design_that_needs_the_whole_table_is_refused():
    with pytest.raises(ValueError, match='takes the samplers "cube" and "random"'):
        sample_rows(in_blocks(mixed(100), 30), 10, sampler="vq")
